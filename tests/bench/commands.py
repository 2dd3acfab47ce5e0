#!/usr/bin/env python3
"""Time each command on a large store, with and without a collector, beside `analyze`."""

import argparse
import os
import random
import subprocess
import tempfile
import time
from pathlib import Path

from pages import FAULTY, JOBS, NODES, name, write_cluster


def timed(label: str, command: list[str], baseline: float | None = None) -> float:
    """Print one row, and return the command's time by the clock."""
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    took = time.perf_counter() - began
    # doctor and check exit with 1 when they find a problem.
    assert os.waitstatus_to_exitcode(status) in (0, 1), command
    cpu, megabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
    print(f"{label:30}{took:9.2f}{cpu:9.2f}{megabytes:9.0f}{took / (baseline or took):11.2f}")
    return took


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", default="target/dist/nodesleuth")
    parser.add_argument("--scale", type=float, default=1, help="times 10,000 nodes and 1M jobs")
    args = parser.parse_args()
    nodes = max(1000, int(NODES * args.scale))
    with tempfile.TemporaryDirectory() as folder:
        write_cluster(Path(folder), nodes, nodes * JOBS // NODES, random.Random(1))
        Path(folder, "site.toml").write_text(f'data = "{folder}/data"')
        program = [args.binary, "--config", f"{folder}/site.toml"]
        print(f"{'':30}{'s':>9}{'CPU s':>9}{'MB':>9}{'x analyze':>11}")
        baseline = timed("analyze", [*program, "analyze", f"{folder}/jobs"])

        def run(line: str, remark: str = "") -> None:
            label = line.replace(f"{folder}/", "") + remark
            timed(label, [*program, *line.split()], baseline)

        run(f"analyze {folder}/jobs --html {folder}/page")
        run(f"import {folder}/jobs")
        run(f"import {folder}/jobs", ", again")
        run("status", ", no collector")
        run(f"store backup {folder}/backup")
        run(f"store restore {folder}/backup --data {folder}/new")
        run("store dump")
        serve = [*program, "serve", "--listen", "127.0.0.1:0", "--scheduler", "none"]
        began = time.perf_counter()
        with subprocess.Popen(serve, stderr=subprocess.PIPE) as collector:
            try:
                next(line for line in collector.stderr or [] if b"listening" in line)
                took = time.perf_counter() - began
                print(f"{'serve, until it listens':30}{took:9.2f}{took / baseline:29.2f}")
                bad = name(FAULTY[0])
                for line in f"status,node {bad},job 7,exclude,ack {bad},actions,doctor".split(","):
                    run(line)
                run(f"import {folder}/jobs", ", running")
            finally:
                collector.terminate()
        timed("demo", [args.binary, "demo", "--seed", "1"], baseline)
        # With no network, so that no name server is asked for the made-up nodes.
        hunt = ["unshare", "--net", *program, "hunt", f"cn[00000-{nodes // 10:05}]"]
        hunt += ["--scheduler", "none"]
        hunt += ["--journal", f"{folder}/hunt", "--run", f"! grep -q {name(37)} {{hostfile}}"]
        timed("hunt --run, a tenth of them", hunt, baseline)
        agent = [f"{args.binary}-agent", "--state", f"{folder}/state"]
        for line in ("--once", "check"):
            timed(f"nodesleuth-agent {line}", [*agent, line], baseline)


if __name__ == "__main__":
    main()
