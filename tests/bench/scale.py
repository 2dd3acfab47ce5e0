#!/usr/bin/env python3
"""What a collector costs at 1,000, 10,000 and 100,000 nodes, and what a connection adds."""

import argparse
import json
import os
import resource
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD_DIRECTORY = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"), "dist")
BINARY, GENERATOR = BUILD_DIRECTORY / "nodesleuth", BUILD_DIRECTORY / "examples/load"
INTERVAL = 10
OPEN_FILES = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
# Each node has its own connection, as far as the limit on open files allows.
MOST_CONNECTIONS = OPEN_FILES - 1000


@dataclass
class Collector:
    data: Path
    pid: int

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.pid}/stat").read_text().rsplit(")", 1)[1].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def peak_bytes(self) -> int:
        return 1024 * int(
            Path(f"/proc/{self.pid}/status").read_text().split("VmHWM:")[1].split()[0]
        )

    def store_bytes(self) -> int:
        return (self.data / "nodesleuth.db").stat().st_size

    def bad_nodes(self) -> list[str]:
        command = [str(BINARY), "status", f"--data={self.data}", "--format=json"]
        suspects = json.loads(subprocess.check_output(command))["suspects"]
        return [suspect["name"] for suspect in suspects if suspect["verdict"] == "bad"]

    def load(self, generator: Path = GENERATOR, /, **options: int | str) -> subprocess.Popen[str]:
        words = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        command = [str(generator), f"--data={self.data}", *words]
        return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


@contextmanager
def serve(data: Path, *extra_options: str, binary: Path = BINARY) -> Iterator[Collector]:
    options = ["--data", str(data), "--listen", "127.0.0.1:0", "--scheduler", "none"]
    options += ["--nat-gateway", "127.0.0.0/8", *extra_options]
    command = [str(binary), "serve", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr
            next(line for line in process.stderr if "listening" in line)
            # A full pipe would block the collector.
            threading.Thread(target=process.stderr.read, daemon=True).start()
            yield Collector(data, process.pid)
        finally:
            process.kill()


def hold(data: Path, nodes: int, rounds: int, job_rounds: int) -> None:
    """The first round, which brings every node's facts, counts for memory alone."""
    connections = min(nodes, MOST_CONNECTIONS)
    fault_round = rounds // 2 // job_rounds * job_rounds + job_rounds // 3
    plan = {"rounds": rounds, "job_rounds": job_rounds, "fault_round": fault_round}
    with serve(data) as collector:
        load = collector.load(nodes=nodes, connections=connections, **plan)
        assert load.stdout
        time.sleep(1.5 * INTERVAL)
        began, cpu, disk = time.monotonic(), collector.cpu_seconds(), collector.store_bytes()
        victim, planted = json.loads(load.stdout.readline())["planted"], time.monotonic()
        while not (bad := collector.bad_nodes()) and load.poll() is None:
            time.sleep(0.5)
        named = f"named in {time.monotonic() - planted:.0f} s" if bad == [victim] else f"bad: {bad}"
        sent = json.loads(load.communicate()[0])
        seconds = time.monotonic() - began
        print(
            f"{nodes} nodes on {connections} connections for {rounds * INTERVAL} s: "
            f"{100 * (collector.cpu_seconds() - cpu) / seconds:.1f}% of a core, "
            f"{collector.peak_bytes() / 1e6:.0f} MB at most, "
            f"store {collector.store_bytes() / 1e6:.1f} MB, "
            f"growing {(collector.store_bytes() - disk) / 1e6 / seconds * 60:.2f} MB/min, "
            f"fault {named}, bad at the end: {collector.bad_nodes()}\n  {sent}",
            flush=True,
        )
    began = time.monotonic()
    with serve(data) as collector:
        print(f"  a restart took {time.monotonic() - began:.1f} s; bad: {collector.bad_nodes()}")
    print(f"  load average {os.getloadavg()[0]:.1f}", flush=True)


def connection_cost(folder: Path, nodes: int) -> None:
    """The same nodes on few connections and on one each."""
    costs = []
    few = nodes // 20
    for connections in (few, nodes):
        with serve(folder / str(connections)) as collector:
            collector.load(nodes=nodes, connections=connections, rounds=3).communicate()
            costs.append((collector.peak_bytes(), collector.cpu_seconds()))
    memory, cpu = ((more - less) / (nodes - few) for less, more in zip(*costs, strict=True))
    print(f"a connection, of {nodes}: {memory / 1e3:.1f} kB, and {cpu * 1e3:.2f} ms to set up")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the ten minutes")
    parser.add_argument("--nodes", type=int, nargs="*", default=[1000, 10_000, 100_000])
    parser.add_argument("--connections", type=int, default=15_000, help="0 leaves them out")
    parser.add_argument("--job-rounds", type=int, default=6, help="reports until a job moves on")
    parser.add_argument("--built", action="store_true", help="use the dist build as it is")
    args = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, OPEN_FILES))
    build = ["cargo", "build", "-q", "--profile", "dist", "--bins", "--example", "load"]
    if not args.built:
        subprocess.check_call(build, cwd=ROOT)
    with tempfile.TemporaryDirectory() as folder:
        for nodes in args.nodes:
            hold(Path(folder, f"n{nodes}"), nodes, round(60 * args.scale), args.job_rounds)
        if args.connections:
            connection_cost(Path(folder), min(args.connections, MOST_CONNECTIONS))


if __name__ == "__main__":
    main()
