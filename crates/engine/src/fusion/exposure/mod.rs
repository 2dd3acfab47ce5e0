//! A component's jobs, each with the likelihood ratio of its result under every failure mode.

mod correlated_failures;
mod selective_modes;

use std::sync::LazyLock;

use foldhash::HashMap;
use nodesleuth_proto::Time;
use nodesleuth_proto::history::{AttemptId, Symbol};

use super::backward_messages::BackwardMessages;
use super::incidents::list_incident_times;
use super::modes::{
    self, FailureMode, MODE_COUNT, MODES, MULTI_NODE_INDEXES, ModeLanes, ModeVector,
};
use crate::component::ComponentId;
use crate::inventory::Inventory;
use crate::outcomes::Outcomes;
use crate::outcomes::failure_evidence::ClassLikelihoods;
use crate::outcomes::sequence::Failure;
use crate::outcomes::workload_state::{FailurePhase, JobResult};
use crate::params::{OUTCOMES, SECONDS_PER_DAY};

/// For each job of one size, library or pair that is needed, this many candidates are scanned.
const SCAN_FACTOR: usize = 20;

/// Evidence to omit, to find what a verdict depends on.
#[derive(Clone, Copy, PartialEq)]
pub enum Ablation<'a> {
    None,
    OutputOfUser(Symbol),
    JobsOfUser(Symbol),
    /// The component's own explained weights, which are applied. Each job omits its own.
    OwnWeights(&'a HashMap<AttemptId, f32>),
}

#[derive(Clone, Copy, Default)]
pub struct ExposedJob {
    pub attempt: AttemptId,
    pub start: Time,
    pub user: Symbol,
    /// The job communicates through the component.
    is_multi_node: bool,
    is_affected_user: bool,
    is_affected_library: bool,
    /// An index into [`Exposure::failure_ratios`].
    failure_index: Option<u32>,
}

pub struct Exposure {
    pub component: ComponentId,
    /// Oldest first.
    pub jobs: Vec<ExposedJob>,
    /// The number of jobs that was requested.
    pub job_limit: usize,
    pub has_older_jobs: bool,
    uses_site_rates: bool,
    /// When the component crashed, was drained for a fault or was repaired, in ascending order.
    pub incident_times: Vec<Time>,
    /// The user and the library that a selective fault would most probably affect.
    pub affected_user: Option<Symbol>,
    pub affected_library: Option<usize>,
    pub mode_priors: ModeVector,
    /// The index of the first job after the component's repair, which may be one past the last.
    pub repair_index: usize,
    failure_ratios: Vec<ModeLanes>,
}

impl ExposedJob {
    pub fn has_failed(&self) -> bool {
        self.failure_index.is_some()
    }

    pub fn is_in_scope(&self, mode: FailureMode) -> bool {
        match mode {
            FailureMode::MultiNode => self.is_multi_node,
            FailureMode::OneUser => self.is_affected_user,
            FailureMode::OneLibrary => self.is_affected_library,
            FailureMode::Crash | FailureMode::Launch | FailureMode::Hang => true,
        }
    }

    fn get_scope_bits(&self) -> usize {
        usize::from(self.is_multi_node)
            | usize::from(self.is_affected_user) << 1
            | usize::from(self.is_affected_library) << 2
    }
}

/// The likelihood ratios of a success, by [`ExposedJob::get_scope_bits`].
static SUCCESS_RATIOS: LazyLock<[ModeLanes; 8]> = LazyLock::new(|| {
    std::array::from_fn(|bits| {
        let job = ExposedJob {
            is_multi_node: bits & 1 > 0,
            is_affected_user: bits & 2 > 0,
            is_affected_library: bits & 4 > 0,
            ..ExposedJob::default()
        };
        MODES.each_ref().map(|parameters| {
            if job.is_in_scope(parameters.mode) { 1.0 - parameters.severity as f32 } else { 1.0 }
        })
    })
});

