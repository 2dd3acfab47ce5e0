//! Raises the prior of a component that had a fault or a crash recently.

use nodesleuth_proto::Time;
use nodesleuth_proto::history::AttemptId;

use crate::component::ComponentId;
use crate::inventory::Inventory;
use crate::outcomes::Outcomes;
use crate::outcomes::workload_state::{FailurePhase, JobResult};
use crate::params::FUSION;

/// When `component` crashed, was drained for a fault or was repaired, in ascending order.
/// `failures` are its failed jobs.
pub fn list_incident_times(
    inventory: &Inventory,
    outcomes: &Outcomes,
    component: ComponentId,
    failures: impl Iterator<Item = AttemptId>,
) -> Vec<Time> {
    let ComponentId::Node(node) = component else { return Vec::new() };
    let is_crash = |&job: &AttemptId| {
        outcomes.get_trial(job).result == JobResult::Failure(FailurePhase::NodeFailure)
            && (inventory.history.attempt(job).failed_node == Some(node)
                || inventory.get_job_nodes(job) == [node])
    };
    let crashes = failures.filter(is_crash).map(|job| inventory.history.attempt(job).end);
    let events = inventory.get_node_events(node).iter().filter(|event| event.is_evidence());
    // A node runs no jobs until it returns to service.
    let event_times = events.map(|event| event.end.unwrap_or(event.start));
    let repair = Some(inventory.get_repair_time(component)).filter(|&time| time > Time::MIN);
    let mut times: Vec<_> = crashes.chain(event_times).chain(repair).collect();
    times.sort_unstable();
    times
}

/// The factor on the rate of fault onsets at `time`.
pub fn compute_recurrence_factor(incident_times: &[Time], time: Time) -> f64 {
    let earlier_times = &incident_times[..incident_times.partition_point(|&other| other <= time)];
    match earlier_times.last() {
        Some(&latest) if time - latest <= FUSION.recurrence_seconds => FUSION.recurrence_factor,
        _ => 1.0,
    }
}
