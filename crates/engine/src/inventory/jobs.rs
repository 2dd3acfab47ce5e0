//! Indexes the attempts by start time, by node and by switch.

use std::cmp::Ordering;

use nodesleuth_proto::history::{AttemptId, History, NodeId};
use rayon::prelude::*;

use super::{Inventory, NodeState};
use crate::component::ComponentId;

impl Inventory {
    /// Indexes what has arrived. Returns the attempts that are new, or whose notes changed.
    pub fn update_indexes(&mut self) -> Vec<AttemptId> {
        let mut new_jobs = self.list_unindexed_jobs();
        let mut annotated_jobs = self.notes.match_notes(&self.history, &new_jobs);
        self.nodes.resize(self.history.node_count(), NodeState::default());
        self.has_compute_nodes |= !new_jobs.is_empty();
        let is_in_order = (self.all_jobs.last().zip(new_jobs.first()))
            .is_none_or(|(&last, &next)| compare_by_start(&self.history, last, next).is_lt());
        self.index_by_node(&new_jobs);
        new_jobs.iter().for_each(|&attempt| self.index_by_switch(attempt));
        self.all_jobs.extend(&new_jobs);
        if !is_in_order {
            self.restore_order(&new_jobs);
        }
        for &attempt in &annotated_jobs {
            self.apply_note(attempt);
        }
        if std::mem::take(&mut self.have_addresses_changed) {
            annotated_jobs.extend(self.notes.list_jobs_naming_addresses());
        }
        new_jobs.append(&mut annotated_jobs);
        new_jobs
    }

    /// Sorted by start.
    fn list_unindexed_jobs(&self) -> Vec<AttemptId> {
        let first_id = self.all_jobs.len();
        let starts = self.history.attempts()[first_id..].iter().map(|attempt| attempt.start);
        // With the start in the sort key, an attempt is looked up only to break a tie.
        let mut jobs: Vec<_> = starts.zip(first_id as AttemptId..).collect();
        jobs.par_sort_unstable_by(|left, right| {
            let break_tie =
                || compare_by_start(&self.history, left.1, right.1).then(left.1.cmp(&right.1));
            left.0.cmp(&right.0).then_with(break_tie)
        });
        jobs.iter().map(|&(_, attempt)| attempt).collect()
    }

    /// Each thread takes a range of the nodes, and reserves each list's capacity once.
    fn index_by_node(&mut self, new_jobs: &[AttemptId]) {
        let chunk_size = self.nodes.len().div_ceil(rayon::current_num_threads()).max(1);
        let history = &self.history;
        self.nodes.par_chunks_mut(chunk_size).enumerate().for_each(|(chunk_index, states)| {
            let range = chunk_index * chunk_size..chunk_index * chunk_size + states.len();
            let list_offsets = |attempt| {
                let nodes = history.nodes_of(attempt).iter().map(|&node| node as usize);
                nodes.filter(|node| range.contains(node)).map(|node| node - range.start)
            };
            let mut job_counts = vec![0; states.len()];
            new_jobs
                .iter()
                .flat_map(|&attempt| list_offsets(attempt))
                .for_each(|offset| job_counts[offset] += 1);
            states
                .iter_mut()
                .zip(job_counts)
                .for_each(|(state, job_count)| state.jobs.reserve(job_count));
            for &attempt in new_jobs {
                list_offsets(attempt).for_each(|offset| states[offset].jobs.push(attempt));
            }
        });
    }

    pub(super) fn index_by_switch(&mut self, attempt: AttemptId) {
        if self.switch_jobs.is_empty() {
            return;
        }
        let nodes = self
            .completed_node_lists
            .get(&attempt)
            .map_or(self.history.nodes_of(attempt), Vec::as_slice);
        for &switch in nodes
            .iter()
            .filter(|_| nodes.len() > 1)
            .flat_map(|&node| self.fabric.get_ancestors(node))
        {
            if self.switch_jobs[switch].last() != Some(&attempt) {
                self.switch_jobs[switch].push(attempt);
            }
        }
    }

