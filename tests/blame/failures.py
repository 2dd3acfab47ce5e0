"""How a simulated job ends: by its own causes, by a fault or by an outage."""

import math
import random

from history import HOUR, Cause, Fault, Outcome, Workload

CANCELLED_RATE, TIMEOUT_RATE, OUT_OF_MEMORY_RATE = 0.05, 0.04, 0.01
# The share of the jobs killed by a fault that hang until their time limit.
FAULT_HANG_RATE = 0.15
BROKEN_DURATION_RANGE = (1, 120)
OWN_EXIT_CODES = ("1:0", "1:0", "134:0", "139:0", "255:0")
FAULT_EXIT_CODES = ("1:0", "1:0", "134:0", "141:0", "255:0")
FAILURE_RATE_PRIOR = (0.5, 10)  # of a single-node workload: the parameters of a beta distribution
RUN_TIME_SIGMA = 0.3  # of the logarithm of the run time, within a workload


def compute_size_factor(node_count: int) -> float:
    """Return the multiplier of a workload's failure rate for jobs of `node_count` nodes."""
    return 1 + 0.15 * math.log2(node_count)


def sample_failure_rate(rng: random.Random, node_count: int) -> float:
    return min(0.9, rng.betavariate(*FAILURE_RATE_PRIOR) * compute_size_factor(node_count))


def sample_broken_count(rng: random.Random, job_count: int) -> int:
    return rng.choice((job_count, rng.randint(1, job_count))) if rng.random() < 0.15 else 0


def sample_outages(rng: random.Random, count: int, duration: float) -> list[tuple[float, float]]:
    starts = (rng.uniform(0, duration) for _ in range(count))
    return [(start, start + rng.uniform(0.5, 3) * HOUR) for start in starts]


def sample_own_outcome(
    rng: random.Random, workload: Workload, run_time: float, time_limit: float
) -> Outcome:
    """Return the outcome on healthy nodes, and decrement a positive `workload.broken_count`."""
    if workload.broken_count > 0:
        workload.broken_count -= 1
        exit_code = rng.choice(("1:0", "1:0", "127:0", "139:0"))
        return Outcome("FAILED", exit_code, rng.uniform(*BROKEN_DURATION_RANGE))
    if rng.random() < workload.failure_rate:
        return Outcome("FAILED", rng.choice(OWN_EXIT_CODES), run_time * rng.random() ** 2)
    quantile = rng.random()
    if quantile < CANCELLED_RATE:
        uid = 1000 + int(workload.user[1:])
        return Outcome(f"CANCELLED by {uid}", "0:0", run_time * rng.random())
    if quantile < CANCELLED_RATE + TIMEOUT_RATE:
        return Outcome("TIMEOUT", "0:0", time_limit)
    if quantile < CANCELLED_RATE + TIMEOUT_RATE + OUT_OF_MEMORY_RATE:
        return Outcome("OUT_OF_MEMORY", "0:125", run_time * rng.random())
    return Outcome("COMPLETED", "0:0", run_time)


def sample_fault_outcome(
    rng: random.Random, fault: Fault, run_time: float, time_limit: float
) -> Outcome:
    if fault.kind == "black_hole":
        return Outcome("FAILED", "1:0", rng.uniform(5, 90))
    if fault.kind == "hanging" or fault.kind != "single_user" and rng.random() < FAULT_HANG_RATE:
        return Outcome("TIMEOUT", "0:0", time_limit)
    return Outcome("FAILED", rng.choice(FAULT_EXIT_CODES), run_time * rng.random() ** 2)


def apply_faults(
    rng: random.Random, faults: list[Fault], outcome: Outcome, run_time: float, time_limit: float
) -> tuple[Outcome, Cause]:
    """Return the outcome and its cause, given the `faults` that affect the job."""
    for fault in faults:
        if rng.random() < fault.severity:
            fault_outcome = sample_fault_outcome(rng, fault, run_time, time_limit)
            if outcome.state == "COMPLETED" or fault_outcome.duration < outcome.duration:
                return fault_outcome, fault
    return outcome, "program"


def apply_outages(
    rng: random.Random,
    outages: list[tuple[float, float]],
    start: float,
    outcome: Outcome,
    cause: Cause,
) -> tuple[Outcome, Cause]:
    for outage_start, outage_end in outages:
        if start < outage_end and start + outcome.duration > outage_start and rng.random() < 0.7:
            duration = max(outage_start - start, 0) + rng.uniform(60, 900)
            outcome, cause = Outcome("FAILED", "1:0", duration), "outage"
    return outcome, cause
