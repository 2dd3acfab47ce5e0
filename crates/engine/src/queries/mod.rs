//! Read-only queries for commands and pages. Their results are as of the last assessment.

mod coverage;
mod probing;

use std::sync::Arc;

use nodesleuth_proto::Time;
use nodesleuth_proto::component::Component;
use nodesleuth_proto::evidence::Evidence;
use nodesleuth_proto::history::{AttemptId, History, NodeId};
use nodesleuth_proto::note::JobNote;
use nodesleuth_proto::topology::{Topology, TopologyMismatch, TopologyUnit};

pub use self::coverage::Coverage;
use crate::Engine;
use crate::detectors::tcp_loss::inspect::Path;
use crate::inventory::topology_match::{NodeCoverage, TopologyHosts};
use crate::trends::{TrafficSample, TrendScale};

impl Engine {
    pub fn get_history(&self) -> &History {
        &self.inventory.history
    }

    /// Sorted by start.
    pub fn get_all_jobs(&self) -> &[AttemptId] {
        self.inventory.get_all_jobs()
    }

    /// Sorted by start.
    pub fn get_node_jobs(&self, node: NodeId) -> &[AttemptId] {
        self.inventory.get_node_jobs(node)
    }

    /// Newest first.
    pub fn list_recent_jobs(&self, node: NodeId, max_count: usize) -> Vec<AttemptId> {
        self.get_node_jobs(node).iter().rev().take(max_count).copied().collect()
    }

    /// Sorted by node id, with the nodes that only a hook has named.
    pub fn get_job_nodes(&self, attempt: AttemptId) -> &[NodeId] {
        self.inventory.get_job_nodes(attempt)
    }

    /// All the notes on an attempt, merged.
    pub fn get_job_note(&self, attempt: AttemptId) -> Option<JobNote> {
        self.inventory.notes.get_note(attempt).cloned()
    }

    /// The attempt's node that a name or an address in its output refers to.
    pub fn resolve_job_host(&self, attempt: AttemptId, host: &str) -> Option<NodeId> {
        self.inventory.resolve_job_host(attempt, host)
    }

    pub fn resolve_job_lid(&self, attempt: AttemptId, lid: u32) -> Option<NodeId> {
        self.inventory.resolve_job_lid(attempt, lid)
    }

    pub fn is_compute_node(&self, name: &str) -> bool {
        self.get_history().find_node(name).is_some_and(|node| self.inventory.is_compute_node(node))
    }

    /// The lowest switch above the node, unless that is above every node.
    pub fn find_leaf_switch(&self, node: NodeId) -> Option<&str> {
        self.inventory.fabric.find_leaf(node).map(|switch| switch.name.as_str())
    }

    /// The neighbours of `component` in the graph of nodes, adapters, GPUs, links, switch ports and
    /// switches.
    pub fn list_adjacent_components(&self, component: &Component) -> Vec<Component> {
        self.inventory.list_adjacent_components(component).unwrap_or_default()
    }

    /// Returns what the topology in use calls its entries.
    pub fn get_topology_unit(&self) -> TopologyUnit {
        self.inventory.fabric.get_unit()
    }

    /// Fails if `topology` lists too few nodes of a complete history.
    pub fn check_topology(&self, topology: &Topology) -> Result<(), TopologyMismatch> {
        TopologyHosts::new(topology, self.get_history())
            .check_match(&self.inventory, NodeCoverage::Complete)
    }

    /// Like [`Self::check_topology`], but passes while too few nodes are known to decide.
    pub fn check_topology_so_far(&self, topology: &Topology) -> Result<(), TopologyMismatch> {
        TopologyHosts::new(topology, self.get_history())
            .check_match(&self.inventory, NodeCoverage::Partial)
    }

    /// The end of the newest report of the node's agent.
    pub fn get_last_report_time(&self, node: NodeId) -> Option<Time> {
        self.inventory.get_agent(node).map(|agent| agent.last_report_at)
    }

    /// What the detectors know of a node, whether or not it is a suspect. With `during`, only what
    /// is relevant to that attempt's time.
    pub fn list_observations(&self, node: NodeId, during: Option<AttemptId>) -> Vec<Evidence> {
        let span = during
            .map(|attempt| self.get_history().attempt(attempt))
            .map(|job| job.start..=job.end);
        let detectors = self.detectors.iter();
        detectors
            .flat_map(|detector| detector.list_observations(&self.inventory, node, span.clone()))
            .collect()
    }

    /// The latest flows between the node and other compute nodes.
    pub fn list_node_paths(&self, node: NodeId) -> Vec<Path> {
        self.detectors.tcp_loss.list_node_paths(&self.inventory, node)
    }

    /// The highest loss first.
    pub fn list_lossy_paths(&self) -> Arc<[Path]> {
        self.detectors.tcp_loss.get_lossy_paths()
    }

    /// The node's traffic in each step of the scale that had any, by the step's start.
    pub fn get_traffic_trend(&self, node: NodeId, scale: TrendScale) -> Vec<(Time, TrafficSample)> {
        self.trends.list_samples(node, scale)
    }
}
