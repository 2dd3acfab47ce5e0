//! Tunables of the TCP loss detector. A loss rate is retransmitted segments per segment sent.

use nodesleuth_proto::Time;

pub struct TcpLossParams {
    /// The approximate time between two reports of a busy node.
    pub report_seconds: Time,
    /// How far a flow's interval may extend beyond the event that it belongs to.
    pub edge_seconds: Time,
    /// A clean flow that is idle for longer than this begins a new interval.
    pub max_idle_seconds: Time,
    /// Traffic below this rate, and below that share of the flow's earlier rate, is idle.
    pub idle_segments_per_second: f64,
    pub idle_traffic_share: f64,
    pub max_intervals_per_flow: usize,
    /// Each episode of an intermittent fault takes two or three intervals.
    pub max_intervals_per_lossy_flow: usize,
    /// Each sender keeps this many lossy flows, and at most as many clean ones.
    pub max_flows_per_sender: usize,
    /// A large cluster divides this many clean flows among its senders.
    pub max_clean_flows: usize,
    pub min_clean_flows_per_sender: usize,

    /// The loss rate of a healthy cluster network.
    pub normal_loss_rate: f64,
    /// Segments per loss event: one lost window is retransmitted whole.
    pub burst_segments: f64,
    /// More traffic than this many bursts adds no certainty about the cause of a loss.
    pub max_effective_bursts: f64,
    /// The log likelihood ratio of one stalled connection or unanswered connect.
    pub stall_log_ratio: f64,
    /// Beyond this log likelihood ratio, in either direction, a flow is lossy or clean.
    pub decisive_log_ratio: f64,
    /// A flow with fewer segments does not count towards the background loss rate.
    pub min_background_segments: u64,

    /// The probability that a node or switch begins to lose packets between two windows.
    pub onset_probability: f64,
    pub pair_onset_probability: f64,
    /// The probability that a fault ends between two windows.
    pub recovery_probability: f64,
    /// The probability that a flow through a faulty component is lossy.
    pub true_positive_rate: f64,
    /// The probability that a flow through no faulty component is lossy.
    pub false_positive_rate: f64,
    /// The limit on one node's evidence about its switch, if other nodes below it have flows.
    pub max_log_ratio_per_node: f64,
    /// Weaker faults give no signal. A weak signal still adds to the evidence of failed jobs.
    pub min_log_odds: f64,
    /// Windows before a run with this log ratio in both directions are not scored.
    pub refutation_log_ratio: f64,
    /// How many of a component's latest jobs are scored first, and if those do not refute a fault.
    pub job_limits: [usize; 2],
    /// Traffic of no known job forms one window across gaps of up to this length.
    pub max_window_gap_seconds: Time,
    /// A fault above this probability explains all the lossy flows through its component.
    pub explaining_probability: f64,
    /// A flow's pair is a candidate only if its sender has at most this many lossy flows at once.
    pub max_concurrent_flows_for_pair: usize,
    /// Further evidence on a fault above this probability does not change its verdict.
    pub decisive_probability: f64,
    /// A node with this many lossy flows that no other fault explains is not rescored.
    pub min_independent_flows: usize,

    /// From this many lossy flows on, their share of all flows is the null hypothesis.
    pub min_incident_flows: usize,
    /// The limit on that share in the screen.
    pub max_screening_share: f64,
    /// Unexplained loss from this share of the nodes is fabric-wide, however few flows each loses.
    pub min_incident_sender_share: f64,

    /// The prior probability of each further episode of an intermittent fault.
    pub recurrence_probability: f64,
    /// An episode needs lossy flows with this many peers in one direction.
    pub min_episode_peers: usize,
    /// Episodes with this loss rate are independent evidence even within one job.
    pub severe_loss_rate: f64,
    /// Episodes belong to one fault across this much clean traffic, or across its hold time.
    pub max_episode_gap_seconds: Time,
    /// The bounds on the clean traffic that clears an intermittent fault.
    pub min_hold_seconds: Time,
    pub max_hold_seconds: Time,

