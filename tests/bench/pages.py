#!/usr/bin/env python3
"""Time every page, API call, `status` and /metrics on a large cluster, while evidence comes in."""

import argparse
import http.client
import json
import random
import ssl
import statistics
import subprocess
import tempfile
import threading
import time
import tomllib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

NODES, JOBS, DAYS = 10_000, 1_000_000, 30
NODES_A_SWITCH = 40
FAULTY = (137, 412, 733)
ROUNDS = 25


def name(node: int) -> str:
    return f"cn{node:05}"


def write_cluster(folder: Path, nodes: int, jobs: int, rng: random.Random) -> None:
    """A month of jobs. In its last three days, the faulty nodes kill most jobs."""
    with (folder / "topology.conf").open("w") as out:
        for first in range(0, nodes, NODES_A_SWITCH):
            last = min(nodes, first + NODES_A_SWITCH) - 1
            out.write(f"SwitchName=leaf{first // NODES_A_SWITCH} Nodes=cn[{first:05}-{last:05}]\n")
    now = int(time.time())
    with (folder / "jobs").open("w") as out:
        out.write("JobID|User|State|ExitCode|Start|End|NodeList|JobName\n")
        for job in range(jobs):
            end = now - DAYS * 86400 * (jobs - job) // jobs
            size = rng.choice((1, 1, 1, 2, 4, 8, 16, 64))
            first = rng.randrange(nodes - size)
            meets = end > now - 3 * 86400 and any(0 <= node - first < size for node in FAULTY)
            state = "FAILED|1:0" if rng.random() < (0.7 if meets else 0.05) else "COMPLETED|0:0"
            where = f"cn[{first:05}-{first + size - 1:05}]"
            user, start = rng.randrange(400), end - rng.randrange(60, 4000)
            out.write(f"{job}|u{user}|{state}|{start}|{end}|{where}|run{job % 50_000}\n")


class Collector:
    def __init__(self, data: Path) -> None:
        self.address = (data / "address").read_text().strip()
        self.trust = ssl.create_default_context(cafile=data / "tls.crt")
        self.admin = (data / "admin.token").read_text().strip()
        self.agent = tomllib.loads((data / "join.token").read_text())["secret"]
        self.kept = threading.local()

    def connect(self) -> http.client.HTTPSConnection:
        return http.client.HTTPSConnection(self.address, context=self.trust)

    def call(self, path: str, body: object = None, as_agent: bool = False) -> bytes:
        """Agents keep their connections. Every other call pays for its own handshake."""
        if as_agent and not hasattr(self.kept, "connection"):
            self.kept.connection = self.connect()
        connection = self.kept.connection if as_agent else self.connect()
        headers = {"Authorization": f"Bearer {self.agent if as_agent else self.admin}"}
        text = None if body is None else json.dumps(body)
        connection.request("POST" if text else "GET", path, text, headers)
        response = connection.getresponse()
        answer: bytes = response.read()
        assert response.status == 200, (path, response.status, answer)
        return answer

    def report(self, nodes: int, sequence: int, node: int) -> None:
        """Traffic to eight neighbours, of which a faulty one loses 4%."""

        def address(node: int) -> str:
            return f"10.{node >> 16}.{node >> 8 & 255}.{node & 255}"

        peers = [
            {"address": address(peer), "segments": 5000, "retransmits": 200 * (peer in FAULTY)}
            for peer in ((node + step) % nodes for step in (-9, -4, -2, -1, 1, 2, 4, 9))
        ]
        now = int(time.time())
        report = {"version": 1, "node": name(node), "stream": 1, "sequence": sequence}
        report |= {"from": now - 10, "to": now, "sent": now, "peers": peers}
        identity = {"identity": {"addresses": [address(node)]}} if sequence == 1 else {}
        self.call("/v1/reports", report | identity, as_agent=True)

    def post_job(self, node: int) -> None:
        now = int(time.time())
        job = {"id": f"live{time.time_ns()}", "user": "u1", "start": now - 99, "end": now}
        self.call("/v1/jobs", {"jobs": [job | {"outcome": "completed", "nodes": name(node)}]})


