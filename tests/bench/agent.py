#!/usr/bin/env python3
"""The agent's cost: beside node_exporter, under many sockets, and to an MPI job. Needs root,
prometheus-node-exporter and Open MPI. All traffic stays in network namespaces of its own."""

import argparse
import http.client
import os
import resource
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

COLLECTORS = "netdev netclass netstat sockstat softnet arp conntrack infiniband ethtool".split()
PEERS = [f"10.78.1.{number}" for number in range(1, 201)]
SOCKETS, CLOSES_A_SECOND, HOLDERS = 20_000, 2000, 2
AGENT_PORT, EXPORTER_PORT = 9872, 9100
IB_COUNTERS = (
    "VL15_dropped excessive_buffer_overrun_errors link_downed link_error_recovery symbol_error "
    "local_link_integrity_errors port_rcv_constraint_errors port_rcv_data port_rcv_errors "
    "port_rcv_packets port_rcv_remote_physical_errors port_rcv_switch_relay_errors port_xmit_wait "
    "port_xmit_constraint_errors port_xmit_data port_xmit_discards port_xmit_packets"
).split()

Process = subprocess.Popen[bytes]


def run(line: str) -> None:
    subprocess.run(line.split(), check=True)


@contextmanager
def running(*command: object) -> Iterator[Process]:
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def cpu_seconds(process: Process) -> float:
    # The kernel's number for a process's CPU clock.
    return time.clock_gettime(~process.pid << 3 | 2)


def peak_mb(process: Process) -> float:
    return int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1e3


def scrape(connection: http.client.HTTPConnection) -> list[str]:
    connection.request("GET", "/metrics")
    lines = connection.getresponse().read().decode().splitlines()
    return [line for line in lines if not line.startswith("#")]


def connect(port: int) -> http.client.HTTPConnection:
    return http.client.HTTPConnection("127.0.0.1", port)


@contextmanager
def an_agent(binaries: Path, *options: object, reports: bool = True) -> Iterator[Process]:
    """With a collector to report to, or as an exporter alone."""
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "data")
        listen = ("--listen", "127.0.0.1:9871", "--scheduler", "none")
        with running(binaries / "nodesleuth", "serve", "--data", data, *listen):
            while not (data / "address").exists():
                time.sleep(0.1)
            join = ("--collector", "127.0.0.1", "--join-file", data / "join.token")
            options += join if reports else ()
            with running(binaries / "nodesleuth-agent", "--state", folder, *options) as one:
                time.sleep(2)
                yield one


def infiniband_tree(root: Path) -> None:
    """This host's own files, with eight InfiniBand ports beside them."""
    (root / "proc").symlink_to("/proc")
    (root / "sys/class").mkdir(parents=True)
    (root / "sys/class/net").symlink_to("/sys/class/net")
    files = {"state": "4: ACTIVE", "phys_state": "5: LinkUp", "rate": "400 Gb/sec (4X NDR)"}
    files |= {"link_layer": "InfiniBand"} | {f"counters/{name}": "7" for name in IB_COUNTERS}
    files |= {f"hw_counters/counter_{number}": "7" for number in range(25)}
    files = {f"ports/1/{name}": text for name, text in files.items()}
    for device in range(8):
        for name, text in (files | {"board_id": "x", "fw_ver": "1", "hca_type": "y"}).items():
            path = root / f"sys/class/infiniband/mlx5_{device}" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{text}\n")


def beside_exporter(
    binaries: Path, root: str, interval: float, seconds: float, reports: bool = False
) -> None:
    exporter = ["prometheus-node-exporter", "--collector.disable-defaults"]
    exporter += [f"--path.sysfs={root}/sys", *(f"--collector.{name}" for name in COLLECTORS)]
    options = ("--interval", f"{interval * 1000:.0f}ms", "--root", root)
    with running(*exporter) as theirs, an_agent(binaries, *options, reports=reports) as ours:
        connections = [connect(AGENT_PORT), connect(EXPORTER_PORT)]
        series = [len(scrape(connection)) for connection in connections]
        before, began = [cpu_seconds(ours), cpu_seconds(theirs)], time.monotonic()
        scrapes = round(seconds / interval)
        for number in range(1, scrapes + 1):
            for connection in connections:
                scrape(connection)
            time.sleep(max(0, began + number * interval - time.monotonic()))
        cpu = [
            (cpu_seconds(p) - b) / scrapes * 1e3
            for p, b in zip((ours, theirs), before, strict=True)
        ]
        memory = [peak_mb(ours), peak_mb(theirs)]
    print(
        f"{'this host' if root == '/' else '8 IB ports'}, every {interval} s"
        f"{', also reporting' * reports}: "
        f"CPU {cpu[0]:.2f} against {cpu[1]:.2f} ms a round ({cpu[0] / cpu[1]:.2f}), "
        f"memory {memory[0]:.1f} against {memory[1]:.1f} MB ({memory[0] / memory[1]:.2f}), "
        f"{series[0]} against {series[1]} series"
    )


