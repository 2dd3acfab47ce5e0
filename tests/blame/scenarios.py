#!/usr/bin/env python3
"""Small synthetic histories, one for each pattern in real logs that misleads a failure count.

A scenario passes on a seed when exactly its faulty nodes are `bad`. Patterns come with twins that
have the opposite answer, so that neither suppressing nor forcing a verdict passes.
"""

import argparse
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

from history import DAY, HOUR, format_time
from program import DEFAULT_BINARY, parse_seed_range, run_analyze

COLUMNS = (
    "JobID",
    "User",
    "State",
    "ExitCode",
    "Start",
    "End",
    "NodeList",
    "JobName",
    "Partition",
    "Timelimit",
    "FailedNode",
)


@dataclass(frozen=True)
class Job:
    user: str
    state: str
    start: float
    duration: float
    node: str
    name: str = "sim"
    exit_code: str = ""
    partition: str = "batch"
    limit_hours: int = 23


@dataclass(frozen=True)
class History:
    jobs: list[Job]
    bad_nodes: frozenset[str] = frozenset()
    listed_nodes: frozenset[str] = frozenset()  # must be `bad` or `suspect`
    omitted_columns: tuple[str, ...] = ()
    exported_at: float = float("inf")  # jobs that end later are RUNNING


def build_background(
    rng: Random, job_count: int, days: float, node_count: int = 8, failure_rate: float = 0.04
) -> list[Job]:
    return [
        Job(
            f"u{rng.randrange(10)}",
            "FAILED" if rng.random() < failure_rate else "COMPLETED",
            rng.uniform(0, days * DAY),
            rng.uniform(300, HOUR),
            f"n{rng.randrange(node_count)}",
        )
        for _ in range(job_count)
    ]


def build_interactive_shells(rng: Random) -> History:
    """A shell returns its last command's status. From day 7 the scheduler packs shells on n0."""

    def build_shell(first_day: int, last_day: int, node: str) -> Job:
        code = rng.choice(("130:0", "137:0", "1:0", "0:0", "0:0"))
        state = "COMPLETED" if code == "0:0" else "FAILED"
        start = rng.uniform(first_day, last_day) * DAY
        return Job(
            f"u{rng.randrange(10)}",
            state,
            start,
            rng.uniform(300, 2 * HOUR),
            node,
            rng.choice(("bash", "interactive")),
            code,
        )

    shells = [build_shell(7, 10, "n0") for _ in range(45)] + [
        build_shell(0, 7, f"n{rng.randrange(1, 8)}") for _ in range(14)
    ]
    return History(build_background(rng, 300, 10) + shells)


def build_interactive_shells_twin(rng: Random) -> History:
    history = build_interactive_shells(rng)
    jobs = [
        replace(job, state="FAILED", exit_code="", duration=2)
        if job.node == "n0" and job.start > 7 * DAY
        else job
        for job in history.jobs
    ]
    return History(jobs, frozenset({"n0"}))


def build_idle_notebooks(rng: Random) -> History:
    """Unclosed notebook servers reach their time limit on any node. Most run on n0."""
    starts = [((7 + index / 4) * DAY, "n0") for index in range(10)] + [
        (rng.uniform(0, 9 * DAY), f"n{index}") for index in range(1, 5)
    ]
    notebooks = [
        Job(f"u{index % 10}", "TIMEOUT", start, 12 * HOUR, node, "jupyter", limit_hours=12)
        for index, (start, node) in enumerate(starts)
    ]
    return History(build_background(rng, 240, 10) + notebooks)


def build_idle_notebooks_twin(rng: Random) -> History:
    """The same users' batch jobs, which elsewhere end within an hour, hang on n0."""
    jobs = [
        job for job in build_background(rng, 240, 10) if job.node != "n0" or job.start < 7 * DAY
    ]
    jobs += [
        Job(f"u{index}", "TIMEOUT", (7 + index / 4) * DAY, 23 * HOUR, "n0") for index in range(10)
    ]
    return History(jobs, frozenset({"n0"}))


