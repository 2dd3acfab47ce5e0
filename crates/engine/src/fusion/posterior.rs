//! Bayesian change-point inference for one component: did a fault begin, and is it still active?

use nodesleuth_proto::history::AttemptId;

use super::exposure::{ExposedJob, Exposure, compute_fault_likelihoods};
use super::incidents::compute_recurrence_factor;
use super::modes::{self, MODE_COUNT, MODES, ModeParameters, ModeVector};
use super::signals::CombinedSignal;
use crate::component::ComponentId;
use crate::inventory::Inventory;
use crate::log_space::log_sum_exp;
use crate::outcomes::Outcomes;
use crate::outcomes::sequence::Failure;
use crate::outcomes::workload_state::FailurePhase;
use crate::params::{FUSION, SECONDS_PER_DAY};
use crate::signal::LogRatio;

/// Weights are divided by this when they exceed it, so that they do not overflow.
const RESCALE_THRESHOLD: f64 = 1e100;
const MAX_SIGNAL_ODDS: f64 = 1e30;
/// A job at which the fault was less probable than this gets no explained weight.
const MIN_EXPLAINING_PRESENCE: f64 = 0.02;
const SEVERITY_EM_ITERATIONS: usize = 8;

pub struct FaultPosterior {
    pub exposure: Exposure,
    /// The log odds that the component had a fault at any time.
    pub log_odds: f64,
    /// The probability that the fault, if there was one, is still active.
    pub active_probability: f64,
    /// The highest probability of an active fault since that probability was last low.
    pub peak_probability: f64,
    /// The index of the first job that was exposed to the signal's fault, if the odds rest on it.
    pub signal_start_index: Option<usize>,
    mode_index: usize,
    signal_ratio: Option<LogRatio>,
}

/// The forward algorithm's weights, for each state of the component.
#[derive(Default)]
struct StateWeights {
    healthy: f64,
    active: ModeVector,
    recovered: ModeVector,
    /// A fault that began at or before the signal, with the signal's odds.
    signalled: ModeVector,
    /// The logarithm of the factor that all weights were divided by.
    log_scale: f64,
}

fn sum_modes(weights: &ModeVector) -> f64 {
    weights.iter().sum()
}

impl StateWeights {
    fn advance_job(&mut self, exposure: &Exposure, job_index: usize, is_signalled: bool) {
        let (onset_hazard, recovery_hazard) = compute_hazards(exposure, job_index);
        let ratios = exposure.get_ratios(&exposure.jobs[job_index]).map(f64::from);
        for (mode, ratio) in ratios.iter().enumerate() {
            self.recovered[mode] += self.active[mode] * recovery_hazard;
            self.active[mode] = (self.active[mode] * (1.0 - recovery_hazard)
                + self.healthy * onset_hazard * exposure.mode_priors[mode])
                * ratio;
        }
        if is_signalled {
            self.signalled = std::array::from_fn(|mode| self.signalled[mode] * ratios[mode]);
        }
    }

    fn prevent_overflow(&mut self) {
        if sum_modes(&self.active) + sum_modes(&self.signalled) > RESCALE_THRESHOLD {
            let by_mode =
                self.active.iter_mut().chain(&mut self.recovered).chain(&mut self.signalled);
            by_mode.chain([&mut self.healthy]).for_each(|weight| *weight /= RESCALE_THRESHOLD);
            self.log_scale += RESCALE_THRESHOLD.ln();
        }
    }

    /// The hysteresis of the peak probability. `ever` includes the `active` weight.
    fn holds_peak(&self, active: f64, ever: f64) -> bool {
        ever >= FUSION.hold_fault_probability * (ever + self.healthy)
            && active >= FUSION.hold_active_probability * ever
    }
}

