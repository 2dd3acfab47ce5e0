//! Discounts the failures that repeat one observation.

use foldhash::{HashMap, HashMapExt};
use nodesleuth_proto::Time;

use super::Exposure;
use crate::component::ComponentId;
use crate::inventory::Inventory;
use crate::outcomes::Outcomes;
use crate::outcomes::workload_state::FailurePhase;
use crate::params::FUSION;

/// After this many repeats, a likelihood ratio is one to within rounding.
const MAX_DISCOUNTED_REPEATS: i32 = 12;

impl Exposure {
    /// A confounder affects many nodes, so a run of failures on a few nodes is no evidence of one.
    pub(super) fn ignore_local_failures(&mut self, inventory: &Inventory, job_indexes: &[usize]) {
        let node_lists: Vec<_> = (job_indexes.iter())
            .map(|&index| inventory.get_job_nodes(self.jobs[index].attempt))
            .collect();
        for (index, nodes) in node_lists.iter().enumerate() {
            let radius = FUSION.local_failure_radius;
            let window = index.saturating_sub(radius)..(index + radius).min(node_lists.len());
            if nodes.len() <= FUSION.max_local_failure_nodes
                && node_lists[window].iter().filter(|&other| other == nodes).count()
                    >= FUSION.min_local_failures
            {
                self.failure_ratios[index] = self.failure_ratios[index].map(|ratio| ratio.min(1.0));
            }
        }
    }

    /// A user's broken environment fails all their programs, one crash kills every job on a node, and
    /// the scheduler may retry one job's launch many times a minute.
    pub(super) fn discount_correlated_failures(
        &mut self,
        outcomes: &Outcomes,
        job_indexes: &[usize],
    ) {
        let mut first_workload_by_streak = HashMap::with_capacity(job_indexes.len());
        // The first end time and the failure count in each slot.
        let mut events: HashMap<Time, (Time, i32)> = HashMap::with_capacity(job_indexes.len());
        for (failure_index, &job_index) in job_indexes.iter().enumerate() {
            let attempt = self.jobs[job_index].attempt;
            let Some(failure) = outcomes.get_failure(attempt) else { continue };
            let streak = (outcomes.get_trial(attempt).sequence_id, failure.streak_id);
            let first_workload =
                *first_workload_by_streak.entry(streak).or_insert(failure.workload_id);
            let mut repeat_count =
                i32::from(first_workload != failure.workload_id) + i32::from(failure.retry_count);
            if matches!(failure.phase, FailurePhase::Running | FailurePhase::NodeFailure)
                && matches!(self.component, ComponentId::Node(_))
            {
                let end = failure.end;
                let slot = end.div_euclid(FUSION.same_event_seconds);
                let counted: i32 = (slot - 1..=slot + 1)
                    .filter_map(|slot| events.get(&slot))
                    .filter(|&&(time, _)| (time - end).abs() <= FUSION.same_event_seconds)
                    .map(|&(_, failure_count)| failure_count)
                    .sum();
                repeat_count += counted;
                events.entry(slot).or_insert((end, 0)).1 += 1;
            }
            let ratios = &mut self.failure_ratios[failure_index];
            for _ in 0..repeat_count.min(MAX_DISCOUNTED_REPEATS) * FUSION.square_roots_per_repeat {
                *ratios = ratios.map(f32::sqrt);
            }
        }
    }
}
