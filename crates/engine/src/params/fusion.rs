//! Priors, and the thresholds of the search for faults.

use nodesleuth_proto::Time;

use super::SECONDS_PER_DAY;

pub struct FusionParams {
    /// Fault onsets per component and day.
    pub node_onsets_per_day: f64,
    pub pair_onsets_per_day: f64,
    pub switch_onsets_per_day: f64,
    pub confounder_onsets_per_day: f64,
    /// For this long after a crash, a drain or a repair, a node's onset rate is multiplied by that
    /// factor. In the InfiniteHBD trace, 26% of faults recur within a week, against 3% by chance.
    pub recurrence_seconds: Time,
    pub recurrence_factor: f64,
    /// The odds of a fault after two crashes within that time, which make a node a suspect.
    pub repeated_crash_odds: f64,
    /// The mean duration of a fault on a component that stays in use.
    pub fault_lifetime_days: f64,
    /// The odds of a fault before a detector's signal: a node's onsets in twenty days.
    pub signal_prior_odds: f64,
    /// A fault rests on its signal if that gives at least this share of its probability.
    pub min_signal_share: f64,
    /// From these posterior odds, a signal makes a suspect without any failed job.
    pub standalone_signal_odds: f64,

    /// The peak probability holds until the probability that there ever was a fault falls below
    /// this, so that a verdict does not flap.
    pub hold_fault_probability: f64,
    /// It also ends when the probability that the fault is still active falls below this.
    pub hold_active_probability: f64,

    /// A hang may have ended after the last job at which it was at least this probable.
    pub min_hang_presence: f64,
    /// The limit on the likelihood ratio of one overdue job for a hang that is still active.
    pub max_overdue_ratio: f64,

    /// Components below these log odds, with no other fault assumed, are not candidates.
    pub candidate_log_odds: f64,
    /// A fault below these log odds explains no failure.
    pub acceptance_log_odds: f64,
    /// Candidates that missed acceptance by at most this are rescored in the next round.
    pub rescoring_margin_log_odds: f64,
    /// Above these log odds, the onset and end of a fault that may have ended are re-estimated.
    pub reestimation_log_odds: f64,
    pub max_faults_per_component: usize,
    /// The limit on faults that rest on job outcomes alone, which cost the most. Reaching it is reported.
    pub max_outcome_faults: usize,
    /// The log odds that a set of black-hole nodes needs jointly.
    pub joint_acceptance_log_odds: f64,
    /// The explained weight that such a node is assumed to give: it kills nine jobs in ten.
    pub black_hole_explained_weight: f32,
    /// The explained weight of a job whose cause is known, which no other fault can outweigh.
    pub full_explained_weight: f32,

    /// An alternative this far below a fault's log odds takes no probability from it.
    pub alternative_margin_log_odds: f64,
    /// The share of a fault's support that an alternative may lack, beyond that margin.
    pub alternative_support_slack: f64,
    pub max_alternatives: usize,

    /// Multiplies the odds that a fault ended a job if a signal showed the fault, since outcomes
    /// alone understate its severity.
    pub signal_attribution_factor: f64,
    /// The same for a firewall, a small MTU or a dead node, which hardly a parallel job survives.
    pub blocking_attribution_factor: f64,
    /// The weight of a mode's nominal mix of phases when a fault's own mix is fitted, in kills.
    pub phase_prior_kills: f64,

    /// The latest jobs of a node or pair that are scored first.
    pub initial_job_count: usize,
    /// A busy component's jobs are scored for at least this long back.
    pub min_window_days: f64,
    pub max_job_count: usize,
    /// Running jobs that die within this long of each other died of one event.
    pub same_event_seconds: Time,
    /// For each time that a failure's event, streak or job was counted already, the square root of
    /// its likelihood ratio is taken this often.
    pub square_roots_per_repeat: i32,
    /// A failure of a job on at most this many nodes is local if, among the failures within that
    /// radius in the order of time, that many had the same nodes.
    pub max_local_failure_nodes: usize,
    pub local_failure_radius: usize,
    pub min_local_failures: usize,
    /// The weight of a mode's nominal severity when a fault's severity is fitted, in jobs.
    pub severity_prior_jobs: f64,
    pub max_severity: f64,
}

pub const FUSION: FusionParams = FusionParams {
    node_onsets_per_day: 5e-4,
    pair_onsets_per_day: 4e-7,
    switch_onsets_per_day: 5e-4,
    confounder_onsets_per_day: 1e-3,
    recurrence_seconds: 7 * SECONDS_PER_DAY,
    recurrence_factor: 9.0,
    repeated_crash_odds: 0.4,
    fault_lifetime_days: 40.0,
    signal_prior_odds: 0.01,
    min_signal_share: 0.3,
    standalone_signal_odds: 1.0,

    hold_fault_probability: 0.65,
    hold_active_probability: 0.25,

    min_hang_presence: 0.9,
    max_overdue_ratio: 10.0,

    candidate_log_odds: -4.0,
    acceptance_log_odds: -1.5,
    rescoring_margin_log_odds: 1.0,
    reestimation_log_odds: 5.0,
    max_faults_per_component: 3,
    max_outcome_faults: 2000,
    joint_acceptance_log_odds: 10.0,
    black_hole_explained_weight: 9.0,
    full_explained_weight: 100.0,

    alternative_margin_log_odds: 9.0,
    alternative_support_slack: 0.1,
    max_alternatives: 160,

    signal_attribution_factor: 5.7,
    blocking_attribution_factor: 49.0,
    phase_prior_kills: 1.0,

    initial_job_count: 320,
    min_window_days: 3.0,
    max_job_count: 20_480,
    same_event_seconds: 60,
    square_roots_per_repeat: 2,
    max_local_failure_nodes: 2,
    local_failure_radius: 10,
    min_local_failures: 6,
    severity_prior_jobs: 10.0,
    max_severity: 0.98,
};