impl FaultPosterior {
    /// Runs the forward algorithm, which sums over every mode, onset and end of a fault.
    pub fn new(
        inventory: &Inventory,
        exposure: Exposure,
        signal: Option<&CombinedSignal<'_>>,
    ) -> Self {
        let jobs = &exposure.jobs;
        let signal_index = signal.map(|signal| {
            let is_exposed = |job: &ExposedJob| {
                inventory.history.attempt(job.attempt).end >= signal.primary.since
            };
            jobs.iter().position(is_exposed).unwrap_or(jobs.len()).max(exposure.repair_index)
        });
        let signal_ratio = signal.map(|signal| signal.log_likelihood_ratio);
        let signal_odds = signal_ratio
            .map_or(0.0, |ratio| (FUSION.signal_prior_odds * ratio.0.exp()).min(MAX_SIGNAL_ODDS));
        let mut weights = StateWeights { healthy: 1.0, ..StateWeights::default() };
        let mut peak = 0.0_f64;
        for index in 0..=jobs.len() {
            if index == exposure.repair_index {
                let repaired = std::mem::take(&mut weights.active);
                weights.recovered =
                    std::array::from_fn(|mode| weights.recovered[mode] + repaired[mode]);
                peak = 0.0;
            }
            if signal_index == Some(index) {
                weights.signalled = std::array::from_fn(|mode| {
                    signal_odds
                        * (weights.healthy * exposure.mode_priors[mode] + weights.active[mode])
                });
            }
            let Some(job) = jobs.get(index) else { break };
            if job.has_failed() {
                let active = sum_modes(&weights.active);
                if !weights.holds_peak(active, active + sum_modes(&weights.recovered)) {
                    peak = 0.0;
                }
            }
            weights.advance_job(&exposure, index, signal_index.is_some_and(|start| index >= start));
            if job.has_failed() {
                let active = sum_modes(&weights.active);
                peak =
                    peak.max(active / (active + sum_modes(&weights.recovered) + weights.healthy));
                weights.prevent_overflow();
            }
        }
        let is_irrefutable = signal.is_some_and(|signal| !signal.primary.refutable_by_successes);
        let min_signal_weight = if is_irrefutable { signal_odds * weights.healthy } else { 0.0 };
        let signal_weight = sum_modes(&weights.signalled).max(min_signal_weight);
        let active = sum_modes(&weights.active) + signal_weight;
        let ever = (active + sum_modes(&weights.recovered)).max(f64::MIN_POSITIVE);
        let signal_start_index =
            signal_index.filter(|_| signal_weight > FUSION.min_signal_share * ever);
        let get_mode_weight = |mode: usize| match signal_start_index {
            Some(_) => weights.signalled[mode],
            None => weights.active[mode] + weights.recovered[mode],
        };
        let mode_index = (0..MODE_COUNT)
            .max_by(|&left, &right| get_mode_weight(left).total_cmp(&get_mode_weight(right)));
        let probability = active / (ever + weights.healthy);
        Self {
            log_odds: ever.ln() + weights.log_scale,
            active_probability: active / ever,
            peak_probability: if weights.holds_peak(active, ever) {
                peak.max(probability)
            } else {
                probability
            },
            signal_start_index,
            mode_index: mode_index.unwrap_or(0),
            signal_ratio,
            exposure,
        }
    }

    /// Adds evidence that the fault is still active, which says nothing of whether there was one.
    pub(super) fn update_active_odds(&mut self, log_ratio: f64) {
        let recovered = (1.0 - self.active_probability) * (-log_ratio).exp();
        self.active_probability /= (self.active_probability + recovered).max(f64::MIN_POSITIVE);
        let probability = self.active_probability / (1.0 + (-self.log_odds).exp());
        self.peak_probability = self.peak_probability.max(probability);
    }

    pub fn get_component(&self) -> ComponentId {
        self.exposure.component
    }

    /// The probability that the fault kills a job in `phase`, for a fault of this `severity`.
    pub(super) fn get_kill_probability(&self, phase: FailurePhase, severity: f64) -> f64 {
        let nominal = modes::compute_failure_likelihoods(phase, 1.0, 1.0)[self.mode_index];
        f64::from(nominal) * severity / self.get_mode().severity
    }

