#!/usr/bin/env python3
"""Score an oracle that knows the simulator's parameters on the `wide` scenario, at score.py's cuts.

It observes what `analyze` does: the nodes, state and times of each job that has ended. It knows
each workload's failure rate, median run time and broken submissions, the outages, and the prior,
severity and timing of faults. It does not know the faulty nodes, their number or their onsets.

The posterior of a node sums over onset, severity and kind exactly. Other faults are held at their
most probable values, and nodes that would explain the same failures share the probability.
Each other variant adds or removes knowledge, to measure what that knowledge contributes.
"""

import argparse
import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from heapq import nlargest
from itertools import accumulate
from operator import add, sub
from statistics import NormalDist, fmean

import failures
import simulate
from history import GRACE_PERIOD, HOUR, History, Job, Workload, format_hostlist
from program import Suspect, parse_seed_range
from score import analyze_cuts, count_results, format_counts, list_cuts

MIN_SEVERITY, MAX_SEVERITY = simulate.SEVERITY_RANGE
SEVERITIES = [MIN_SEVERITY + (MAX_SEVERITY - MIN_SEVERITY) * (i + 0.5) / 4 for i in range(4)]
RUN_TIME_FACTORS = [
    math.exp(NormalDist(0, failures.RUN_TIME_SIGMA).inv_cdf((i + 0.5) / 16)) for i in range(16)
]
EARLY_EXIT_RATE = failures.CANCELLED_RATE + failures.OUT_OF_MEMORY_RATE
BROKEN_JOB_SHARE = 0.12
CANDIDATE_COUNT = 16  # nodes that are scored in full after each screening
THRESHOLDS = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
TARGET_PRECISION = 0.97


@dataclass(frozen=True)
class Knowledge:
    # "true"; "estimated" from the workload's other jobs; or "mean", the prior's mean for the size.
    failure_rates: str = "true"
    broken_submissions: bool = True
    failure_times: bool = True
    timeouts: bool = True
    exit_codes: bool = False


VARIANTS = {
    "oracle": Knowledge(),
    "with_exit_codes": Knowledge(exit_codes=True),
    "no_timing": Knowledge(failure_times=False),
    "no_timeouts": Knowledge(timeouts=False),
    "no_broken_submissions": Knowledge(broken_submissions=False),
    "estimated_rates": Knowledge(failure_rates="estimated"),
    "mean_rates": Knowledge(failure_rates="mean"),
    "mean_rates_no_broken": Knowledge(failure_rates="mean", broken_submissions=False),
}


def compute_kill_ratio(job: Job, failure_rate: float, knowledge: Knowledge) -> float:
    """Return P(outcome | a fault acts on the job) / P(outcome | none does)."""
    state, exit_code, duration = job.outcome
    hang_rate = failures.FAULT_HANG_RATE
    if state == "COMPLETED":
        return 0
    if state == "TIMEOUT":
        ratio = hang_rate * (1 - EARLY_EXIT_RATE) / failures.TIMEOUT_RATE
        return ratio if knowledge.timeouts else 1
    # A crash occurs at the fraction `progress` of the run time, where its square root is uniform.
    run_times = [job.workload.median_hours * HOUR * factor for factor in RUN_TIME_FACTORS]
    run_times = [run_time for run_time in run_times if run_time > duration] or [duration]
    progress = duration / fmean(run_times)
    crash_density = sum(0.5 / math.sqrt(duration * run_time) for run_time in run_times)
    crash_density /= len(RUN_TIME_FACTORS)
    if not knowledge.failure_times:
        progress = 1 / 4 if state == "FAILED" else 4 / 9
    crash_survival = 1 - math.sqrt(progress)
    fault_survival = hang_rate + (1 - hang_rate) * crash_survival
    if state != "FAILED":
        return fault_survival
    if job.is_broken and knowledge.broken_submissions:
        return 1
    own_density = failure_rate * crash_density
    own_survival = failure_rate * crash_survival
    own_survival += (1 - failure_rate) * (1 - EARLY_EXIT_RATE * progress)
    fault_density = (1 - hang_rate) * crash_density * own_survival
    max_broken_duration = failures.BROKEN_DURATION_RANGE[1]
    if not knowledge.broken_submissions and duration <= max_broken_duration:
        own_density += BROKEN_JOB_SHARE / (1 - BROKEN_JOB_SHARE) / max_broken_duration
    if knowledge.exit_codes:
        own_density *= max(failures.OWN_EXIT_CODES.count(exit_code), 1e-6)
        fault_density *= failures.FAULT_EXIT_CODES.count(exit_code)
    return fault_survival + fault_density / own_density