impl Exposure {
    /// Scores the component's latest `job_limit` jobs.
    pub fn new(
        inventory: &Inventory,
        outcomes: &Outcomes,
        component: ComponentId,
        job_limit: usize,
        ablation: Ablation<'_>,
        uses_site_rates: bool,
    ) -> Self {
        let (mut jobs, has_older_jobs) =
            list_latest_jobs(inventory, outcomes, component, job_limit, ablation);
        let failed_by_time: Vec<usize> =
            (0..jobs.len()).filter(|&index| jobs[index].has_failed()).collect();
        for (failure_index, &job_index) in failed_by_time.iter().enumerate() {
            jobs[job_index].failure_index = Some(failure_index as u32);
        }
        let mut failed_by_sequence = failed_by_time.clone();
        failed_by_sequence.sort_by_cached_key(|&job_index| {
            let trial = outcomes.get_trial(jobs[job_index].attempt);
            std::cmp::Reverse((trial.sequence_id, trial.entry_index))
        });
        let repair_time = inventory.get_repair_time(component);
        let failures = failed_by_time.iter().map(|&index| jobs[index].attempt);
        let incident_times = list_incident_times(inventory, outcomes, component, failures);
        let mut exposure = Self {
            component,
            repair_index: jobs.partition_point(|job| job.start < repair_time),
            jobs,
            job_limit,
            has_older_jobs,
            uses_site_rates,
            incident_times,
            affected_user: None,
            affected_library: None,
            mode_priors: modes::compute_mode_priors(component),
            failure_ratios: vec![[1.0; MODE_COUNT]; failed_by_time.len()],
        };
        exposure.score_failures(inventory, outcomes, &failed_by_sequence, ablation);
        if !component.is_hardware() {
            exposure.ignore_local_failures(inventory, &failed_by_time);
        }
        exposure.discount_correlated_failures(outcomes, &failed_by_time);
        exposure.select_affected_user_and_library(inventory);
        exposure
    }

    pub fn get_span_days(&self) -> f64 {
        let ends = self.jobs.first().zip(self.jobs.last());
        ends.map_or(0.0, |(first, last)| (last.start - first.start) as f64 / SECONDS_PER_DAY as f64)
    }

    pub fn get_ratios(&self, job: &ExposedJob) -> &ModeLanes {
        match job.failure_index {
            Some(index) => &self.failure_ratios[index as usize],
            None => &SUCCESS_RATIOS[job.get_scope_bits()],
        }
    }

    /// Takes each workload's failures from the latest back. A failure that the fault may have caused
    /// no longer shows that the program is broken, which changes the ratios of the earlier ones.
    fn score_failures(
        &mut self,
        inventory: &Inventory,
        outcomes: &Outcomes,
        job_indexes: &[usize],
        ablation: Ablation<'_>,
    ) {
        let mut messages: Option<BackwardMessages> = None;
        // In a loop of their own, the cache misses of these lookups overlap.
        let load_failure = |&job_index: &usize| {
            let trial = outcomes.get_trial(self.jobs[job_index].attempt);
            let sequence = outcomes.get_sequence(trial.sequence_id);
            let failure = sequence.get_failure(trial.entry_index as usize);
            (trial, sequence, failure, failure.explained_weight, failure.workload_id)
        };
        let failures: Vec<_> = job_indexes.iter().map(load_failure).collect();
        for (position, &job_index) in job_indexes.iter().enumerate() {
            let job = self.jobs[job_index];
            let (trial, sequence, failure, explained_weight, workload_id) = failures[position];
            let own_weight = match ablation {
                Ablation::OwnWeights(weights) => {
                    Some(weights.get(&job.attempt).copied().unwrap_or(0.0))
                }
                _ => None,
            };
            let other_weight = (explained_weight - own_weight.unwrap_or(0.0)).max(0.0);
            let likelihood = failure.compute_likelihood(other_weight);
            let ignore_output = ablation == Ablation::OutputOfUser(job.user);
            let mut fault_likelihoods = compute_fault_likelihoods(
                inventory,
                self.component,
                job.attempt,
                failure,
                ignore_output,
            );
            if self.uses_site_rates {
                let ratio = outcomes.get_exit_status_ratio(failure);
                fault_likelihoods = fault_likelihoods.map(|likelihood| likelihood * ratio);
            }
            let mut survival = modes::get_survival_probabilities(failure.phase);
            if !job.is_multi_node {
                fault_likelihoods[MULTI_NODE_INDEXES].fill(0.0);
                survival[MULTI_NODE_INDEXES].fill(1.0);
            }
            let inverse = match &messages {
                Some(messages) => {
                    messages.compute_inverse_likelihoods(&failure.forward_message, &likelihood)
                }
                None => [failure.compute_inverse_likelihood(&likelihood); MODE_COUNT],
            };
            self.failure_ratios[job.failure_index.unwrap_or_default() as usize] =
                std::array::from_fn(|mode| {
                    survival[mode] + fault_likelihoods[mode] * inverse[mode]
                });

            let earlier = failures.get(position + 1).filter(|&&(earlier, .., earlier_workload)| {
                own_weight.is_none()
                    && earlier.sequence_id == trial.sequence_id
                    && (trial.entry_index - earlier.entry_index) as usize
                        <= OUTCOMES.dependence_range_jobs
                    && earlier_workload == workload_id
            });
            let Some((earlier_trial, ..)) = earlier else {
                messages = None;
                continue;
            };
            let messages =
                messages.get_or_insert_with(|| BackwardMessages::new(&failure.backward_message));
            let (earlier_index, index) =
                (earlier_trial.entry_index as usize, trial.entry_index as usize);
            let reset_probability = sequence.entries[index].reset_probability;
            messages.step_backward(&likelihood, &survival, &fault_likelihoods, reset_probability);
            for entry in sequence.entries[earlier_index + 1..index].iter().rev() {
                let likelihood = entry.compute_likelihood();
                messages.step_backward(
                    &likelihood,
                    &[1.0; MODE_COUNT],
                    &[0.0; MODE_COUNT],
                    entry.reset_probability,
                );
            }
        }
    }
}

