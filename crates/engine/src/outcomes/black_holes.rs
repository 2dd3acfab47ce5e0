//! Finds sets of black-hole nodes, which together fail most of a user's jobs.
//!
//! A node that kills jobs at launch is free again at once, and receives the next job. With several
//! such nodes, each masks the others: the user's program seems to fail everywhere.

use foldhash::{HashMap, HashSet};
use nodesleuth_proto::history::{AttemptId, NodeId};

use super::sequence::UserJobSequence;
use crate::inventory::Inventory;
use crate::params::OUTCOMES;

#[derive(Clone)]
pub struct BlackHoleNode {
    pub node: NodeId,
    /// The user's failures there since their last success there.
    pub failures: Vec<AttemptId>,
}

/// Sorted by name. The result is empty unless there are at least two.
pub fn find_black_holes(inventory: &Inventory, sequence: &UserJobSequence) -> Vec<BlackHoleNode> {
    let get_start = |job: AttemptId| inventory.history.attempt(job).start;
    let list_single_node_jobs = |has_failed: bool| {
        let entries =
            sequence.entries.iter().filter(move |entry| entry.failure.is_some() == has_failed);
        entries.filter_map(|entry| Some((entry.node?, entry)))
    };
    let mut streaks: HashMap<NodeId, Vec<AttemptId>> = HashMap::default();
    for (node, failure) in list_single_node_jobs(true) {
        streaks.entry(node).or_default().extend(failure.attempt);
    }
    streaks.retain(|_, failures| failures.len() >= OUTCOMES.min_black_hole_streak);
    if streaks.len() < 2 {
        return Vec::new();
    }
    for (node, success) in list_single_node_jobs(false) {
        if let Some(failures) = streaks.get_mut(&node).filter(|_| success.attempt.is_some()) {
            failures.retain(|&failure| get_start(failure) > success.start);
        }
    }
    streaks.retain(|_, failures| failures.len() >= OUTCOMES.min_black_hole_streak);
    if streaks.len() > OUTCOMES.max_black_hole_nodes {
        return Vec::new();
    }
    let has_controls = |candidate: &BlackHoleNode| {
        let starts = candidate.failures.iter().map(|&job| get_start(job));
        let span = starts.clone().min().unwrap_or_default()..=starts.max().unwrap_or_default();
        let controls =
            list_single_node_jobs(false).filter(|(_, entry)| span.contains(&entry.start));
        let control_nodes: HashSet<_> = controls.map(|(node, _)| node).collect();
        control_nodes.len() >= OUTCOMES.min_black_hole_control_nodes
    };
    let candidates = streaks.into_iter().map(|(node, failures)| BlackHoleNode { node, failures });
    let mut black_holes: Vec<_> = candidates.filter(has_controls).collect();
    black_holes.sort_by_key(|black_hole| inventory.get_node_name(black_hole.node));
    if black_holes.len() < 2 { Vec::new() } else { black_holes }
}
