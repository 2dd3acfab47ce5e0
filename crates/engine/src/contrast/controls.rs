//! Selects a suspect's jobs and their controls: jobs of the same kinds on other nodes.

use std::ops::RangeInclusive;

use foldhash::{HashMap, HashSet};
use nodesleuth_proto::Time;
use nodesleuth_proto::history::{Attempt, AttemptId, NodeId, Symbol};

use super::Observation;
use crate::component::ComponentId;
use crate::fusion::modes::FailureMode;
use crate::fusion::{Fault, Fusion};
use crate::outcomes::Trial;
use crate::outcomes::job_kind::{JobKind, get_size_class};
use crate::outcomes::workload_state::JobResult;
use crate::outcomes::workloads::{find_failure_horizon, find_survived_phase};
use crate::params::CONTRAST;

struct Selector<'a> {
    fusion: &'a Fusion<'a>,
    fault: &'a Fault,
    /// Sorted.
    nodes: Vec<NodeId>,
    own_weights: HashMap<AttemptId, f32>,
    /// The starts of the suspect's jobs, and those of concurrent controls.
    exposure_span: RangeInclusive<Time>,
    concurrent_span: RangeInclusive<Time>,
    horizon_seconds: Time,
    observations: Vec<Observation>,
}

/// `exposed_jobs` are sorted by start. Returns `None` if there are none.
pub(super) fn select_observations(
    fusion: &Fusion<'_>,
    fault: &Fault,
    exposed_jobs: &[AttemptId],
    nodes: &[NodeId],
) -> Option<Vec<Observation>> {
    let (history, outcomes) = (&fusion.inventory.history, &*fusion.outcomes);
    let jobs = &exposed_jobs[exposed_jobs.len().saturating_sub(CONTRAST.max_exposed_jobs)..];
    let [first, last] = [jobs.first()?, jobs.last()?].map(|&job| history.attempt(job).start);
    let get_duration = |job: &Attempt| job.end - job.start;
    let mut selector = Selector {
        fusion,
        fault,
        nodes: nodes.to_vec(),
        own_weights: fault.explained_weights.iter().copied().collect(),
        exposure_span: first..=last,
        concurrent_span: first - CONTRAST.margin_seconds..=last + CONTRAST.margin_seconds,
        horizon_seconds: find_failure_horizon(
            (jobs.iter())
                .map(|&job| (outcomes.get_trial(job).result, get_duration(history.attempt(job)))),
        ),
        observations: Vec::new(),
    };
    selector.nodes.sort_unstable();
    for &job in jobs {
        let observation = selector.observe_attempt(job);
        selector
            .observations
            .extend(observation.map(|job| Observation { is_exposed: true, ..job }));
    }
    let user_kinds = selector.observations.iter().map(|job| (job.user, job.kind)).collect();
    selector.add_same_user_jobs(jobs, &user_kinds);
    selector.add_other_jobs(&user_kinds);
    selector.observations.sort_by_key(|job| (job.kind, job.user, job.is_concurrent, job.start));
    Some(selector.observations)
}