def compute_log_sum(log_values: list[float]) -> float:
    peak = max(log_values)
    return peak + math.log(sum(math.exp(value - peak) for value in log_values if value > peak - 20))


@dataclass(frozen=True)
class Hypothesis:
    """A node's most probable fault, with the odds of all its faults together."""

    node: int
    log_odds: float
    severity: float
    job_indexes: list[int]
    end: float


class NodeTimeline:
    """One node's jobs, and the prior of every interval of them that a fault can cover."""

    def __init__(self, history: History, job_indexes: list[int]) -> None:
        self.job_indexes = job_indexes
        self.starts = [history.jobs[index].start for index in job_indexes]
        self.ends = [history.jobs[index].end for index in job_indexes]
        self.repaired_duration = simulate.REPAIRED_DURATION * history.duration
        self.flaky_log_priors = self.compute_log_priors(
            simulate.WIDE.flaky_count / history.node_count, simulate.MAX_ONSET * history.duration
        )
        self.repaired_log_priors = self.compute_log_priors(
            simulate.WIDE.repaired_count / history.node_count,
            simulate.MAX_REPAIRED_ONSET * history.duration,
        )
        self.repaired_stops = [
            bisect_left(self.starts, start + self.repaired_duration)
            for start in self.starts[: len(self.repaired_log_priors)]
        ]

    def compute_log_priors(self, probability: float, max_onset: float) -> list[float]:
        """Return, for each job, the log prior that it is the first of a fault of one severity."""
        bounds = [0, *self.starts[: bisect_left(self.starts, max_onset)], max_onset]
        density = probability / max_onset / len(SEVERITIES)
        return [math.log(max(gap, 1e-3) * density) for gap in map(sub, bounds[1:], bounds)]

    def score_onsets(self, log_ratios: list[float], time: int) -> tuple[list[float], list[float]]:
        """Return the log odds of each onset of a permanent fault, and of a repaired one."""
        ended_count = bisect_left(self.ends, time)
        ratios = map(log_ratios.__getitem__, self.job_indexes[:ended_count])
        sums = list(accumulate(ratios, initial=0.0))
        padded = sums + sums[-1:] * (len(self.job_indexes) - ended_count)
        flaky = map(sums[-1].__sub__, sums)
        repaired = map(sub, map(padded.__getitem__, self.repaired_stops), sums)
        return (
            list(map(add, flaky, self.flaky_log_priors)),
            list(map(add, repaired, self.repaired_log_priors)),
        )


