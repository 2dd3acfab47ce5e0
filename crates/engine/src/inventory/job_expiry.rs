//! Removes expired jobs and notes, and resets all state that is indexed by attempt id.

use crate::{Engine, EngineCheckpoint};

impl Engine {
    /// Removes the first `attempt_count` attempts and `note_count` notes in order of arrival, and
    /// then the names of the nodes to which nothing refers.
    /// Queries are valid again after [`Self::assess`].
    ///
    /// `checkpoint` must be this engine's current one. The detectors are restored from it, because
    /// it holds all their state except what they have cached by attempt id.
    pub fn remove_oldest_jobs(
        &mut self,
        attempt_count: usize,
        note_count: usize,
        checkpoint: EngineCheckpoint,
    ) {
        let restored = Self::from_checkpoint(checkpoint);
        let mut inventory = std::mem::take(&mut self.inventory);
        inventory.history.remove_oldest_attempts(attempt_count);
        inventory.notes.remove_oldest_notes(note_count);
        inventory.nodes.iter_mut().for_each(|node| node.jobs = Vec::new());
        inventory.switch_jobs.fill(Vec::new());
        inventory.all_jobs = Vec::new();
        inventory.completed_node_lists.clear();
        inventory.libraries.clear();
        *self = Self { inventory, ..restored };
        self.remove_unreferenced_nodes();
        self.candidates.reset_switches(self.inventory.fabric.switches.len());
    }
}
