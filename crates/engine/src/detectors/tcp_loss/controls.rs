//! The control flows of a loss: its peers' other flows, and other flows through the same uplink.

use std::ops::RangeInclusive;

use foldhash::HashSet;
use nodesleuth_proto::Time;
use nodesleuth_proto::evidence::Direction;
use nodesleuth_proto::history::NodeId;

use super::Endpoints;
use super::counts::FlowCounts;
use super::cut::{ComponentCut, select_direction};
use super::flow::Flow;
use super::observation::{FlowObservation, get_total_span, sum_counts};
use super::scorer::LossScorer;
use crate::component::ComponentId;
use crate::inventory::Inventory;
use crate::params::SECONDS_PER_DAY;
use crate::params::tcp_loss::TCP_LOSS;

/// The flows that avoided a component while its own were lossy.
#[derive(Debug, Clone, Copy, Default)]
pub struct Controls {
    /// Only flows with enough segments to show such a loss count.
    pub flow_count: usize,
    pub lossy_share: f64,
    /// Their mean loss rate, or the background loss rate if that is higher.
    pub loss_rate: f64,
}

impl Controls {
    pub fn are_clean(&self) -> bool {
        self.flow_count > 0 && self.lossy_share < 0.5
    }

    /// Keeps the worst set's values. `fault_rate` is the loss rate of the component's flows.
    fn include_set(&mut self, flows: &[FlowCounts], fault_rate: f64) {
        let lossy = flows.iter().filter(|counts| {
            counts.count_stalls() > 0
                || counts.has_elevated_loss() && counts.get_loss_rate() >= fault_rate / 4.0
        });
        // An integer sum does not depend on the order of the flows.
        let ppm_sum: u64 = flows.iter().map(|counts| (counts.get_loss_rate() * 1e6) as u64).sum();
        let flow_count = flows.len().max(1) as f64;
        self.lossy_share = self.lossy_share.max(lossy.count() as f64 / flow_count);
        self.loss_rate = self.loss_rate.max(ppm_sum as f64 / 1e6 / flow_count);
    }
}

