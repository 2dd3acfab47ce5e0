//! Periods in which nearly all the jobs of one user, or of one user and name, failed.

use std::cmp::Reverse;
use std::ops::Range;

use foldhash::{HashMap, HashSet};
use nodesleuth_proto::Time;
use nodesleuth_proto::evidence::outcomes::{FailingProgram, OutcomePattern};
use nodesleuth_proto::history::{AttemptId, History, NodeId, Symbol};
use nodesleuth_proto::job::Outcome;
use nodesleuth_proto::text::timestamp;
use nodesleuth_proto::verdict::Tally;
use rayon::prelude::*;

use super::{MIN_DISJOINT_FAILURES, RecentJob, count_disjoint_jobs, tally_jobs};
use crate::inventory::{Inventory, compare_by_start};
use crate::params::PATTERNS;

const MAX_REPORTED_PROGRAMS: usize = 3;
/// A success cancels this many failures, so that at least 90% of a streak's jobs have failed.
const FAILURES_PER_SUCCESS: i64 = 9;
/// A streak's log likelihood ratio must exceed the log of the number of recent jobs by this much.
const MIN_LOG_RATIO_MARGIN: f64 = 3.0;
/// Of other users, on the nodes of a streak with fewer than `MIN_DISJOINT_FAILURES`.
const MIN_CONTROL_JOBS: usize = 5;

/// The attempts of one user, or of one user and name, in start order.
struct JobGroup<'a> {
    jobs: Vec<&'a RecentJob>,
    has_one_name: bool,
}

/// The jobs of a group that started in one period and have at least `min_node_count` nodes.
struct Streak<'a> {
    group: &'a JobGroup<'a>,
    jobs: Vec<&'a RecentJob>,
    min_node_count: usize,
    tally: Tally,
}

/// Returns the streaks with the most failures. Every count is of the scheduler's own records.
pub fn find_failing_programs(inventory: &Inventory, jobs: &[RecentJob]) -> Vec<OutcomePattern> {
    let groups = group_jobs(jobs);
    let site_tally = tally_program_results(jobs);
    let mut jobs_by_size: HashMap<_, Vec<_>> = HashMap::default();
    for job in jobs {
        jobs_by_size.entry(get_size_class(job.node_count)).or_default().push(job);
    }
    let size_tallies =
        jobs_by_size.into_iter().map(|(size, jobs)| (size, tally_program_results(jobs))).collect();
    let mut streaks: Vec<_> = (groups.par_iter().filter_map(find_streak))
        .filter(|streak| streak.is_significant(site_tally, &size_tallies))
        .collect();
    // A named streak is preferred to the same user's unnamed one unless that is a quarter longer.
    let compute_rank = |streak: &Streak<'_>| {
        let has_one_name = streak.group.has_one_name;
        Reverse((streak.tally.failed * if has_one_name { 5 } else { 4 }, has_one_name))
    };
    streaks.sort_by(|left, right| {
        (compute_rank(left).cmp(&compute_rank(right))).then_with(|| {
            compare_by_start(&inventory.history, right.jobs[0].attempt, left.jobs[0].attempt)
        })
    });
    let mut reported_jobs: HashSet<AttemptId> = HashSet::default();
    let programs = streaks.iter().filter_map(|streak| {
        if streak.jobs.iter().any(|job| reported_jobs.contains(&job.attempt)) {
            return None;
        }
        let program = streak.describe_program(inventory)?;
        reported_jobs.extend(streak.jobs.iter().map(|job| job.attempt));
        Some(OutcomePattern::FailingProgram(program))
    });
    programs.take(MAX_REPORTED_PROGRAMS).collect()
}

/// Node counts within one power of two are of one class.
fn get_size_class(node_count: usize) -> u32 {
    node_count.max(1).ilog2()
}

/// Omits the groups with fewer than `min_program_failures` failures.
fn group_jobs(jobs: &[RecentJob]) -> Vec<JobGroup<'_>> {
    let list_keys = |job: &RecentJob| [(job.user, None), (job.user, Some(job.name))];
    let mut failure_counts: HashMap<(Symbol, Option<Symbol>), usize> = HashMap::default();
    for key in jobs.iter().filter(|job| job.is_unexplained_failure()).flat_map(list_keys) {
        *failure_counts.entry(key).or_default() += 1;
    }
    let mut groups: HashMap<_, Vec<&RecentJob>> = (failure_counts.into_iter())
        .filter(|&(_, failure_count)| failure_count >= PATTERNS.min_program_failures)
        .map(|(key, _)| (key, Vec::new()))
        .collect();
    for job in jobs {
        for key in list_keys(job) {
            if let Some(group) = groups.get_mut(&key) {
                group.push(job);
            }
        }
    }
    (groups.into_iter())
        .map(|((_, name), jobs)| JobGroup { jobs, has_one_name: name.is_some() })
        .collect()
}