    /// The share of programs that lose packets on a healthy network.
    pub lossy_program_share: f64,
    /// The weight of that prior, in jobs. A program mostly does what it did before.
    pub lossy_program_prior_jobs: f64,
    pub max_lossy_program_probability: f64,
    /// How many earlier jobs of a program are examined.
    pub program_history_jobs: usize,
    /// Programs seldom cause a higher loss rate, since TCP backs off.
    pub max_congestion_loss_rate: f64,
    /// The probability that a congesting program leaves one control flow clean.
    pub clean_control_probability: f64,
    /// Only this many control flows count, as they are not independent.
    pub max_effective_controls: usize,
    /// How many nodes' flows represent a job, or a component's peers.
    pub sampled_node_count: usize,
    /// The uplinks of a switch above more nodes give no controls.
    pub max_leaf_nodes: usize,
    /// How many nodes below an uplink give its controls, and how many more if those are lossy.
    pub uplink_sample_nodes: [usize; 2],
    /// Two windows of outbound loss with clean controls, each above this log ratio, settle a node's
    /// case. Its older windows only date the onset, and reuse those controls.
    pub settling_log_ratio: f64,
    /// Unanswered connects on this many disjoint pairs of nodes are background failures.
    pub min_background_connect_pairs: usize,

    /// The cap of the `SingleReporter` and `NoControls` guards, as posterior odds.
    pub unconfirmed_odds: f64,
    /// The cap of the `Maintenance` guard on a node that has stopped reporting.
    pub node_down_odds: f64,
    pub max_odds: f64,
    /// Windows with clean controls that an unreachable component needs. The first window's controls
    /// may be the last traffic of the job before.
    pub min_controlled_windows: usize,
    /// Where control flows lose this much, connections stall on healthy paths.
    pub stalling_loss_rate: f64,
    /// With this much loss, a job gets no further than connecting to its first node.
    pub blocking_loss_rate: f64,

    /// Patterns cover the loss within this long of the newest report.
    pub pattern_window_seconds: Time,
    pub min_pattern_senders: usize,
    pub max_server_patterns: usize,
    /// This many jobs with only unanswered connects are a pattern, and count against no node.
    pub min_blocked_jobs: usize,
}

pub const TCP_LOSS: TcpLossParams = TcpLossParams {
    report_seconds: 15,
    edge_seconds: 60,
    max_idle_seconds: 120,
    idle_segments_per_second: 10.0,
    idle_traffic_share: 0.05,
    max_intervals_per_flow: 5,
    max_intervals_per_lossy_flow: 24,
    max_flows_per_sender: 96,
    max_clean_flows: 3_200_000,
    min_clean_flows_per_sender: 32,

    normal_loss_rate: 0.002,
    burst_segments: 2.5,
    max_effective_bursts: 2000.0,
    stall_log_ratio: 5.0,
    decisive_log_ratio: 2.3,
    min_background_segments: 100,

    onset_probability: 1.5e-4,
    pair_onset_probability: 2e-5,
    recovery_probability: 0.02,
    true_positive_rate: 0.97,
    false_positive_rate: 0.003,
    max_log_ratio_per_node: 6.0,
    min_log_odds: -6.5,
    refutation_log_ratio: -8.0,
    job_limits: [4, 48],
    max_window_gap_seconds: 300,
    explaining_probability: 0.25,
    max_concurrent_flows_for_pair: 3,
    decisive_probability: 0.99,
    min_independent_flows: 16,

    min_incident_flows: 128,
    max_screening_share: 0.4,
    min_incident_sender_share: 0.25,

    recurrence_probability: 0.05,
    min_episode_peers: 2,
    severe_loss_rate: 0.12,
    max_episode_gap_seconds: 3600,
    min_hold_seconds: 300,
    max_hold_seconds: 86_400,

    lossy_program_share: 0.15,
    lossy_program_prior_jobs: 0.02,
    max_lossy_program_probability: 0.95,
    program_history_jobs: 4,
    max_congestion_loss_rate: 0.06,
    clean_control_probability: 0.1,
    max_effective_controls: 5,
    sampled_node_count: 4,
    max_leaf_nodes: 128,
    uplink_sample_nodes: [3, 9],
    settling_log_ratio: 15.0,
    min_background_connect_pairs: 3,

    unconfirmed_odds: 0.1,
    node_down_odds: 1.0,
    max_odds: 1e12,
    min_controlled_windows: 2,
    stalling_loss_rate: 0.1,
    blocking_loss_rate: 0.4,

    pattern_window_seconds: 3600,
    min_pattern_senders: 3,
    max_server_patterns: 8,
    min_blocked_jobs: 2,
};
