//! Frees the state of nodes that have left the cluster.

use foldhash::HashSet;
use nodesleuth_proto::Time;
use nodesleuth_proto::history::NodeId;

use super::{Inventory, NodeState};
use crate::Engine;

impl Engine {
    /// Frees all that was reported by the agents whose last report ended before `before`. Returns
    /// their nodes' names, sorted. The names stay until [`Self::remove_oldest_jobs`].
    pub fn remove_departed_nodes(&mut self, before: Time) -> Vec<String> {
        let inventory = &self.inventory;
        let has_departed = |&node: &NodeId| {
            inventory.get_agent(node).is_some_and(|agent| agent.last_report_at < before)
        };
        let nodes: HashSet<_> = (0..inventory.nodes.len() as NodeId).filter(has_departed).collect();
        if nodes.is_empty() {
            return Vec::new();
        }
        self.remove_reported_state(&nodes);
        self.inventory.list_owned_node_names(nodes)
    }

    /// The number of names that [`Self::remove_oldest_jobs`] would free even if it removed no job.
    pub fn count_unreferenced_nodes(&self) -> usize {
        self.inventory.find_unreferenced_nodes().len()
    }

    /// New nodes reuse the ids, so the caches of the outcome model and of fusion must be empty.
    pub(super) fn remove_unreferenced_nodes(&mut self) {
        let nodes = self.inventory.find_unreferenced_nodes();
        self.remove_reported_state(&nodes);
        let inventory = &mut self.inventory;
        nodes.iter().for_each(|&node| *inventory.get_node_mut(node) = NodeState::default());
        inventory.history.remove_nodes(&nodes);
        inventory.node_events.index_key = None;
    }

    fn remove_reported_state(&mut self, nodes: &HashSet<NodeId>) {
        let inventory = &mut self.inventory;
        self.detectors.iter_mut().for_each(|detector| detector.remove_nodes(inventory, nodes));
        self.trends.remove_nodes(nodes);
        inventory.addresses.remove_nodes(nodes);
        inventory.have_addresses_changed = true;
        for node in nodes {
            inventory.get_node_mut(*node).agent = None;
            inventory.graph.devices.remove(node);
            inventory.reporters.source_addresses.remove(node);
        }
    }
}

impl Inventory {
    /// The nodes without an agent or a job that neither the scheduler nor the topology lists.
    fn find_unreferenced_nodes(&self) -> HashSet<NodeId> {
        let is_in_use =
            |state: &NodeState| state.is_listed || state.agent.is_some() || !state.jobs.is_empty();
        let nodes = self.history.iter_nodes().filter(|node| {
            !self.nodes.get(*node as usize).is_some_and(is_in_use)
                && !self.topology_hosts.nodes.contains(node)
                && !self.reporters.source_addresses.contains_key(node)
        });
        self.history.filter_unused_nodes(nodes.collect())
    }
}