def accept(port: int) -> None:
    """Keep the connections of a holder, and close those of the first port at once."""
    held = []
    with socket.create_server(("", port), backlog=4096) as server:
        while True:
            connection = server.accept()[0]
            if port == 7000:
                connection.recv(1)
            else:
                held.append(connection)


def hold(port: int) -> None:
    held = [socket.create_connection((PEERS[n % 200], port)) for n in range(SOCKETS // HOLDERS)]
    for _ in range(600):
        for connection in held[::50]:
            connection.send(b"x")
        time.sleep(1)


def under_sockets(binaries: Path, far: str, seconds: float) -> None:
    with ExitStack() as stack:
        for port in range(7000, 7001 + HOLDERS):
            stack.enter_context(running("ip", "netns", "exec", far, __file__, "--accept", port))
        time.sleep(2)
        agent = stack.enter_context(an_agent(binaries))
        for port in range(7001, 7001 + HOLDERS):
            stack.enter_context(running(__file__, "--hold", port))

        def metric(name: str) -> float:
            lines = scrape(connect(AGENT_PORT))
            return sum(float(line.split()[-1]) for line in lines if name in line)

        while metric("tcp_remote_sockets") < SOCKETS:
            time.sleep(1)
        before, began = cpu_seconds(agent), time.monotonic()
        closes = round(seconds * CLOSES_A_SECOND)
        for number in range(closes):
            with socket.create_connection((PEERS[number % 200], 7000)) as connection:
                connection.send(b"x")
            if number % 20 == 0:
                time.sleep(max(0, began + number / CLOSES_A_SECOND - time.monotonic()))
        took = time.monotonic() - began
        print(
            f"{metric('tcp_remote_sockets'):.0f} sockets, {closes / took:.0f} closes a second: "
            f"{(cpu_seconds(agent) - before) / took:.2%} of a core, {peak_mb(agent):.1f} MB, "
            f"{metric('close_overruns'):.0f} overruns"
        )


def beside_mpi(binaries: Path, pairs: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        run(f"mpicc.openmpi -O2 -o {folder}/exchange {Path(__file__).with_name('exchange.c')}")
        mpirun = "mpirun.openmpi --allow-run-as-root --oversubscribe -n 2 --mca pml ob1"
        mpirun += f" --mca btl tcp,self --mca btl_tcp_if_include eth0 {folder}/exchange 40000"

        def job() -> float:
            return float(subprocess.check_output(mpirun.split()))

        ratios = []
        for pair in range(pairs):
            alone = job() if pair % 2 else 0.0
            with an_agent(binaries):
                watched = job()
            ratios.append(watched / (alone or job()) - 1)
    error = statistics.stdev(ratios) / len(ratios) ** 0.5
    print(
        f"all-to-all on 2 ranks, {pairs} pairs of runs: slower with the agent by a median of "
        f"{statistics.median(ratios):+.1%}, mean {statistics.mean(ratios):+.1%} ± {error:.1%}"
    )


def in_namespaces() -> None:
    """Run this script again in one new namespace, joined to another."""
    near, far = (f"bench{os.getpid()}-{end}" for end in ("near", "far"))
    with ExitStack() as stack:
        for name in (near, far):
            run(f"ip netns add {name}")
            stack.callback(run, f"ip netns del {name}")
        run(f"ip -n {near} link add eth0 type veth peer name eth0 netns {far}")
        for name, addresses in ((near, ["10.78.0.1"]), (far, PEERS)):
            for address in addresses:
                run(f"ip -n {name} address add {address}/16 dev eth0")
            run(f"ip -n {name} link set eth0 up")
            run(f"ip -n {name} link set lo up")
        subprocess.run(["ip", "netns", "exec", near, *sys.argv, "--far", far], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, default=Path("target/dist"))
    parser.add_argument("--scale", type=float, default=1, help="stretches each measurement")
    parser.add_argument("--only", choices=["exporter", "sockets", "mpi"])
    for inner in ("--far", "--accept", "--hold"):
        parser.add_argument(inner, help=argparse.SUPPRESS)
    args = parser.parse_args()
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    if args.accept:
        return accept(int(args.accept))
    if args.hold:
        return hold(int(args.hold))
    if not args.far:
        return in_namespaces()
    if args.only in (None, "exporter"):
        beside_exporter(args.bin, "/", 0.1, 30 * args.scale)
        beside_exporter(args.bin, "/", 1, 30 * args.scale)
        beside_exporter(args.bin, "/", 1, 30 * args.scale, reports=True)
        with tempfile.TemporaryDirectory() as root:
            infiniband_tree(Path(root))
            beside_exporter(args.bin, root, 1, 30 * args.scale)
    if args.only in (None, "sockets"):
        under_sockets(args.bin, args.far, 60 * args.scale)
    if args.only in (None, "mpi"):
        beside_mpi(args.bin, max(2, round(12 * args.scale)))
    print(f"load average {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