    /// The most probable failure mode.
    pub fn get_mode(&self) -> &'static ModeParameters {
        &MODES[self.mode_index]
    }

    /// The log likelihood ratio of the job's result in that mode.
    pub fn get_log_ratio(&self, job: &ExposedJob) -> f64 {
        f64::from(self.exposure.get_ratios(job)[self.mode_index]).ln()
    }

    /// The signal would make this a suspect even if no job had failed.
    pub fn is_supported_by_signal_alone(&self) -> bool {
        self.signal_start_index.is_some()
            && self.signal_ratio >= Some(LogRatio::from_odds(FUSION.standalone_signal_odds))
    }

    /// Whether the oldest quarter of the scored jobs already supports the fault.
    pub fn predates_window(&self) -> bool {
        let oldest = &self.exposure.jobs[..self.exposure.jobs.len() / 4];
        oldest.iter().map(|job| self.get_log_ratio(job)).sum::<f64>() > 0.0
    }

    /// For each job, the probability that the fault was present, given that there was one. This is
    /// the forward-backward algorithm in log space.
    pub fn compute_smoothed_posterior(&self) -> Vec<f64> {
        let exposure = &self.exposure;
        let job_count = exposure.jobs.len();
        let get_log_ratio = |index: usize| self.get_log_ratio(&exposure.jobs[index]);
        let mut values = Vec::with_capacity(job_count);
        let mut forward = f64::NEG_INFINITY;
        for index in 0..job_count {
            let onset_hazard = match self.signal_start_index {
                Some(start) if index == start => 1.0,
                Some(start) if index > start => 0.0,
                _ => compute_hazards(exposure, index).0,
            };
            if index == exposure.repair_index {
                forward = f64::NEG_INFINITY;
            }
            forward = log_sum_exp(forward, onset_hazard.ln()) + get_log_ratio(index);
            values.push(forward);
        }
        let must_end = |index: usize| [job_count, exposure.repair_index].contains(&(index + 1));
        let get_log_end_hazard = |index: usize| match (must_end(index), self.signal_start_index) {
            (true, _) => 0.0,
            (false, Some(_)) => f64::NEG_INFINITY,
            (false, None) => compute_hazards(exposure, index + 1).1.ln(),
        };
        let mut total = (0..job_count).fold(f64::NEG_INFINITY, |total, index| {
            log_sum_exp(total, values[index] + get_log_end_hazard(index))
        });
        if self.signal_start_index == Some(job_count) {
            total = log_sum_exp(total, 0.0);
        }
        let mut backward = f64::NEG_INFINITY;
        for index in (0..job_count).rev() {
            backward = if must_end(index) {
                0.0
            } else {
                log_sum_exp(backward, get_log_end_hazard(index))
            };
            values[index] = (values[index] + backward - total).exp();
            backward += get_log_ratio(index);
        }
        values
    }

    /// How far the fault explains each failure, on the scale of the workload's own failure
    /// probability. `presence` has one probability for each job.
    pub fn compute_explained_weights(
        &self,
        inventory: &Inventory,
        outcomes: &Outcomes,
        presence: &[f64],
    ) -> Vec<(AttemptId, f32)> {
        let mode = self.get_mode();
        let severity = self.fit_severity(outcomes, presence);
        let compute_weight = |(job, &presence): (&ExposedJob, &f64)| {
            let is_explained = presence > MIN_EXPLAINING_PRESENCE && job.is_in_scope(mode.mode);
            let failure = outcomes.get_failure(job.attempt).filter(|_| is_explained)?;
            let likelihoods = compute_fault_likelihoods(
                inventory,
                self.get_component(),
                job.attempt,
                failure,
                false,
            );
            let kill_probability = presence * severity * self.get_exposed_share(failure);
            let likelihood = likelihoods[self.mode_index] * outcomes.get_exit_status_ratio(failure);
            let weight = presence * f64::from(likelihood) * severity
                / mode.severity
                / (1.0 - kill_probability);
            Some((job.attempt, weight as f32))
        };
        self.exposure.jobs.iter().zip(presence).filter_map(compute_weight).collect()
    }

    /// Refines the mode's severity by expectation maximization. The modes' severities are coarse,
    /// and the failures that they leave unexplained would count against neighbours.
    pub(super) fn fit_severity(&self, outcomes: &Outcomes, presence: &[f64]) -> f64 {
        let mode = self.get_mode();
        let (mut success_weight, mut failures) = (0.0, Vec::new());
        let jobs = self.exposure.jobs.iter().zip(presence);
        for (job, &presence) in jobs.filter(|(job, _)| job.is_in_scope(mode.mode)) {
            match outcomes.get_failure(job.attempt) {
                Some(failure) => {
                    let exposed_share = self.get_exposed_share(failure);
                    let fault_ratio = f64::from(self.exposure.get_ratios(job)[self.mode_index])
                        - 1.0
                        + mode.severity * exposed_share;
                    failures.push((presence, exposed_share, fault_ratio.max(0.0) / mode.severity));
                }
                None => success_weight += presence,
            }
        }
        (0..SEVERITY_EM_ITERATIONS).fold(mode.severity, |severity, _| {
            let mut killed_weight = FUSION.severity_prior_jobs * mode.severity;
            let mut job_weight = FUSION.severity_prior_jobs + success_weight;
            for &(presence, exposed_share, ratio) in &failures {
                let responsibility =
                    severity * ratio / (1.0 - severity * exposed_share + severity * ratio);
                killed_weight += presence * responsibility;
                job_weight += presence * (responsibility + (1.0 - responsibility) * exposed_share);
            }
            (killed_weight / job_weight).min(FUSION.max_severity)
        })
    }

    /// The share of the fault's kills that happen no later than the phase of this failure.
    fn get_exposed_share(&self, failure: &Failure) -> f64 {
        let survival = modes::get_survival_probabilities(failure.phase)[self.mode_index];
        (1.0 - f64::from(survival)) / self.get_mode().severity
    }
}

/// The probabilities that a fault began, and that one ended, just before the job at `index`.
fn compute_hazards(exposure: &Exposure, index: usize) -> (f64, f64) {
    const DAY: f64 = SECONDS_PER_DAY as f64;
    const MIN_GAP_DAYS: f64 = 10.0 / DAY;
    const MAX_GAP_DAYS: f64 = 5.0;
    let gap_days = match index.checked_sub(1) {
        Some(previous) => {
            let gap_seconds = exposure.jobs[index].start - exposure.jobs[previous].start;
            (gap_seconds as f64 / DAY).clamp(MIN_GAP_DAYS, MAX_GAP_DAYS)
        }
        // The fault may be older than the history.
        None => MAX_GAP_DAYS,
    };
    (
        gap_days
            * modes::get_onsets_per_day(exposure.component)
            * compute_recurrence_factor(&exposure.incident_times, exposure.jobs[index].start),
        gap_days / FUSION.fault_lifetime_days,
    )
}
