//! Removes the oldest attempts, with their ids and names, and the nodes that no attempt names.

use foldhash::HashSet;

use super::{Attempt, AttemptId, History, NodeId};

impl History {
    /// Removes the first `attempt_count` attempts in order of arrival. Node ids stay valid, while
    /// attempt ids and symbols change. Running attempts stay.
    pub fn remove_oldest_attempts(&mut self, attempt_count: usize) {
        let nodes = std::mem::take(&mut self.nodes);
        let old = std::mem::replace(self, Self::with_nodes(nodes));
        for old_id in attempt_count as AttemptId..old.attempts.len() as AttemptId {
            let mut attempt = self.copy_attempt(&old, old.attempt(old_id));
            let offset = self.placements.len() as u32;
            self.placements.extend_from_slice(old.nodes_of(old_id));
            attempt.nodes = (offset, self.placements.len() as u32);
            for symbol in [attempt.id, attempt.alias] {
                self.ids.file(symbol, attempt.start, self.attempts.len() as AttemptId);
            }
            self.attempts.push(attempt);
        }
        for (original, nodes) in old.list_running_attempts() {
            let attempt = self.copy_attempt(&old, original);
            self.running.upsert(attempt, nodes);
        }
    }

    /// All nodes except the removed ones, by ascending id.
    pub fn iter_nodes(&self) -> impl Iterator<Item = NodeId> + Clone {
        (0..self.node_count() as NodeId).filter(|&node| !self.node_name(node).is_empty())
    }

    /// The number of nodes, without the removed ones.
    pub fn count_named_nodes(&self) -> usize {
        self.nodes.count_named()
    }

    /// Returns those of `nodes` that no ended or running attempt names.
    pub fn filter_unused_nodes(&self, mut nodes: HashSet<NodeId>) -> HashSet<NodeId> {
        if !nodes.is_empty() {
            let running = || self.list_running_attempts();
            let attempts = self.attempts.iter().chain(running().map(|(attempt, _)| attempt));
            let placements = self.placements.iter().chain(running().flat_map(|(_, nodes)| nodes));
            for node in
                placements.copied().chain(attempts.filter_map(|attempt| attempt.failed_node))
            {
                nodes.remove(&node);
            }
        }
        nodes
    }

    /// Frees the names of `nodes`, which must come from [`Self::filter_unused_nodes`]. New nodes
    /// reuse their ids.
    pub fn remove_nodes(&mut self, nodes: &HashSet<NodeId>) {
        self.nodes.remove_nodes(nodes);
        self.lists = Default::default();
    }

    /// Returns an attempt of `source` with the symbols of this history.
    fn copy_attempt(&mut self, source: &Self, original: &Attempt) -> Attempt {
        let [user, name, cluster, partition] =
            [original.user, original.name, original.cluster, original.partition]
                .map(|symbol| self.words.intern(source.words.text(symbol)));
        let [id, alias] = [original.id, original.alias]
            .map(|symbol| self.ids.names.intern(source.ids.names.text(symbol)));
        Attempt { user, name, cluster, partition, id, alias, ..*original }
    }
}
