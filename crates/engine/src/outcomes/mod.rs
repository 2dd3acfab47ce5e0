//! How jobs ended, and how they would be expected to end on healthy nodes.

pub mod black_holes;
mod exit_status;
pub mod failure_evidence;
pub mod job_kind;
mod outages;
pub mod sequence;
pub mod workload_state;
pub mod workloads;

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use nodesleuth_proto::Time;
use nodesleuth_proto::history::{Attempt, AttemptId, History, Symbol};
use nodesleuth_proto::verdict::Tally;
use rayon::prelude::*;

use self::black_holes::{BlackHoleNode, find_black_holes};
use self::exit_status::ExitStatusRates;
use self::job_kind::{JobKind, NameStems};
use self::outages::Outages;
use self::sequence::{Failure, UserJobSequence};
use self::workload_state::JobResult;
use self::workloads::UserJob;
use crate::inventory::{Inventory, compare_by_start};
use crate::params::OUTCOMES;

/// A failure whose probability changes by a smaller share does not make its nodes stale.
const PROBABILITY_TOLERANCE: f32 = 1e-4;

/// What the model needs of an attempt, packed for the scan over each node's jobs.
#[derive(Clone, Copy)]
pub struct Trial {
    pub start: Time,
    pub user: Symbol,
    pub sequence_id: u32,
    /// In that sequence.
    pub entry_index: u32,
    pub result: JobResult,
    pub node_count: u32,
}

#[derive(Default)]
pub struct Outcomes {
    pub outages: Outages,
    pub name_stems: NameStems,
    exit_status_rates: ExitStatusRates,
    /// By sequence id, for the sequences that have any.
    pub black_holes: HashMap<usize, Vec<BlackHoleNode>>,
    /// By attempt id.
    trials: Vec<Trial>,
    sequences: Vec<UserJobSequence>,
    /// By sequence id, censored jobs included.
    sequence_jobs: Vec<Vec<AttemptId>>,
    /// By sequence id, sorted by start. Run times are rounded, so that they seldom change.
    running_jobs: HashMap<u32, Vec<UserJob>>,
    /// By user and period.
    sequence_ids: HashMap<(Symbol, Time), u32>,
    /// The undo log of explained weights: the original failures, by sequence id and entry index.
    original_failures: HashMap<(u32, usize), Box<Failure>>,
}

impl Outcomes {
    /// Takes the new and changed attempts. Returns those whose likelihood changed.
    pub fn update_jobs(
        &mut self,
        inventory: &Inventory,
        changed_jobs: &[AttemptId],
    ) -> Vec<AttemptId> {
        let history = &inventory.history;
        self.name_stems.update(history);
        let new_jobs: Vec<_> =
            (self.trials.len() as AttemptId..history.attempts().len() as AttemptId).collect();
        for &attempt in &new_jobs {
            let job = history.attempt(attempt);
            let next_id = self.sequences.len() as u32;
            let sequence_id = *self.sequence_ids.entry(get_sequence_key(job)).or_insert(next_id);
            if sequence_id == next_id {
                self.sequences.push(UserJobSequence::default());
                self.sequence_jobs.push(Vec::new());
            }
            self.sequence_jobs[sequence_id as usize].push(attempt);
            self.trials.push(Trial {
                start: job.start,
                user: job.user,
                sequence_id,
                entry_index: 0,
                result: JobResult::Censored,
                node_count: 0,
            });
        }
        for &attempt in changed_jobs {
            self.trials[attempt as usize].node_count =
                inventory.get_job_nodes(attempt).len() as u32;
        }
        let mut rescored_jobs = self.outages.add_jobs(inventory, &new_jobs);
        rescored_jobs.extend(changed_jobs);
        let mut stale_ids = self.update_running_jobs(inventory);
        stale_ids.extend(rescored_jobs.iter().map(|&job| self.get_trial(job).sequence_id as usize));
        let stale_ids = Vec::from_iter(stale_ids);
        let rebuilt: Vec<_> =
            stale_ids.par_iter().map(|&id| self.build_sequence(inventory, id)).collect();
        for (sequence_id, (sequence, black_holes)) in stale_ids.into_iter().zip(rebuilt) {
            self.replace_sequence(sequence_id, sequence, &mut rescored_jobs);
            if black_holes.is_empty() {
                self.black_holes.remove(&sequence_id);
            } else {
                self.black_holes.insert(sequence_id, black_holes);
            }
        }
        self.exit_status_rates.update_ratios(self.trials.len());
        rescored_jobs
    }

