//! A copy of the nodes' names and leaf switches, from which the cluster map is drawn.

use std::sync::Arc;

use nodesleuth_engine::Engine;
use nodesleuth_proto::history::NodeId;
use nodesleuth_proto::topology::TopologyUnit;

#[derive(Debug, Default)]
pub struct NodeLayout {
    pub topology_unit: TopologyUnit,
    /// Sorted by [`get_node_sort_key`].
    pub sorted_nodes: Vec<NodeId>,
    /// The name and the leaf switch, by node id.
    entries: Vec<(String, Option<String>)>,
}

impl NodeLayout {
    /// Returns `previous` itself if it still matches `engine`.
    pub fn update_layout(previous: &Arc<Self>, engine: &Engine) -> Arc<Self> {
        let (history, topology_unit) = (engine.get_history(), engine.get_topology_unit());
        let nodes = 0..history.node_count() as NodeId;
        let entries = nodes.map(|node| (history.node_name(node), engine.find_leaf_switch(node)));
        let previous_entries =
            previous.entries.iter().map(|(name, switch)| (name.as_str(), switch.as_deref()));
        if previous.topology_unit == topology_unit && entries.clone().eq(previous_entries) {
            return previous.clone();
        }
        let mut sorted_nodes: Vec<_> = history.iter_nodes().collect();
        sorted_nodes.sort_by_cached_key(|&node| get_node_sort_key(engine, node));
        let entries = entries.map(|(name, switch)| (name.into(), switch.map(String::from)));
        Arc::new(Self { topology_unit, sorted_nodes, entries: entries.collect() })
    }

    pub fn get_name(&self, node: NodeId) -> &str {
        &self.entries[node as usize].0
    }

    pub fn find_leaf_switch(&self, node: NodeId) -> Option<&str> {
        self.entries[node as usize].1.as_deref()
    }

    pub fn contains_node(&self, name: &str) -> bool {
        self.sorted_nodes.iter().any(|&node| self.get_name(node) == name)
    }
}

/// Orders nodes by switch, and then in natural order: n2 before n10.
pub fn get_node_sort_key(engine: &Engine, node: NodeId) -> impl Ord {
    let (name, switch) = (engine.get_history().node_name(node), engine.find_leaf_switch(node));
    (switch.is_none(), switch.map(get_natural_sort_key), get_natural_sort_key(name))
}

fn get_natural_sort_key(name: &str) -> (&str, usize, &str) {
    (name.trim_end_matches(|last: char| last.is_ascii_digit()), name.len(), name)
}
