//! The possible explanations of the failures, and their priors.
//!
//! Nodes that were in exactly the same runs form an equivalence class, and hypotheses name classes.
//! A run splits few classes, so the work depends on the run count and hardly on the node count.

use std::collections::BTreeMap;

use crate::run::{Run, RunSet};

/// Classes are given by index, in ascending order. One class may occur several times.
#[derive(Debug, Clone, PartialEq)]
pub enum Hypothesis {
    NoFault,
    /// One bad node in each of these classes.
    BadNodes(Vec<usize>),
    /// One bad node in this class, and `other_count` more in any classes.
    OneOfMany {
        class: usize,
        other_count: i32,
    },
    /// One node that is harmless as the first of a run, as a firewall is to the rank that connects.
    BadUnlessFirst(usize),
    /// Two nodes that fail only together.
    BadPair([usize; 2]),
    /// Runs fail from some node count in `min..=max` on.
    SizeThreshold {
        min: usize,
        max: usize,
    },
}

/// How often a run fails with the fault in it, and without.
#[derive(Clone, Copy)]
pub struct FailureRates {
    pub with_fault: f64,
    pub without_fault: f64,
    pub prior: f64,
}

pub const FAILURE_RATE_PRIORS: [FailureRates; 5] = [
    FailureRates { with_fault: 0.995, without_fault: 0.002, prior: 0.60 },
    FailureRates { with_fault: 0.5, without_fault: 0.002, prior: 0.30 },
    FailureRates { with_fault: 0.2, without_fault: 0.002, prior: 0.05 },
    FailureRates { with_fault: 0.95, without_fault: 0.08, prior: 0.025 },
    FailureRates { with_fault: 0.5, without_fault: 0.08, prior: 0.025 },
];

/// The values of `other_count` in [`Hypothesis::OneOfMany`], by which more than three bad nodes are
/// found one at a time.
pub const OTHER_BAD_NODE_COUNTS: [i32; 2] = [4, 16];

pub struct Priors {
    pub no_fault: f64,
    /// For one, two and three bad nodes.
    pub bad_nodes: [f64; 3],
    /// For each of [`OTHER_BAD_NODE_COUNTS`].
    pub one_of_many: f64,
    pub bad_unless_first: f64,
    pub bad_pair: f64,
    pub fails_everywhere: f64,
    pub size_threshold: f64,
}

pub const INITIAL_PRIORS: Priors = Priors {
    no_fault: 0.08,
    bad_nodes: [0.70, 0.06, 0.01],
    one_of_many: 0.005,
    bad_unless_first: 0.03,
    bad_pair: 0.06,
    fails_everywhere: 0.04,
    size_threshold: 0.04,
};

/// For the remaining nodes, once a bad node is confirmed.
pub const RESIDUAL_PRIORS: Priors = Priors {
    no_fault: 0.88,
    bad_nodes: [0.08, 0.02, 0.005],
    one_of_many: 0.003,
    bad_unless_first: 0.004,
    bad_pair: 0.004,
    fails_everywhere: 0.003,
    size_threshold: 0.003,
};

impl Priors {
    /// The total prior of the hypotheses that name nodes.
    pub fn sum_localized(&self) -> f64 {
        let one_of_many = self.one_of_many * OTHER_BAD_NODE_COUNTS.len() as f64;
        self.bad_nodes.iter().sum::<f64>() + one_of_many + self.bad_unless_first + self.bad_pair
    }
}

pub struct NodeClass {
    pub nodes: Vec<usize>,
    pub runs: RunSet,
    /// The runs in which its nodes were not the first.
    pub runs_not_first: RunSet,
}

pub fn partition_nodes(node_count: usize, runs: &[&Run], excluded: &[usize]) -> Vec<NodeClass> {
    let mut run_sets = vec![(RunSet::default(), RunSet::default()); node_count];
    for (run_index, run) in runs.iter().enumerate() {
        run.nodes.iter().for_each(|&node| run_sets[node].0.insert(run_index));
        run.nodes.iter().skip(1).for_each(|&node| run_sets[node].1.insert(run_index));
    }
    let mut nodes_by_runs = BTreeMap::<_, Vec<usize>>::new();
    for node in (0..node_count).filter(|node| !excluded.contains(node)) {
        nodes_by_runs.entry(run_sets[node]).or_default().push(node);
    }
    let to_class = |((runs, runs_not_first), nodes)| NodeClass { nodes, runs, runs_not_first };
    nodes_by_runs.into_iter().map(to_class).collect()
}

/// The probability that a run contains at least one of `bad_count` randomly drawn nodes.
pub fn compute_hit_probability(run_size: usize, node_count: usize, bad_count: i32) -> f64 {
    1.0 - (1.0 - run_size as f64 / node_count as f64).max(0.0).powi(bad_count)
}
