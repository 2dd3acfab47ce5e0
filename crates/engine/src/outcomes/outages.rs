//! Finds the times at which many users' jobs failed on unrelated nodes.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use foldhash::{HashMap, HashSet};
use nodesleuth_proto::Time;
use nodesleuth_proto::history::{AttemptId, NodeId, Symbol};

use super::workload_state::{FailurePhase, JobResult};
use crate::inventory::{Inventory, compare_by_start};
use crate::params::OUTCOMES;

const SLOT_SECONDS: Time = OUTCOMES.outage_slot_seconds;
/// A slot's window includes this many slots on either side.
const MARGIN_SLOTS: Time = 1;
/// Outage slots that are at most this far apart are reported as one outage.
const MAX_GAP_SLOTS: Time = 6;

#[derive(Default)]
pub struct Outages {
    /// Successes and failures, by the slot in which they ended.
    jobs_by_slot: BTreeMap<Time, Vec<AttemptId>>,
    /// The slots in whose window most of the jobs that ended had failed.
    burst_slots: BTreeSet<Time>,
    /// Those of them that survivorship does not explain.
    outage_slots: BTreeSet<Time>,
}

impl Outages {
    /// Returns the attempts that may have entered or left an outage.
    pub fn add_jobs(&mut self, inventory: &Inventory, new_jobs: &[AttemptId]) -> Vec<AttemptId> {
        let mut changed_slots = HashSet::default();
        for &attempt in new_jobs {
            let job = inventory.history.attempt(attempt);
            // A timeout ends at its limit, and not when the outage began.
            let result = JobResult::from_attempt(job);
            if !matches!(result, JobResult::Censored | JobResult::Failure(FailurePhase::Timeout)) {
                self.jobs_by_slot
                    .entry(job.end.div_euclid(SLOT_SECONDS))
                    .or_default()
                    .push(attempt);
                changed_slots.insert(job.end.div_euclid(SLOT_SECONDS));
            }
        }
        let mut stale_slots: HashSet<_> = changed_slots
            .iter()
            .flat_map(|slot| slot - MARGIN_SLOTS..=slot + MARGIN_SLOTS)
            .collect();
        for &slot in &stale_slots {
            if self.is_burst(inventory, slot) {
                self.burst_slots.insert(slot);
            } else {
                self.burst_slots.remove(&slot);
            }
        }
        for job in new_jobs.iter().map(|&attempt| inventory.history.attempt(attempt)) {
            let (first, last) =
                (job.start.div_euclid(SLOT_SECONDS), job.end.div_euclid(SLOT_SECONDS));
            stale_slots.extend(
                self.burst_slots.range(first.min(last) - 3 * MARGIN_SLOTS..=last + MARGIN_SLOTS),
            );
        }
        let mut affected_jobs = Vec::new();
        for slot in stale_slots {
            let is_outage =
                self.burst_slots.contains(&slot) && !self.has_surviving_cohort(inventory, slot);
            let has_changed = if is_outage {
                self.outage_slots.insert(slot)
            } else {
                self.outage_slots.remove(&slot)
            };
            if has_changed {
                affected_jobs.extend(self.list_window_jobs(slot, slot));
            }
        }
        affected_jobs
    }

    fn list_window_jobs(
        &self,
        first_slot: Time,
        last_slot: Time,
    ) -> impl Iterator<Item = AttemptId> {
        let slots = self.jobs_by_slot.range(first_slot - MARGIN_SLOTS..=last_slot + MARGIN_SLOTS);
        slots.flat_map(|(_, attempts)| attempts).copied()
    }

    /// When many jobs start at once, those that fail all end before those that succeed.
    fn has_surviving_cohort(&self, inventory: &Inventory, slot: Time) -> bool {
        let (history, all_jobs) = (&inventory.history, inventory.get_all_jobs());
        let failures = (self.list_window_jobs(slot, slot).map(|job| history.attempt(job)))
            .filter(|job| JobResult::from_attempt(job) != JobResult::Success);
        let mut failure_starts: Vec<_> = failures.map(|job| job.start).collect();
        failure_starts.sort_unstable();
        let Some(&median_start) = failure_starts.get(failure_starts.len() / 2) else {
            return false;
        };
        let cohort_span = median_start - SLOT_SECONDS..=median_start + SLOT_SECONDS;
        let first_index =
            all_jobs.partition_point(|&job| history.attempt(job).start < *cohort_span.start());
        let cohort = (all_jobs[first_index..].iter().map(|&job| history.attempt(job)))
            .take_while(|job| cohort_span.contains(&job.start));
        let survivors = cohort.filter(|job| {
            JobResult::from_attempt(job) == JobResult::Success
                && job.end.div_euclid(SLOT_SECONDS) > slot + MARGIN_SLOTS
        });
        survivors.count()
            > 2 * failure_starts.iter().filter(|start| cohort_span.contains(start)).count()
    }