def keep_busy(collector: Collector, nodes: int, stop: threading.Event) -> None:
    """Keeps the engine assessing as often as it ever does."""
    for sequence in range(3, 10_000):
        if stop.wait(0.05):
            return
        collector.report(nodes, sequence, (sequence * 37) % nodes)
        if sequence % 10 == 0:
            collector.post_job(sequence % nodes)


def cpu_ms(pid: int) -> float:
    """All of a process's threads. On a busy machine, this says more than the clock."""
    return time.clock_gettime_ns(~pid << 3 | 2) / 1e6  # the id that clock_getcpuclockid(3) gives


def measure(collector: Collector, command: list[str], pid: int) -> None:
    bad = name(FAULTY[0])
    suspects = json.loads(collector.call("/v1/status"))["suspects"]
    job = next(suspect["jobs"][-1] for suspect in suspects if suspect["name"] == bad)
    paths = (
        f"/ /?open={name(900)} /node?name={bad} /node?name={bad}&span=year /job?id={job} /loss "
        f"/loss?node={bad} /search?q=cn0 /search?q=nothing /metrics /v1/status /v1/node?name={bad} "
        f"/v1/job?id={job} /v1/exclude /v1/actions /v1/targets /v1/openapi.json /health"
    )
    calls: dict[str, Callable[[], object]] = {p: partial(collector.call, p) for p in paths.split()}
    ack = {"action": "ack", "target": bad, "who": "benchmark"}
    calls["POST /v1/actions"] = partial(collector.call, "/v1/actions", ack)
    calls["POST /v1/tickets"] = partial(collector.call, "/v1/tickets", {})
    calls["POST /v1/jobs"] = partial(collector.post_job, 1)
    for words in (["status"], ["node", bad]):
        calls[f"nodesleuth {words[0]}"] = partial(subprocess.check_output, command + words)
    times: dict[str, list[float]] = {label: [] for label in calls}
    work: dict[str, list[float]] = {label: [] for label in calls}
    for _ in range(ROUNDS):
        for label, call in calls.items():
            began, used = time.perf_counter(), cpu_ms(pid)
            call()
            times[label].append(1000 * (time.perf_counter() - began))
            work[label].append(cpu_ms(pid) - used)
    floor = statistics.median(times["/health"])
    print("In ms. CPU is all that the collector did during the call, such as an assessment.")
    print(f"{'':32}{'median':>10}{'worst':>10}{'x /health':>11}{'median CPU':>12}{'worst CPU':>11}")
    for label, taken in times.items():
        median = statistics.median(taken)
        cpu = f"{statistics.median(work[label]):12.1f}{max(work[label]):11.1f}"
        print(f"{label:32}{median:10.1f}{max(taken):10.1f}{median / floor:11.1f}{cpu}")
    for line in collector.call("/metrics").decode().splitlines():
        if line.startswith(("nodesleuth_assess", "nodesleuth_jobs", "nodesleuth_suspects")):
            print(line)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", default="target/dist/nodesleuth")
    parser.add_argument("--scale", type=float, default=1, help="times 10,000 nodes and 1M jobs")
    args = parser.parse_args()
    nodes = max(1000, int(NODES * args.scale))
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        write_cluster(folder, nodes, nodes * JOBS // NODES, random.Random(1))
        (folder / "site.toml").write_text(f'data = "{folder}/data"')
        command = [args.binary, "--config", str(folder / "site.toml")]
        subprocess.check_output([*command, "import", folder / "jobs"])
        options = f"--listen 127.0.0.1:0 --scheduler none --topology {folder}/topology.conf"
        options += f" --nodes-per-address {nodes} --nat-gateway 127.0.0.1"
        with subprocess.Popen(
            [*command, "serve", *options.split()], stderr=subprocess.PIPE
        ) as serve:
            assert serve.stderr
            stop = threading.Event()
            try:
                next(line for line in serve.stderr if b"listening" in line)
                collector = Collector(folder / "data")
                with ThreadPoolExecutor(200) as agents:
                    for sequence in (1, 2):
                        list(agents.map(partial(collector.report, nodes, sequence), range(nodes)))
                busy = threading.Thread(target=keep_busy, args=(collector, nodes, stop))
                busy.start()
                time.sleep(3)
                measure(collector, command, serve.pid)
                stop.set()
                busy.join()
            finally:
                stop.set()
                serve.terminate()


if __name__ == "__main__":
    main()