impl Selector<'_> {
    /// Adds the concurrent and the running jobs of the suspect's own users and kinds.
    fn add_same_user_jobs(&mut self, jobs: &[AttemptId], user_kinds: &HashSet<(Symbol, JobKind)>) {
        let (history, outcomes) = (&self.fusion.inventory.history, &*self.fusion.outcomes);
        let get_group =
            |trial: Trial| (trial.sequence_id, get_size_class(trial.node_count as usize));
        let groups: HashSet<_> =
            jobs.iter().map(|&job| get_group(outcomes.get_trial(job))).collect();
        let ids: HashSet<_> = groups.iter().map(|&(sequence_id, _)| sequence_id).collect();
        let is_matched = |job: &Observation| user_kinds.contains(&(job.user, job.kind));
        // The trial and then the kind exclude most jobs before their nodes are looked up.
        let may_match = |&&attempt: &&AttemptId| {
            let trial = outcomes.get_trial(attempt);
            self.concurrent_span.contains(&trial.start)
                && groups.contains(&get_group(trial))
                && user_kinds.contains(&(trial.user, outcomes.get_job_kind(history, attempt)))
        };
        let ended = (ids.into_iter().flat_map(|id| outcomes.get_sequence_jobs(id)))
            .filter(may_match)
            .filter_map(|&job| self.observe_attempt(job));
        let running = (history.list_running_attempts())
            .filter(|(job, _)| self.concurrent_span.contains(&job.start))
            .filter_map(|(job, nodes)| self.observe_job(job, nodes, JobResult::Censored));
        // The suspect's own censored jobs count too, or censoring would bias the test against it.
        let is_new = |job: &Observation| {
            !job.is_exposed
                || job.result == JobResult::Censored && job.start >= *self.exposure_span.start()
        };
        let matched: Vec<_> = ended.chain(running).filter(is_matched).filter(is_new).collect();
        self.observations.extend(matched);
    }

    /// Adds the latest other jobs of the suspect's kinds and partitions, up to a limit for each.
    fn add_other_jobs(&mut self, user_kinds: &HashSet<(Symbol, JobKind)>) {
        let (inventory, outcomes) = (self.fusion.inventory, &*self.fusion.outcomes);
        let mut kind_quotas: HashMap<_, _> =
            user_kinds.iter().map(|&(_, kind)| (kind, CONTRAST.max_controls_per_kind)).collect();
        let mut partition_quotas: HashMap<_, _> = (kind_quotas.keys())
            .map(|kind| (kind.partition, CONTRAST.max_controls_per_partition))
            .collect();
        let all_jobs = inventory.get_all_jobs();
        let end_index = all_jobs
            .partition_point(|&job| outcomes.get_trial(job).start <= *self.concurrent_span.end());
        let (earlier, later) = all_jobs.split_at(end_index);
        for &attempt in earlier.iter().rev().chain(later).take(CONTRAST.max_scanned_jobs) {
            let kind = outcomes.get_job_kind(&inventory.history, attempt);
            let quota = kind_quotas.get_mut(&kind).or(partition_quotas.get_mut(&kind.partition));
            if let Some(quota @ 1..) = quota
                && let Some(job) = self.observe_attempt(attempt)
                && !job.is_exposed
                && !(job.is_concurrent && user_kinds.contains(&(job.user, kind)))
            {
                *quota -= 1;
                self.observations.push(job);
            }
        }
    }

    fn observe_attempt(&self, attempt: AttemptId) -> Option<Observation> {
        let (inventory, outcomes) = (self.fusion.inventory, &*self.fusion.outcomes);
        let posterior = &self.fault.posterior;
        let has_other_library = posterior.get_mode().mode == FailureMode::OneLibrary
            && inventory.get_job_library(attempt) != posterior.exposure.affected_library;
        let has_other_fault = outcomes.get_failure(attempt).is_some_and(|failure| {
            let own_weight = self.own_weights.get(&attempt).copied().unwrap_or(0.0);
            let other_weight = failure.explained_weight - own_weight;
            other_weight > own_weight.max(CONTRAST.min_other_fault_weight)
                && other_weight > own_weight + failure.compute_own_probability()
        });
        if has_other_library || has_other_fault || !inventory.has_complete_node_list(attempt) {
            return None;
        }
        let (job, nodes) = (inventory.history.attempt(attempt), inventory.get_job_nodes(attempt));
        let is_retry = outcomes.get_failure(attempt).is_some_and(|failure| failure.retry_count > 0);
        let observation = self.observe_job(job, nodes, outcomes.get_trial(attempt).result)?;
        Some(Observation { is_retry, ..observation })
    }

    fn observe_job(
        &self,
        job: &Attempt,
        nodes: &[NodeId],
        result: JobResult,
    ) -> Option<Observation> {
        let survived_phase = find_survived_phase(job.end - job.start, self.horizon_seconds);
        let is_multi_node_fault = self.fault.posterior.get_mode().mode == FailureMode::MultiNode;
        if result == JobResult::Censored && survived_phase.is_none()
            || is_multi_node_fault && nodes.len() < 2
        {
            return None;
        }
        Some(Observation {
            kind: self.fusion.outcomes.name_stems.get_job_kind(job, nodes.len()),
            user: job.user,
            start: job.start,
            end: job.end,
            is_exposed: self.uses_suspect(nodes),
            is_concurrent: self.concurrent_span.contains(&job.start),
            is_retry: false,
            result,
            survived_phase,
        })
    }

    fn uses_suspect(&self, job_nodes: &[NodeId]) -> bool {
        let contains = |nodes: &[NodeId], node| nodes.binary_search(node).is_ok();
        match self.fault.get_component() {
            ComponentId::Pair(..) => self.nodes.iter().all(|node| contains(job_nodes, node)),
            _ if job_nodes.len() < self.nodes.len() => {
                job_nodes.iter().any(|node| contains(&self.nodes, node))
            }
            _ => self.nodes.iter().any(|node| contains(job_nodes, node)),
        }
    }
}
