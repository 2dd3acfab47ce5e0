//! Which agents are independent reporters. One host can report under many names.

use std::net::IpAddr;

use foldhash::{HashMap, HashSet};
use nodesleuth_proto::history::NodeId;
use nodesleuth_proto::host::IpNet;

use super::Inventory;
use crate::Engine;

#[derive(Default)]
pub struct Reporters {
    /// The address that each node's agent last reported from. It is stored in checkpoints.
    pub source_addresses: HashMap<NodeId, IpAddr>,
    nat_gateways: Vec<IpNet>,
}

#[derive(PartialEq, Eq, Hash)]
enum ReporterId {
    SourceAddress(IpAddr),
    /// A node behind a NAT gateway, or with no known source address.
    Node(NodeId),
}

impl Reporters {
    fn get_reporter(&self, node: NodeId) -> ReporterId {
        let is_gateway =
            |address| self.nat_gateways.iter().any(|network| network.contains(address));
        match self.source_addresses.get(&node) {
            Some(address) if !is_gateway(address) => ReporterId::SourceAddress(*address),
            _ => ReporterId::Node(node),
        }
    }

    /// The nodes that count as one reporter together with another node.
    pub fn list_shared_source_nodes(&self) -> Vec<NodeId> {
        let mut nodes_by_reporter: HashMap<_, Vec<_>> = HashMap::default();
        for &node in self.source_addresses.keys() {
            nodes_by_reporter.entry(self.get_reporter(node)).or_default().push(node);
        }
        nodes_by_reporter.into_values().filter(|nodes| nodes.len() > 1).flatten().collect()
    }
}

impl Inventory {
    /// The number of independent reporters among the agents of `nodes`. Those with one source
    /// address count once, unless that is a NAT gateway's.
    pub fn count_reporters(&self, nodes: impl IntoIterator<Item = NodeId>) -> usize {
        let reporters = nodes.into_iter().map(|node| self.reporters.get_reporter(node));
        reporters.collect::<HashSet<_>>().len()
    }
}

impl Engine {
    /// Replaces the address that the node's agent reports from. It may precede the first report.
    pub fn set_source_address(&mut self, node_name: &str, address: IpAddr) {
        let node = self.inventory.history.add_node(node_name);
        self.inventory.reporters.source_addresses.insert(node, address.to_canonical());
    }

    /// Replaces the source addresses behind which each agent is a reporter of its own. They are
    /// configuration, and not in a checkpoint.
    pub fn set_nat_gateways(&mut self, gateways: Vec<IpNet>) {
        self.inventory.reporters.nat_gateways = gateways;
    }
}