class Oracle:
    """Call `compute_posteriors` with increasing times: each search starts from the last result."""

    def __init__(self, history: History, knowledge: Knowledge) -> None:
        self.history, self.knowledge = history, knowledge
        job_indexes: list[list[int]] = [[] for _ in range(history.node_count)]
        for index, job in enumerate(history.jobs):
            for node in job.nodes:
                job_indexes[node].append(index)
        self.timelines = [NodeTimeline(history, indexes) for indexes in job_indexes]
        self.time = 0
        self.faults: list[Hypothesis] = []
        self.kill_ratios = [1.0] * len(history.jobs)
        # For each job: the probability that no accepted fault acts on it.
        self.survivals = [1.0] * len(history.jobs)
        # For each severity and job: the log likelihood ratio of one more fault.
        self.log_ratios = [[0.0] * len(history.jobs) for _ in SEVERITIES]

    def update_log_ratios(self, job_indexes: Iterable[int]) -> None:
        for index in job_indexes:
            kill_ratio, survival = self.kill_ratios[index], self.survivals[index]
            slope = survival * (kill_ratio - 1) / (survival + (1 - survival) * kill_ratio)
            for severity, log_ratios in zip(SEVERITIES, self.log_ratios, strict=True):
                log_ratios[index] = math.log1p(severity * slope)

    def set_accepted(self, fault: Hypothesis, is_accepted: bool) -> None:
        factor = 1 - fault.severity if is_accepted else 1 / (1 - fault.severity)
        for index in fault.job_indexes:
            self.survivals[index] *= factor
        self.update_log_ratios(fault.job_indexes)

    def is_outage_failure(self, job: Job) -> bool:
        return job.outcome.state == "FAILED" and any(
            job.start < end and job.end > start for start, end in self.history.outages
        )

    def observe_jobs(self, time: int) -> None:
        """Compute the kill ratios of every workload with a job that ended since `self.time`."""
        jobs = self.history.jobs
        changed_workloads = {job.workload for job in jobs if self.time <= job.end < time}
        self.time = time
        workload_jobs: dict[Workload, list[int]] = defaultdict(list)
        for index, job in enumerate(jobs):
            if job.workload in changed_workloads and job.end < time:
                if not self.is_outage_failure(job):
                    workload_jobs[job.workload].append(index)
        for indexes in workload_jobs.values():
            for index in indexes:
                rate = self.estimate_failure_rate(index, indexes)
                self.kill_ratios[index] = compute_kill_ratio(jobs[index], rate, self.knowledge)
            self.update_log_ratios(indexes)

    def estimate_failure_rate(self, job_index: int, workload_indexes: list[int]) -> float:
        jobs = self.history.jobs
        workload = jobs[job_index].workload
        if self.knowledge.failure_rates == "true":
            return workload.failure_rate
        alpha, beta = failures.FAILURE_RATE_PRIOR
        total = (alpha + beta) / failures.compute_size_factor(workload.node_count)
        if self.knowledge.failure_rates == "estimated":
            for index in workload_indexes:
                if (
                    index != job_index
                    and not jobs[index].is_broken
                    and self.survivals[index] > 0.99
                ):
                    alpha += jobs[index].outcome.state == "FAILED"
                    total += 1
        return alpha / total

    def score_node(self, node: int) -> Hypothesis:
        timeline = self.timelines[node]
        log_sums, modes = [], []
        for severity, log_ratios in zip(SEVERITIES, self.log_ratios, strict=True):
            for is_repaired, scores in enumerate(timeline.score_onsets(log_ratios, self.time)):
                log_sums.append(compute_log_sum(scores))
                modes.append((log_sums[-1], severity, is_repaired, scores.index(max(scores))))
        _, severity, is_repaired, first = max(modes)
        stop = timeline.repaired_stops[first] if is_repaired else None
        end = timeline.starts[first] + timeline.repaired_duration if is_repaired else math.inf
        job_indexes = timeline.job_indexes[first:stop]
        return Hypothesis(node, compute_log_sum(log_sums), severity, job_indexes, end)

    def score_candidates(self, nodes: Iterable[int]) -> list[Hypothesis]:
        """Screen `nodes` at one severity, and score the best of them. The best is first."""

        def compute_peak(node: int) -> float:
            return max(map(max, self.timelines[node].score_onsets(self.log_ratios[1], self.time)))

        accepted_nodes = {fault.node for fault in self.faults}
        candidates = nlargest(CANDIDATE_COUNT, set(nodes) - accepted_nodes, key=compute_peak)
        return sorted(map(self.score_node, candidates), key=lambda fault: -fault.log_odds)

    def list_alternative_nodes(self, fault: Hypothesis) -> list[int]:
        """Return the nodes that share the most failed jobs with `fault`, and its own."""
        counts = Counter(
            node
            for index in fault.job_indexes
            if self.kill_ratios[index] > 1
            for node in self.history.jobs[index].nodes
        )
        return [fault.node, *(node for node, _ in counts.most_common(3 * CANDIDATE_COUNT))]

    def refit_oldest_fault(self) -> tuple[Hypothesis, float] | None:
        """Replace `faults[0]` by its best alternative, and return that with its posterior."""
        previous = self.faults.pop(0)
        self.set_accepted(previous, False)
        best, *alternatives = self.score_candidates(self.list_alternative_nodes(previous))
        if best.log_odds < 0:
            return None
        self.faults.append(best)
        self.set_accepted(best, True)
        # An alternative competes by the part of its odds that accepting `best` removes.
        log_weights = [0.0]
        for alternative in alternatives:
            if alternative.log_odds > best.log_odds - 12:
                remaining = self.score_node(alternative.node).log_odds
                gain = compute_log_sum([0, alternative.log_odds]) - compute_log_sum([0, remaining])
                if gain > 1e-9:
                    log_weights.append(gain + math.log(-math.expm1(-gain)))
        return best, math.exp(best.log_odds - compute_log_sum([best.log_odds, *log_weights]))

    def compute_posteriors(self, time: int) -> list[Suspect]:
        self.observe_jobs(time)
        for _ in range(len(self.faults)):
            self.refit_oldest_fault()
        while (best := self.score_candidates(range(self.history.node_count))[0]).log_odds > 0:
            self.faults.append(best)
            self.set_accepted(best, True)
        suspects = []
        for _ in range(len(self.faults)):
            if (result := self.refit_oldest_fault()) and time < result[0].end + GRACE_PERIOD / 2:
                name = format_hostlist([result[0].node])
                suspects.append(Suspect(name, "node", [name], result[1], is_bad=False))
        return suspects


