//! Applies the named policies that limit a verdict. Each is shown to the user when it applies.
//!
//! Detectors limit a signal with [`FaultSignal::apply_guard`]. The guards on users' jobs limit the
//! verdict itself, and `verdict` applies them with [`find_contrast_guard`] and [`find_user_guards`].

use foldhash::{HashMap, HashSet};
use nodesleuth_proto::evidence::Evidence;
use nodesleuth_proto::evidence::guard::{Guard, GuardEvidence};
use nodesleuth_proto::evidence::outcomes::ControlGroup;
use nodesleuth_proto::history::{AttemptId, Symbol};

use crate::contrast::Contrast;
use crate::fusion::exposure::Ablation;
use crate::fusion::modes::FailureMode;
use crate::fusion::{Fault, Fusion};
use crate::outcomes::workload_state::FailurePhase;
use crate::params::{CONTRAST, FUSION, VERDICT};
use crate::signal::{CorrelationGroup, FaultSignal, LogRatio};

pub fn build_guard_evidence(name: Guard, user: Option<&str>) -> Evidence {
    let user = user.filter(|user| !user.is_empty()).map(str::to_owned);
    Evidence::Guard(GuardEvidence::Guard { name, user })
}

impl FaultSignal {
    /// Caps the signal at `max_ratio`, and lists `guard` in its evidence.
    pub fn apply_guard(&mut self, guard: Guard, max_ratio: LogRatio) {
        self.log_likelihood_ratio.0 = self.log_likelihood_ratio.0.min(max_ratio.0);
        self.evidence.push(build_guard_evidence(guard, None));
    }
}

/// [`Guard::NoControls`] or [`Guard::WeakContrast`]: the verdict is at most `suspect`.
#[derive(Debug, Clone, Copy)]
pub struct ContrastGuard {
    pub name: Guard,
    pub max_probability: f64,
}

/// Applies to a fault that rests on outcomes alone, unless its `contrast` convinces by itself.
pub fn find_contrast_guard(
    fusion: &Fusion<'_>,
    fault: &Fault,
    lost_jobs: &[AttemptId],
    contrast: &Contrast,
    get_node_spread: impl FnOnce() -> f64,
) -> Option<ContrastGuard> {
    let signal_group =
        fusion.get_fault_signal(fault).map(|signal| signal.primary.correlation_group);
    let min_probability = match signal_group {
        _ if is_corroborated(fusion, lost_jobs) => return None,
        None => 0.0,
        Some(CorrelationGroup::SchedulerEvents) => {
            FUSION.repeated_crash_odds / (1.0 + FUSION.repeated_crash_odds)
        }
        Some(_) => return None,
    };
    if contrast.control_group == ControlGroup::None {
        let max_probability = CONTRAST.no_controls_probability;
        return Some(ContrastGuard { name: Guard::NoControls, max_probability });
    }
    let mode = fault.posterior.get_mode();
    let log_bayes_factor = contrast.compute_log_bayes_factor(mode.phase_shares, get_node_spread());
    let is_sporadic =
        mode.mode != FailureMode::MultiNode && mode.severity < CONTRAST.sporadic_severity;
    let threshold = match is_sporadic {
        true => CONTRAST.min_sporadic_log_bayes_factor,
        false => CONTRAST.min_log_bayes_factor,
    };
    let log_odds = log_bayes_factor.min(CONTRAST.min_log_bayes_factor) + CONTRAST.prior_log_odds;
    let probability = 1.0 / (1.0 + (-log_odds).exp());
    (log_bayes_factor < threshold).then_some(ContrastGuard {
        name: Guard::WeakContrast,
        max_probability: probability.max(min_probability),
    })
}

/// Whether several users' output, or the scheduler, shows that the cluster ended the jobs.
fn is_corroborated(fusion: &Fusion<'_>, lost_jobs: &[AttemptId]) -> bool {
    let shows_cluster_error = |&&job: &&AttemptId| {
        let failure = fusion.outcomes.get_failure(job);
        failure.is_some_and(|failure| failure.shows_cluster_error())
    };
    let jobs: Vec<_> = lost_jobs.iter().filter(shows_cluster_error).collect();
    let users: HashSet<_> = jobs.iter().map(|&&job| fusion.outcomes.get_trial(job).user).collect();
    users.len() >= CONTRAST.min_corroborating_users
        && jobs.len() as f64 >= CONTRAST.min_corroborating_share * lost_jobs.len() as f64
}

#[derive(Debug, Clone, Copy, Default)]
pub struct UserGuards {
    /// [`Guard::SingleUser`]: without this user's jobs there is no case, or only a suspect's.
    pub single_user: Option<Symbol>,
    /// [`Guard::UserOutputOnly`]: without that user's output, the fault is improbable.
    pub is_output_only: bool,
}

/// The second ablation is expensive, and is needed only if the fault `would_be_bad`.
pub fn find_user_guards(
    fusion: &mut Fusion<'_>,
    fault: &Fault,
    lost_jobs: &[AttemptId],
    would_be_bad: bool,
) -> UserGuards {
    // A signal that is too weak for `bad` must not be raised to it by one user's failures.
    let has_standalone_signal = fault.posterior.is_supported_by_signal_alone();
    let rests_on_signal = fault.posterior.signal_start_index.is_some();
    let min_log_odds = if rests_on_signal && would_be_bad {
        (VERDICT.bad_probability_weak_evidence / (1.0 - VERDICT.bad_probability_weak_evidence)).ln()
    } else {
        VERDICT.no_case_log_odds
    };
    let is_node_failure = |&job: &AttemptId| {
        fusion
            .outcomes
            .get_failure(job)
            .is_some_and(|failure| failure.phase == FailurePhase::NodeFailure)
    };
    let is_exempt =
        has_standalone_signal && (!would_be_bad || lost_jobs.iter().any(is_node_failure));
    let single_user = find_main_user(fusion, lost_jobs).filter(|&user| {
        !is_exempt
            && sum_other_users_support(fault, user) < VERDICT.min_corroboration_log_ratio
            && fusion.compute_ablated_log_odds(fault, Ablation::JobsOfUser(user)) < min_log_odds
    });
    let is_output_only = would_be_bad
        && single_user.is_some_and(|user| {
            fusion.compute_ablated_log_odds(fault, Ablation::OutputOfUser(user)) < 0.0
        });
    UserGuards { single_user, is_output_only }
}

fn sum_other_users_support(fault: &Fault, user: Symbol) -> f64 {
    let posterior = &fault.posterior;
    let jobs = posterior.exposure.jobs.iter().zip(posterior.compute_smoothed_posterior());
    let others = jobs.filter(|(job, presence)| job.user != user && *presence > 0.5);
    others.map(|(job, _)| posterior.get_log_ratio(job)).sum()
}

/// The user with the most of `jobs`; in a tie, the one who reached that count first.
fn find_main_user(fusion: &Fusion<'_>, jobs: &[AttemptId]) -> Option<Symbol> {
    let mut job_counts: HashMap<Symbol, usize> = HashMap::default();
    let (mut main_user, mut max_count) = (None, 0);
    for &job in jobs {
        let user = fusion.outcomes.get_trial(job).user;
        let job_count = job_counts.entry(user).or_default();
        *job_count += 1;
        if *job_count > max_count {
            (main_user, max_count) = (Some(user), *job_count);
        }
    }
    main_user
}
