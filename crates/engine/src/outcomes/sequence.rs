//! One user's jobs in one period, grouped into workloads, with the forward-backward messages that
//! give each failure's probability from the workload's other jobs.

use std::ops::Range;

use foldhash::{HashMap, HashSet};
use nodesleuth_proto::Time;
use nodesleuth_proto::history::{AttemptId, NodeId};

use super::exit_status::ExitStatus;
use super::failure_evidence::{ClassLikelihoods, FailureEvidence, UNINFORMATIVE};
use super::workload_state::{
    FALSE_INFRASTRUCTURE_ERROR_STATE, FailurePhase, JobResult, STATE_COUNT, STATE_PRIOR,
    StateVector, compute_reset_probability, get_failure_likelihood, get_survival_likelihood,
    multiply_elements, normalize_vector, propagate_backward, propagate_forward, scale_vector,
    sum_elements,
};
use super::workloads::{UserJob, assign_workload_ids, find_failure_horizon, find_survived_phase};
use crate::inventory::Inventory;
use crate::params::OUTCOMES;

pub struct SequenceEntry {
    /// `None` for a censored job.
    pub attempt: Option<AttemptId>,
    pub start: Time,
    /// `None` for a multi-node job.
    pub node: Option<NodeId>,
    /// Unless the job failed, the last phase that it survived.
    pub survived_phase: FailurePhase,
    /// The probability that the state is redrawn before this job: 1 at the start of a workload.
    pub reset_probability: f32,
    pub failure: Option<Box<Failure>>,
}

#[derive(Clone)]
pub struct Failure {
    pub phase: FailurePhase,
    pub end: Time,
    /// How often the same job failed to launch on the same node before.
    pub retry_count: u8,
    pub evidence: Option<Box<FailureEvidence>>,
    /// `None` if an earlier job of the workload exited with the same status.
    pub new_exit_status: Option<ExitStatus>,
    /// The distribution of the state, given the workload's earlier jobs.
    pub forward_message: StateVector,
    /// The likelihood of the workload's later jobs, given the state.
    pub backward_message: StateVector,
    /// The likelihood that accepted faults contribute, beside the workload's own.
    pub explained_weight: f32,
    pub workload_id: u32,
    /// Shared by a user's failures that have no success between them.
    pub streak_id: u32,
}

impl Failure {
    pub fn get_class_likelihoods(&self) -> ClassLikelihoods {
        self.evidence.as_ref().map_or(UNINFORMATIVE, |evidence| evidence.likelihoods)
    }

    /// The scheduler lost a node, or the job's output shows an error that programs seldom cause. A
    /// failed launch is neither: at some sites the scheduler records many, on all nodes.
    pub fn shows_cluster_error(&self) -> bool {
        let output = self.evidence.as_ref().filter(|evidence| evidence.is_from_output);
        self.phase == FailurePhase::NodeFailure
            || output.is_some_and(|output| {
                let class = output.likelihoods;
                class.network_fault.max(class.node_fault)
                    >= OUTCOMES.min_cluster_error_ratio * class.own_fault
            })
    }

    /// The likelihood of this failure in each state, without any fault.
    fn compute_own_likelihood(&self) -> StateVector {
        let class = self.get_class_likelihoods();
        let mut likelihood = scale_vector(&get_failure_likelihood(self.phase), class.own_fault);
        if self.evidence.is_some() {
            likelihood[FALSE_INFRASTRUCTURE_ERROR_STATE] *=
                class.network_fault.max(class.node_fault) / class.own_fault;
        }
        likelihood
    }

    pub fn compute_likelihood(&self, explained_weight: f32) -> StateVector {
        self.compute_own_likelihood().map(|own| own + explained_weight)
    }

    /// The reciprocal of this failure's probability, given the workload's other jobs.
    pub fn compute_inverse_likelihood(&self, likelihood: &StateVector) -> f32 {
        let state = multiply_elements(&self.forward_message, &self.backward_message);
        sum_elements(&state) / sum_elements(&multiply_elements(&state, likelihood))
    }

    /// The probability of this failure without any fault, given the workload's other jobs.
    pub fn compute_own_probability(&self) -> f32 {
        1.0 / self.compute_inverse_likelihood(&self.compute_own_likelihood())
    }
}

impl SequenceEntry {
    pub fn compute_likelihood(&self) -> StateVector {
        match &self.failure {
            Some(failure) => failure.compute_likelihood(failure.explained_weight),
            None => get_survival_likelihood(self.survived_phase),
        }
    }
}

#[derive(Default)]
pub struct UserJobSequence {
    /// Sorted by workload, then by start.
    pub entries: Vec<SequenceEntry>,
}

