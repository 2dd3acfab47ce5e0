//! The attempts that have started and not ended.

use std::collections::{BTreeMap, BTreeSet};

use super::names::EMPTY;
use super::{Attempt, History, MAX_STARTS_A_MINUTE, NodeId, Symbol, minute, share_node};
use crate::Time;

#[derive(Debug, Default)]
pub(super) struct RunningAttempts {
    /// By sequence number, which rises in order of arrival.
    entries: BTreeMap<u64, (Attempt, Box<[NodeId]>)>,
    /// The id or alias, the minute of the start, and the sequence number.
    index: BTreeSet<(Symbol, Time, u64)>,
    /// The sum of the entries' node counts.
    pub placement_count: usize,
}

fn list_index_keys(attempt: &Attempt) -> impl Iterator<Item = (Symbol, Time)> + use<> {
    let start = minute(attempt.start);
    [attempt.id, attempt.alias].into_iter().filter(|&id| id != EMPTY).map(move |id| (id, start))
}

impl RunningAttempts {
    /// Replaces the entry of the same attempt, unless that entry's `end` is later.
    pub fn upsert(&mut self, mut attempt: Attempt, nodes: &[NodeId]) {
        let mut nodes = Box::from(nodes);
        if let Some((mut previous, previous_nodes)) = self.remove(&attempt, &nodes) {
            if previous.end > attempt.end {
                std::mem::swap(&mut previous, &mut attempt);
                nodes = previous_nodes;
            }
            attempt.fill_missing_fields(&previous);
        }
        let sequence_number = self.entries.last_key_value().map_or(0, |(last, _)| last + 1);
        self.index
            .extend(list_index_keys(&attempt).map(|(id, start)| (id, start, sequence_number)));
        self.placement_count += nodes.len();
        self.entries.insert(sequence_number, (attempt, nodes));
    }

    /// Removes and returns the entry of the same attempt, if there is one.
    pub fn remove(
        &mut self,
        attempt: &Attempt,
        nodes: &[NodeId],
    ) -> Option<(Attempt, Box<[NodeId]>)> {
        if self.entries.is_empty() {
            return None;
        }
        let candidates = list_index_keys(attempt)
            .flat_map(|(id, start)| self.index.range((id, start, 0)..=(id, start, u64::MAX)));
        let (_, &(.., sequence_number)) = candidates.enumerate().find(|(rank, key)| {
            let (known, known_nodes) = &self.entries[&key.2];
            *rank > MAX_STARTS_A_MINUTE || known.may_be(attempt) && share_node(known_nodes, nodes)
        })?;
        let entry = self.entries.remove(&sequence_number)?;
        for (id, start) in list_index_keys(&entry.0) {
            self.index.remove(&(id, start, sequence_number));
        }
        self.placement_count -= entry.1.len();
        Some(entry)
    }
}

impl History {
    /// The attempts with [`Outcome::Running`](crate::job::Outcome::Running), each with its nodes
    /// in ascending order. They have no `AttemptId`, and are not in [`Self::attempts`].
    pub fn list_running_attempts(&self) -> impl Iterator<Item = (&Attempt, &[NodeId])> {
        self.running.entries.values().map(|(attempt, nodes)| (attempt, &**nodes))
    }

    pub fn clear_running_attempts(&mut self) {
        self.running = RunningAttempts::default();
    }
}
