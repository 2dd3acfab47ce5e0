//! What a hunt found.

use std::collections::BTreeMap;

use nodesleuth_proto::topology::TopologyUnit;
use nodesleuth_proto::verdict::Finding;
use serde::Serialize;

use crate::probing::ProbedFault;

pub type Culprit = ProbedFault;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Conclusion {
    /// The suspects say what.
    Found,
    Nothing,
    /// It fails on any nodes.
    Everywhere,
    /// It fails on any nodes, once there are enough of them.
    Size,
    RatesDiffer,
    RatesAlike,
    #[default]
    Undecided,
}

#[derive(Debug, Default, Serialize)]
pub struct Answer {
    pub conclusion: Conclusion,
    pub summary: String,
    /// Runs of the command, or rounds of probes.
    pub runs: usize,
    pub suspects: Vec<Culprit>,
    /// Present if the suspects of kind `switch` are blocks, rings or tori of Slurm's topology.
    #[serde(skip_serializing_if = "TopologyUnit::is_switch")]
    pub topology_unit: TopologyUnit,
    pub findings: Vec<Finding>,
    pub evidence: Vec<String>,
    /// The smallest commands that did reproduce each fault.
    pub reproduce: Vec<String>,
    /// Nodes that were not tested, by the reason.
    pub left_out: BTreeMap<String, Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matrix: Option<Matrix>,
}

#[derive(Debug, Serialize)]
pub struct Matrix {
    pub nodes: Vec<String>,
    /// A row for each sender, with a letter for each receiver.
    pub rows: Vec<String>,
}
