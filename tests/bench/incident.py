#!/usr/bin/env python3
"""Time every page, and the verdicts on unrelated faults, during a cluster-wide packet loss.

Every node runs a job, and reports 20 flows every 10 s. The loss begins after 10 s. From 20 s on, a
GPU fails every 2.5 s. The exit status is 1 if a GPU fault is missed or a healthy node is `bad`.
"""

import argparse
import json
import math
import os
import resource
import statistics
import sys
import tempfile
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pages import NODES_A_SWITCH
from pages import Collector as Client
from scale import BINARY, GENERATOR, INTERVAL, OPEN_FILES, Collector, serve

MAX_CONNECTIONS = 5000
PAGE_INTERVAL_SECONDS = 0.1
POLL_INTERVAL_SECONDS = 0.2
VERDICT_TIMEOUT_SECONDS = 30
NODE = "cn000500"
PATHS = (
    f"/ /node?name={NODE} /job?id=7 /loss /loss?node={NODE} /search?q=cn0 /search?q=nothing "
    f"/metrics /v1/status /v1/node?name={NODE} /v1/job?id=7 /v1/exclude /v1/actions /v1/targets "
    "/health"
).split()


def write_topology(path: Path, node_count: int) -> None:
    with path.open("w") as output:
        for index, first in enumerate(range(0, node_count, NODES_A_SWITCH)):
            last = min(node_count, first + NODES_A_SWITCH) - 1
            output.write(f"SwitchName=leaf{index} Nodes=cn[{first:06}-{last:06}]\n")


def measure_pages(client: Client, stop: threading.Event) -> dict[str, list[float]]:
    """Return the latencies in milliseconds by path, from the start of the loss until `stop`."""
    latencies: dict[str, list[float]] = defaultdict(list)
    stop.wait(INTERVAL)
    while not stop.is_set():
        for path in PATHS:
            started_at = time.monotonic()
            client.call(path)
            latencies[path].append(1000 * (time.monotonic() - started_at))
            stop.wait(PAGE_INTERVAL_SECONDS)
    return latencies


def watch_verdicts(client: Client, bad_since: dict[str, float], stop: threading.Event) -> None:
    """Record in `bad_since` when each node is first listed as `bad`, until `stop`."""
    while not stop.wait(POLL_INTERVAL_SECONDS):
        for node in list_bad_nodes(client):
            bad_since.setdefault(node, time.monotonic())


def list_bad_nodes(client: Client) -> set[str]:
    return set(json.loads(client.call("/v1/exclude"))["nodes"])


def print_latencies(latencies: dict[str, list[float]]) -> None:
    print(f"{'ms, with a TLS handshake':28}{'requests':>10}{'median':>10}{'worst':>10}")
    for path, values in latencies.items():
        print(f"{path:28}{len(values):10}{statistics.median(values):10.0f}{max(values):10.0f}")


def run_incident(collector: Collector, args: argparse.Namespace) -> bool:
    """Print the measurements. Return whether all verdicts are correct."""
    client, stop = Client(collector.data), threading.Event()
    started_at, start_cpu_seconds = time.monotonic(), collector.cpu_seconds()
    load = collector.load(
        args.generator,
        nodes=args.nodes,
        connections=min(args.nodes, MAX_CONNECTIONS),
        rounds=args.rounds,
        job_rounds=3,
        incident=args.incident,
    )
    planted_at: dict[str, float] = {}
    bad_since: dict[str, float] = {}
    with load, ThreadPoolExecutor() as pool:
        pages = pool.submit(measure_pages, client, stop)
        watcher = pool.submit(watch_verdicts, client, bad_since, stop)
        try:
            for message in map(json.loads, load.stdout or ()):
                if "planted" in message:
                    planted_at[message["planted"]] = time.monotonic() - message["delay"]
            if load.wait():
                sys.exit(f"the load generator exited with status {load.returncode}")
            ended_at = time.monotonic()
            cpu_share = (collector.cpu_seconds() - start_cpu_seconds) / (ended_at - started_at)
            deadline = ended_at + VERDICT_TIMEOUT_SECONDS
            while set(planted_at) - set(bad_since) and time.monotonic() < deadline:
                time.sleep(POLL_INTERVAL_SECONDS)
        finally:
            stop.set()
        watcher.result()
    delays = [bad_since.get(node, math.inf) - due_at for node, due_at in planted_at.items()]
    bad = list_bad_nodes(client) - set(planted_at)
    lossy = {f"cn{node:06}" for node in range(0, args.nodes, 5) if args.incident == "senders"}
    metrics = client.call("/metrics").decode()
    assessment_seconds = float(metrics.split("\nnodesleuth_assessment_seconds ")[1].split()[0])

    print(f"{args.nodes} nodes, incident {args.incident}, {args.rounds * INTERVAL} s")
    print_latencies(pages.result())
    print(
        f"{len(delays)} GPU faults named after: median {statistics.median(delays):.1f} s, "
        f"worst {max(delays):.1f} s\n"
        f"bad: {len(bad & lossy)} of {len(lossy)} lossy nodes, {len(bad - lossy)} healthy nodes\n"
        f"collector: {cpu_share:.0%} of a core, {collector.peak_bytes() / 1e6:.0f} MB at most, "
        f"last assessment {1000 * assessment_seconds:.0f} ms\n"
        f"reports: {message}\nload average {os.getloadavg()[0]:.1f}"
    )
    return max(delays) < math.inf and bad <= lossy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=10_000, help="a multiple of 1,000")
    parser.add_argument("--rounds", type=int, default=5, help="reports of each node; at least 3")
    parser.add_argument("--incident", choices=["fabric", "senders"], default="fabric")
    parser.add_argument("--binary", type=Path, default=BINARY)
    parser.add_argument("--generator", type=Path, default=GENERATOR)
    args = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, OPEN_FILES))
    with tempfile.TemporaryDirectory() as directory:
        topology = Path(directory, "topology.conf")
        write_topology(topology, args.nodes)
        data = Path(directory, "data")
        with serve(data, f"--topology={topology}", binary=args.binary) as collector:
            is_correct = run_incident(collector, args)
    sys.exit(not is_correct)


if __name__ == "__main__":
    main()
