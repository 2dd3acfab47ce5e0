//! The rules' tunables, with their units. docs/agent.md lists the resulting verdicts.
//!
//! Odds are the posterior odds of a fault, given one issue and no job outcome. A node is a suspect
//! from 1/3, and `bad` from 19.

use nodesleuth_proto::Time;

pub struct HealthParams {
    /// Makes a node `bad` without a failed job.
    pub conclusive_odds: f64,
    /// Makes a node a suspect, and `bad` only with failed jobs.
    pub suspect_odds: f64,
    /// An issue up to these odds is only displayed.
    pub negligible_odds: f64,
    /// The cap on a link's outage that may be part of a shutdown or a boot.
    pub maintenance_odds: f64,
    /// From these odds, `check` reports a problem.
    pub check_problem_odds: f64,
    /// Counters are read every few seconds, and clocks differ by a few more.
    pub time_tolerance_seconds: Time,
    /// A live agent reports at least this often. A repair after a longer silence suspends the
    /// node's issues until its next report.
    pub max_report_gap_seconds: Time,
    /// How many of a node's latest jobs are matched against its events.
    pub max_matched_jobs: usize,
    /// A finding covers the events within this long of the newest report.
    pub finding_window_seconds: Time,
    /// Events and jobs' limits make a finding from this many nodes.
    pub min_finding_nodes: usize,
    /// MUNGE and Kerberos reject credentials at an offset of 300 s.
    pub harmful_clock_offset_seconds: u64,
    /// The nodes that must share a value for it to be the mode of their peer group.
    pub min_mode_nodes: usize,
    pub events: EventParams,
    pub links: LinkParams,
    pub limits: LimitParams,
    pub common_mode: CommonModeParams,
}

pub struct EventParams {
    /// Sites usually replace a cable beyond this many errors in an hour.
    pub cable_errors_per_hour: f64,
    /// A quarter of that is weak evidence.
    pub elevated_cable_errors_per_hour: f64,
    /// The rate of the fastest links at the standard's bit error rate of 1e-12.
    pub max_compliant_errors_per_hour: f64,
    pub flaps_per_hour: f64,
    /// Plugging a cable in, or rebooting its far end, gives one burst. A fault spans this many reports.
    pub min_sustained_reports: u32,
    /// Rates are computed over at least this long.
    pub min_rate_window_seconds: Time,
    /// Errors this soon after an agent's first report may have begun long before.
    pub min_baseline_seconds: Time,
    /// Errors above their threshold in too few reports, or sustained recoverable device errors.
    pub repeated_odds: f64,
    pub cable_burst_odds: f64,
    pub elevated_cable_odds: f64,
    pub two_flaps_odds: f64,
    pub one_flap_odds: f64,
    pub device_error_odds: f64,
    /// For a table that the whole node shares. A job's size causes the other overflows.
    pub overflow_odds: f64,
    /// The error-free activity that clears each kind of event. None clears a fatal error.
    pub cable_recovery_seconds: u32,
    pub flap_recovery_seconds: u32,
    pub overflow_recovery_seconds: u32,
    pub device_recovery_seconds: u32,
    /// A link that is never busy is cleared by this many times as much activity of jobs.
    pub idle_link_recovery_factor: u32,
}

pub struct LinkParams {
    /// A shorter outage may be part of a shutdown.
    pub min_outage_seconds: Time,
    /// A link is slow below this share of the expected rate. The smallest real step, from FDR to
    /// FDR10, is to 71%.
    pub slow_rate_ratio: f64,
    /// Jobs are assumed not to use a link if another is more than this many times as fast.
    pub max_job_link_rate_factor: u64,
    /// Three or more equally slow nodes are outliers only if the mode has this many times as many.
    pub outlier_majority_factor: usize,
    /// For an unused RDMA port that is down on a node with no other, while its peers' are up.
    pub only_port_down_odds: f64,
    pub missing_port_odds: f64,
    /// For an outlying MTU on a node with RDMA.
    pub mtu_odds: f64,
}

