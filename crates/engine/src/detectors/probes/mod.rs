//! Finds faults in the results of agents that test each other.
//!
//! The paths of one `round` were tested at the same time, so they are each other's controls, and
//! `locate` analyzes each round alone. `history` tracks a fault from the first round that shows it
//! to the first that it passes, and `signals` derives the output from that. `candidates` lists what
//! to probe next.

mod candidates;
mod confidence;
mod evidence;
mod history;
mod locate;
mod round;
mod signals;
mod summary;

use std::ops::RangeInclusive;

use foldhash::{HashMap, HashSet};
use nodesleuth_proto::evidence::Evidence;
use nodesleuth_proto::history::NodeId;
use nodesleuth_proto::probe::{ProbeStatus, RoundId};
use nodesleuth_proto::report::Report;
use nodesleuth_proto::{Time, TimeMap};
use serde::{Deserialize, Serialize};

pub use self::candidates::{CandidateSearch, LossyFlow, ProbeCandidate, Urgency};
use self::history::FaultHistory;
use self::round::Round;
pub use self::summary::{PathSummary, RoundAnalysis, RoundFault};
use crate::component::ComponentId;
use crate::detectors::Detector;
use crate::inventory::Inventory;
use crate::params::probes::PROBES;
use crate::signal::DetectorOutput;

/// Rounds are ordered by time, and by id within one second.
type RoundKey = (Time, RoundId);

#[derive(Default, Serialize, Deserialize)]
pub struct ProbeDetector {
    rounds: HashMap<RoundId, Round>,
    /// The result of all compacted rounds. The others are replayed on a copy in each assessment, so
    /// that their order of arrival does not matter, and a new topology applies to them.
    #[serde(default)]
    compacted_history: FaultHistory,
    /// Passed from `find_recoveries` to `detect_faults`.
    #[serde(skip)]
    pending_output: DetectorOutput,
}

impl Detector for ProbeDetector {
    fn ingest_report(&mut self, inventory: &mut Inventory, node: NodeId, report: &Report) {
        if let Some(ProbeStatus::Results(results)) = &report.probe {
            let round = self.rounds.entry(results.round).or_default();
            round.add_results(&mut inventory.history, node, report.to, results);
        }
    }

    fn find_recoveries(&mut self, inventory: &Inventory) -> Vec<(ComponentId, Time)> {
        self.enforce_retention(inventory);
        let mut history = self.compacted_history.clone();
        for (_, id) in self.list_pending_rounds() {
            history.apply_round(inventory, &self.rounds[&id]);
        }
        let (output, recoveries) = signals::build_output(inventory, history);
        self.pending_output = output;
        recoveries
    }

    fn detect_faults(&self, _: &Inventory) -> DetectorOutput {
        self.pending_output.clone()
    }

    fn remap_times(&mut self, map_time: TimeMap<'_>) {
        self.rounds.values_mut().for_each(|round| round.at = map_time(round.at));
        self.compacted_history.remap_times(map_time);
    }

    fn remove_nodes(&mut self, inventory: &Inventory, nodes: &HashSet<NodeId>) {
        let has_removed_node = |round: &Round| round.iter_nodes().any(|node| nodes.contains(&node));
        // Those rounds may be all the evidence on a node that stays.
        let affected = self.rounds.iter().filter(|(_, round)| has_removed_node(round));
        if let Some(last_key) = affected.map(|(&id, round)| (round.at, id)).max() {
            self.compact_rounds(inventory, last_key);
        }
        self.rounds.retain(|_, round| !has_removed_node(round));
        self.compacted_history.remove_nodes(nodes);
    }

    /// Describes the node's latest round, or with `during` the first round since that span began.
    fn list_observations(
        &self,
        inventory: &Inventory,
        node: NodeId,
        during: Option<RangeInclusive<Time>>,
    ) -> Vec<Evidence> {
        let rounds = self.rounds.iter().filter(|(_, round)| {
            round.iter_paths().any(|(from, to, _)| from == node || to == node)
                && round.is_complete()
        });
        let keys = rounds.map(|(&id, round)| (round.at, id));
        let key = match during {
            Some(span) => {
                let end = span.end().saturating_add(PROBES.max_trigger_age_seconds);
                keys.filter(|(at, _)| (*span.start()..=end).contains(at)).min()
            }
            None => keys.max(),
        };
        let describe = |(_, id)| evidence::describe_round(inventory, &self.rounds[&id], node);
        key.map(describe).into_iter().collect()
    }
}

impl ProbeDetector {
    /// Returns `None` until the results of every member have arrived.
    pub fn analyze_round(&self, inventory: &Inventory, id: RoundId) -> Option<RoundAnalysis> {
        let round = self.rounds.get(&id).filter(|round| round.is_complete())?;
        Some(summary::analyze_round(inventory, round))
    }

    /// The complete rounds that are not in `compacted_history`, oldest first.
    fn list_pending_rounds(&self) -> Vec<RoundKey> {
        let pending =
            self.rounds.iter().filter(|(_, round)| !round.is_compacted && round.is_complete());
        let mut keys: Vec<_> = pending.map(|(&id, round)| (round.at, id)).collect();
        keys.sort_unstable();
        keys
    }

    /// Moves the pending rounds up to and including `last_key` into `compacted_history`.
    fn compact_rounds(&mut self, inventory: &Inventory, last_key: RoundKey) {
        for (_, id) in self.list_pending_rounds().into_iter().take_while(|&key| key <= last_key) {
            let round = self.rounds.get_mut(&id).expect("a pending round is stored");
            round.is_compacted = true;
            self.compacted_history.apply_round(inventory, round);
        }
        self.compacted_history.enforce_limits();
    }

    /// Runs in an assessment and not on ingestion, since compaction needs the topology and the
    /// scheduler's node list, which are restored after a checkpoint.
    fn enforce_retention(&mut self, inventory: &Inventory) {
        let mut keys: Vec<_> = self.rounds.iter().map(|(&id, round)| (round.at, id)).collect();
        keys.sort_unstable();
        if let Some(&last_key) = keys.iter().nth_back(PROBES.replayed_round_count) {
            self.compact_rounds(inventory, last_key);
        }
        for (at, id) in keys.into_iter().rev().skip(PROBES.stored_round_count) {
            self.rounds.remove(&id);
            self.compacted_history.expire_patterns(at);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounds_are_compacted_before_they_are_evicted() {
        let mut detector = ProbeDetector::default();
        for id in 0..3 * PROBES.stored_round_count as RoundId {
            detector.rounds.insert(id, Round { at: id as Time, ..Round::default() });
        }
        detector.find_recoveries(&Inventory::default());
        assert_eq!(detector.rounds.len(), PROBES.stored_round_count);
        assert_eq!(detector.list_pending_rounds().len(), PROBES.replayed_round_count);
    }
}
