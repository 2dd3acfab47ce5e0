//! Tunables of the model of users' own failures, and of the patterns that are found in them.

use nodesleuth_proto::Time;

use super::SECONDS_PER_DAY;

pub struct OutcomeParams {
    /// A job that fails within this long failed at launch.
    pub launch_seconds: Time,
    /// Each user's jobs are cut into periods, so that a new job costs no pass over older ones.
    pub period_seconds: Time,
    /// Jobs further apart than this in a workload are treated as independent.
    pub dependence_range_jobs: usize,
    /// After a pause of this length, a workload's state is redrawn with probability one half.
    pub state_half_life_seconds: Time,
    /// A job name with fewer uses than this does not identify a workload.
    pub min_name_uses: usize,
    /// A user with more names than this share of jobs gives each job its own name.
    pub unique_name_share: f64,
    /// A longer pause between a user's failures ends a failure streak.
    pub streak_gap_seconds: Time,

    /// How often the faulty node is among those that an output accuses.
    pub output_accusation_accuracy: f32,
    /// How often it is among those that report the error.
    pub output_reporter_accuracy: f32,
    /// How often it is the one that the scheduler records as failed.
    pub scheduler_accuracy: f32,

    /// Outages are detected in windows of three slots of this length.
    pub outage_slot_seconds: Time,
    /// The share of users whose jobs mostly fail within such a window, normally and in an outage.
    pub normal_failing_user_share: f64,
    pub outage_failing_user_share: f64,
    pub min_outage_log_ratio: f64,
    pub min_outage_users: usize,

    /// A black-hole candidate failed this many consecutive single-node jobs of one user.
    pub min_black_hole_streak: usize,
    pub max_black_hole_nodes: usize,
    /// The user's jobs must succeed on this many other nodes meanwhile.
    pub min_black_hole_control_nodes: usize,
}

pub const OUTCOMES: OutcomeParams = OutcomeParams {
    launch_seconds: 180,
    period_seconds: 14 * SECONDS_PER_DAY,
    dependence_range_jobs: 48,
    state_half_life_seconds: 3 * SECONDS_PER_DAY,
    min_name_uses: 2,
    unique_name_share: 0.6,
    streak_gap_seconds: SECONDS_PER_DAY,

    output_accusation_accuracy: 0.55,
    output_reporter_accuracy: 0.25,
    scheduler_accuracy: 0.97,

    outage_slot_seconds: 600,
    normal_failing_user_share: 0.2,
    outage_failing_user_share: 0.75,
    min_outage_log_ratio: 5.0,
    min_outage_users: 3,

    min_black_hole_streak: 8,
    max_black_hole_nodes: 32,
    min_black_hole_control_nodes: 3,
};

pub struct PatternParams {
    /// Patterns cover the jobs that started this long before the newest, up to `max_jobs`.
    pub window_seconds: Time,
    pub max_jobs: usize,
    /// Jobs that were exposed to a fault above these log odds are excluded.
    pub excluded_fault_log_odds: f64,
    /// One user's jobs of one group fail together, so they count as at most this many.
    pub max_job_weight_per_user: f64,
    /// A failure rate is elevated if it exceeds another by this factor, difference and log ratio.
    pub min_rate_factor: f64,
    pub min_rate_difference: f64,
    pub min_rate_log_ratio: f64,
    /// How much better a threshold at some size must fit than a risk that each node adds.
    pub min_size_threshold_log_ratio: f64,
    /// Smaller outages are censored by the model too, but are not reported.
    pub min_outage_failures: usize,
    pub min_program_failures: usize,
}

pub const PATTERNS: PatternParams = PatternParams {
    window_seconds: 30 * SECONDS_PER_DAY,
    max_jobs: 200_000,
    excluded_fault_log_odds: 2.0,
    max_job_weight_per_user: 8.0,
    min_rate_factor: 2.0,
    min_rate_difference: 0.1,
    min_rate_log_ratio: 7.0,
    min_size_threshold_log_ratio: 6.0,
    min_outage_failures: 12,
    min_program_failures: 5,
};
