#!/usr/bin/env python3
"""Time all of `nodesleuth analyze` beside a plain count of failures in Python."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from explain import measure

BLAME = Path(__file__).parent.parent / "blame"
SIMULATE = """
import dataclasses, pathlib, sys, history, simulate
scenario = simulate.SCENARIOS[sys.argv[1]]
day_count = max(1, round(scenario.day_count * float(sys.argv[2])))
scenario = dataclasses.replace(scenario, day_count=day_count)
history.write_history(scenario.generate_history(1), 1, pathlib.Path(sys.argv[3]), with_logs=False)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", default="target/dist/nodesleuth")
    parser.add_argument("--scale", type=float, default=1, help="times each history's days")
    args = parser.parse_args()
    for scenario in ("small", "campus", "large"):
        with tempfile.TemporaryDirectory() as directory:
            simulate = [sys.executable, "-Bc", SIMULATE, scenario, str(args.scale), directory]
            subprocess.run(simulate, cwd=BLAME, check=True)
            jobs, topology = Path(directory, "sacct.txt"), Path(directory, "topology.conf")
            analyze = (args.binary, "analyze", jobs, "--topology", topology, "--format=json")
            count = (sys.executable, BLAME / "count.py", jobs)
            answer, clock, cpu, peak = min(
                (measure(*analyze) for _ in range(3)), key=lambda r: r[1]
            )
            baseline = min(measure(*count)[1] for _ in range(3))
        print(
            f"{scenario:7} {json.loads(answer)['jobs']:8} jobs  {clock:5.2f} s ({cpu:.2f} s of CPU)"
            f"  {peak:4.0f} MB  {clock / baseline:.2f}x the count's {baseline:.2f} s",
            flush=True,
        )


if __name__ == "__main__":
    main()
