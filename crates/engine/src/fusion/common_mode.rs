//! Common-mode faults: a symptom that so many nodes share that none of these nodes is at fault.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use nodesleuth_health::HEALTH;
use nodesleuth_proto::Time;
use nodesleuth_proto::history::NodeId;

use crate::inventory::Inventory;
use crate::signal::{CommonModeFault, CorrelationGroup, DetectorOutput, FaultSignal};

/// One node's instance of a symptom.
pub trait Occurrence {
    fn get_node(&self) -> NodeId;
    /// `None` if it is unknown: all old faults seem to begin when the agents first start.
    fn get_onset(&self) -> Option<Time>;
    /// The odds of a fault of the node, if no other node had the symptom.
    fn get_odds(&self) -> f64;
}

/// Whether `affected_count` nodes or paths are at least `min_share` of `total_count`.
pub fn is_common_share(affected_count: usize, total_count: usize, min_share: f64) -> bool {
    affected_count as f64 >= min_share * total_count as f64
}

/// Moves groups out of `occurrences`: most of the cluster's `node_count` nodes, most nodes of a
/// switch, and several nodes with one onset. `occurrences` must be sorted by onset, and each group
/// keeps that order.
pub fn extract_groups<T: Occurrence>(
    inventory: &Inventory,
    occurrences: &mut Vec<T>,
    node_count: usize,
) -> Vec<Vec<T>> {
    let mut grouper = Grouper { ungrouped: occurrences, groups: Vec::new() };
    if is_majority(list_nodes(grouper.ungrouped).len(), node_count) {
        grouper.extract_group(|_| true);
    }
    grouper.group_by_switch(inventory);
    grouper.group_by_onset();
    grouper.groups
}

pub fn list_nodes(occurrences: &[impl Occurrence]) -> BTreeSet<NodeId> {
    occurrences.iter().map(Occurrence::get_node).collect()
}

fn is_majority(node_count: usize, total_count: usize) -> bool {
    node_count >= HEALTH.common_mode.min_nodes
        && is_common_share(node_count, total_count, HEALTH.common_mode.min_node_share)
}

struct Grouper<'a, T> {
    ungrouped: &'a mut Vec<T>,
    groups: Vec<Vec<T>>,
}

impl<T: Occurrence> Grouper<'_, T> {
    /// An occurrence that is far stronger than the others stays ungrouped.
    fn extract_group(&mut self, is_member: impl Fn(&T) -> bool) {
        let candidates = self.ungrouped.iter().filter(|item| is_member(item));
        let mut odds: Vec<_> = candidates.map(T::get_odds).collect();
        odds.sort_by(|left, right| right.total_cmp(left));
        let Some(common_odds) = odds.get(HEALTH.common_mode.min_nodes - 1) else { return };
        let max_odds = HEALTH.common_mode.max_member_odds_factor * common_odds;
        let members =
            self.ungrouped.extract_if(.., |item| is_member(item) && item.get_odds() <= max_odds);
        self.groups.push(members.collect());
    }

    /// The largest switches first.
    fn group_by_switch(&mut self, inventory: &Inventory) {
        let fabric = &inventory.fabric;
        let mut node_counts: BTreeMap<usize, usize> = BTreeMap::new();
        for node in list_nodes(self.ungrouped) {
            for &switch in fabric.get_ancestors(node) {
                *node_counts.entry(switch).or_default() += 1;
            }
        }
        let get_size = |switch: usize| fabric.switches[switch].nodes.len();
        node_counts.retain(|&switch, node_count| is_majority(*node_count, get_size(switch)));
        let mut switches: Vec<_> = node_counts.into_keys().collect();
        switches.sort_by_key(|&switch| Reverse(get_size(switch)));
        for switch in switches {
            self.extract_group(|item| fabric.contains_node(switch, item.get_node()));
        }
    }

    fn group_by_onset(&mut self) {
        let onsets: Vec<_> = self
            .ungrouped
            .iter()
            .filter_map(|item| Some((item.get_onset()?, item.get_node())))
            .collect();
        let mut remaining = onsets.as_slice();
        while let Some(&(start, _)) = remaining.first() {
            let window = start..=start.saturating_add(HEALTH.common_mode.simultaneous_seconds);
            let burst =
                &remaining[..remaining.partition_point(|(onset, _)| window.contains(onset))];
            let burst_nodes: BTreeSet<_> = burst.iter().map(|(_, node)| node).collect();
            let is_group = burst_nodes.len() >= HEALTH.common_mode.min_simultaneous_nodes;
            if is_group {
                self.extract_group(|item| {
                    item.get_onset().is_some_and(|onset| window.contains(&onset))
                });
            }
            remaining = &remaining[if is_group { burst.len() } else { 1 }..];
        }
    }
}

/// Drops the signals that are symptoms of another detector's common-mode fault.
pub fn suppress_symptoms(outputs: &mut [DetectorOutput]) {
    for source_index in 0..outputs.len() {
        let faults = std::mem::take(&mut outputs[source_index].common_mode_faults);
        for (_, output) in
            outputs.iter_mut().enumerate().filter(|&(index, _)| index != source_index)
        {
            output
                .signals
                .retain(|signal| !faults.iter().any(|fault| is_symptom_of(signal, fault)));
        }
    }
}

/// A job starts with all its nodes connecting to the first, so a fault of all nodes appears in TCP
/// counters as a fault of that one.
fn is_symptom_of(signal: &FaultSignal, fault: &CommonModeFault) -> bool {
    signal.correlation_group == CorrelationGroup::Connectivity
        && signal.cause == fault.cause
        && signal.since <= fault.until
}
