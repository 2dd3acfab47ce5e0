//! The cables between switch ports and nodes, indexed by both ends.

use std::collections::BTreeMap;

use foldhash::HashMap;
use nodesleuth_proto::history::{History, NodeId};
use nodesleuth_proto::topology::Topology;

pub struct Cable {
    pub switch: String,
    pub port: u32,
    pub node: NodeId,
    /// `None` if the topology does not have the kernel's name for the adapter.
    pub device: Option<String>,
    pub device_port: u32,
}

#[derive(Default)]
pub struct Cables {
    cables: Vec<Cable>,
    indexes_by_node: HashMap<NodeId, Vec<usize>>,
    /// By switch name, and then by port number.
    indexes_by_switch: HashMap<String, BTreeMap<u32, usize>>,
}

impl Cables {
    pub fn new(topology: &Topology, history: &mut History) -> Self {
        let mut result = Self::default();
        for switch in &topology.switches {
            for cable in &switch.cables {
                let (index, node) = (result.cables.len(), history.add_node(&cable.node));
                result.indexes_by_node.entry(node).or_default().push(index);
                result
                    .indexes_by_switch
                    .entry(switch.name.clone())
                    .or_default()
                    .insert(cable.port, index);
                result.cables.push(Cable {
                    switch: switch.name.clone(),
                    port: cable.port,
                    node,
                    device: cable.device.clone(),
                    device_port: cable.device_port,
                });
            }
        }
        result
    }

    pub fn iter_node_cables(&self, node: NodeId) -> impl Iterator<Item = &Cable> + Clone {
        self.indexes_by_node.get(&node).into_iter().flatten().map(|&index| &self.cables[index])
    }

    /// Sorted by port.
    pub fn iter_switch_cables(&self, switch: &str) -> impl Iterator<Item = &Cable> {
        let indexes = self.indexes_by_switch.get(switch).into_iter().flat_map(BTreeMap::values);
        indexes.map(|&index| &self.cables[index])
    }

    pub fn find_port_cable(&self, switch: &str, port: u32) -> Option<&Cable> {
        Some(&self.cables[*self.indexes_by_switch.get(switch)?.get(&port)?])
    }
}
