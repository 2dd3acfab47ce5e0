"""A simulated cluster whose scheduler places jobs by their kind, as real ones do.

Healthy nodes therefore differ: shells and notebooks are packed onto a few of them, people debug on
two, and broken per-sample scripts fail on whichever slots are free. Faults end and recur.
"""

import heapq
import math
import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import failures
from history import DAY, HOUR, Fault, History, Job, Outcome, Workload


@dataclass(frozen=True)
class Partition:
    name: str
    nodes: range
    slots_per_node: int


DEBUG = Partition("debug", range(0, 2), slots_per_node=4)
SERIAL = Partition("serial", range(2, 32), slots_per_node=6)
PARALLEL = Partition("parallel", range(32, 96), slots_per_node=1)


@dataclass(frozen=True)
class JobKind:
    partition: Partition
    workloads_per_day: float
    job_count_range: tuple[int, int]  # of a workload
    mean_submit_interval: float  # seconds
    median_hours: float
    names: tuple[str, ...]  # `{workload}` and `{index}` are replaced by numbers
    sizes: tuple[int, ...] = (1,)
    time_limit_minutes: int | None = None  # None: each workload requests its own


BATCH_NAMES = ("run.sh", "job", "sim{workload}", "exp{workload}")
MPI = JobKind(PARALLEL, 8, (1, 16), HOUR, 1.5, BATCH_NAMES, sizes=(2, 2, 4, 4, 8, 16))
BATCH = JobKind(SERIAL, 30, (1, 16), HOUR / 2, 2, BATCH_NAMES)
PER_SAMPLE = JobKind(SERIAL, 3, (40, 200), 2, 0.7, ("sample{workload}_{index}.sh",))
PILOT = JobKind(SERIAL, 1, (50, 120), 300, 10, ("pilot",), time_limit_minutes=48 * 60)
SHELL = JobKind(SERIAL, 20, (1, 2), 3 * HOUR, 0.7, ("bash", "interactive"), time_limit_minutes=480)
NOTEBOOK = JobKind(SERIAL, 6, (1, 2), DAY, 3, ("jupyter", "rstudio"), time_limit_minutes=720)
TEST_RUN = JobKind(DEBUG, 8, (2, 10), 600, 0.1, (*BATCH_NAMES, "test"), time_limit_minutes=30)
JOB_KINDS = (MPI, BATCH, PER_SAMPLE, PILOT, SHELL, NOTEBOOK, TEST_RUN)
TIME_LIMITS_MINUTES = (60, 120, 240, 480, 720, 1440, 2880)
USER_COUNT = 40
RECURRENCE_PROBABILITY = 0.5
# The kind of each fault, the nodes that it can be on, and the range of an episode's hours.
FAULT_KINDS = (
    ("black_hole", SERIAL.nodes[:15], (2, 8)),
    ("hanging", SERIAL.nodes[:15], (24, 72)),
    ("crashing", SERIAL.nodes[:15], (24, 96)),
    ("flaky", PARALLEL.nodes[:48], (72, 168)),
)


class Submission(NamedTuple):
    time: float
    kind: JobKind
    workload: Workload
    name: str
    time_limit_minutes: int


@dataclass(frozen=True)
class PartitionedScenario:
    """Scenarios that differ only in `has_faults` have the same submissions for a seed."""

    has_faults: bool
    day_count: int = 21

    def generate_history(self, seed: int) -> History:
        rng = random.Random(f"partitioned/{seed}")
        duration = self.day_count * DAY
        outages = failures.sample_outages(rng, 1, duration)
        submissions = [row for kind in JOB_KINDS for row in sample_submissions(rng, kind, duration)]
        submissions.sort(key=lambda submission: submission.time)
        faults = list(sample_faults(rng, duration)) if self.has_faults else []
        history = History(
            PARALLEL.nodes.stop, duration, [], faults, outages, has_scheduler_fields=True
        )
        queues = {partition: Queue(partition) for partition in (DEBUG, SERIAL, PARALLEL)}
        for job_id, submission in enumerate(submissions, 100001):
            queue = queues[submission.kind.partition]
            start, nodes = queue.allocate_nodes(submission)
            job = run_job(rng, history, submission, job_id, start, nodes)
            queue.schedule_release(job)
            if start < duration:
                history.jobs.append(job)
            if isinstance(job.cause, Fault) and job.end < duration:
                job.cause.killed_job_ids.append(job_id)
        return history


def sample_faults(rng: random.Random, duration: float) -> Iterator[Fault]:
    """Yield one Fault for each episode. A node's episodes have the same kind and severity."""
    used_nodes: set[int] = set()
    for kind, candidates, hour_range in FAULT_KINDS:
        node = rng.choice([node for node in candidates if node not in used_nodes])
        used_nodes.add(node)
        severity = rng.uniform(0.3, 0.7) if kind in ("crashing", "flaky") else 0.95
        start = rng.uniform(0.1, 0.7) * duration
        while start < duration:
            end = start + rng.uniform(*hour_range) * HOUR
            yield Fault(kind, range(node, node + 1), severity, start, end)
            if rng.random() >= RECURRENCE_PROBABILITY:
                break
            start = end + rng.uniform(0.5, 6) * DAY


