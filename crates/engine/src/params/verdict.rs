//! The thresholds of `bad` and `suspect`.

pub struct VerdictParams {
    /// The peak probability that makes a component `bad`.
    pub bad_probability: f64,
    /// The same for cases that mislead more often than their odds say: detectors' signals, which
    /// are rescored with every report; a fault of low severity; a pair, which is one of very many;
    /// and one user's jobs, which may differ in ways that the record does not show.
    pub bad_probability_weak_evidence: f64,
    /// A verdict of `bad` holds after its peak only while the probability is at least this.
    pub min_bad_probability: f64,
    /// A fault that kills less than this share of its jobs is weak evidence.
    pub low_severity: f64,
    /// Unless output names hosts, `bad` needs the alternatives together to be less probable than
    /// this. Outcomes alone can favour a neighbour for days.
    pub max_alternative_probability: f64,
    pub suspect_probability: f64,
    /// A group must be more certain than a node, since draining it costs more.
    pub bad_group_probability: f64,
    pub max_bad_group_nodes: usize,
    pub max_group_nodes: usize,
    /// A node joins a group unless the leading node is this many times as probable.
    pub max_group_probability_ratio: f64,
    /// Nodes form a group only if the leading one has less than this share of their probability.
    pub max_group_leader_share: f64,
    /// Below these log odds, the evidence that remains after an ablation makes no case.
    pub no_case_log_odds: f64,
    /// The log ratio from other users' jobs that lifts the `SingleUser` guard.
    pub min_corroboration_log_ratio: f64,
    /// One user's jobs failing on this many nodes, and no one else's, points at the program.
    pub single_user_node_count: usize,
    /// So does this smaller count, if it is at least that share of the nodes that the user used.
    pub single_user_min_node_count: usize,
    pub single_user_min_node_share: f64,
    /// No probability above this is reported, since the model is an approximation.
    pub max_reported_probability: f64,
}

pub const VERDICT: VerdictParams = VerdictParams {
    bad_probability: 0.86,
    bad_probability_weak_evidence: 0.95,
    min_bad_probability: 0.75,
    low_severity: 0.3,
    max_alternative_probability: 0.04,
    suspect_probability: 0.25,
    bad_group_probability: 0.99,
    max_bad_group_nodes: 8,
    max_group_nodes: 128,
    max_group_probability_ratio: 20.0,
    max_group_leader_share: 0.75,
    no_case_log_odds: -3.0,
    min_corroboration_log_ratio: 4.0,
    single_user_node_count: 9,
    single_user_min_node_count: 4,
    single_user_min_node_share: 0.15,
    max_reported_probability: 0.999,
};
