//! Turns a located fault into a signal, with its cause, evidence and guards.

use nodesleuth_proto::Time;
use nodesleuth_proto::evidence::guard::Guard;
use nodesleuth_proto::evidence::tcp_loss::TcpLossEvidence;
use nodesleuth_proto::evidence::{Evidence, Remediation};
use nodesleuth_proto::history::NodeId;
use nodesleuth_proto::text::timestamp;
use nodesleuth_proto::verdict::Cause;

use super::TcpLossDetector;
use super::firewall::BlockedJobs;
use super::observation::{get_total_span, sum_counts};
use super::recurrence::Recurrence;
use super::scorer::LossFault;
use crate::component::ComponentId;
use crate::inventory::Inventory;
use crate::params::tcp_loss::TCP_LOSS;
use crate::signal::{CorrelationGroup, FaultSignal, LogRatio};

/// What the accused node's own agent did during the loss.
#[derive(Clone, Copy, PartialEq)]
enum AgentActivity {
    /// It reported, or the component is not a node that has an agent.
    Reporting,
    /// Its next report is not due yet.
    Pending,
    /// It has missed reports that its peers have sent.
    Stopped,
}

pub fn build_signal(
    detector: &TcpLossDetector,
    inventory: &Inventory,
    fault: &LossFault,
    blocked: &BlockedJobs,
) -> FaultSignal {
    let counts = sum_counts(fault.iter_lossy_flows());
    let (since, last_observed_at) = get_total_span(fault.iter_lossy_flows()).into_inner();
    let activity = get_agent_activity(inventory, fault, since);
    let cause = if counts.is_unreachable() && activity == AgentActivity::Stopped {
        Cause::Down
    } else if counts.is_connect_failure() {
        Cause::Firewall
    } else {
        Cause::Loss
    };
    let component = inventory.describe_component(fault.component);
    let mut evidence = vec![
        TcpLossEvidence::TcpLoss {
            component: component.clone(),
            direction: fault.direction,
            senders: inventory.list_owned_node_names(iter_senders(fault)),
            receivers: inventory
                .list_owned_node_names(fault.iter_lossy_flows().map(|flow| flow.receiver)),
            counters: counts.into(),
            since: timestamp(since),
        },
        TcpLossEvidence::TcpFlowComparison {
            lossy_flow_count: fault.iter_lossy_flows().count(),
            flow_count: fault.flows.len(),
            job_count: fault.lossy_window_count,
            control_loss_rate: fault.control_loss_rate,
        },
    ];
    let mut device = None;
    // A firewall or a crash is no fault of the link.
    if let (ComponentId::Node(node), Cause::Loss) = (fault.component, cause)
        && let Some(interface) = detector.find_lossy_interface(inventory, node, fault)
    {
        let name = &inventory.graph.get_devices(node).get_link(interface.link).name;
        device = Some(inventory.describe_link(node, name));
        evidence.push(TcpLossEvidence::TcpLossInterface {
            device: name.to_string(),
            other_clean_flow_count: interface.other_clean_flow_count,
        });
    }
    if let Some(Recurrence { episode_count, hold_seconds }) = fault.recurrence {
        let last_observed_at = timestamp(last_observed_at);
        evidence.push(TcpLossEvidence::TcpLossEpisodes {
            episode_count,
            last_observed_at,
            hold_seconds,
        });
    }
    if activity == AgentActivity::Stopped {
        let node = inventory.format_component_name(fault.component);
        evidence.push(TcpLossEvidence::TcpPeerNotReporting { node });
    }
    let odds = convert_to_odds(fault.probability);
    let mut signal = FaultSignal {
        component: fault.component,
        device,
        cause,
        since,
        last_observed_at,
        log_likelihood_ratio: LogRatio::from_odds(odds),
        correlation_group: CorrelationGroup::Connectivity,
        refutable_by_successes: false,
        located_at: None,
        evidence: evidence.into_iter().map(Evidence::TcpLoss).collect(),
        remediation: Remediation::Network { component, cause, direction: fault.direction },
    };
    if let Some((guard, max_odds)) = find_guard(inventory, fault, cause, activity, blocked)
        && odds > max_odds
    {
        signal.apply_guard(guard, LogRatio::from_odds(max_odds));
    }
    signal
}

/// The strictest guard that applies, and its cap as posterior odds.
fn find_guard(
    inventory: &Inventory,
    fault: &LossFault,
    cause: Cause,
    activity: AgentActivity,
    blocked: &BlockedJobs,
) -> Option<(Guard, f64)> {
    if has_single_reporter(inventory, fault) {
        return Some((Guard::SingleReporter, TCP_LOSS.unconfirmed_odds));
    }
    if activity == AgentActivity::Stopped {
        return (cause == Cause::Down).then_some((Guard::Maintenance, TCP_LOSS.node_down_odds));
    }
    // A job starts with its nodes connecting to the first, so a fault of all nodes makes only that
    // one unreachable.
    let lacks_controls = fault.controlled_window_count < TCP_LOSS.min_controlled_windows
        || fault.control_loss_rate >= TCP_LOSS.stalling_loss_rate;
    let loss_rate = sum_counts(fault.iter_lossy_flows()).get_loss_rate();
    let odds_from_rates =
        convert_to_odds(fault.probability_from_rates).max(TCP_LOSS.unconfirmed_odds);
    let may_be_blocked_everywhere = cause == Cause::Firewall && !blocked.jobs.is_empty();
    if may_be_blocked_everywhere || lacks_controls && loss_rate >= TCP_LOSS.blocking_loss_rate {
        Some((Guard::NoControls, TCP_LOSS.unconfirmed_odds))
    } else if lacks_controls {
        Some((Guard::NoControls, odds_from_rates))
    } else {
        (activity == AgentActivity::Pending).then_some((Guard::Maintenance, odds_from_rates))
    }
}

/// A node's own reports confirm an accusation only if most of its outbound flows are lossy.
fn has_single_reporter(inventory: &Inventory, fault: &LossFault) -> bool {
    let is_accused = |node| ComponentId::Node(node) == fault.component;
    let own_flows = fault.flows.iter().filter(|flow| is_accused(flow.sender));
    let is_self_reported =
        2 * own_flows.clone().filter(|flow| flow.is_lossy).count() > own_flows.count();
    let accusers = iter_senders(fault).filter(|&sender| !is_accused(sender));
    !is_self_reported && inventory.count_reporters(accusers) == 1
}

fn get_agent_activity(inventory: &Inventory, fault: &LossFault, since: Time) -> AgentActivity {
    let get_last_report = |node| inventory.get_agent(node).map(|agent| agent.last_report_at);
    let ComponentId::Node(node) = fault.component else { return AgentActivity::Reporting };
    let Some(last_report_at) = get_last_report(node) else { return AgentActivity::Reporting };
    let newest_start = fault.iter_lossy_flows().map(|flow| flow.interval.start).max();
    let now = iter_senders(fault).filter_map(get_last_report).max().unwrap_or_default();
    if last_report_at < newest_start.unwrap_or_default() + TCP_LOSS.report_seconds
        && last_report_at + 2 * TCP_LOSS.report_seconds <= now
    {
        AgentActivity::Stopped
    } else if last_report_at < since + TCP_LOSS.report_seconds {
        AgentActivity::Pending
    } else {
        AgentActivity::Reporting
    }
}

fn iter_senders(fault: &LossFault) -> impl Iterator<Item = NodeId> {
    fault.iter_lossy_flows().map(|flow| flow.sender)
}

fn convert_to_odds(probability: f64) -> f64 {
    (probability / (1.0 - probability)).min(TCP_LOSS.max_odds)
}
