//! Packet loss that is no compute node's fault.

use std::collections::BTreeMap;

use nodesleuth_proto::Time;
use nodesleuth_proto::evidence::tcp_loss::TcpLossPattern;
use nodesleuth_proto::text::timestamp;

use super::counts::FlowCounts;
use super::observation::{FlowObservation, sum_counts};
use super::{TcpLossDetector, find_compute_node};
use crate::fusion::common_mode::is_common_share;
use crate::inventory::Inventory;
use crate::inventory::addresses::NetworkAddress;
use crate::params::tcp_loss::TCP_LOSS;

pub fn find_patterns(
    detector: &TcpLossDetector,
    inventory: &Inventory,
    unexplained: &[FlowObservation],
) -> Vec<TcpLossPattern> {
    let agents = detector.flows_by_sender.keys().filter_map(|&node| inventory.get_agent(node));
    let now = agents.map(|agent| agent.last_report_at).max().unwrap_or_default();
    let since = now - TCP_LOSS.pattern_window_seconds;
    let mut patterns =
        Vec::from_iter(find_widespread_loss(detector, inventory, unexplained, since));
    // Loss on all paths also affects the servers, and is no evidence against them.
    if patterns.is_empty() || !is_background_elevated(detector, now) {
        patterns.extend(find_lossy_servers(detector, inventory, since));
    }
    patterns
}

fn is_background_elevated(detector: &TcpLossDetector, at: Time) -> bool {
    detector.background.get_loss_rate(at - TCP_LOSS.edge_seconds..=at) > TCP_LOSS.normal_loss_rate
}

fn find_widespread_loss(
    detector: &TcpLossDetector,
    inventory: &Inventory,
    unexplained: &[FlowObservation],
    since: Time,
) -> Option<TcpLossPattern> {
    let flows = unexplained.iter().filter(|flow| flow.interval.end >= since);
    let last_observed_at = flows.clone().map(|flow| flow.interval.end).max()?;
    let mut senders: Vec<_> = flows.clone().map(|flow| flow.sender).collect();
    senders.dedup();
    let is_dense = flows.clone().count() >= 2 * senders.len();
    let is_fabric_wide = flows.clone().count() >= TCP_LOSS.min_incident_flows
        && is_common_share(
            senders.len(),
            inventory.count_active_nodes(),
            TCP_LOSS.min_incident_sender_share,
        );
    let is_widespread = senders.len() >= TCP_LOSS.min_pattern_senders
        && (is_dense || is_fabric_wide || is_background_elevated(detector, last_observed_at));
    is_widespread.then(|| TcpLossPattern::WidespreadLoss {
        senders: inventory.list_owned_node_names(senders),
        counters: sum_counts(flows).into(),
        last_observed_at: timestamp(last_observed_at),
    })
}

fn find_lossy_servers(
    detector: &TcpLossDetector,
    inventory: &Inventory,
    since: Time,
) -> impl Iterator<Item = TcpLossPattern> {
    let mut by_server: BTreeMap<String, Vec<FlowCounts>> = BTreeMap::new();
    for &(sender, address) in &detector.lossy_flows {
        if find_compute_node(inventory, address).is_none()
            && let Some(interval) = detector.get_flow((sender, address)).get_current_interval()
            && interval.end >= since
            && inventory.is_compute_node(sender)
        {
            let server = match inventory.addresses.get_holder(NetworkAddress::Ip(address)) {
                Some(node) => inventory.get_node_name(node).to_owned(),
                None => address.to_string(),
            };
            by_server.entry(server).or_default().push(interval.counts);
        }
    }
    by_server.retain(|_, flows| flows.len() >= TCP_LOSS.min_pattern_senders);
    by_server.into_iter().take(TCP_LOSS.max_server_patterns).map(|(server, flows)| {
        let (sender_count, counts) = (flows.len(), flows.into_iter().sum::<FlowCounts>());
        TcpLossPattern::LossyServer { server, sender_count, counters: counts.into() }
    })
}
