//! Tunables of the probe detector.

use nodesleuth_proto::Time;

pub struct ProbeParams {
    /// A path with fewer connects, transfers or datagrams than these gives no result in that test.
    pub min_connect_count: u16,
    pub min_transfer_count: u16,
    pub min_datagram_count: u16,
    /// A lossy path loses at least this share of its datagrams, and at least this many.
    pub min_loss_rate: f64,
    pub min_lost_datagram_count: u16,
    /// It also loses this many times the share of the round's background.
    pub min_loss_to_background_ratio: f64,
    /// The quantile of a round's loss rates that is its background.
    pub background_quantile: f64,
    /// A path is clean below this share of the threshold of loss. In between, it gives no result.
    pub clean_loss_fraction: f64,
    /// A job that saturates a healthy link can cause loss rates up to this.
    pub max_congestion_loss_rate: f64,

    /// A component fails or passes in one direction only with at least this many peers.
    pub min_peer_count: usize,
    /// The clean paths that a fault needs as controls. They must also be the majority.
    pub min_control_path_count: usize,
    /// The share of a node's paths that may pass, if it is to have a partial fault.
    pub max_partial_clean_share: f64,
    /// Fewer paths than those among three nodes show nothing about the whole network.
    pub min_common_mode_path_count: usize,
    /// The share of paths that fail in a common-mode fault.
    pub min_common_mode_failure_share: f64,
    /// The independent reporters that a signal needs to avoid the `SingleReporter` guard.
    pub min_reporter_count: usize,

    /// The posterior odds of a component that fails with every peer, while the controls pass.
    pub conclusive_odds: f64,
    /// The odds if a harmless state looks the same, so that `bad` needs a lost job.
    pub probable_odds: f64,
    /// The odds if there is one reporter, or an equally probable alternative.
    pub weak_odds: f64,
    /// A fault that has ended explains its lost jobs only from these odds on.
    pub min_explaining_odds: f64,
    /// A fault may have begun this long before a round first showed it.
    pub max_onset_lead_seconds: Time,
    /// The latest jobs of a component that are searched for those that a fault killed.
    pub max_exposed_job_count: usize,
    /// After more crashes than this, a node's return no longer explains its lost jobs.
    pub max_explained_crash_count: usize,
    /// A node that is down is probed more often than this, so a longer gap separates two crashes.
    pub max_crash_probe_gap_seconds: Time,

    /// The latest rounds, which each assessment replays. Older ones are compacted into the history.
    pub replayed_round_count: usize,
    /// The rounds that are kept for observations: over 8 hours of automatic rounds at their cap.
    pub stored_round_count: usize,
    /// Beyond these limits, the faults that were observed longest ago are dropped.
    pub max_open_pair_count: usize,
    pub max_open_faults_per_component: usize,
    pub max_closed_fault_count: usize,

    /// A failure or a lossy flow is probed only within this long.
    pub max_trigger_age_seconds: Time,
    /// The members of a round that are reserved for control nodes.
    pub min_control_node_count: usize,
    pub max_rounds_per_job: usize,
    /// For each kind of trigger: jobs, flows, silent agents and suspects.
    pub max_candidates_per_trigger: usize,
    /// The latest jobs that are searched for failures, and the nodes searched for controls.
    pub max_searched_count: usize,
}

pub const PROBES: ProbeParams = ProbeParams {
    min_connect_count: 6,
    min_transfer_count: 3,
    min_datagram_count: 160,
    min_loss_rate: 0.015,
    min_lost_datagram_count: 8,
    min_loss_to_background_ratio: 4.0,
    background_quantile: 0.25,
    clean_loss_fraction: 0.5,
    max_congestion_loss_rate: 0.15,

    min_peer_count: 2,
    min_control_path_count: 2,
    max_partial_clean_share: 1.0 / 3.0,
    min_common_mode_path_count: 6,
    min_common_mode_failure_share: 0.5,
    min_reporter_count: 2,

    conclusive_odds: 1e4,
    probable_odds: 2.0,
    weak_odds: 0.5,
    min_explaining_odds: 1.0,
    max_onset_lead_seconds: 3600,
    max_exposed_job_count: 1000,
    max_explained_crash_count: 2,
    max_crash_probe_gap_seconds: 3600,

    replayed_round_count: 256,
    stored_round_count: 2000,
    max_open_pair_count: 10_000,
    max_open_faults_per_component: 16,
    max_closed_fault_count: 2000,

    max_trigger_age_seconds: 600,
    min_control_node_count: 2,
    max_rounds_per_job: 16,
    max_candidates_per_trigger: 64,
    max_searched_count: 4000,
};
