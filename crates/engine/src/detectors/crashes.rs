//! Finds nodes that the scheduler lost repeatedly, whether or not a job ran on them.

use std::ops::RangeInclusive;

use foldhash::HashSet;
use nodesleuth_proto::evidence::outcomes::{JobScope, OutcomeEvidence, OutcomeRemediation};
use nodesleuth_proto::evidence::{Evidence, Remediation};
use nodesleuth_proto::history::NodeId;
use nodesleuth_proto::node_event::NodeEventKind;
use nodesleuth_proto::report::Report;
use nodesleuth_proto::text::timestamp;
use nodesleuth_proto::verdict::Cause;
use nodesleuth_proto::{Time, TimeMap};
use serde::{Deserialize, Serialize};

use super::Detector;
use crate::component::ComponentId;
use crate::inventory::Inventory;
use crate::params::FUSION;
use crate::signal::{CorrelationGroup, DetectorOutput, FaultSignal, LogRatio};

/// It has no state, since the inventory holds the scheduler's events.
#[derive(Default, Serialize, Deserialize)]
pub struct CrashDetector {}

impl Detector for CrashDetector {
    fn ingest_report(&mut self, _: &mut Inventory, _: NodeId, _: &Report) {}

    fn detect_faults(&self, inventory: &Inventory) -> DetectorOutput {
        let nodes = inventory.list_nodes_with_events();
        let signals = nodes.filter_map(|node| build_signal(inventory, node)).collect();
        DetectorOutput { signals, ..Default::default() }
    }

    fn remove_nodes(&mut self, _: &Inventory, _: &HashSet<NodeId>) {}

    fn remap_times(&mut self, _: TimeMap<'_>) {}

    fn list_observations(
        &self,
        inventory: &Inventory,
        node: NodeId,
        during: Option<RangeInclusive<Time>>,
    ) -> Vec<Evidence> {
        let signal = build_signal(inventory, node).filter(|_| during.is_none());
        signal.map(|signal| signal.evidence).unwrap_or_default()
    }
}

/// Counts the crashes since the node's repair, within the recurrence window before the newest job.
fn build_signal(inventory: &Inventory, node: NodeId) -> Option<FaultSignal> {
    let component = ComponentId::Node(node);
    let newest_start = inventory.history.attempt(*inventory.get_all_jobs().last()?).start;
    let window_start =
        inventory.get_repair_time(component).max(newest_start - FUSION.recurrence_seconds);
    let crash_times: Vec<_> = (inventory.get_node_events(node).iter())
        .filter(|event| event.kind == NodeEventKind::Crash && event.is_evidence())
        .map(|event| event.start)
        .filter(|&start| start >= window_start)
        .collect();
    let [first, .., last] = crash_times[..] else { return None };
    Some(FaultSignal {
        component,
        device: None,
        cause: Cause::Down,
        since: first,
        last_observed_at: last,
        log_likelihood_ratio: LogRatio::from_odds(FUSION.repeated_crash_odds),
        correlation_group: CorrelationGroup::SchedulerEvents,
        refutable_by_successes: false,
        located_at: None,
        evidence: vec![Evidence::Outcome(OutcomeEvidence::RepeatedCrashes {
            crash_count: crash_times.len(),
            first: timestamp(first),
            last: timestamp(last),
        })],
        remediation: Remediation::Outcome(OutcomeRemediation { scope: JobScope::All }),
    })
}
