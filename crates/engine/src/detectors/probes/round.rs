//! One round's results, and which of its paths failed each test.

use std::collections::{BTreeMap, BTreeSet};

use nodesleuth_proto::Time;
use nodesleuth_proto::history::{History, NodeId};
use nodesleuth_proto::probe::{Path, Results};
use serde::{Deserialize, Serialize};

use crate::inventory::Inventory;
use crate::params::probes::PROBES;

#[derive(Default, Serialize, Deserialize)]
pub struct Round {
    /// When the last results arrived.
    pub at: Time,
    pub members: BTreeMap<NodeId, Member>,
    /// The detector's compacted history includes this round.
    #[serde(default)]
    pub is_compacted: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Member {
    /// A job ran on the node during the round.
    #[serde(rename = "busy")]
    pub is_busy: bool,
    /// Each with its target.
    pub paths: Vec<(NodeId, Path)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProbeTest {
    /// Whether a node whose agent is silent answers at all.
    Liveness,
    Connect,
    FullSize,
    Burst,
}

const ALL_TESTS: [ProbeTest; 4] =
    [ProbeTest::Liveness, ProbeTest::Connect, ProbeTest::FullSize, ProbeTest::Burst];

/// A path on which a test gave a conclusive result.
#[derive(Clone, Copy)]
pub struct Edge<'a> {
    pub from: NodeId,
    pub to: NodeId,
    pub has_failed: bool,
    pub path: &'a Path,
}

/// The results of one test on one network, between compute nodes.
pub struct TestGraph<'a> {
    pub test: ProbeTest,
    /// Empty for the network that the agents report on.
    pub network: &'a str,
    pub edges: Vec<Edge<'a>>,
}

impl<'a> TestGraph<'a> {
    /// Omits the edges that the liveness test has only as controls.
    pub fn iter_tested_edges(&self) -> impl Iterator<Item = Edge<'a>> {
        let is_liveness = self.test == ProbeTest::Liveness;
        self.edges.iter().copied().filter(move |edge| edge.path.listened != is_liveness)
    }
}

impl Round {
    pub fn add_results(
        &mut self,
        history: &mut History,
        node: NodeId,
        at: Time,
        results: &Results,
    ) {
        let paths = results.paths.iter().map(|path| (history.add_node(&path.target), path.clone()));
        self.members.insert(node, Member { is_busy: results.busy, paths: paths.collect() });
        self.at = self.at.max(at);
    }

    /// An incomplete round is ignored: a member that crashed in it would seem to have a firewall.
    pub fn is_complete(&self) -> bool {
        self.iter_paths().all(|(_, to, path)| !path.listened || self.members.contains_key(&to))
    }

    /// Each with its sender and its target.
    pub fn iter_paths(&self) -> impl Iterator<Item = (NodeId, NodeId, &Path)> {
        self.members.iter().flat_map(|(&from, member)| {
            member.paths.iter().map(move |(to, path)| (from, *to, path))
        })
    }

    /// The members and their targets, with duplicates.
    pub fn iter_nodes(&self) -> impl Iterator<Item = NodeId> {
        self.members.keys().copied().chain(self.iter_paths().map(|(_, to, _)| to))
    }

    pub fn build_test_graphs(&self, inventory: &Inventory) -> Vec<TestGraph<'_>> {
        let networks: BTreeSet<&str> = self.iter_paths().map(|(.., path)| &*path.network).collect();
        let mut graphs = Vec::new();
        for network in networks {
            let paths: Vec<_> = (self.iter_paths())
                .filter(|&(from, to, path)| {
                    path.network == network
                        && inventory.is_compute_node(from)
                        && inventory.is_compute_node(to)
                })
                .collect();
            let background_loss = compute_background_loss(paths.iter().map(|&(.., path)| path));
            for test in ALL_TESTS {
                let edges = paths.iter().filter_map(|&(from, to, path)| {
                    let has_failed = has_failed_test(test, path, background_loss)?;
                    Some(Edge { from, to, has_failed, path })
                });
                graphs.push(TestGraph { test, network, edges: edges.collect() });
            }
        }
        graphs
    }
}

fn compute_background_loss<'a>(paths: impl Iterator<Item = &'a Path>) -> f64 {
    let measured = paths.filter(|path| path.burst.sent >= PROBES.min_datagram_count);
    let mut loss_rates: Vec<_> = measured.map(|path| path.burst.loss()).collect();
    loss_rates.sort_unstable_by(f64::total_cmp);
    let index = (loss_rates.len() as f64 * PROBES.background_quantile) as usize;
    loss_rates.get(index).copied().unwrap_or(0.0)
}

/// Returns `None` for an inconclusive result.
fn has_failed_test(test: ProbeTest, path: &Path, background_loss: f64) -> Option<bool> {
    let has_enough_connects = path.connects.sent >= PROBES.min_connect_count;
    match test {
        ProbeTest::Liveness => {
            has_enough_connects.then_some(path.connects.arrived == 0 && path.refused == 0)
        }
        _ if !path.listened => None,
        ProbeTest::Connect => has_enough_connects.then_some(path.connects.arrived == 0),
        ProbeTest::FullSize if path.full.arrived > 0 => Some(false),
        ProbeTest::FullSize => {
            (path.small.arrived.min(path.full.sent) >= PROBES.min_transfer_count).then_some(true)
        }
        ProbeTest::Burst if path.burst.sent < PROBES.min_datagram_count => None,
        ProbeTest::Burst => {
            let threshold =
                PROBES.min_loss_rate.max(PROBES.min_loss_to_background_ratio * background_loss);
            let loss_rate = path.burst.loss();
            if loss_rate >= threshold && path.burst.lost() >= PROBES.min_lost_datagram_count {
                return Some(true);
            }
            (loss_rate < PROBES.clean_loss_fraction * threshold).then_some(false)
        }
    }
}