    fn is_burst(&self, inventory: &Inventory, slot: Time) -> bool {
        let history = &inventory.history;
        let has_succeeded = |&attempt: &AttemptId| {
            JobResult::from_attempt(history.attempt(attempt)) == JobResult::Success
        };
        let (successes, mut failures): (Vec<_>, Vec<_>) =
            self.list_window_jobs(slot, slot).partition(has_succeeded);
        if failures.len() < successes.len().max(OUTCOMES.min_outage_users) {
            return false;
        }
        // Each user's success count and failure count.
        let mut counts_by_user: HashMap<Symbol, [usize; 2]> = HashMap::default();
        for attempt in successes {
            counts_by_user.entry(history.attempt(attempt).user).or_default()[0] += 1;
        }
        // Failures that share a node count once, since that node may cause them all.
        failures.sort_by(|&left, &right| compare_by_start(history, left, right));
        let mut counted_nodes = HashSet::default();
        for &attempt in &failures {
            let nodes = history.nodes_of(attempt);
            if nodes.iter().all(|node| !counted_nodes.contains(node)) {
                counted_nodes.extend(nodes.iter().copied());
                counts_by_user.entry(history.attempt(attempt).user).or_default()[1] += 1;
            }
        }
        let failing_users =
            counts_by_user.values().filter(|[successes, failures]| failures > successes);
        let failing_user_count = failing_users.clone().count();
        // A user's further failures add only half a vote: one broken program fails anywhere.
        let failing_votes: f64 =
            failing_users.map(|&[_, failures]| if failures > 1 { 1.5 } else { 1.0 }).sum();
        let passing_votes = (counts_by_user.len() - failing_user_count) as f64;
        let (normal, outage) =
            (OUTCOMES.normal_failing_user_share, OUTCOMES.outage_failing_user_share);
        let log_ratio = failing_votes * (outage / normal).ln()
            + passing_votes * ((1.0 - outage) / (1.0 - normal)).ln();
        failing_user_count >= OUTCOMES.min_outage_users
            && log_ratio >= OUTCOMES.min_outage_log_ratio
            && !is_below_one_switch(inventory, &counted_nodes, &failures)
    }

    pub fn contains_time(&self, time: Time) -> bool {
        let slot = time.div_euclid(SLOT_SECONDS);
        self.outage_slots.range(slot - MARGIN_SLOTS..=slot + MARGIN_SLOTS).next().is_some()
    }

    /// Each outage with the attempts that ended in it, newest first.
    pub fn list_outages(&self) -> impl Iterator<Item = (Range<Time>, Vec<AttemptId>)> {
        let mut slots = self.outage_slots.iter().rev().copied().peekable();
        std::iter::from_fn(move || {
            let last = slots.next()?;
            let mut first = last;
            while let Some(earlier) = slots.next_if(|earlier| first - earlier <= MAX_GAP_SLOTS) {
                first = earlier;
            }
            let span =
                (first - MARGIN_SLOTS) * SLOT_SECONDS..(last + MARGIN_SLOTS + 1) * SLOT_SECONDS;
            Some((span, self.list_window_jobs(first, last).collect()))
        })
    }
}

/// Whether nine in ten of the `failures` used one switch. A dead switch also kills many users' jobs
/// at once, but it can be named.
fn is_below_one_switch(
    inventory: &Inventory,
    nodes: &HashSet<NodeId>,
    failures: &[AttemptId],
) -> bool {
    let fabric = &inventory.fabric;
    let switches: HashSet<_> = nodes.iter().flat_map(|&node| fabric.get_ancestors(node)).collect();
    switches.into_iter().any(|&switch| {
        let uses_switch = |&&attempt: &&AttemptId| {
            inventory
                .history
                .nodes_of(attempt)
                .iter()
                .any(|&node| fabric.contains_node(switch, node))
        };
        10 * failures.iter().filter(uses_switch).count() >= 9 * failures.len()
    })
}
