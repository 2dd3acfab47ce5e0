//! A flow's interval with its endpoints, and which intervals are still evidence.

use std::ops::RangeInclusive;

use foldhash::HashMap;
use nodesleuth_proto::Time;
use nodesleuth_proto::history::NodeId;
use rayon::prelude::*;

use super::counts::FlowCounts;
use super::flow::{Flow, FlowInterval};
use super::{Endpoints, FlowKey, TcpLossDetector, resolve_endpoints};
use crate::component::ComponentId;
use crate::fusion::explaining_away::iter_crossed_components;
use crate::inventory::Inventory;
use crate::params::tcp_loss::TCP_LOSS;

/// The unit of work of one thread.
const SCAN_CHUNK_FLOWS: usize = 4096;

#[derive(Debug, Clone, Copy)]
pub struct FlowObservation {
    pub sender: NodeId,
    pub receiver: NodeId,
    pub interval: FlowInterval,
    pub is_lossy: bool,
}

impl FlowObservation {
    pub fn new((sender, receiver): Endpoints, interval: FlowInterval) -> Self {
        Self { sender, receiver, interval, is_lossy: interval.counts.is_lossy() }
    }

    pub fn get_endpoints(&self) -> Endpoints {
        (self.sender, self.receiver)
    }
}

pub fn sum_counts<'a>(flows: impl IntoIterator<Item = &'a FlowObservation>) -> FlowCounts {
    flows.into_iter().map(|flow| flow.interval.counts).sum()
}

/// From the first start to the last end, or `0..=0` without `flows`.
pub fn get_total_span<'a>(
    flows: impl IntoIterator<Item = &'a FlowObservation>,
) -> RangeInclusive<Time> {
    let spans = flows.into_iter().map(|flow| (flow.interval.start, flow.interval.end));
    let total = spans.reduce(|total, span| (total.0.min(span.0), total.1.max(span.1)));
    total.map_or(0..=0, |(start, end)| start..=end)
}

/// The intervals since the path's last repair or recovery.
pub fn iter_valid_intervals<'a>(
    inventory: &Inventory,
    endpoints: Endpoints,
    flow: &'a Flow,
) -> impl Iterator<Item = FlowInterval> + use<'a> {
    iter_intervals_since_reset(inventory, endpoints, flow, Inventory::get_recovery_time)
}

/// Omits what precedes the latest `get_reset_time` of a component on the path, traffic to an earlier
/// holder of the address, and the stalls that a restart of the receiver explains.
fn iter_intervals_since_reset<'a>(
    inventory: &Inventory,
    (sender, receiver): Endpoints,
    flow: &'a Flow,
    get_reset_time: fn(&Inventory, ComponentId) -> Time,
) -> impl Iterator<Item = FlowInterval> + use<'a> {
    let switches =
        [sender, receiver].into_iter().flat_map(|node| inventory.fabric.get_ancestors(node));
    let path = (switches.map(|&switch| ComponentId::Switch(switch)))
        .chain([ComponentId::from_pair(sender, receiver)]);
    let handover_at = inventory.addresses.get_handover_time(receiver);
    let reset_at =
        path.map(|component| get_reset_time(inventory, component)).fold(handover_at, Time::max);
    let started_at = inventory.get_agent(receiver).map_or(Time::MIN, |agent| agent.started_at);
    let is_obsolete = move |interval: &FlowInterval| {
        let was_restarting = interval.counts.is_unreachable()
            && started_at > interval.start
            && started_at + TCP_LOSS.edge_seconds >= interval.end;
        was_restarting
            || interval.start < reset_at && interval.end < reset_at + TCP_LOSS.edge_seconds
    };
    let intervals = flow.intervals.iter().filter(move |interval| !is_obsolete(interval));
    intervals.filter_map(move |interval| interval.clip_to(&(reset_at..=Time::MAX)))
}

/// The lossy traffic between compute nodes. Both lists are sorted by sender.
#[derive(Default)]
pub struct LossScan {
    /// The last lossy interval of each flow that was lossy when last used.
    pub current: Vec<FlowObservation>,
    /// Every lossy interval since the path's repair, even before a recovery.
    pub history: Vec<FlowObservation>,
}

impl TcpLossDetector {
    /// Fills both lists in one pass, since most of the time goes to cache misses on each flow.
    pub(super) fn scan_lossy_flows(&self, inventory: &Inventory) -> LossScan {
        let mut current_keys = self.lossy_flows.iter().peekable();
        let keys: Vec<_> = (self.flows_with_loss.union(&self.lossy_flows))
            .map(|key| (*key, current_keys.next_if_eq(&key).is_some()))
            .collect();
        let scan_chunk = |keys: &[(FlowKey, bool)]| {
            let mut scan = LossScan::default();
            for &(key, is_current) in keys {
                if let Some(endpoints) = resolve_endpoints(inventory, key) {
                    scan.add_flow(inventory, endpoints, self.get_flow(key), is_current);
                }
            }
            scan
        };
        let mut total = LossScan::default();
        for scan in keys.par_chunks(SCAN_CHUNK_FLOWS).map(scan_chunk).collect::<Vec<_>>() {
            total.current.extend(scan.current);
            total.history.extend(scan.history);
        }
        total
    }
}

impl LossScan {
    fn add_flow(
        &mut self,
        inventory: &Inventory,
        endpoints: Endpoints,
        flow: &Flow,
        is_current: bool,
    ) {
        let observe_lossy =
            |interval| Some(FlowObservation::new(endpoints, interval)).filter(|flow| flow.is_lossy);
        if is_current {
            self.current.extend(
                iter_valid_intervals(inventory, endpoints, flow).filter_map(observe_lossy).last(),
            );
        }
        // Only the latest restart is known, so any earlier outage may have been another.
        let restarted_by = (inventory.get_agent(endpoints.1))
            .map_or(Time::MIN, |agent| agent.started_at + TCP_LOSS.edge_seconds);
        let intervals =
            iter_intervals_since_reset(inventory, endpoints, flow, Inventory::get_repair_time)
                .filter(|interval| {
                    interval.end > restarted_by || !interval.counts.is_unreachable()
                });
        self.history.extend(intervals.filter_map(observe_lossy));
    }
}

/// Lossy flows, by the nodes and switches that they pass through.
pub struct LossIndex<'a> {
    pub flows: &'a [FlowObservation],
    by_component: HashMap<ComponentId, Vec<&'a FlowObservation>>,
}

impl<'a> LossIndex<'a> {
    pub fn new(inventory: &Inventory, flows: &'a [FlowObservation]) -> Self {
        let mut by_component: HashMap<_, Vec<_>> = HashMap::default();
        for flow in flows {
            for component in iter_crossed_components(inventory, flow.get_endpoints()) {
                by_component.entry(component).or_default().push(flow);
            }
        }
        Self { flows, by_component }
    }

    /// In no particular order.
    pub fn list_components(&self) -> Vec<ComponentId> {
        self.by_component.keys().copied().collect()
    }

    pub fn get_flows(&self, component: ComponentId) -> &[&'a FlowObservation] {
        self.by_component.get(&component).map_or(&[], Vec::as_slice)
    }
}
