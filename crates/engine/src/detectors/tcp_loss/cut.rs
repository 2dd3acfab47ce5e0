//! The flows that pass through a component.

use nodesleuth_proto::Time;
use nodesleuth_proto::evidence::Direction;
use nodesleuth_proto::history::NodeId;

use super::flow::Flow;
use super::{Endpoints, TcpLossDetector};
use crate::component::ComponentId;
use crate::inventory::Inventory;

/// A cut of the flow graph: a node or a switch's nodes against all others, or one pair's edges.
pub struct ComponentCut<'a> {
    inventory: &'a Inventory,
    pub component: ComponentId,
    /// Sorted by node id.
    pub members: Vec<NodeId>,
}

impl<'a> ComponentCut<'a> {
    pub fn new(inventory: &'a Inventory, component: ComponentId) -> Self {
        Self { inventory, component, members: inventory.list_members(component) }
    }

    pub fn is_pair(&self) -> bool {
        matches!(self.component, ComponentId::Pair(..))
    }

    pub fn contains_node(&self, node: NodeId) -> bool {
        self.members.binary_search(&node).is_ok()
    }

    pub fn contains_flow(&self, (sender, receiver): Endpoints) -> bool {
        match self.is_pair() {
            true => self.contains_node(sender) && self.contains_node(receiver),
            false => self.contains_node(sender) != self.contains_node(receiver),
        }
    }

    pub fn get_inner_endpoint(&self, (sender, receiver): Endpoints) -> NodeId {
        if self.contains_node(sender) { sender } else { receiver }
    }

    pub fn get_outer_endpoint(&self, (sender, receiver): Endpoints) -> NodeId {
        if self.contains_node(sender) { receiver } else { sender }
    }

    /// For a pair, inbound is towards the node whose name sorts first.
    pub fn get_direction(&self, (sender, receiver): Endpoints) -> Direction {
        let is_inbound = match self.is_pair() {
            true => self.inventory.get_node_name(receiver) < self.inventory.get_node_name(sender),
            false => self.contains_node(receiver),
        };
        if is_inbound { Direction::Inbound } else { Direction::Outbound }
    }

    pub fn has_direction(&self, endpoints: Endpoints, direction: Direction) -> bool {
        direction == Direction::Both || direction == self.get_direction(endpoints)
    }

    /// The flows of one member of a node's or switch's cut that ended at or after `since`.
    pub fn iter_member_flows(
        &self,
        detector: &'a TcpLossDetector,
        node: NodeId,
        direction: Direction,
        since: Time,
    ) -> impl Iterator<Item = (Endpoints, &'a Flow)> {
        let outbound = (direction != Direction::Inbound)
            .then(|| detector.iter_outbound_flows(self.inventory, node, since));
        let inbound = (direction != Direction::Outbound)
            .then(|| detector.iter_inbound_flows(self.inventory, node, since));
        let flows = outbound.into_iter().flatten().chain(inbound.into_iter().flatten());
        flows.filter(|&(endpoints, _)| self.contains_flow(endpoints))
    }

    /// [`Self::iter_member_flows`] for all members.
    pub fn iter_flows(
        &self,
        detector: &'a TcpLossDetector,
        direction: Direction,
        since: Time,
    ) -> impl Iterator<Item = (Endpoints, &'a Flow)> {
        let members = self.members.iter();
        members.flat_map(move |&node| self.iter_member_flows(detector, node, direction, since))
    }
}

/// `None` if neither direction is selected.
pub fn select_direction(is_inbound: bool, is_outbound: bool) -> Option<Direction> {
    match (is_inbound, is_outbound) {
        (true, true) => Some(Direction::Both),
        (true, false) => Some(Direction::Inbound),
        (false, true) => Some(Direction::Outbound),
        (false, false) => None,
    }
}