    /// Jobs arrive when they end, so only the tail of each list is out of order.
    fn restore_order(&mut self, new_jobs: &[AttemptId]) {
        let history = &self.history;
        let earliest_start = history.attempt(new_jobs[0]).start;
        let sort_tail = |jobs: &mut Vec<AttemptId>| {
            let last_sorted =
                jobs.iter().rposition(|&job| history.attempt(job).start < earliest_start);
            jobs[last_sorted.map_or(0, |index| index + 1)..]
                .sort_by(|&left, &right| compare_by_start(history, left, right));
        };
        let mut nodes: Vec<_> = new_jobs.iter().flat_map(|&job| history.nodes_of(job)).collect();
        nodes.sort_unstable();
        nodes.dedup();
        nodes.into_iter().for_each(|&node| sort_tail(&mut self.nodes[node as usize].jobs));
        self.switch_jobs.iter_mut().for_each(sort_tail);
        sort_tail(&mut self.all_jobs);
    }

    /// Registers the note's library, and completes the attempt's node list with its hosts.
    fn apply_note(&mut self, attempt: AttemptId) {
        let Some(note) = self.notes.get_note(attempt) else { return };
        if let Some(library) = note.library.as_ref().filter(|name| !self.libraries.contains(name)) {
            self.libraries.push(library.clone());
        }
        if note.hosts.is_empty() || !self.history.attempt(attempt).nodes_incomplete {
            return;
        }
        let mut nodes: Vec<_> = note.hosts.iter().map(|host| self.history.add_node(host)).collect();
        nodes.extend(self.history.nodes_of(attempt));
        nodes.sort_unstable();
        nodes.dedup();
        self.nodes.resize(self.history.node_count(), NodeState::default());
        let insert_sorted = |jobs: &mut Vec<AttemptId>| {
            if let Err(index) =
                jobs.binary_search_by(|&job| compare_by_start(&self.history, job, attempt))
            {
                jobs.insert(index, attempt);
            }
        };
        for &node in &nodes {
            insert_sorted(&mut self.nodes[node as usize].jobs);
            for &switch in self.fabric.get_ancestors(node) {
                insert_sorted(&mut self.switch_jobs[switch]);
            }
        }
        self.completed_node_lists.insert(attempt, nodes);
    }

    /// Sorted by start.
    pub fn get_all_jobs(&self) -> &[AttemptId] {
        &self.all_jobs
    }

    /// Sorted by start.
    pub fn get_node_jobs(&self, node: NodeId) -> &[AttemptId] {
        self.nodes.get(node as usize).map_or(&[], |state| &state.jobs)
    }

    /// A superset of the component's attempts, sorted by start. For a switch, these are the
    /// multi-node attempts with a node below it; for a pair, the attempts of one end.
    pub fn get_candidate_jobs(&self, component: ComponentId) -> &[AttemptId] {
        match component {
            ComponentId::Node(node) | ComponentId::Pair(node, _) => self.get_node_jobs(node),
            ComponentId::Switch(switch) => &self.switch_jobs[switch],
            ComponentId::JobSize(_) | ComponentId::Library(_) => &self.all_jobs,
        }
    }

    pub fn ran_on(&self, attempt: AttemptId, node: NodeId) -> bool {
        self.get_job_nodes(attempt).binary_search(&node).is_ok()
    }

    /// `attempt` must be one of the component's candidate jobs.
    pub fn communicates_through(&self, attempt: AttemptId, component: ComponentId) -> bool {
        match component {
            ComponentId::Pair(_, second) => self.ran_on(attempt, second),
            _ => self.get_job_nodes(attempt).len() > 1,
        }
    }

    /// Sorted by node id, with the nodes that only a hook has named.
    pub fn get_job_nodes(&self, attempt: AttemptId) -> &[NodeId] {
        self.completed_node_lists
            .get(&attempt)
            .map_or_else(|| self.history.nodes_of(attempt), Vec::as_slice)
    }

    pub fn has_complete_node_list(&self, attempt: AttemptId) -> bool {
        !self.history.attempt(attempt).nodes_incomplete
            || self.completed_node_lists.contains_key(&attempt)
    }

    /// An index into `libraries`.
    pub fn get_job_library(&self, attempt: AttemptId) -> Option<usize> {
        let library = self.notes.get_note(attempt)?.library.as_ref()?;
        self.libraries.iter().position(|name| name == library)
    }
}

/// An order of attempts that does not depend on their order of arrival.
pub fn compare_by_start(history: &History, left: AttemptId, right: AttemptId) -> Ordering {
    let (left_job, right_job) = (history.attempt(left), history.attempt(right));
    // Ids are numbers, so the shorter is the smaller.
    let get_id_key = |attempt| (history.job_id(attempt).len(), history.job_id(attempt));
    (left_job.start.cmp(&right_job.start))
        .then_with(|| get_id_key(left).cmp(&get_id_key(right)))
        .then(left_job.end.cmp(&right_job.end))
}
