//! Builds the signals on nodes, and on the switches above common-mode groups.

use nodesleuth_health::{HEALTH, HealthIssue};
use nodesleuth_proto::Time;
use nodesleuth_proto::evidence::guard::Guard;
use nodesleuth_proto::evidence::health::{HealthEvidence, HealthRemediation};
use nodesleuth_proto::evidence::{Evidence, Remediation};
use nodesleuth_proto::history::NodeId;
use nodesleuth_proto::text::timestamp;
use nodesleuth_proto::verdict::Cause;

use super::common_mode::CommonModeGroup;
use super::devices::find_device;
use super::{build_node_list, get_last_report_time};
use crate::component::ComponentId;
use crate::inventory::Inventory;
use crate::signal::{CorrelationGroup, FaultSignal, LogRatio};

/// Agents report facts only when they change, so every report confirms a condition in them.
fn get_observation_time(inventory: &Inventory, node: NodeId, issue: &HealthIssue) -> Time {
    issue.last_observed_at.min(get_last_report_time(inventory, node))
}

pub fn build_node_signal(
    inventory: &Inventory,
    node: NodeId,
    issue: HealthIssue,
) -> Option<FaultSignal> {
    let component = ComponentId::Node(node);
    let mut signal = FaultSignal {
        component,
        device: find_device(inventory, node, &issue.evidence),
        cause: issue.cause,
        since: issue.since.max(inventory.get_repair_time(component)),
        last_observed_at: get_observation_time(inventory, node, &issue),
        log_likelihood_ratio: LogRatio::from_odds(issue.odds),
        correlation_group: CorrelationGroup::NodeState,
        refutable_by_successes: issue.refutable_by_successes,
        located_at: None,
        evidence: vec![Evidence::Health(issue.evidence)],
        remediation: Remediation::Health(issue.remediation?),
    };
    if issue.may_be_maintenance {
        signal.apply_guard(Guard::Maintenance, LogRatio::from_odds(HEALTH.maintenance_odds));
    }
    Some(signal)
}

/// Accuses the lowest switch above all nodes of a group of link faults.
pub fn build_switch_signal(inventory: &Inventory, group: &CommonModeGroup) -> Option<FaultSignal> {
    let (first_node, _) = group.members.first().filter(|(_, issue)| issue.cause == Cause::Link)?;
    let fabric = &inventory.fabric;
    let switch = (fabric.get_ancestors(*first_node).iter().copied())
        .filter(|&switch| group.nodes.iter().all(|&node| fabric.contains_node(switch, node)))
        .min_by_key(|&switch| fabric.switches[switch].nodes.len())?;
    let component = ComponentId::Switch(switch);
    let repaired_at = inventory.get_repair_time(component);
    let members = group.members.iter().filter(|(_, issue)| issue.last_observed_at > repaired_at);
    let odds = members.clone().map(|(_, issue)| issue.get_capped_odds()).reduce(f64::max)?;
    let evidence = [
        HealthEvidence::SwitchSymptom {
            switch: inventory.format_component_name(component),
            symptom: group.symptom,
            node_count: group.nodes.len(),
            since: timestamp(group.get_onset()),
        },
        HealthEvidence::AffectedNodes(build_node_list(inventory, &group.nodes)),
        group.build_example(inventory),
    ];
    let mut signal = FaultSignal {
        component,
        device: None,
        cause: Cause::Link,
        since: group.get_onset().max(repaired_at),
        last_observed_at: members
            .map(|(node, issue)| get_observation_time(inventory, *node, issue))
            .max()?,
        log_likelihood_ratio: LogRatio::from_odds(odds),
        correlation_group: CorrelationGroup::NodeState,
        refutable_by_successes: true,
        located_at: None,
        evidence: evidence.map(Evidence::Health).into(),
        remediation: Remediation::Health(HealthRemediation::InspectSwitch),
    };
    if odds > HEALTH.common_mode.max_switch_odds {
        signal.apply_guard(
            Guard::Maintenance,
            LogRatio::from_odds(HEALTH.common_mode.max_switch_odds),
        );
    }
    Some(signal)
}

/// Fusion takes a component's first strongest signal as its primary one. Among equally strong
/// signals, that must be irrefutable if any is, and as recent as the latest.
pub fn resolve_ties(signals: &mut [FaultSignal]) {
    signals.sort_by(|left, right| {
        (left.component.cmp(&right.component))
            .then(right.log_likelihood_ratio.0.total_cmp(&left.log_likelihood_ratio.0))
            .then(left.refutable_by_successes.cmp(&right.refutable_by_successes))
    });
    let get_rank = |signal: &FaultSignal| (signal.component, signal.log_likelihood_ratio);
    for tied in signals.chunk_by_mut(|left, right| get_rank(left) == get_rank(right)) {
        tied[0].last_observed_at =
            tied.iter().map(|signal| signal.last_observed_at).fold(Time::MIN, Time::max);
    }
}
