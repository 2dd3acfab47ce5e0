#!/usr/bin/env python3
"""Score `analyze` on simulated histories: how early it names a fault, and how often it is wrong.

Each history is cut just after each fault's 5th, 10th and 20th lost job, and at four even points.
Precision is the share of distinct names called bad that had a fault then or in the week before.
With --calibration, it is cut at even points only, and suspects are counted by their probability.
"""

import argparse
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from history import GRACE_PERIOD, AccountingExporter, History, format_topology, write_job_outputs
from program import DEFAULT_BINARY, Suspect, parse_seed_range, run_analyze
from simulate import SCENARIOS

DEFAULT_SCENARIOS = ("small", "campus", "wide", "switch", "shared", "healthy")
LOST_JOB_COUNTS = (5, 10, 20)
PROBABILITY_BANDS = {"50%": (0.4, 0.6), "90%": (0.85, 0.95), "99%": (0.98, 1.0)}


@dataclass
class Cut:
    time: int  # jobs that end before it are visible
    due_faults: list[tuple[str, int]]  # (name, lost job count) of each fault to be named here
    faulty_names: set[str]


def list_cuts(history: History, is_calibration: bool = False) -> list[Cut]:
    """Return the cuts in chronological order."""
    cut_times = {job.id: int(job.end) + 1 for job in history.jobs if job.end < history.duration}
    sorted_times = sorted(cut_times.values())
    even_count = 20 if is_calibration else 4
    due_faults: dict[int, list[tuple[str, int]]] = {
        sorted_times[len(sorted_times) * index // even_count - 1]: []
        for index in range(1, even_count + 1)
    }
    for fault in [] if is_calibration else history.faults:
        loss_times = sorted(cut_times[job_id] for job_id in fault.killed_job_ids)
        for count in LOST_JOB_COUNTS:
            if len(loss_times) >= count:
                due_faults.setdefault(loss_times[count - 1], []).append((fault.name, count))
    return [
        Cut(time, due, {f.name for f in history.faults if f.start < time < f.end + GRACE_PERIOD})
        for time, due in sorted(due_faults.items())
    ]


def analyze_cuts(
    binary: str, history: History, seed: int, cuts: list[Cut], with_logs: bool
) -> Iterator[tuple[Cut, list[Suspect]]]:
    exporter = AccountingExporter(history)
    with tempfile.TemporaryDirectory() as directory:
        topology_path = Path(directory, "topology.conf")
        topology_path.write_text(format_topology(history.node_count))
        arguments = ["-", "--topology", str(topology_path)]
        if with_logs:
            write_job_outputs(history, seed, Path(directory))
            arguments += ["--logs", directory]
        for cut in cuts:
            yield cut, run_analyze(binary, arguments, exporter.format_table(cut.time))


def count_results(results: Iterable[tuple[Cut, list[Suspect]]]) -> Counter[str]:
    """Score the suspects at every cut of one history."""
    counts: Counter[str] = Counter()
    true_positives: set[str] = set()
    false_positives: set[str] = set()
    for cut, suspects in results:
        # A group is never a true positive. It is a false positive if none of its nodes is faulty.
        bad_names = {
            suspect.name
            for suspect in suspects
            if suspect.is_bad
            and (suspect.kind != "group" or cut.faulty_names.isdisjoint(suspect.nodes))
        }
        true_positives |= bad_names & cut.faulty_names
        false_positives |= bad_names - cut.faulty_names
        for name, count in cut.due_faults:
            counts.update({f"due {count}": 1, f"named {count}": name in bad_names})
        for suspect in suspects:
            names = suspect.nodes if suspect.kind == "group" else [suspect.name]
            is_correct = not cut.faulty_names.isdisjoint(names)
            for band, (low, high) in PROBABILITY_BANDS.items():
                if low <= suspect.probability <= high:
                    counts.update({band: 1, f"correct {band}": is_correct})
    counts.update(true_positives=len(true_positives), false_positives=len(false_positives))
    return counts


def score_scenario(
    binary: str, name: str, seed: int, with_logs: bool, is_calibration: bool = False
) -> Counter[str]:
    history = SCENARIOS[name].generate_history(seed)
    cuts = list_cuts(history, is_calibration)
    return count_results(analyze_cuts(binary, history, seed, cuts, with_logs))


def format_counts(counts: Counter[str], is_calibration: bool = False) -> str:
    if is_calibration:
        return "  ".join(
            f"{band}: {counts[f'correct {band}']} of {counts[band]}" for band in PROBABILITY_BANDS
        )
    recall = "  ".join(
        f"by the {count}th: {counts[f'named {count}']} of {counts[f'due {count}']}"
        for count in LOST_JOB_COUNTS
    )
    return (
        f"{recall}  called bad: {counts['true_positives']} rightly, "
        f"{counts['false_positives']} wrongly"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", default=DEFAULT_BINARY)
    parser.add_argument("--seeds", type=parse_seed_range, default="1-5")
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS, default=DEFAULT_SCENARIOS)
    parser.add_argument("--logs", action="store_true", help="pass the failed jobs' output")
    parser.add_argument("--calibration", action="store_true")
    args = parser.parse_args()
    total: Counter[str] = Counter()
    for name in args.scenarios:
        counts: Counter[str] = Counter()
        for seed in args.seeds:
            counts += score_scenario(args.binary, name, seed, args.logs, args.calibration)
        print(f"{name:19} {format_counts(counts, args.calibration)}", flush=True)
        total += counts
    print(f"{'all':19} {format_counts(total, args.calibration)}")


if __name__ == "__main__":
    main()