/// Counts only the jobs that completed or that failed for a reason unknown to the scheduler.
fn tally_program_results<'a>(jobs: impl IntoIterator<Item = &'a RecentJob>) -> Tally {
    tally_jobs(jobs.into_iter().filter_map(|job| match job.outcome {
        Outcome::Completed => Some(false),
        Outcome::Failed => Some(true),
        _ => None,
    }))
}

/// Returns the group's best streak over all size thresholds, with the lowest threshold on a tie.
fn find_streak<'a>(group: &'a JobGroup<'a>) -> Option<Streak<'a>> {
    let failures = group.jobs.iter().filter(|job| job.is_unexplained_failure());
    let mut sizes: Vec<_> = failures.map(|job| job.node_count).collect();
    sizes.sort_unstable();
    sizes.dedup_by_key(|size| get_size_class(*size));
    let spans = sizes.into_iter().map(|min_node_count| {
        let (score, span) = find_best_span(&group.jobs, min_node_count);
        (score, min_node_count, span)
    });
    let (_, min_node_count, span) = spans.min_by_key(|&(score, ..)| Reverse(score))?;
    let jobs: Vec<_> =
        group.jobs[span].iter().copied().filter(|job| job.node_count >= min_node_count).collect();
    let tally = tally_program_results(jobs.iter().copied());
    let unexplained_count = jobs.iter().filter(|job| job.is_unexplained_failure()).count();
    (unexplained_count >= PATTERNS.min_program_failures.max(tally.failed / 2 + 1))
        .then_some(Streak { group, jobs, min_node_count, tally })
}

/// Returns the maximum-sum span of `jobs` and its score, by Kadane's algorithm. A span never splits
/// jobs with one start time.
fn find_best_span(jobs: &[&RecentJob], min_node_count: usize) -> (i64, Range<usize>) {
    let score_job = |job: &&RecentJob| match job.outcome {
        _ if job.node_count < min_node_count => 0,
        Outcome::Completed => -FAILURES_PER_SUCCESS,
        _ => i64::from(job.is_unexplained_failure()),
    };
    let (mut best, mut score, mut span) = ((0, 0..0), 0, 0..0);
    for chunk in jobs.chunk_by(|left, right| left.start == right.start) {
        if score <= 0 {
            (score, span.start) = (0, span.end);
        }
        score += chunk.iter().map(score_job).sum::<i64>();
        span.end += chunk.len();
        if score > best.0 {
            best = (score, span.clone());
        }
    }
    best
}

