//! Read-only queries on the flows between compute nodes.

use std::cmp::Reverse;
use std::ops::RangeInclusive;
use std::sync::Arc;

use nodesleuth_proto::Time;
use nodesleuth_proto::evidence::tcp_loss::TcpLossEvidence;
use nodesleuth_proto::evidence::{Direction, Evidence};
use nodesleuth_proto::history::NodeId;

use super::TcpLossDetector;
use super::counts::FlowCounts;
use super::cut::ComponentCut;
use super::observation::{FlowObservation, iter_valid_intervals};
use crate::component::ComponentId;
use crate::inventory::Inventory;

/// One node's traffic to another, in its latest interval of constant loss rate.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Path {
    pub from: NodeId,
    pub to: NodeId,
    pub segments: u64,
    pub retransmits: u64,
    /// Stalled connections and unanswered connects.
    pub stalls: u64,
    pub is_lossy: bool,
    pub last_seen: Time,
}

impl Path {
    fn new(FlowObservation { sender, receiver, interval, is_lossy }: FlowObservation) -> Self {
        Self {
            from: sender,
            to: receiver,
            segments: interval.counts.segments,
            retransmits: interval.counts.retransmits,
            stalls: interval.counts.count_stalls(),
            is_lossy,
            last_seen: interval.end,
        }
    }

    /// The share of segments that were retransmitted.
    pub fn loss(&self) -> f64 {
        let Self { segments, retransmits, .. } = *self;
        FlowCounts { segments, retransmits, ..FlowCounts::default() }.get_loss_rate()
    }
}

impl TcpLossDetector {
    pub fn list_node_paths(&self, inventory: &Inventory, node: NodeId) -> Vec<Path> {
        let flows = self.iter_node_flows(inventory, node, Time::MIN);
        let paths = flows.filter_map(|(endpoints, flow)| {
            let end = flow.get_current_interval()?.end;
            let interval = iter_valid_intervals(inventory, endpoints, flow)
                .find(|interval| interval.end == end)?;
            Some(Path::new(FlowObservation::new(endpoints, interval)))
        });
        paths.collect()
    }

    /// The flows that were lossy in the last assessment, the highest loss rate first.
    pub fn get_lossy_paths(&self) -> Arc<[Path]> {
        self.lossy_paths.lock().clone()
    }

    pub(super) fn publish_lossy_paths(&self, lossy: &[FlowObservation]) {
        // Non-negative floats sort like their bits.
        let mut order: Vec<_> = lossy
            .iter()
            .map(|flow| Reverse(flow.interval.counts.get_loss_rate().to_bits()))
            .zip(0..)
            .collect();
        order.sort_unstable();
        let paths =
            order.into_iter().map(|(_, index): (_, usize)| Path::new(lossy[index])).collect();
        *self.lossy_paths.lock() = paths;
    }

    /// One item for each direction in which `node` had traffic during `span`.
    pub(super) fn summarize_traffic(
        &self,
        inventory: &Inventory,
        node: NodeId,
        span: &RangeInclusive<Time>,
    ) -> Vec<Evidence> {
        let cut = ComponentCut::new(inventory, ComponentId::Node(node));
        let summarize_direction = |direction| {
            let flows: Vec<_> = (cut.iter_flows(self, direction, *span.start()))
                .map(|((sender, receiver), flow)| {
                    (if sender == node { receiver } else { sender }, flow.sum_clipped(span))
                })
                .filter(|(_, counts)| *counts != FlowCounts::default())
                .collect();
            let lossy = flows.iter().filter(|(_, counts)| counts.has_elevated_loss());
            (!flows.is_empty()).then(|| TcpLossEvidence::TcpTraffic {
                direction,
                peer_count: inventory.list_node_names(flows.iter().map(|flow| flow.0)).len(),
                counters: flows.iter().map(|flow| flow.1).sum::<FlowCounts>().into(),
                lossy_peers: inventory.list_owned_node_names(lossy.map(|flow| flow.0)),
            })
        };
        let directions = [Direction::Outbound, Direction::Inbound].into_iter();
        directions.filter_map(summarize_direction).map(Evidence::TcpLoss).collect()
    }
}