    /// Returns the ids of the sequences whose running jobs changed.
    fn update_running_jobs(&mut self, inventory: &Inventory) -> HashSet<usize> {
        let previous = std::mem::take(&mut self.running_jobs);
        for (attempt, nodes) in inventory.history.list_running_attempts() {
            let Some(&id) = self.sequence_ids.get(&get_sequence_key(attempt)) else { continue };
            let mut job = UserJob::new(&self.name_stems, attempt, nodes);
            if job.duration_seconds > OUTCOMES.launch_seconds {
                job.duration_seconds =
                    (OUTCOMES.launch_seconds + 1).max(1 << job.duration_seconds.ilog2());
                self.running_jobs.entry(id).or_default().push(job);
            }
        }
        for jobs in self.running_jobs.values_mut() {
            jobs.sort_by_key(|job| {
                (job.start, job.duration_seconds, job.kind.name_stem, job.node_count)
            });
        }
        let ids = previous.keys().chain(self.running_jobs.keys());
        ids.filter(|id| previous.get(id) != self.running_jobs.get(id))
            .map(|&id| id as usize)
            .collect()
    }

    fn build_sequence(
        &self,
        inventory: &Inventory,
        sequence_id: usize,
    ) -> (UserJobSequence, Vec<BlackHoleNode>) {
        let history = &inventory.history;
        let mut attempts = self.sequence_jobs[sequence_id].clone();
        attempts.retain(|&attempt| inventory.has_complete_node_list(attempt));
        attempts.sort_by(|&left, &right| compare_by_start(history, left, right));
        let build_job = |attempt| {
            let job = history.attempt(attempt);
            let result = match JobResult::from_attempt(job) {
                JobResult::Failure(_) if self.outages.contains_time(job.end) => JobResult::Censored,
                result => result,
            };
            let job = UserJob::new(&self.name_stems, job, inventory.get_job_nodes(attempt));
            UserJob { attempt: Some(attempt), result, ..job }
        };
        let mut jobs: Vec<_> = attempts.into_iter().map(build_job).collect();
        if let Some(running_jobs) = self.running_jobs.get(&(sequence_id as u32)) {
            jobs.extend(running_jobs);
            jobs.sort_by_key(|job| job.start);
        }
        let sequence = UserJobSequence::new(inventory, &jobs);
        let black_holes = find_black_holes(inventory, &sequence);
        (sequence, black_holes)
    }

    fn replace_sequence(
        &mut self,
        sequence_id: usize,
        sequence: UserJobSequence,
        rescored_jobs: &mut Vec<AttemptId>,
    ) {
        let rates = &mut self.exit_status_rates;
        sequence.list_exit_statuses().for_each(|status| rates.add_count(status, 1));
        let old_sequence = std::mem::replace(&mut self.sequences[sequence_id], sequence);
        old_sequence.list_exit_statuses().for_each(|status| rates.add_count(status, -1));
        for attempt in old_sequence.entries.iter().filter_map(|entry| entry.attempt) {
            self.trials[attempt as usize].result = JobResult::Censored;
        }
        for (index, entry) in self.sequences[sequence_id].entries.iter().enumerate() {
            let Some(attempt) = entry.attempt else { continue };
            let trial = &mut self.trials[attempt as usize];
            trial.entry_index = index as u32;
            trial.result = (entry.failure.as_ref())
                .map_or(JobResult::Success, |failure| JobResult::Failure(failure.phase));
        }
        for entry in old_sequence.entries {
            if let (Some(attempt), Some(old)) = (entry.attempt, entry.failure)
                && let Some(new) = self.get_failure(attempt)
                && (old.compute_own_probability() / new.compute_own_probability() - 1.0).abs()
                    > PROBABILITY_TOLERANCE
            {
                rescored_jobs.push(attempt);
            }
        }
    }