impl UserJobSequence {
    /// `jobs` are sorted by start.
    pub fn new(inventory: &Inventory, jobs: &[UserJob]) -> Self {
        let (mut streak_id, mut previous_start) = (0, Time::MIN);
        let mut grouped = Vec::with_capacity(jobs.len());
        for (job, workload_id) in jobs.iter().zip(assign_workload_ids(jobs)) {
            if job.result != JobResult::Censored {
                let pause_seconds = job.start.saturating_sub(previous_start);
                streak_id += u32::from(
                    job.result == JobResult::Success || pause_seconds > OUTCOMES.streak_gap_seconds,
                );
                previous_start = job.start;
            }
            grouped.push((workload_id, streak_id, job));
        }
        grouped.sort_by_key(|&(workload_id, ..)| workload_id);

        let mut sequence = Self { entries: Vec::with_capacity(jobs.len()) };
        let (mut exit_statuses, mut launch_attempts) = (HashSet::default(), HashMap::default());
        for workload in grouped.chunk_by(|left, right| left.0 == right.0) {
            let horizon_seconds = find_failure_horizon(
                workload.iter().map(|(.., job)| (job.result, job.duration_seconds)),
            );
            let (mut previous_start, mut has_program_error) = (None, false);
            exit_statuses.clear();
            for &(workload_id, streak_id, job) in workload {
                let attempt = job.attempt.filter(|_| job.result != JobResult::Censored);
                let survived_phase = match attempt {
                    Some(_) => Some(FailurePhase::LAST),
                    None => find_survived_phase(job.duration_seconds, horizon_seconds),
                };
                let Some(survived_phase) = survived_phase else { continue };
                let failure = match (attempt, job.result) {
                    (Some(attempt), JobResult::Failure(phase)) => {
                        let record = inventory.history.attempt(attempt);
                        let status = ExitStatus::new(record, phase);
                        let retry_count = match phase {
                            FailurePhase::Launch => *(launch_attempts
                                .entry((record.get_job_key(), job.first_node)))
                            .and_modify(|count: &mut u8| *count = count.saturating_add(1))
                            .or_default(),
                            _ => 0,
                        };
                        let mut evidence = FailureEvidence::from_attempt(inventory, attempt);
                        if let Some(evidence) = &mut evidence {
                            evidence.discount_repeated_program_error(&mut has_program_error);
                        }
                        Some(Box::new(Failure {
                            phase,
                            end: record.end,
                            retry_count,
                            evidence: evidence.map(Box::new),
                            new_exit_status: (exit_statuses.insert(status)
                                || phase == FailurePhase::NodeFailure)
                                .then_some(status),
                            forward_message: STATE_PRIOR,
                            backward_message: [1.0; STATE_COUNT],
                            explained_weight: 0.0,
                            workload_id,
                            streak_id,
                        }))
                    }
                    _ => None,
                };
                let pause_seconds =
                    previous_start.replace(job.start).map(|start| job.start - start);
                sequence.entries.push(SequenceEntry {
                    attempt,
                    start: job.start,
                    node: (job.node_count == 1).then_some(job.first_node),
                    survived_phase,
                    reset_probability: pause_seconds.map_or(1.0, compute_reset_probability),
                    failure,
                });
            }
        }
        sequence.run_forward_pass(0..sequence.entries.len(), STATE_PRIOR);
        sequence.run_backward_pass(0..sequence.entries.len(), [1.0; STATE_COUNT]);
        sequence
    }

    /// One for each workload that has the status.
    pub fn list_exit_statuses(&self) -> impl Iterator<Item = ExitStatus> {
        self.entries.iter().filter_map(|entry| entry.failure.as_ref()?.new_exit_status)
    }

    pub fn get_failure(&self, index: usize) -> &Failure {
        self.entries[index].failure.as_ref().expect("the entry at this index is a failure")
    }

    /// The entries whose messages depend on the one at `index`.
    pub fn get_dependent_range(&self, index: usize) -> Range<usize> {
        let starts_workload = |&other: &usize| self.entries[other].reset_probability >= 1.0;
        let start = index.saturating_sub(OUTCOMES.dependence_range_jobs);
        let end = (index + OUTCOMES.dependence_range_jobs + 1).min(self.entries.len());
        (start..=index).rev().find(starts_workload).unwrap_or(start)
            ..(index + 1..end).find(starts_workload).unwrap_or(end)
    }

    /// Takes entry indexes in ascending order. An explained failure says less about the state.
    pub fn add_explained_weights(&mut self, weights: &[(usize, f32)]) {
        for &(index, weight) in weights {
            if let Some(failure) = &mut self.entries[index].failure {
                failure.explained_weight = (failure.explained_weight + weight).max(0.0);
            }
        }
        for group in
            weights.chunk_by(|left, right| right.0 - left.0 <= OUTCOMES.dependence_range_jobs)
        {
            let (first, last) = (group[0].0, group[group.len() - 1].0);
            let (start, end) =
                (self.get_dependent_range(first).start, self.get_dependent_range(last).end);
            self.run_forward_pass(first..end, self.get_failure(first).forward_message);
            self.run_backward_pass(start..last + 1, self.get_failure(last).backward_message);
        }
    }

    fn run_forward_pass(&mut self, range: Range<usize>, mut message: StateVector) {
        for (offset, entry) in self.entries[range].iter_mut().enumerate() {
            if offset > 0 {
                message = propagate_forward(&message, entry.reset_probability);
            }
            if let Some(failure) = &mut entry.failure {
                failure.forward_message = message;
            }
            message = normalize_vector(&multiply_elements(&message, &entry.compute_likelihood()));
        }
    }

    fn run_backward_pass(&mut self, range: Range<usize>, mut message: StateVector) {
        for entry in self.entries[range].iter_mut().rev() {
            if let Some(failure) = &mut entry.failure {
                failure.backward_message = message;
            }
            let updated = multiply_elements(&message, &entry.compute_likelihood());
            message = normalize_vector(&propagate_backward(&updated, entry.reset_probability));
        }
    }
}
