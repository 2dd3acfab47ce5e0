//! Decides whether a topology describes the cluster's nodes.
//!
//! With a topology that omits them, the fault of a switch is attributed to one of its nodes.

use foldhash::HashSet;
use nodesleuth_proto::history::{History, NodeId};
use nodesleuth_proto::topology::{Topology, TopologyMismatch};

use crate::inventory::Inventory;

/// A partial inventory is not checked below this many nodes, or the topology's own node count.
const MIN_NODE_COUNT: usize = 8;
/// The number of latest jobs that are searched for multi-node jobs.
const MAX_SAMPLED_JOBS: usize = 10_000;
/// In a separate partition, at most one in this many multi-node jobs also uses unlisted nodes.
const JOBS_PER_CROSSING_JOB: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NodeCoverage {
    /// All jobs have been read, as in `analyze`.
    Complete,
    /// More nodes may appear, as in a running collector.
    Partial,
}

/// The hosts that a topology lists.
#[derive(Default)]
pub struct TopologyHosts {
    /// Those that are in the history's node table.
    pub(super) nodes: HashSet<NodeId>,
    host_count: usize,
    /// The alphabetically first; `None` if there is no topology.
    example: Option<String>,
}

/// Counts of the latest multi-node jobs.
#[derive(Default)]
struct JobSample {
    /// Jobs with at least one listed node.
    listed_job_count: usize,
    /// Jobs with both listed and unlisted nodes.
    crossing_job_count: usize,
    unlisted_nodes: HashSet<NodeId>,
}

impl TopologyHosts {
    pub fn new(topology: &Topology, history: &History) -> Self {
        let hosts: HashSet<_> = topology.switches.iter().flat_map(|switch| &switch.nodes).collect();
        let no_hosts = || (!topology.switches.is_empty()).then(|| "no host".to_owned());
        Self {
            nodes: hosts.iter().filter_map(|host| history.find_node(host)).collect(),
            host_count: hosts.len(),
            example: hosts.into_iter().min().cloned().or_else(no_hosts),
        }
    }

    /// Whether there is a topology, and it does not list `node`.
    pub fn omits_node(&self, node: NodeId) -> bool {
        self.example.is_some() && !self.nodes.contains(&node)
    }

    /// Passes if the topology lists at least half of the compute nodes, or a separate partition.
    pub fn check_match(
        &self,
        inventory: &Inventory,
        coverage: NodeCoverage,
    ) -> Result<(), TopologyMismatch> {
        let Some(listed_example) = &self.example else { return Ok(()) };
        let known_nodes = (0..inventory.history.node_count() as NodeId).filter(|&node| {
            let has_agent = inventory.get_agent(node).is_some() && inventory.is_compute_node(node);
            has_agent || inventory.is_scheduled(node) || !inventory.get_node_jobs(node).is_empty()
        });
        let unlisted_nodes = known_nodes.clone().filter(|&node| self.omits_node(node));
        let node_count = known_nodes.count();
        let matched_count = node_count - unlisted_nodes.clone().count();
        if 2 * matched_count >= node_count {
            return Ok(());
        }

        let sample = self.sample_jobs(inventory);
        let is_partial = coverage == NodeCoverage::Partial;
        let is_separate_partition = matched_count > 0
            && 2 * matched_count >= self.host_count
            && (is_partial || sample.listed_job_count > 0)
            && JOBS_PER_CROSSING_JOB * sample.crossing_job_count <= sample.listed_job_count;
        // The first jobs to end may all be on serial or login nodes outside the fabric.
        let has_enough_nodes = sample.unlisted_nodes.len() >= MIN_NODE_COUNT
            || node_count >= MIN_NODE_COUNT.min(self.host_count).max(self.host_count / 2);
        if is_separate_partition || is_partial && !has_enough_nodes {
            return Ok(());
        }
        let unlisted_example = unlisted_nodes.map(|node| inventory.get_node_name(node)).min();
        Err(TopologyMismatch {
            matched_count,
            node_count,
            listed_example: listed_example.clone(),
            unlisted_example: unlisted_example.unwrap_or_default().to_owned(),
        })
    }

    fn sample_jobs(&self, inventory: &Inventory) -> JobSample {
        let mut sample = JobSample::default();
        let latest_jobs = inventory.get_all_jobs().iter().rev().take(MAX_SAMPLED_JOBS);
        for nodes in
            latest_jobs.map(|&job| inventory.get_job_nodes(job)).filter(|nodes| nodes.len() > 1)
        {
            let unlisted_nodes = nodes.iter().copied().filter(|&node| self.omits_node(node));
            let unlisted_count = unlisted_nodes.clone().count();
            sample.listed_job_count += usize::from(unlisted_count < nodes.len());
            sample.crossing_job_count += usize::from((1..nodes.len()).contains(&unlisted_count));
            sample.unlisted_nodes.extend(unlisted_nodes);
        }
        sample
    }
}