def build_resubmitted_scripts(rng: Random) -> History:
    """Broken per-sample scripts fail everywhere, and a week later mostly on n0."""
    script_count, retry_time = rng.randrange(50, 100), 7 * DAY

    def build_failure(start: float, node: str, index: int) -> Job:
        return Job("ann", "FAILED", start, 15, node, f"sample{index}.sh", "255:0")

    jobs = [
        build_failure(index // 7 * 120, f"n{rng.randrange(1, 6)}", index)
        for index in range(script_count)
    ]
    jobs += [
        Job(
            "ann",
            "COMPLETED",
            retry_time - 6000 + index * 500,
            2400,
            f"n{index % 2}",
            f"sample{500 + index}.sh",
        )
        for index in range(7)
    ]
    for start, count in ((retry_time, script_count), (retry_time + 10 * HOUR, 24)):
        jobs += [
            build_failure(start + index // 6 * 120, "n1" if rng.random() < 0.25 else "n0", index)
            for index in range(count)
        ]
    jobs += [
        Job("bob", "COMPLETED", retry_time + 600 + index * 40, 60, "n0", f"probe{index}")
        for index in range(30)
    ]
    return History(
        jobs
        + [
            Job("cy", "COMPLETED", retry_time + index * 3000, 900, f"n{index}")
            for index in range(1, 6)
        ]
    )


def build_debug_partition(rng: Random) -> History:
    """No User column. n7 is the only node of the partition in which people debug."""
    states = ["FAILED"] * 5 + ["COMPLETED"] * 4
    debugging = [
        Job(
            "",
            rng.choice(states),
            rng.uniform(0, 20 * DAY),
            rng.uniform(100, HOUR),
            "n7",
            partition="debug",
        )
        for _ in range(110)
    ]
    return History(
        build_background(rng, 200, 20, 7, 0.15) + debugging, omitted_columns=("User", "JobName")
    )


def build_two_black_holes(rng: Random) -> History:
    """n0 fails every launch for 25 minutes. Half an hour later n1 does too."""
    onset = 2.9 * DAY
    jobs = [
        job
        for job in build_background(rng, 200, 3)
        if job.node not in ("n0", "n1") or job.start + job.duration < onset
    ]
    for node, start in (("n0", onset), ("n1", onset + 3300)):
        jobs += [
            Job(f"u{user}", "LAUNCH_FAILED", start + user * 180 + attempt * 4, 2, node)
            for user in range(8)
            for attempt in range(6)
        ]
    return History(jobs, frozenset({"n0", "n1"}))


def build_repeated_crash(rng: Random) -> History:
    """Slurm loses n0 twice in six hours, and names it in FailedNode."""
    jobs = [
        job
        for job in build_background(rng, 200, 10, failure_rate=0.25)
        if job.node != "n0" or job.start < 8.5 * DAY
    ]
    for start, duration in ((9.2 * DAY, 30000), (9.2 * DAY + 30300, 21000)):
        jobs += [Job(user, "NODE_FAIL", start, duration, "n0") for user in ("u1", "u2")]
    return History(jobs, listed_nodes=frozenset({"n0"}))


def build_censored_successes(rng: Random, with_running_jobs: bool = False) -> History:
    """Three nodes kill one user's 9- to 18-hour jobs after 15 minutes, and so get most of them.

    The latest jobs elsewhere have not ended, so the newest ended jobs all failed.
    """
    faulty, export_time = ("n3", "n17", "n29"), 44 * HOUR
    healthy = [f"n{index}" for index in range(40) if f"n{index}" not in faulty]
    jobs = build_background(rng, 600, 1.8, 40, 0.02)
    jobs += [
        Job(
            "grid",
            "COMPLETED",
            rng.uniform(0, 44) * HOUR,
            rng.uniform(9, 18) * HOUR,
            rng.choice(healthy),
            "pilot",
        )
        for _ in range(500)
    ]
    for node, count in zip(faulty, (300, 220, 25), strict=True):
        jobs += [
            Job("grid", "FAILED", rng.uniform(20, 43.7) * HOUR, 900, node, "pilot")
            for _ in range(count)
        ]
    jobs = [job for job in jobs if with_running_jobs or job.start + job.duration < export_time]
    return History(jobs, frozenset(faulty), exported_at=export_time)


def build_broken_update(rng: Random) -> History:
    """The twin of censored_successes: from hour 20 that user's jobs fail on every node."""
    jobs = build_background(rng, 600, 1.8, 40, 0.02)
    jobs += [
        Job(
            "grid",
            "COMPLETED",
            rng.uniform(0, 20) * HOUR,
            rng.uniform(9, 18) * HOUR,
            f"n{rng.randrange(40)}",
            "pilot",
        )
        for _ in range(300)
    ]
    nodes = ["n3", "n17", "n29"] * 12 + [f"n{index}" for index in range(40)]
    jobs += [
        Job("grid", "FAILED", rng.uniform(20, 43.7) * HOUR, 900, rng.choice(nodes), "pilot")
        for _ in range(545)
    ]
    return History(jobs)


def build_no_controls(rng: Random) -> History:
    """The only user of n7 runs nowhere else, so no control distinguishes node from program."""
    jobs = [Job("ann", "COMPLETED", index * 600, 30, "n7") for index in range(rng.randrange(8, 16))]
    jobs += [
        Job("ann", "FAILED", 10_000 + index * 80, rng.uniform(2, 50), "n7") for index in range(900)
    ]
    return History(build_background(rng, 300, 1, 7) + jobs)


def build_training_restarts(
    rng: Random, onset_index: int = 0, own_failure_rate: float = 0.3, is_healthy: bool = False
) -> History:
    """One job on 100 of 110 nodes runs 300 times. From `onset_index`, n7 kills 90% of its runs."""
    jobs = []
    for index in range(300):
        nodes = sorted(rng.sample(range(110), 100))
        has_failed = rng.random() < (
            0.9 if 7 in nodes and index >= onset_index and not is_healthy else own_failure_rate
        )
        duration = rng.uniform(300, 3300) if has_failed else 3400
        jobs.append(
            Job(
                "ada",
                "FAILED" if has_failed else "COMPLETED",
                index * HOUR,
                duration,
                f"n[{','.join(map(str, nodes))}]",
                "llm",
            )
        )
    return History(jobs, frozenset() if is_healthy else frozenset({"n7"}))


SCENARIOS: dict[str, Callable[[Random], History]] = {
    "interactive_shells": build_interactive_shells,
    "interactive_shells_twin": build_interactive_shells_twin,
    "idle_notebooks": build_idle_notebooks,
    "idle_notebooks_twin": build_idle_notebooks_twin,
    "resubmitted_scripts": build_resubmitted_scripts,
    "debug_partition": build_debug_partition,
    "two_black_holes": build_two_black_holes,
    "repeated_crash": build_repeated_crash,
    "censored_successes": build_censored_successes,
    "running_controls": lambda rng: build_censored_successes(rng, with_running_jobs=True),
    "broken_update": build_broken_update,
    "no_controls": build_no_controls,
    "training_restarts": build_training_restarts,
    "training_late_fault": lambda rng: build_training_restarts(
        rng, onset_index=150, own_failure_rate=0.05
    ),
    "training_healthy": lambda rng: build_training_restarts(
        rng, own_failure_rate=0.6, is_healthy=True
    ),
}


def format_history(history: History) -> str:
    columns = [column for column in COLUMNS if column not in history.omitted_columns]
    lines = ["|".join(columns)]
    for index, job in enumerate(sorted(history.jobs, key=lambda job: job.start)):
        is_running = job.start + job.duration > history.exported_at
        values = (
            str(1000 + index),
            job.user,
            "RUNNING" if is_running else job.state,
            job.exit_code
            or ("1:0" if job.state in ("FAILED", "NODE_FAIL") and not is_running else "0:0"),
            format_time(job.start),
            "Unknown" if is_running else format_time(job.start + job.duration),
            job.node,
            job.name,
            job.partition,
            f"{job.limit_hours:02}:00:00",
            job.node if job.state == "NODE_FAIL" else "",
        )
        row = dict(zip(COLUMNS, values, strict=True))
        lines.append("|".join(row[column] for column in columns))
    return "\n".join(lines) + "\n"


def check_history(binary: str, history: History) -> str:
    """Return what is wrong with the verdicts, or an empty string."""
    suspects = run_analyze(binary, ["-"], format_history(history))
    listed = {node for suspect in suspects for node in suspect.nodes}
    bad = {node for suspect in suspects if suspect.is_bad for node in suspect.nodes}
    if bad - history.listed_nodes == history.bad_nodes and history.listed_nodes <= listed:
        return ""
    return f"expected {sorted(history.bad_nodes | history.listed_nodes)}, got bad {sorted(bad)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", default=DEFAULT_BINARY)
    parser.add_argument("--seeds", type=parse_seed_range, default="1-20")
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS, default=SCENARIOS)
    parser.add_argument(
        "--keep", type=Path, metavar="DIRECTORY", help="save each history that fails here"
    )
    args = parser.parse_args()
    failed_names = []
    for name in args.scenarios:
        errors = []
        for seed in args.seeds:
            history = SCENARIOS[name](Random(seed))
            if error := check_history(args.binary, history):
                errors.append(f"seed {seed}: {error}")
                if args.keep:
                    args.keep.mkdir(parents=True, exist_ok=True)
                    (args.keep / f"{name}-{seed}.psv").write_text(format_history(history))
        print(f"{name:24} {len(args.seeds) - len(errors)}/{len(args.seeds)}", *errors[:1])
        if len(errors) > len(args.seeds) // 20:
            failed_names.append(name)
    print(f"scenarios below 95%: {failed_names}")
    sys.exit(bool(failed_names))


if __name__ == "__main__":
    main()
