//! Patterns in job outcomes that are no node's fault.

mod advice;
mod failure_rate;
mod job_size;
mod library;
mod node_set;
mod outage;
mod program;

use foldhash::HashSet;
use nodesleuth_proto::Time;
use nodesleuth_proto::evidence::Pattern;
use nodesleuth_proto::evidence::outcomes::OutcomePattern;
use nodesleuth_proto::history::{AttemptId, Symbol};
use nodesleuth_proto::job::Outcome;
use nodesleuth_proto::verdict::Tally;

pub use self::advice::list_advice;
use crate::fusion::{Fault, Fusion};
use crate::inventory::Inventory;
use crate::outcomes::workload_state::JobResult;
use crate::params::{FUSION, PATTERNS};
use crate::verdict::Verdicts;

/// Failures on this many disjoint sets of nodes would need too many simultaneous node faults.
const MIN_DISJOINT_FAILURES: usize = 5;

struct RecentJob {
    attempt: AttemptId,
    user: Symbol,
    name: Symbol,
    start: Time,
    duration: Time,
    node_count: usize,
    outcome: Outcome,
    /// The outcome model ignores it, as it does a cancelled job or a failure in an outage.
    is_censored: bool,
    is_exposed_to_fault: bool,
}

pub fn find_patterns(
    fusion: &Fusion<'_>,
    faults: &[Fault],
    verdicts: &Verdicts<'_>,
) -> Vec<Pattern> {
    let all_jobs = fusion.inventory.get_all_jobs();
    let get_start = |&job: &AttemptId| fusion.outcomes.get_trial(job).start;
    let window_start = all_jobs.last().map_or(0, get_start) - PATTERNS.window_seconds;
    let first_index = (all_jobs.partition_point(|job| get_start(job) < window_start))
        .max(all_jobs.len().saturating_sub(PATTERNS.max_jobs));
    let exposed_jobs = collect_exposed_jobs(faults);
    let jobs: Vec<_> = (all_jobs[first_index..].iter())
        .map(|&attempt| RecentJob::new(fusion, attempt, exposed_jobs.contains(&attempt)))
        .collect();

    let mut patterns = outage::find_outages(fusion, window_start);
    patterns.extend(job_size::find_size_effect(&jobs, !verdicts.suspects.is_empty()));
    patterns.extend(library::find_library_effects(fusion.inventory, &jobs));
    for (user, suspects) in &verdicts.single_user_patterns {
        patterns.push(node_set::describe_single_user_node_set(fusion.inventory, *user, suspects));
    }
    patterns.extend(program::find_failing_programs(fusion.inventory, &jobs));
    patterns
        .extend(fusion.inventory.topology_mismatch.clone().map(OutcomePattern::TopologyMismatch));
    if fusion.has_reached_fault_limit {
        patterns.push(OutcomePattern::FaultLimit { max_fault_count: FUSION.max_outcome_faults });
    }
    patterns.into_iter().map(Pattern::Outcome).collect()
}

/// Includes the successes: excluding only failures would bias the remaining jobs' failure rate.
fn collect_exposed_jobs(faults: &[Fault]) -> HashSet<AttemptId> {
    let mut exposed_jobs = HashSet::default();
    for posterior in faults.iter().map(|fault| &fault.posterior) {
        if posterior.get_component().is_hardware()
            && posterior.log_odds > PATTERNS.excluded_fault_log_odds
        {
            let jobs = posterior.exposure.jobs.iter().zip(posterior.compute_smoothed_posterior());
            let exposed = jobs.filter(|(job, presence)| {
                *presence > 0.5 && job.is_in_scope(posterior.get_mode().mode)
            });
            exposed_jobs.extend(exposed.map(|(job, _)| job.attempt));
        }
    }
    exposed_jobs
}

impl RecentJob {
    fn new(fusion: &Fusion<'_>, attempt: AttemptId, is_exposed_to_fault: bool) -> Self {
        let job = fusion.inventory.history.attempt(attempt);
        Self {
            attempt,
            user: job.user,
            name: job.name,
            start: job.start,
            duration: job.end.saturating_sub(job.start),
            node_count: fusion.inventory.get_job_nodes(attempt).len(),
            outcome: job.outcome,
            is_censored: fusion.outcomes.get_trial(attempt).result == JobResult::Censored
                || is_failure(job.outcome).is_none(),
            is_exposed_to_fault,
        }
    }

    fn has_failed(&self) -> bool {
        is_failure(self.outcome) == Some(true)
    }

    /// Whether it failed with no cause from the scheduler, an outage or a faulty component.
    fn is_unexplained_failure(&self) -> bool {
        self.outcome == Outcome::Failed && !self.is_censored && !self.is_exposed_to_fault
    }
}

/// Returns `None` for an outcome that is neither a success nor a failure.
fn is_failure(outcome: Outcome) -> Option<bool> {
    match outcome {
        Outcome::Completed => Some(false),
        Outcome::Failed | Outcome::TimedOut | Outcome::LaunchFailed | Outcome::NodeFailed => {
            Some(true)
        }
        Outcome::OverLimit | Outcome::Cancelled | Outcome::Requeued | Outcome::Running => None,
    }
}

/// Takes whether each job failed.
fn tally_jobs(results: impl Iterator<Item = bool>) -> Tally {
    results.fold(Tally::default(), |tally, has_failed| Tally {
        failed: tally.failed + usize::from(has_failed),
        jobs: tally.jobs + 1,
    })
}

/// Returns the size of a greedy selection of `jobs` of which no two share a node.
fn count_disjoint_jobs(inventory: &Inventory, jobs: impl Iterator<Item = AttemptId>) -> usize {
    let mut node_lists: Vec<_> = jobs.map(|job| inventory.get_job_nodes(job)).collect();
    node_lists.sort_by_key(|nodes| nodes.len());
    let mut used_nodes = HashSet::default();
    node_lists.retain(|nodes| {
        let is_disjoint = nodes.iter().all(|node| !used_nodes.contains(node));
        if is_disjoint {
            used_nodes.extend(nodes.iter().copied());
        }
        is_disjoint
    });
    node_lists.len()
}
