#!/usr/bin/env python3
"""Cut real accounting logs at even times with `analyze --until`, and list the nodes ever `bad`.

The end of a log alone hides most verdicts. Each fault in --labels adds a cut at its deadline. Exits
with 1 if such a fault is missed, or if a node without a label is ever `bad`.
"""

import os
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from accounting import (
    Labels,
    analyze_until,
    build_argument_parser,
    format_time,
    parse_time,
    read_labels,
    read_log,
    save_input,
)


def replay_log(
    binary: str, name: str, source: Path | str, labels: Labels, cut_times: set[int]
) -> list[tuple[str, int]]:
    """Print the results, and return (node, time) of each missed fault and false positive."""
    times = sorted(cut_times | {deadline for _, deadline in labels.deadlines})
    with ThreadPoolExecutor(os.cpu_count()) as executor:
        results = list(executor.map(partial(analyze_until, binary, source), times))
    bad_times: dict[str, list[int]] = defaultdict(list)
    false_positives: set[str] = set()
    for time, suspects in zip(times, results, strict=True):
        false_positives |= labels.list_false_positives(suspects)
        for node in sorted({node for row in suspects if row.is_bad for node in row.nodes}):
            bad_times[node].append(time)
    missed = [
        (node, time) for node, time in labels.deadlines if time not in bad_times.get(node, [])
    ]
    print(
        f"{name}: {len(times)} cuts, {len(labels.deadlines) - len(missed)} of "
        f"{len(labels.deadlines)} labelled faults named, {len(false_positives)} false positives"
    )
    for node, node_times in bad_times.items():
        print(
            f"  {'FALSE' if node in false_positives else 'labelled':8} {node}: bad at "
            f"{len(node_times)} cuts, {format_time(node_times[0])} to {format_time(node_times[-1])}"
        )
    for node, time in missed:
        print(f"  {'MISSED':8} {node} at {format_time(time)}")
    return missed + [(node, bad_times[node][0]) for node in sorted(false_positives)]


def main() -> None:
    parser = build_argument_parser(__doc__)
    parser.add_argument("--cuts", type=int, default=120)
    parser.add_argument(
        "--period",
        nargs=2,
        type=parse_time,
        metavar=("FIRST", "LAST"),
        help="in UTC; required for formats other than Torque and sacct -P",
    )
    args = parser.parse_args()
    if args.period and (args.keep or args.columns):
        parser.error("--period passes each log unparsed, so it excludes --keep and --columns")
    error_count = 0
    for path in args.logs:
        if args.period:
            source, (first, last) = path, args.period
        else:
            log = read_log(path, args.columns)
            source = "\n".join(log.lines) + "\n"
            ends = [record.end for record in log.records]
            first, last = min(ends), max(ends)
        times = {first + (last - first) * index // args.cuts for index in range(1, args.cuts + 1)}
        errors = replay_log(args.binary, path.name, source, read_labels(args.labels, path), times)
        for node, time in errors if args.keep else []:
            save_input(args.keep, f"{path.name}-{node}-{time}", source, time)
        error_count += len(errors)
    sys.exit(error_count > 0)


if __name__ == "__main__":
    main()
