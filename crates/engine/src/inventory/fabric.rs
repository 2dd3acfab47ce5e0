//! The switches that can be distinguished from the network as a whole.

use foldhash::{HashMap, HashSet};
use nodesleuth_proto::history::{History, NodeId};
use nodesleuth_proto::topology::{Topology, TopologyUnit};

pub struct Switch {
    pub name: String,
    pub unit: TopologyUnit,
    /// Every node below the switch, in ascending order.
    pub nodes: Vec<NodeId>,
}

#[derive(Default)]
pub struct Fabric {
    pub switches: Vec<Switch>,
    ancestors: Vec<Vec<usize>>,
}

impl Fabric {
    pub fn new(topology: &Topology, history: &mut History) -> Self {
        let by_name: HashMap<&str, _> =
            topology.switches.iter().map(|switch| (switch.name.as_str(), switch)).collect();
        let mut switches = Vec::new();
        for top in &topology.switches {
            let mut nodes = Vec::new();
            let mut visited = HashSet::from_iter([top.name.as_str()]);
            let mut pending = vec![top];
            while let Some(switch) = pending.pop() {
                nodes.extend(switch.nodes.iter().map(|host| history.add_node(host)));
                let below = switch.switches.iter().filter(|name| visited.insert(name));
                pending.extend(below.filter_map(|name| by_name.get(name.as_str())));
            }
            nodes.sort_unstable();
            nodes.dedup();
            switches.push(Switch { name: top.name.clone(), unit: top.unit, nodes });
        }
        // A switch above every node has nothing to be compared with.
        let node_count =
            switches.iter().flat_map(|switch| &switch.nodes).collect::<HashSet<_>>().len();
        switches.retain(|switch| (2..node_count).contains(&switch.nodes.len()));
        let switches = merge_equivalent_switches(switches);
        let mut ancestors = vec![Vec::new(); history.node_count()];
        for (index, switch) in switches.iter().enumerate() {
            for &node in &switch.nodes {
                ancestors[node as usize].push(index);
            }
        }
        Self { switches, ancestors }
    }

    /// Returns what the topology calls its entries. Slurm's plugins do not mix units.
    pub fn get_unit(&self) -> TopologyUnit {
        self.switches.first().map(|switch| switch.unit).unwrap_or_default()
    }

    pub fn get_ancestors(&self, node: NodeId) -> &[usize] {
        self.ancestors.get(node as usize).map_or(&[], Vec::as_slice)
    }

    /// The lowest switch above the node.
    pub fn find_leaf(&self, node: NodeId) -> Option<&Switch> {
        let ancestors = self.get_ancestors(node).iter().map(|&switch| &self.switches[switch]);
        ancestors.min_by_key(|switch| switch.nodes.len())
    }

    pub fn contains_node(&self, switch: usize, node: NodeId) -> bool {
        self.get_ancestors(node).contains(&switch)
    }
}

/// Switches over the same nodes, such as the rails of one rack, carry the same jobs.
fn merge_equivalent_switches(mut switches: Vec<Switch>) -> Vec<Switch> {
    switches.sort_by(|left, right| (&left.nodes, &left.name).cmp(&(&right.nodes, &right.name)));
    switches.dedup_by(|duplicate, first| {
        let is_equivalent = duplicate.nodes == first.nodes;
        if is_equivalent {
            first.name = format!("{} or {}", first.name, duplicate.name);
        }
        is_equivalent
    });
    switches
}
