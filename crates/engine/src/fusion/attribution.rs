//! Attributes failed jobs to an accepted fault, each with its own probability.

use foldhash::HashMap;
use nodesleuth_proto::history::AttemptId;
use nodesleuth_proto::verdict::Cause;

use super::{Fault, Fusion};
use crate::outcomes::workload_state::FailurePhase;
use crate::params::FUSION;

const PHASES: [FailurePhase; 4] =
    [FailurePhase::Launch, FailurePhase::Running, FailurePhase::Timeout, FailurePhase::NodeFailure];
const PHASE_EM_ITERATIONS: usize = 20;

/// A failure that the fault may have caused.
struct CandidateFailure {
    attempt: AttemptId,
    phase: FailurePhase,
    /// The fault's likelihood, over that of the workload's own causes and other faults.
    odds: f64,
}

impl Fusion<'_> {
    /// Returns the failures that the fault more probably caused than not, oldest first, each with
    /// that probability.
    pub fn list_lost_jobs(&self, fault: &Fault) -> Vec<(AttemptId, f64)> {
        if fault.explained_weights.is_empty() {
            return Vec::new();
        }
        let posterior = &fault.posterior;
        let presence = posterior.compute_smoothed_posterior();
        let attempts = posterior.exposure.jobs.iter().map(|job| job.attempt);
        let presence_by_job: HashMap<_, _> = attempts.zip(presence.iter().copied()).collect();
        let mut failures: Vec<_> = (fault.explained_weights.iter())
            .filter_map(|&(attempt, weight)| {
                let failure = self.outcomes.get_failure(attempt)?;
                let other_weight = (failure.explained_weight - weight).max(0.0)
                    + failure.compute_own_probability();
                Some(CandidateFailure {
                    attempt,
                    phase: failure.phase,
                    odds: f64::from(weight / other_weight),
                })
            })
            .collect();
        let signal =
            self.get_fault_signal(fault).filter(|_| posterior.is_supported_by_signal_alone());
        let odds_factor = match signal.map(|signal| signal.primary.cause) {
            Some(Cause::Firewall | Cause::Mtu | Cause::Down) => FUSION.blocking_attribution_factor,
            Some(_) => FUSION.signal_attribution_factor,
            None => {
                self.refit_phases(fault, &presence, &mut failures);
                1.0
            }
        };
        let exposed =
            failures.into_iter().filter(|failure| presence_by_job[&failure.attempt] > 0.5);
        (exposed.map(|failure| (failure.attempt, 1.0 - 1.0 / (1.0 + odds_factor * failure.odds))))
            .filter(|&(_, probability)| probability > 0.5)
            .collect()
    }

    /// A mode assumes a mix of phases. Where the component has fewer failures in a phase than that
    /// predicts, expectation maximization lowers their odds: a node that crashes four times is not
    /// charged with its users' ordinary failures.
    fn refit_phases(&self, fault: &Fault, presence: &[f64], failures: &mut [CandidateFailure]) {
        let posterior = &fault.posterior;
        let severity = posterior.fit_severity(self.outcomes, presence);
        let jobs = posterior.exposure.jobs.iter().zip(presence);
        let exposed_weight: f64 = jobs
            .filter(|(job, _)| job.is_in_scope(posterior.get_mode().mode))
            .map(|(_, presence)| presence)
            .sum();
        for phase in PHASES {
            let expected_kills = exposed_weight * posterior.get_kill_probability(phase, severity);
            let factor = (0..PHASE_EM_ITERATIONS).fold(1.0, |factor: f64, _| {
                let in_phase = failures.iter().filter(|failure| failure.phase == phase);
                let kills: f64 =
                    in_phase.map(|failure| 1.0 - 1.0 / (1.0 + factor * failure.odds)).sum();
                ((kills + FUSION.phase_prior_kills) / (expected_kills + FUSION.phase_prior_kills))
                    .min(1.0)
            });
            failures
                .iter_mut()
                .filter(|failure| failure.phase == phase)
                .for_each(|failure| failure.odds *= factor);
        }
    }
}