/// The likelihood, in each mode, that a fault of `component` ends the job as it ended.
pub fn compute_fault_likelihoods(
    inventory: &Inventory,
    component: ComponentId,
    attempt: AttemptId,
    failure: &Failure,
    ignore_output: bool,
) -> ModeLanes {
    // The scheduler loses a node whatever the size or the library of its jobs.
    if failure.phase == FailurePhase::NodeFailure && !component.is_hardware() {
        return [0.0; MODE_COUNT];
    }
    let (class, naming_ratio) = match &failure.evidence {
        Some(evidence) if evidence.is_from_output && ignore_output => {
            let own_fault = evidence.likelihoods.own_fault;
            (ClassLikelihoods { own_fault, network_fault: own_fault, node_fault: own_fault }, 1.0)
        }
        Some(evidence) if evidence.names_any_node() => {
            let naming_ratio = match component {
                ComponentId::Node(node) => evidence.compute_naming_ratio(node),
                ComponentId::Pair(first, second) => {
                    evidence.compute_naming_ratio(first) * evidence.compute_naming_ratio(second)
                }
                ComponentId::Switch(switch) => {
                    let nodes = inventory.get_job_nodes(attempt).iter();
                    let members =
                        nodes.filter(|&&node| inventory.fabric.contains_node(switch, node));
                    members.clone().map(|&node| evidence.compute_naming_ratio(node)).sum::<f32>()
                        / members.count().max(1) as f32
                }
                ComponentId::JobSize(_) | ComponentId::Library(_) => 1.0,
            };
            (evidence.likelihoods, naming_ratio)
        }
        _ => (failure.get_class_likelihoods(), 1.0),
    };
    modes::compute_failure_likelihoods(
        failure.phase,
        class.network_fault * naming_ratio,
        class.node_fault * naming_ratio,
    )
}

/// Returns the jobs, oldest first, and whether there are older ones.
fn list_latest_jobs(
    inventory: &Inventory,
    outcomes: &Outcomes,
    component: ComponentId,
    job_limit: usize,
    ablation: Ablation<'_>,
) -> (Vec<ExposedJob>, bool) {
    let candidates = inventory.get_candidate_jobs(component);
    let mut jobs = Vec::with_capacity(job_limit.min(candidates.len()));
    let mut newest_first = candidates.iter().rev();
    for &attempt in newest_first.by_ref().take(job_limit * SCAN_FACTOR) {
        let trial = outcomes.get_trial(attempt);
        if trial.result == JobResult::Censored || ablation == Ablation::JobsOfUser(trial.user) {
            continue;
        }
        let get_nodes = || inventory.get_job_nodes(attempt);
        let is_multi_node = match component {
            ComponentId::Pair(_, second) if !inventory.ran_on(attempt, second) => continue,
            ComponentId::JobSize(min_node_count)
                if (trial.node_count as usize) < min_node_count =>
            {
                continue;
            }
            ComponentId::Library(library)
                if inventory.get_job_library(attempt) != Some(library) =>
            {
                continue;
            }
            ComponentId::Switch(switch) => {
                !get_nodes().iter().all(|&node| inventory.fabric.contains_node(switch, node))
            }
            _ => trial.node_count > 1,
        };
        jobs.push(ExposedJob {
            attempt,
            start: trial.start,
            user: trial.user,
            is_multi_node,
            failure_index: (trial.result != JobResult::Success).then_some(0),
            ..ExposedJob::default()
        });
        if jobs.len() == job_limit {
            break;
        }
    }
    jobs.reverse();
    if !component.is_hardware() {
        // Of the jobs that started last, only quick failures have ended, which looks like an outage.
        jobs.iter_mut().for_each(|job| job.start = inventory.history.attempt(job.attempt).end);
        jobs.sort_by_key(|job| job.start);
    }
    (jobs, newest_first.next().is_some())
}