def sample_submissions(rng: random.Random, kind: JobKind, duration: float) -> Iterator[Submission]:
    for workload_index in range(round(kind.workloads_per_day * duration / DAY)):
        size, job_count = rng.choice(kind.sizes), rng.randint(*kind.job_count_range)
        workload = Workload(
            user=f"u{int(USER_COUNT * rng.random() ** 2):03}",
            name=rng.choice(kind.names),
            node_count=size,
            median_hours=kind.median_hours * rng.lognormvariate(0, 0.6),
            remaining_count=job_count,
            broken_count=failures.sample_broken_count(rng, job_count),
            failure_rate=0.5 if kind is TEST_RUN else failures.sample_failure_rate(rng, size),
        )
        requested_minutes = workload.median_hours * 60 * rng.uniform(2, 6)
        time_limit = kind.time_limit_minutes or next(
            (limit for limit in TIME_LIMITS_MINUTES if limit >= requested_minutes),
            TIME_LIMITS_MINUTES[-1],
        )
        rounds = [workload]
        if kind is PER_SAMPLE and workload.broken_count:
            # The user resubmits every script twice, and fixes them only before the last time.
            rounds += [replace(workload), replace(workload, broken_count=0)]
        time = rng.uniform(0, duration)
        for round_workload in rounds:
            for index in range(job_count):
                time += rng.expovariate(1 / kind.mean_submit_interval)
                name = workload.name.format(workload=workload_index, index=index)
                yield Submission(time, kind, round_workload, name, time_limit)
            time += rng.uniform(2, 48) * HOUR


class Queue:
    """Starts a partition's jobs in submission order, on the first nodes with a free slot."""

    def __init__(self, partition: Partition) -> None:
        self.free_slots = dict.fromkeys(partition.nodes, partition.slots_per_node)
        self.allocations: list[tuple[float, list[int]]] = []  # a heap of (release time, nodes)
        self.now = 0.0

    def allocate_nodes(self, submission: Submission) -> tuple[float, list[int]]:
        """Return the start time and the nodes. Shells and notebooks fill the last nodes first."""
        size = submission.workload.node_count
        self.now = max(self.now, submission.time)
        while True:
            while self.allocations and self.allocations[0][0] <= self.now:
                for node in heapq.heappop(self.allocations)[1]:
                    self.free_slots[node] += 1
            free_nodes = [node for node, count in self.free_slots.items() if count]
            if len(free_nodes) >= size:
                break
            self.now = self.allocations[0][0]
        nodes = free_nodes[-size:] if submission.kind in (SHELL, NOTEBOOK) else free_nodes[:size]
        for node in nodes:
            self.free_slots[node] -= 1
        return self.now, nodes

    def schedule_release(self, job: Job) -> None:
        heapq.heappush(self.allocations, (math.ceil(job.end) + 5, job.nodes))


def sample_own_outcome(rng: random.Random, submission: Submission, run_time: float) -> Outcome:
    time_limit = submission.time_limit_minutes * 60
    if submission.kind is SHELL:
        # A shell exits with the status of its last command.
        exit_code = rng.choice(("130:0", "127:0", "1:0", "0:0", "0:0"))
        return Outcome("COMPLETED" if exit_code == "0:0" else "FAILED", exit_code, run_time)
    if submission.kind is NOTEBOOK:
        state = rng.choices(("TIMEOUT", "CANCELLED", "COMPLETED"), (7, 2, 1))[0]
        return Outcome(state, "0:0", time_limit if state == "TIMEOUT" else run_time)
    return failures.sample_own_outcome(rng, submission.workload, run_time, time_limit)


def run_job(
    rng: random.Random,
    history: History,
    submission: Submission,
    job_id: int,
    start: float,
    nodes: list[int],
) -> Job:
    workload, time_limit = submission.workload, submission.time_limit_minutes * 60
    run_time = workload.median_hours * HOUR * rng.lognormvariate(0, failures.RUN_TIME_SIGMA)
    outcome = sample_own_outcome(rng, submission, run_time)
    faults = [fault for fault in history.faults if fault.affects_job(workload.user, nodes, start)]
    outcome, cause = failures.apply_faults(rng, faults, outcome, run_time, time_limit)
    outcome, cause = failures.apply_outages(rng, history.outages, start, outcome, cause)
    if outcome.duration > time_limit:
        outcome, cause = Outcome("TIMEOUT", "0:0", time_limit), "program"
    return Job(
        job_id,
        workload,
        submission.name,
        nodes,
        start,
        outcome,
        cause,
        partition=submission.kind.partition.name,
        time_limit_minutes=submission.time_limit_minutes,
    )