def score_oracle(history: History, knowledge: Knowledge) -> dict[float, Counter[str]]:
    """Return score.py's counts for each of THRESHOLDS."""
    oracle = Oracle(history, knowledge)
    results = [(cut, oracle.compute_posteriors(cut.time)) for cut in list_cuts(history)]
    return {
        threshold: count_results(
            (cut, [replace(row, is_bad=row.probability >= threshold) for row in suspects])
            for cut, suspects in results
        )
        for threshold in THRESHOLDS
    }


def has_target_precision(counts: Counter[str]) -> bool:
    named_count = counts["true_positives"] + counts["false_positives"]
    return counts["true_positives"] >= TARGET_PRECISION * named_count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", help="also score this nodesleuth")
    parser.add_argument("--seeds", type=parse_seed_range, default="1-5")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=["oracle"])
    args = parser.parse_args()
    histories = {seed: simulate.WIDE.generate_history(seed) for seed in args.seeds}
    for variant in args.variants:
        scores = [score_oracle(history, VARIANTS[variant]) for history in histories.values()]
        totals = {key: sum((score[key] for score in scores), Counter[str]()) for key in THRESHOLDS}
        lowest = next((key for key in THRESHOLDS if has_target_precision(totals[key])), 0.99)
        for threshold in sorted({lowest, 0.9}):
            print(f"{variant:21} >= {threshold:<4} {format_counts(totals[threshold])}", flush=True)
    if args.binary:
        total: Counter[str] = Counter()
        for seed, history in histories.items():
            cuts = list_cuts(history)
            total += count_results(analyze_cuts(args.binary, history, seed, cuts, with_logs=False))
        print(f"{'analyze':29} {format_counts(total)}")


if __name__ == "__main__":
    main()
