//! Tunables of the comparison with matched controls.

use nodesleuth_proto::Time;

/// How a group's hazard differs from its parent's.
pub struct LevelParams {
    /// The standard deviation, in steps of the hazard grid. A step is about 0.8 in log odds.
    pub deviation_steps: f64,
    /// The probability that the hazard is unrelated to the parent's.
    pub outlier_probability: f64,
    /// The probability that the group's jobs either all fail or all survive.
    pub shared_fate_probability: f64,
}

pub struct ContrastParams {
    /// The log Bayes factor that a verdict of `bad` needs if it rests on outcomes alone.
    pub min_log_bayes_factor: f64,
    /// Below it, the probability is limited to the posterior of this prior.
    pub prior_log_odds: f64,
    /// A fault that kills less than that share of single-node jobs needs this log Bayes factor. In
    /// real logs, a few users' own failures often coincide on one node for an hour.
    pub min_sporadic_log_bayes_factor: f64,
    pub sporadic_severity: f64,
    /// The limit on the probability if no comparable job ran elsewhere.
    pub no_controls_probability: f64,
    /// The lost jobs of this many users need an error of the cluster, from their output or from the
    /// scheduler, before a verdict no longer rests on outcomes alone.
    pub min_corroborating_users: usize,
    /// They must also be this share of the lost jobs.
    pub min_corroborating_share: f64,

    /// A kind within a partition, a user within a kind, and a burst within a user's jobs.
    pub levels: [LevelParams; 3],
    /// The weight of a failure mode's mix of phases when the suspect's own is fitted, in failures.
    pub phase_prior_failures: f32,
    /// A longer pause, in which none of a user's jobs of one kind runs, ends a burst.
    pub burst_gap_seconds: Time,
    /// Concurrent controls may start this long before the suspect's first job, or after its last.
    pub margin_seconds: Time,
    /// A failure with a smaller explained weight from other faults is never attributed to them.
    pub min_other_fault_weight: f32,
    pub max_exposed_jobs: usize,
    /// The limits on controls other than the same users' concurrent jobs.
    pub max_controls_per_kind: usize,
    pub max_controls_per_partition: usize,
    pub max_scanned_jobs: usize,

    /// The standard deviation of healthy nodes' log odds of failure, before the site's own nodes are
    /// counted. It has the weight of `spread_prior_nodes` of them.
    pub prior_node_spread: f64,
    pub spread_prior_nodes: f64,
    pub max_node_spread: f64,
    pub spread_sample_nodes: usize,
    pub spread_sample_jobs: usize,
}

pub const CONTRAST: ContrastParams = ContrastParams {
    min_log_bayes_factor: 5.0,
    prior_log_odds: -3.0,
    min_sporadic_log_bayes_factor: 10.0,
    sporadic_severity: 0.7,
    no_controls_probability: 0.4,
    min_corroborating_users: 2,
    min_corroborating_share: 0.25,

    levels: [
        LevelParams {
            deviation_steps: 1.0,
            outlier_probability: 0.08,
            shared_fate_probability: 0.0,
        },
        LevelParams {
            deviation_steps: 0.7,
            outlier_probability: 0.03,
            shared_fate_probability: 0.0,
        },
        LevelParams {
            deviation_steps: 0.8,
            outlier_probability: 0.02,
            shared_fate_probability: 0.2,
        },
    ],
    phase_prior_failures: 20.0,
    burst_gap_seconds: 2 * 3600,
    margin_seconds: 3600,
    min_other_fault_weight: 0.05,
    max_exposed_jobs: 400,
    max_controls_per_kind: 64,
    max_controls_per_partition: 200,
    max_scanned_jobs: 8000,

    prior_node_spread: 0.3,
    spread_prior_nodes: 8.0,
    max_node_spread: 1.0,
    spread_sample_nodes: 64,
    spread_sample_jobs: 256,
};
