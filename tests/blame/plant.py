#!/usr/bin/env python3
"""Plant one fault at a time into real accounting logs, and count how often `analyze` names it.

A log is a Torque accounting file or `sacct -P` output, plain or gzipped. It keeps its format, and
only the state, end and usage of the killed jobs change. A lost job is a killed one that had
completed. Each trial is analyzed once, at its fault's 20th lost job. Nodes that have real faults
in --labels get no planted fault, and are never false positives.
"""

import os
import random
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from accounting import (
    AccountingLog,
    Labels,
    Record,
    analyze_until,
    build_argument_parser,
    read_labels,
    read_log,
    save_input,
)

LOST_JOB_COUNT = 20
KINDS = ("launch", "hang", "one_user", "some_jobs", "multi_node")


@dataclass(frozen=True)
class Trial:
    index: int
    node: str
    cut_time: int
    failures: list[tuple[Record, int]]  # each killed job, with its new end
    is_timeout: bool

    def format_log(self, log: AccountingLog) -> str:
        """Return the changed log, up to the last line of a job that starts by `cut_time`."""
        lines = log.lines.copy()
        for record, end in self.failures:
            lines[record.line_index] = log.format_failure(record, end, self.is_timeout)
        last_index = max(row.line_index for row in log.records if row.start <= self.cut_time)
        return "\n".join(lines[: last_index + 1]) + "\n"


def list_targets(log: AccountingLog, labels: Labels, kind: str) -> list[tuple[str, list[Record]]]:
    """Return (node, jobs in scope) for each possible fault of `kind` with enough completed jobs."""
    scopes: dict[tuple[str, str], list[Record]] = defaultdict(list)
    for record in log.records:
        if kind != "multi_node" or len(record.nodes) > 1:
            for node in record.nodes:
                scopes[node, record.user if kind == "one_user" else ""].append(record)
    return [
        (node, records)
        for (node, _), records in scopes.items()
        if node not in labels.exempt_nodes
        and sum(record.is_completed for record in records) >= LOST_JOB_COUNT
    ]


def sample_failure_end(record: Record, kind: str, rng: random.Random) -> int:
    duration = record.end - record.start
    if kind == "launch":
        return record.start + min(duration, rng.randint(1, 60))
    if kind == "hang":
        return record.start + max(duration, record.time_limit or max(2 * duration, 600))
    return record.start + int(duration * rng.random())


def sample_trial(
    targets: list[tuple[str, list[Record]]], kind: str, index: int, rng: random.Random
) -> Trial | None:
    """Return None if no target loses LOST_JOB_COUNT jobs at the sampled severity."""
    severity = rng.uniform(0.3, 0.7) if kind in ("some_jobs", "multi_node") else 0.95
    for node, records in rng.sample(targets, len(targets)):
        killed = [
            record
            for record in records
            if rng.random() < severity and (record.is_completed or kind != "hang")
        ]
        onsets = [record.start for record in killed if record.is_completed]
        if len(onsets) >= LOST_JOB_COUNT:
            onset = onsets[rng.randint(0, len(onsets) - LOST_JOB_COUNT)]
            failures = [
                (record, sample_failure_end(record, kind, rng))
                for record in killed
                if record.start >= onset
            ]
            loss_times = sorted(end for record, end in failures if record.is_completed)
            cut_time = loss_times[LOST_JOB_COUNT - 1]
            failures = [(record, end) for record, end in failures if record.start <= cut_time]
            return Trial(index, node, cut_time, failures, kind == "hang")
    return None


def run_trial(
    binary: str, log: AccountingLog, labels: Labels, keep_prefix: Path | None, trial: Trial
) -> tuple[Counter[str], set[str]]:
    """Return the trial's counts, and the other nodes that are `bad`."""
    text = trial.format_log(log)
    suspects = analyze_until(binary, text, trial.cut_time)
    is_named = any(suspect.is_bad and suspect.nodes == [trial.node] for suspect in suspects)
    is_listed = any(trial.node in suspect.nodes for suspect in suspects)
    false_positives = labels.list_false_positives(suspects, trial.node)
    if keep_prefix and (false_positives or not is_named):
        name = f"{keep_prefix.name}-{trial.index}-{trial.node}"
        save_input(keep_prefix.parent, name, text, trial.cut_time)
    counts = Counter(
        planted=1,
        named=int(is_named),
        only_listed=int(is_listed and not is_named),
        with_false_positives=int(bool(false_positives)),
    )
    return counts, false_positives


def format_counts(counts: Counter[str]) -> str:
    if not counts["planted"]:
        return "no node runs enough such jobs"
    return (
        f"named {counts['named']} of {counts['planted']} "
        f"({counts['named'] / counts['planted']:.0%}), {counts['only_listed']} only suspect, "
        f"{counts['with_false_positives']} with another node"
    )


def main() -> None:
    parser = build_argument_parser(__doc__)
    parser.add_argument("--trials", type=int, default=20, help="for each log and kind")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--seed", default="1")
    args = parser.parse_args()
    total: Counter[str] = Counter()
    for path in args.logs:
        log, labels = read_log(path, args.columns), read_labels(args.labels, path)
        for kind in args.kinds:
            targets = list_targets(log, labels, kind)
            trials = (
                sample_trial(targets, kind, index, random.Random(f"{args.seed}/{kind}/{index}"))
                for index in range(args.trials)
            )
            keep_prefix = args.keep and args.keep / f"{path.name}-{kind}"
            run = partial(run_trial, args.binary, log, labels, keep_prefix)
            with ThreadPoolExecutor(os.cpu_count()) as executor:
                results = list(executor.map(run, filter(None, trials)))
            counts = sum((counts for counts, _ in results), Counter[str]())
            false_positives = sorted({node for _, nodes in results for node in nodes})
            print(f"{path.name:22} {kind:10} {format_counts(counts)}", *false_positives, flush=True)
            total += counts
    print(f"{'all':33} {format_counts(total)}")


if __name__ == "__main__":
    main()