pub struct LimitParams {
    /// For a limit below its peers' that no parallel job survives. This and the next are just below
    /// `bad`, since a failed job of a user with little history only doubles them.
    pub critical_odds: f64,
    /// For a limit below its peers' that many parallel jobs do not survive.
    pub too_low_odds: f64,
    /// For a limit that a job reached without failing.
    pub reached_odds: f64,
    /// For a limit that a job reached, given that the job failed. It must stay below `bad`: a user
    /// can cause both at will, and the engine's guard on one user's jobs applies only there.
    pub reached_by_failed_job_odds: f64,
    /// A limit that is too low is conclusive if it outlasts a repair, and this many users' jobs
    /// failed under it before.
    pub min_confirming_users: usize,
    /// A limit accuses a node only if its peers' is this many times as high: a program that
    /// exceeds it would exceed a slightly higher one too.
    pub min_peer_factor: u64,
    /// The default of nproc follows the node's memory, so smaller differences are not displayed.
    pub min_nproc_peer_factor: u64,
    /// RDMA locks every buffer that it sends from. Up to this, memlock is critical.
    pub critical_rdma_memlock_bytes: u64,
    /// Below this, memlock and stack are too low.
    pub min_memory_bytes: u64,
    /// Below these, nofile and nproc are critical and too low.
    pub critical_count: u64,
    pub min_count: u64,
}

pub struct CommonModeParams {
    /// A group has at least this many nodes, and that share of the cluster or of one switch.
    pub min_nodes: usize,
    pub min_node_share: f64,
    /// So many onsets within that window also form a group.
    pub min_simultaneous_nodes: usize,
    pub simultaneous_seconds: Time,
    /// A node stays accused if its odds are more than this many times the group's.
    pub max_member_odds_factor: f64,
    /// Switches are also rebooted on purpose, so `bad` needs a lost job.
    pub max_switch_odds: f64,
    /// A node that is silent for this long may have passed its address on.
    pub address_expiry_seconds: Time,
}

pub const HEALTH: HealthParams = HealthParams {
    conclusive_odds: 60.0,
    suspect_odds: 1.0,
    negligible_odds: 0.01,
    maintenance_odds: 0.02,
    check_problem_odds: 0.25,
    time_tolerance_seconds: 10,
    max_report_gap_seconds: 120,
    max_matched_jobs: 200,
    finding_window_seconds: 86_400,
    min_finding_nodes: 2,
    harmful_clock_offset_seconds: 240,
    min_mode_nodes: 2,
    events: EventParams {
        cable_errors_per_hour: 120.0,
        elevated_cable_errors_per_hour: 30.0,
        max_compliant_errors_per_hour: 1440.0,
        flaps_per_hour: 3.0,
        min_sustained_reports: 3,
        min_rate_window_seconds: 60,
        min_baseline_seconds: 120,
        repeated_odds: 2.0,
        cable_burst_odds: 0.3,
        elevated_cable_odds: 0.02,
        two_flaps_odds: 0.2,
        one_flap_odds: 0.05,
        device_error_odds: 0.4,
        overflow_odds: 0.05,
        cable_recovery_seconds: 1200,
        flap_recovery_seconds: 4800,
        overflow_recovery_seconds: 1200,
        device_recovery_seconds: 9600,
        idle_link_recovery_factor: 8,
    },
    links: LinkParams {
        min_outage_seconds: 15,
        slow_rate_ratio: 0.8,
        max_job_link_rate_factor: 2,
        outlier_majority_factor: 20,
        only_port_down_odds: 5.0,
        missing_port_odds: 2.0,
        mtu_odds: 0.05,
    },
    limits: LimitParams {
        critical_odds: 15.0,
        too_low_odds: 12.0,
        reached_odds: 0.1,
        reached_by_failed_job_odds: 12.0,
        min_confirming_users: 2,
        min_peer_factor: 4,
        min_nproc_peer_factor: 2,
        critical_rdma_memlock_bytes: 64 << 20,
        min_memory_bytes: 1 << 20,
        critical_count: 64,
        min_count: 256,
    },
    common_mode: CommonModeParams {
        min_nodes: 3,
        min_node_share: 0.5,
        min_simultaneous_nodes: 4,
        simultaneous_seconds: 60,
        max_member_odds_factor: 10.0,
        max_switch_odds: 5.0,
        address_expiry_seconds: 120,
    },
};
