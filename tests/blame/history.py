"""A simulated history with its ground truth, and the files that `analyze` reads it from."""

import json
import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import groupby
from pathlib import Path
from typing import Literal, NamedTuple

import outputs

HOUR, DAY = 3600, 86400
EPOCH = datetime(2026, 5, 4)
NODES_PER_SWITCH = 16
# A name still counts as correct for this long after its fault has ended.
GRACE_PERIOD = 7 * DAY


@dataclass
class Fault:
    kind: str
    nodes: range
    severity: float  # the probability that it kills a job in its scope
    start: float
    end: float = math.inf
    killed_job_ids: list[int] = field(default_factory=list)

    @property
    def name(self) -> str:
        if self.kind == "switch":
            return f"leaf{self.nodes[0] // NODES_PER_SWITCH}"
        return format_hostlist(self.nodes)

    def affects_job(self, user: str, nodes: list[int], start: float) -> bool:
        if not self.start <= start < self.end or self.kind == "single_user" and user != "u000":
            return False
        overlap = sum(node in self.nodes for node in nodes)
        if self.kind == "switch":
            return 0 < overlap < len(nodes)
        return overlap > 0 and (len(nodes) > 1 or self.kind not in ("flaky", "repaired"))


class Outcome(NamedTuple):
    state: str
    exit_code: str
    duration: float


Cause = Fault | Literal["program", "outage"]


@dataclass(eq=False)
class Workload:
    """One user's sequence of similar jobs."""

    user: str
    name: str
    node_count: int
    median_hours: float
    remaining_count: int
    broken_count: int  # submissions that will fail at launch before the user fixes the program
    failure_rate: float  # of the other submissions, on healthy nodes


@dataclass
class Job:
    id: int
    workload: Workload
    name: str
    nodes: list[int]
    start: float
    outcome: Outcome
    cause: Cause
    is_broken: bool = False
    partition: str = "batch"
    time_limit_minutes: int | None = None

    @property
    def end(self) -> float:
        return self.start + self.outcome.duration


@dataclass
class History:
    node_count: int
    duration: float
    jobs: list[Job]
    faults: list[Fault]
    outages: list[tuple[float, float]]
    # Whether an export has a Timelimit column, and a RUNNING row for each job that has not ended.
    has_scheduler_fields: bool = False


def format_hostlist(nodes: Sequence[int]) -> str:
    groups = groupby(enumerate(nodes), lambda pair: pair[1] - pair[0])
    ranges = [[node for _, node in group] for _, group in groups]
    text = ",".join(f"{r[0]:04}" if len(r) == 1 else f"{r[0]:04}-{r[-1]:04}" for r in ranges)
    return "cn" + (text if len(nodes) == 1 else f"[{text}]")


def format_time(seconds: float) -> str:
    return (EPOCH + timedelta(seconds=int(seconds))).isoformat()


def format_row(job: Job, is_running: bool) -> str:
    state, exit_code = ("RUNNING", "0:0") if is_running else job.outcome[:2]
    end = "Unknown" if is_running else format_time(job.end)
    row = (
        f"{job.id}|{job.workload.user}|{job.name}|{job.partition}|{state}|{exit_code}|"
        f"{format_time(job.start)}|{end}|{len(job.nodes)}|{format_hostlist(job.nodes)}"
    )
    if job.time_limit_minutes is not None:
        hours, minutes = divmod(job.time_limit_minutes, 60)
        days, hours = divmod(hours, 24)
        row += f"|{f'{days}-' if days else ''}{hours:02}:{minutes:02}:00"
    return row + "\n"


class AccountingExporter:
    """Formats a history as `sacct -P` prints it at a given time."""

    def __init__(self, history: History) -> None:
        self.history = history
        self.final_rows = [format_row(job, is_running=False) for job in history.jobs]

    def format_table(self, time: float) -> str:
        """List the jobs that ended before `time`, and running ones if `has_scheduler_fields`."""
        has_scheduler_fields = self.history.has_scheduler_fields
        header = "JobID|User|JobName|Partition|State|ExitCode|Start|End|NNodes|NodeList"
        rows = [header + ("|Timelimit\n" if has_scheduler_fields else "\n")]
        for job, final_row in zip(self.history.jobs, self.final_rows, strict=True):
            if job.end < time:
                rows.append(final_row)
            elif has_scheduler_fields and job.start < time:
                rows.append(format_row(job, is_running=True))
        return "".join(rows)


def generate_output(job: Job, rng: random.Random) -> str:
    hosts = [format_hostlist([node]) for node in job.nodes]
    if isinstance(job.cause, Fault):
        faulty_node = rng.choice([node for node in job.nodes if node in job.cause.nodes])
        return outputs.generate_fault_output(rng, hosts, format_hostlist([faulty_node]))
    if job.cause == "outage":
        return outputs.generate_outage_output(rng, hosts)
    return outputs.generate_program_output(rng, hosts)


def write_job_outputs(history: History, seed: int, log_directory: Path) -> None:
    for job in history.jobs:
        if job.outcome.state == "FAILED" and job.end < history.duration:
            text = generate_output(job, random.Random(f"{seed}/{job.id}"))
            (log_directory / f"slurm-{job.id}.out").write_text(text)


def format_topology(node_count: int) -> str:
    leaves = [
        range(first, min(first + NODES_PER_SWITCH, node_count))
        for first in range(0, node_count, NODES_PER_SWITCH)
    ]
    lines = [
        f"SwitchName=leaf{index} Nodes={format_hostlist(leaf)}\n"
        for index, leaf in enumerate(leaves)
    ]
    return "".join(lines) + f"SwitchName=spine Switches=leaf[0-{len(leaves) - 1}]\n"


def write_history(history: History, seed: int, output_directory: Path, with_logs: bool) -> None:
    """Write sacct.txt, topology.conf, truth.json and logs/, which is empty unless `with_logs`."""
    (output_directory / "logs").mkdir(parents=True, exist_ok=True)
    if with_logs:
        write_job_outputs(history, seed, output_directory / "logs")
    table = AccountingExporter(history).format_table(history.duration)
    (output_directory / "sacct.txt").write_text(table)
    (output_directory / "topology.conf").write_text(format_topology(history.node_count))
    truth = [
        {
            "kind": fault.kind,
            "name": fault.name,
            "severity": round(fault.severity, 3),
            "start": format_time(fault.start),
            "cleared_by": format_time(min(fault.end, history.duration) + GRACE_PERIOD),
            "killed": fault.killed_job_ids,
        }
        for fault in history.faults
    ]
    (output_directory / "truth.json").write_text(json.dumps(truth) + "\n")
