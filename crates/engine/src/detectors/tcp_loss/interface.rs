//! Finds the one interface of a node to which its loss is confined.

use nodesleuth_proto::history::NodeId;

use super::flow::FlowInterval;
use super::observation::{FlowObservation, get_total_span};
use super::scorer::LossFault;
use super::{Endpoints, TcpLossDetector};
use crate::inventory::Inventory;
use crate::inventory::graph::devices::LinkIndex;

pub struct LossyInterface {
    pub link: LinkIndex,
    /// The clean flows through the node's other interfaces during the loss.
    pub other_clean_flow_count: usize,
}

impl TcpLossDetector {
    /// Returns `None` if the lossy flows of `fault` use several interfaces of `node`. Flows whose
    /// interface is unknown may use any, so they must be a minority.
    pub(super) fn find_lossy_interface(
        &self,
        inventory: &Inventory,
        node: NodeId,
        fault: &LossFault,
    ) -> Option<LossyInterface> {
        if inventory.graph.get_devices(node).links.is_empty() {
            return None;
        }
        // A fault keeps one observation for each peer, whose other addresses may be lossy too.
        let iter_lossy_links = |flow: &FlowObservation| {
            let span = flow.interval.get_span();
            (self.iter_link_intervals(inventory, node, flow.get_endpoints()))
                .filter(move |(_, interval)| {
                    interval.overlaps_span(&span) && interval.counts.is_lossy()
                })
                .map(|(link, _)| link)
        };
        let links: Vec<_> = fault.iter_lossy_flows().flat_map(iter_lossy_links).collect();
        let link = links.iter().find_map(|&link| link)?;
        let known_links = links.iter().flatten();
        if known_links.clone().any(|&other| other != link) || 2 * known_links.count() <= links.len()
        {
            return None;
        }
        let span = get_total_span(fault.iter_lossy_flows());
        let mut pairs: Vec<_> =
            self.iter_node_flows(inventory, node, *span.start()).map(|flow| flow.0).collect();
        pairs.sort_unstable();
        pairs.dedup();
        let is_clean_elsewhere = |&endpoints: &Endpoints| {
            self.iter_link_intervals(inventory, node, endpoints).any(|(other, interval)| {
                other.is_some_and(|other| other != link)
                    && interval.overlaps_span(&span)
                    && interval.counts.is_clean()
            })
        };
        Some(LossyInterface {
            link,
            other_clean_flow_count: pairs.into_iter().filter(is_clean_elsewhere).count(),
        })
    }

    /// The intervals from a sender to all addresses of a receiver. Each has the interface at `node`,
    /// which is one of the two.
    fn iter_link_intervals<'a>(
        &'a self,
        inventory: &'a Inventory,
        node: NodeId,
        (sender, receiver): Endpoints,
    ) -> impl Iterator<Item = (Option<LinkIndex>, &'a FlowInterval)> {
        inventory.addresses.iter_held_addresses(receiver).flat_map(move |address| {
            let flow = self.flows_by_sender.get(&sender).and_then(|flows| flows.get(&address));
            flow.into_iter().flat_map(|flow| &flow.intervals).map(move |interval| {
                match node == sender {
                    true => (interval.link, interval),
                    false => {
                        (inventory.graph.get_devices(node).find_address_link(address), interval)
                    }
                }
            })
        })
    }
}
