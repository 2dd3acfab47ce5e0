//! Compares a suspect's jobs with matched controls, independently of the model that accused it.
//!
//! `controls` selects the jobs, `bayes_factor` tests the difference, and `node_spread` measures how
//! much the site's nodes differ without a fault.

mod bayes_factor;
mod controls;
pub mod node_spread;

use foldhash::HashSet;
use nodesleuth_proto::Time;
use nodesleuth_proto::evidence::outcomes::ControlGroup;
use nodesleuth_proto::history::{AttemptId, NodeId, Symbol};
use nodesleuth_proto::verdict::{Comparison, Tally};

use self::controls::select_observations;
use crate::fusion::{Fault, Fusion};
use crate::outcomes::job_kind::JobKind;
use crate::outcomes::workload_state::{FailurePhase, JobResult};
use crate::params::CONTRAST;

/// One job of the suspect, or one control.
#[derive(Clone, Copy)]
struct Observation {
    kind: JobKind,
    user: Symbol,
    start: Time,
    end: Time,
    /// It ran on the suspect.
    is_exposed: bool,
    /// It started while the suspect's jobs did.
    is_concurrent: bool,
    /// The same job had failed to launch on that node before. It is shown, but not tested.
    is_retry: bool,
    result: JobResult,
    /// The last phase that a censored job survived.
    survived_phase: Option<FailurePhase>,
}

pub struct Contrast {
    pub comparison: Comparison,
    pub control_group: ControlGroup,
    /// The controls that had not ended, or were cancelled, after they outlived the lost jobs.
    pub censored_control_count: usize,
    observations: Vec<Observation>,
}

impl Contrast {
    /// `exposed_jobs` are the jobs that the fault can affect, sorted by start. Returns `None` if
    /// there are none.
    pub fn new(
        fusion: &Fusion<'_>,
        fault: &Fault,
        exposed_jobs: &[AttemptId],
        nodes: &[NodeId],
    ) -> Option<Self> {
        let mut observations = select_observations(fusion, fault, exposed_jobs, nodes)?;
        let exposed: Vec<_> = observations.iter().filter(|job| job.is_exposed).collect();
        let main_phase = find_main_phase(&exposed);
        let controls: Vec<_> = (observations.iter())
            .filter(|job| {
                !job.is_exposed
                    && (job.result != JobResult::Censored || job.survived_phase >= Some(main_phase))
            })
            .collect();
        let (control_group, controls) = select_control_group(&exposed, &controls);
        let count_controls = |is_counted: fn(JobResult) -> bool| {
            controls.iter().filter(|job| is_counted(job.result)).count()
        };
        let failed = count_controls(|result| matches!(result, JobResult::Failure(_)));
        let comparison = Comparison {
            here: fusion.outcomes.tally_jobs(exposed_jobs.iter().copied()),
            elsewhere: Tally { failed, jobs: controls.len() },
        };
        let censored_control_count = count_controls(|result| result == JobResult::Censored);
        observations.retain(|job| !job.is_retry);
        Some(Self { comparison, control_group, censored_control_count, observations })
    }

    /// The log Bayes factor that the controls give a fault, against a healthy node. `phase_shares` is the prior mean of
    /// the share of its kills in each phase.
    pub fn compute_log_bayes_factor(&self, phase_shares: [f32; 4], node_spread: f64) -> f64 {
        let mut weights = phase_shares.map(|share| share * CONTRAST.phase_prior_failures);
        let exposed: Vec<_> =
            self.observations.iter().copied().filter(|job| job.is_exposed).collect();
        for job in &exposed {
            if let JobResult::Failure(phase) = job.result {
                weights[phase as usize] += 1.0;
            }
        }
        let total_weight: f32 = weights.iter().sum();
        let fitted_shares = weights.map(|weight| weight / total_weight);
        let test = |jobs| bayes_factor::compute_log_bayes_factor(jobs, fitted_shares, node_spread);
        // A steady failure rate favours a fault even with no controls, so that part is subtracted.
        test(&self.observations) - test(&exposed).max(0.0)
    }
}

/// The phase in which most of the `jobs` that failed did so.
fn find_main_phase(jobs: &[&Observation]) -> FailurePhase {
    let count_failures =
        |&phase: &_| jobs.iter().filter(|job| job.result == JobResult::Failure(phase)).count();
    let phases = [FailurePhase::Launch, FailurePhase::Running, FailurePhase::Timeout];
    phases.into_iter().max_by_key(count_failures).unwrap_or(FailurePhase::Timeout)
}

/// The closest match that has controls for at least half of the `exposed` jobs, and these controls.
fn select_control_group<'a>(
    exposed: &[&Observation],
    controls: &[&'a Observation],
) -> (ControlGroup, Vec<&'a Observation>) {
    for group in [ControlGroup::SameUsers, ControlGroup::SameKind, ControlGroup::SamePartition] {
        let get_key = |job: &Observation| match group {
            ControlGroup::SameUsers => {
                (job.kind.partition, Some(job.kind), Some((job.user, job.is_concurrent)))
            }
            ControlGroup::SameKind => (job.kind.partition, Some(job.kind), None),
            _ => (job.kind.partition, None, None),
        };
        let exposed_keys: HashSet<_> = exposed.iter().map(|job| get_key(job)).collect();
        let matches = controls.iter().copied().filter(|job| exposed_keys.contains(&get_key(job)));
        let matches: Vec<_> = matches.collect();
        let matched_keys: HashSet<_> = matches.iter().map(|job| get_key(job)).collect();
        let matched_count = exposed.iter().filter(|job| matched_keys.contains(&get_key(job)));
        if 2 * matched_count.count() >= exposed.len() {
            return (group, matches);
        }
    }
    (ControlGroup::None, Vec::new())
}