impl LossScorer<'_> {
    /// Matches the `lossy` flows with their senders' other outbound flows, their receivers' other
    /// inbound flows, and other flows through the same uplink. The worst set is the control.
    pub fn find_controls(&self, cut: &ComponentCut<'_>, lossy: &[FlowObservation]) -> Controls {
        let (detector, inventory) = (self.detector, self.inventory);
        let counts = sum_counts(lossy);
        let fault_rate = if counts.is_unreachable() { 1.0 } else { counts.get_loss_rate() };
        let total_span = get_total_span(lossy);
        let get_control = |(endpoints, flow): (Endpoints, &Flow), span: &RangeInclusive<Time>| {
            let counts = flow.sum_attributed(span);
            let has_power = counts.count_stalls() > 0 || counts.segments as f64 * fault_rate >= 4.0;
            (has_power && !cut.contains_flow(endpoints) && self.is_unexplained(endpoints))
                .then_some(counts)
        };
        let (mut outbound, mut inbound) = (Vec::new(), Vec::new());
        for (sender, span) in self.sample_peers(cut, lossy, |flow| flow.sender) {
            let flows = detector.iter_outbound_flows(inventory, sender, *span.start());
            outbound.extend(flows.filter_map(|flow| get_control(flow, &span)));
        }
        for (receiver, span) in self.sample_peers(cut, lossy, |flow| flow.receiver) {
            let flows = detector.iter_inbound_flows(inventory, receiver, *span.start());
            inbound.extend(flows.filter_map(|flow| get_control(flow, &span)));
        }
        let reported_span = *total_span.start()..=total_span.end() + TCP_LOSS.report_seconds;
        let mut controls = Controls {
            flow_count: outbound.len() + inbound.len(),
            lossy_share: 0.0,
            loss_rate: detector.background.get_loss_rate(reported_span),
        };
        controls.include_set(&outbound, fault_rate);
        controls.include_set(&inbound, fault_rate);
        for uplink in self.list_common_uplinks(cut, lossy) {
            if controls.lossy_share > 0.3 {
                break;
            }
            let direction = select_direction(
                lossy.iter().any(|flow| uplink.contains_node(flow.receiver)),
                lossy.iter().any(|flow| uplink.contains_node(flow.sender)),
            );
            let (direction, since) = (direction.unwrap_or(Direction::Both), *total_span.start());
            let mut members = uplink.members.clone();
            members.sort_by_cached_key(|&node| inventory.get_node_name(node));
            let by_member = members.into_iter().map(|node| -> Vec<_> {
                let flows = uplink.iter_member_flows(detector, node, direction, since);
                flows.filter_map(|flow| get_control(flow, &total_span)).collect()
            });
            let mut by_member = by_member.filter(|flows| !flows.is_empty());
            // Two-stage sampling: a faulty uplink already shows in the first few nodes' flows.
            let [first_count, second_count] = TCP_LOSS.uplink_sample_nodes;
            let mut flows: Vec<_> = by_member.by_ref().take(first_count).flatten().collect();
            let lossy_count = flows.iter().filter(|counts| counts.has_elevated_loss()).count();
            if flows.len() < TCP_LOSS.min_independent_flows || 5 * lossy_count > 2 * flows.len() {
                flows.extend(by_member.take(second_count).flatten());
            }
            if has_several_inner_endpoints(&uplink, lossy) {
                // The job may have saturated that uplink, which only flows through it can refute.
                controls.flow_count = controls.flow_count.min(flows.len());
            }
            // A faulty uplink affects most flows through it; one job's congestion, only its own.
            let mut with_uplink = controls;
            with_uplink.include_set(&flows, fault_rate);
            if with_uplink.lossy_share > 0.5 {
                controls = with_uplink;
            }
        }
        controls
    }

    /// A sample of the outer endpoints on one side of `lossy`, each with the span of its loss.
    fn sample_peers(
        &self,
        cut: &ComponentCut<'_>,
        lossy: &[FlowObservation],
        get_endpoint: impl Fn(&FlowObservation) -> NodeId,
    ) -> Vec<(NodeId, RangeInclusive<Time>)> {
        let mut peers: Vec<_> = (lossy.iter())
            .map(|flow| (get_endpoint(flow), flow.interval.get_span()))
            .filter(|&(node, _)| cut.is_pair() || !cut.contains_node(node))
            .collect();
        peers.sort_by_cached_key(|(node, span)| {
            (self.inventory.get_node_name(*node), *span.start(), *span.end())
        });
        peers.dedup_by_key(|(node, _)| *node);
        sample_evenly(&peers).cloned().collect()
    }

    /// The other leaf switches whose uplinks all of `lossy` pass through.
    fn list_common_uplinks(
        &self,
        cut: &ComponentCut<'_>,
        lossy: &[FlowObservation],
    ) -> Vec<ComponentCut<'_>> {
        let fabric = &self.inventory.fabric;
        let is_common = |&switch: &usize| {
            ComponentId::Switch(switch) != cut.component
                && fabric.switches[switch].nodes.len() <= TCP_LOSS.max_leaf_nodes
                && lossy.iter().all(|flow| {
                    fabric.contains_node(switch, flow.sender)
                        != fabric.contains_node(switch, flow.receiver)
                })
        };
        let endpoints = lossy.iter().take(1).flat_map(|flow| [flow.sender, flow.receiver]);
        let ancestors = endpoints.flat_map(|node| fabric.get_ancestors(node)).copied();
        let mut switches: Vec<_> = ancestors.filter(is_common).collect();
        switches.sort_by_key(|&switch| &fabric.switches[switch].name);
        let build_cut = |switch| ComponentCut::new(self.inventory, ComponentId::Switch(switch));
        switches.into_iter().map(build_cut).collect()
    }
}

pub fn has_several_inner_endpoints(cut: &ComponentCut<'_>, flows: &[FlowObservation]) -> bool {
    let mut nodes = flows.iter().map(|flow| cut.get_inner_endpoint(flow.get_endpoints()));
    nodes.next().is_some_and(|first| nodes.any(|node| node != first))
}

/// The probability that a connect is unanswered for a cluster-wide reason, such as an overflow of
/// neighbour tables. It counts a maximal matching, since one node may cause all its own failures.
pub fn estimate_connect_failure_rate(inventory: &Inventory, lossy: &[FlowObservation]) -> f64 {
    let mut failed: Vec<_> =
        lossy.iter().filter(|flow| flow.interval.counts.unanswered > 0).collect();
    let newest = failed.iter().map(|flow| flow.interval.end).max().unwrap_or_default();
    failed.retain(|flow| flow.interval.end > newest - SECONDS_PER_DAY);
    failed
        .sort_by_key(|flow| [flow.sender, flow.receiver].map(|node| inventory.get_node_name(node)));
    let mut matched = HashSet::default();
    for FlowObservation { sender, receiver, .. } in failed {
        if !matched.contains(sender) && !matched.contains(receiver) {
            matched.extend([*sender, *receiver]);
        }
    }
    if matched.len() < 2 * TCP_LOSS.min_background_connect_pairs {
        return 0.0;
    }
    matched.len() as f64 / inventory.count_active_nodes() as f64
}

/// A systematic sample of at most `sampled_node_count` items.
pub fn sample_evenly<T>(items: &[T]) -> impl Iterator<Item = &T> {
    items.iter().step_by(items.len().div_ceil(TCP_LOSS.sampled_node_count).max(1))
}