impl Streak<'_> {
    fn compute_failure_median<T: Copy + Ord>(&self, get_value: impl Fn(&RecentJob) -> T) -> T {
        let failures = self.jobs.iter().filter(|job| job.is_unexplained_failure());
        let mut values: Vec<_> = failures.map(|job| get_value(job)).collect();
        let middle = values.len() / 2;
        *values.select_nth_unstable(middle).1
    }

    /// Tests the streak against the highest of three failure rates outside it: the site's, the
    /// site's in the size class of the median failure, and the group's.
    fn is_significant(&self, site_tally: Tally, size_tallies: &HashMap<u32, Tally>) -> bool {
        let compute_rate_outside = |all: Tally, inside: Tally| {
            ((all.failed - inside.failed) as f64 + 0.1) / ((all.jobs - inside.jobs) as f64 + 1.0)
        };
        let size_class = get_size_class(self.compute_failure_median(|job| job.node_count));
        let class_jobs =
            self.jobs.iter().copied().filter(|job| get_size_class(job.node_count) == size_class);
        let same_size_jobs =
            self.group.jobs.iter().copied().filter(|job| job.node_count >= self.min_node_count);
        let base_rate = compute_rate_outside(site_tally, self.tally)
            .max(compute_rate_outside(size_tallies[&size_class], tally_program_results(class_jobs)))
            .max(compute_rate_outside(tally_program_results(same_size_jobs), self.tally))
            .min(0.75);
        let (failures, jobs) = (self.tally.failed as f64, self.tally.jobs as f64);
        let rate = (failures / jobs).min(1.0 - 1e-9);
        let log_ratio = failures * (rate / base_rate).ln()
            + (jobs - failures) * ((1.0 - rate) / (1.0 - base_rate)).ln();
        log_ratio >= (site_tally.jobs as f64).ln() + MIN_LOG_RATIO_MARGIN
    }

    /// Returns the elapsed time of each running job that would be in the streak if it had ended.
    fn list_running_durations(&self, history: &History) -> Vec<Time> {
        let (first, last) = (self.jobs[0], self.jobs[self.jobs.len() - 1]);
        let running_jobs = history.list_running_attempts().filter(|(job, nodes)| {
            job.user == first.user
                && (job.name == first.name || !self.group.has_one_name)
                && (first.start..=last.start).contains(&job.start)
                && nodes.len() >= self.min_node_count
        });
        running_jobs.map(|(job, _)| job.end.saturating_sub(job.start)).collect()
    }

    /// Returns `None` if faults of a few nodes would explain the failures as well, or if running
    /// jobs refute the streak. One that is twice as old as the median failure counts as a success.
    fn describe_program(&self, inventory: &Inventory) -> Option<FailingProgram> {
        let history = &inventory.history;
        let running_durations = self.list_running_durations(history);
        let failure_duration = self.compute_failure_median(|job| job.duration);
        let success_count = self.tally.jobs - self.tally.failed
            + running_durations.iter().filter(|&&duration| duration > 2 * failure_duration).count();
        if success_count as i64 * FAILURES_PER_SUCCESS > self.tally.failed as i64 {
            return None;
        }
        let failures: Vec<_> =
            self.jobs.iter().filter(|job| job.outcome == Outcome::Failed).collect();
        let (first, last) = (failures.first()?, failures.last()?);
        let nodes: HashSet<_> =
            failures.iter().flat_map(|job| inventory.get_job_nodes(job.attempt)).copied().collect();
        let unexplained = failures.iter().filter(|job| job.is_unexplained_failure());
        let other_users_jobs =
            match count_disjoint_jobs(inventory, unexplained.map(|job| job.attempt)) {
                0 | 1 => return None,
                MIN_DISJOINT_FAILURES.. => None,
                _ => {
                    let period = first.start..last.start + last.duration + 1;
                    let controls = tally_other_users(inventory, &nodes, first.user, &period);
                    if controls.jobs < MIN_CONTROL_JOBS || 2 * controls.failed >= controls.jobs {
                        return None;
                    }
                    Some(controls)
                }
            };
        let smaller_jobs =
            self.group.jobs.iter().copied().filter(|job| job.node_count < self.min_node_count);
        let job_name = if self.group.has_one_name { history.text(first.name) } else { "" };
        Some(FailingProgram {
            user: history.text(first.user).to_owned(),
            job_name: job_name.to_owned(),
            tally: self.tally,
            other_outcome_count: self.jobs.len() - self.tally.jobs + running_durations.len(),
            early_failure_count: (failures.iter())
                .filter(|job| job.duration <= FailingProgram::EARLY_FAILURE_SECONDS)
                .count(),
            node_count: nodes.len(),
            min_node_count: self.min_node_count,
            smaller_jobs: tally_program_results(smaller_jobs),
            other_users_jobs,
            first_start: timestamp(first.start),
            last_start: timestamp(last.start),
            first_job: history.shown_id(first.attempt).to_owned(),
            last_job: history.shown_id(last.attempt).to_owned(),
        })
    }
}

/// Counts the jobs of users other than `user` that ran on any of `nodes` during `period`.
fn tally_other_users(
    inventory: &Inventory,
    nodes: &HashSet<NodeId>,
    user: Symbol,
    period: &Range<Time>,
) -> Tally {
    let attempts: HashSet<_> =
        nodes.iter().flat_map(|&node| inventory.get_node_jobs(node)).collect();
    let jobs = (attempts.into_iter().map(|&attempt| inventory.history.attempt(attempt)))
        .filter(|job| job.user != user && job.start < period.end && job.end >= period.start);
    tally_jobs(jobs.filter_map(|job| super::is_failure(job.outcome)))
}