    pub fn get_trial(&self, attempt: AttemptId) -> Trial {
        self.trials[attempt as usize]
    }

    pub fn get_job_kind(&self, history: &History, attempt: AttemptId) -> JobKind {
        let node_count = self.get_trial(attempt).node_count as usize;
        self.name_stems.get_job_kind(history.attempt(attempt), node_count)
    }

    pub fn get_sequence(&self, sequence_id: u32) -> &UserJobSequence {
        &self.sequences[sequence_id as usize]
    }

    /// In no particular order, censored jobs included.
    pub fn get_sequence_jobs(&self, sequence_id: u32) -> &[AttemptId] {
        &self.sequence_jobs[sequence_id as usize]
    }

    /// The successful jobs of the same user and period as `job`.
    pub fn list_user_successes(&self, job: &Attempt) -> impl Iterator<Item = AttemptId> {
        let sequence = self.sequence_ids.get(&get_sequence_key(job));
        let jobs = sequence.into_iter().flat_map(|&id| self.get_sequence_jobs(id)).copied();
        jobs.filter(|&attempt| self.get_trial(attempt).result == JobResult::Success)
    }

    pub fn get_failure(&self, attempt: AttemptId) -> Option<&Failure> {
        let trial = self.get_trial(attempt);
        matches!(trial.result, JobResult::Failure(_))
            .then(|| self.get_sequence(trial.sequence_id).get_failure(trial.entry_index as usize))
    }

    pub fn get_exit_status_ratio(&self, failure: &Failure) -> f32 {
        let rates = &self.exit_status_rates;
        failure.new_exit_status.map_or(1.0, |status| rates.get_likelihood_ratio(status))
    }

    /// Censored jobs are not counted.
    pub fn tally_jobs(&self, jobs: impl Iterator<Item = AttemptId>) -> Tally {
        jobs.map(|job| self.get_trial(job).result).fold(Tally::default(), |tally, result| Tally {
            failed: tally.failed + usize::from(matches!(result, JobResult::Failure(_))),
            jobs: tally.jobs + usize::from(result != JobResult::Censored),
        })
    }

    pub fn add_explained_weights(&mut self, weights: &[(AttemptId, f32)]) {
        self.adjust_explained_weights(weights, 1.0);
    }

    pub fn remove_explained_weights(&mut self, weights: &[(AttemptId, f32)]) {
        self.adjust_explained_weights(weights, -1.0);
    }

    fn adjust_explained_weights(&mut self, weights: &[(AttemptId, f32)], factor: f32) {
        let mut weights_by_sequence: BTreeMap<u32, Vec<(usize, f32)>> = BTreeMap::new();
        for &(attempt, weight) in weights {
            let trial = self.get_trial(attempt);
            let weights = weights_by_sequence.entry(trial.sequence_id).or_default();
            weights.push((trial.entry_index as usize, factor * weight));
        }
        for (sequence_id, mut weights) in weights_by_sequence {
            weights.sort_unstable_by_key(|&(index, _)| index);
            let sequence = &mut self.sequences[sequence_id as usize];
            let start = sequence.get_dependent_range(weights[0].0).start;
            let end = sequence.get_dependent_range(weights[weights.len() - 1].0).end;
            for (index, entry) in (start..).zip(&sequence.entries[start..end]) {
                if let Some(failure) = &entry.failure {
                    self.original_failures
                        .entry((sequence_id, index))
                        .or_insert_with(|| failure.clone());
                }
            }
            sequence.add_explained_weights(&weights);
        }
    }

    /// Restores the failures exactly, so that an assessment does not depend on earlier ones.
    pub fn reset_explained_weights(&mut self) {
        for ((sequence_id, index), failure) in self.original_failures.drain() {
            self.sequences[sequence_id as usize].entries[index].failure = Some(failure);
        }
    }
}

fn get_sequence_key(job: &Attempt) -> (Symbol, Time) {
    (job.user, job.start.div_euclid(OUTCOMES.period_seconds))
}
