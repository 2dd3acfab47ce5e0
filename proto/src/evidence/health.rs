//! Evidence from a node's own counters, limits and settings.
//!
//! A node's peers are the nodes with the same hardware and adapter models.

use std::net::IpAddr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::report::{EventKind, Hazard, Lanes, Limits, Resource};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum HealthEvidence {
    /// A counter's increase, or lines of the kernel log.
    NodeEvents(EventSummary),
    LinkDown {
        link: String,
        /// The cable is up, but no subnet manager has configured the port.
        is_unconfigured: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        bond: Option<String>,
        was_used: bool,
        /// The peers on which the link is up, if that is its most common state.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        peer_count: Option<usize>,
    },
    /// An RDMA port that was up is no longer reported.
    PortMissing {
        link: String,
        #[cfg_attr(feature = "openapi", schema(value_type = String))]
        since: Timestamp,
    },
    LinkSlow {
        link: String,
        megabits_per_second: u64,
        expected_megabits_per_second: u64,
        /// The peers at the expected rate. Absent if that is the link's own earlier rate.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        peer_count: Option<usize>,
    },
    LinkMtu {
        link: String,
        mtu_bytes: u32,
        peers: PeerMode,
    },
    /// The other end of a faulty link, from the topology.
    LinkSwitchPort {
        link: String,
        switch: String,
        port: u32,
    },
    /// Counters that are at their maximum, and cannot show further errors.
    SaturatedCounters {
        link: String,
        counters: Vec<String>,
    },
    PcieDegraded {
        device: String,
        current: Lanes,
        maximum: Lanes,
    },
    /// A resource limit of the scheduler's daemon, in bytes or as a count.
    DaemonLimit {
        program: String,
        resource: Resource,
        limit: u64,
        /// Present if the peers' limit is higher.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        peers: Option<PeerMode>,
        is_too_low: bool,
        was_reached: bool,
        /// The latest job that reached the limit and failed.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        failed_job: Option<String>,
    },
    JobMemlock(JobMemlock),
    ProcessLimits {
        process: ProcessRole,
        limits: Limits,
    },
    SettingMismatch {
        name: String,
        value: String,
        peer_value: String,
        peer_count: usize,
    },
    /// Positive if the node's clock is ahead of the collector's.
    ClockOffset {
        offset_seconds: i64,
    },
    ConfigHazard {
        hazard: Hazard,
        names: String,
    },
    /// A source of the agent fails or hangs.
    SourceUnreadable {
        source: String,
    },
    SourcesDenied {
        sources: Vec<String>,
    },
    /// Each network, and the interface that leads to it.
    Routes {
        routes: Vec<(String, String)>,
    },
    /// Other nodes hold this address too.
    SharedAddress {
        #[cfg_attr(feature = "openapi", schema(value_type = String))]
        address: IpAddr,
    },
    /// Many nodes below one switch have the same symptom.
    SwitchSymptom {
        switch: String,
        symptom: Symptom,
        node_count: usize,
        #[cfg_attr(feature = "openapi", schema(value_type = String))]
        since: Timestamp,
    },
    AffectedNodes(NodeList),
    /// The evidence on one of the affected nodes.
    AffectedNodeExample {
        node: String,
        #[cfg_attr(feature = "openapi", schema(no_recursion))]
        evidence: Box<HealthEvidence>,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct EventSummary {
    pub kind: EventKind,
    /// The link or device, `kernel log`, or empty for the whole node.
    pub subject: String,
    pub counter: String,
    pub count: u64,
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub first_at: Timestamp,
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub last_at: Timestamp,
    /// The detail of the latest event, such as its line of the kernel log.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub example: Option<String>,
    /// The latest job that ran during the events and failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failed_job: Option<String>,
}

/// The most common value among a node's peers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct PeerMode {
    pub value: u64,
    pub node_count: usize,
}

/// Jobs get a memlock limit that is too low, although a login or the daemon gets more.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct JobMemlock {
    pub job_bytes: u64,
    /// Present if a login's limit is sufficient.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub login_bytes: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum ProcessRole {
    Daemon,
    LastJob,
    LastLogin,
}

/// The class of a fault that many nodes can have from one cause.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum Symptom {
    DeviceFailure,
    LinkFlap,
    LinkErrors,
    LinkSlow,
    LinkDown,
    PortUnconfigured,
    PortMissing,
    PcieDegraded,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct NodeList {
    pub node_count: usize,
    /// Absent if there are more than 2,000 nodes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hostlist: Option<String>,
}

impl NodeList {
    pub const MAX_NAMED_NODES: usize = 2000;
}

/// What an [`EventKind::Overflow`] overflowed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum KernelTable {
    TcpMemory,
    PacketBacklog,
    ListenQueue,
    Conntrack,
    Neighbour,
}

impl KernelTable {
    pub fn from_counter(subject: &str, counter: &str) -> Self {
        match (subject, counter) {
            ("arp_cache" | "ndisc_cache", _) | (_, "neighbour_table") => Self::Neighbour,
            ("nf_conntrack", _) | (_, "conntrack_table" | "conntrack_allowance_exceeded") => {
                Self::Conntrack
            }
            (_, "TCPAbortOnMemory" | "tcp_memory") => Self::TcpMemory,
            (_, "softnet_dropped") => Self::PacketBacklog,
            _ => Self::ListenQueue,
        }
    }
}

/// A condition that accuses no node. All nodes that have it make one finding.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum SharedCondition {
    DaemonLimitTooLow {
        program: String,
        resource: Resource,
        limit: u64,
    },
    JobMemlockTooLow(JobMemlock),
    /// `resource` is named as in `limits.conf`.
    LimitReached {
        resource: String,
    },
    SlowLinks {
        link: String,
        megabits_per_second: u64,
        expected_megabits_per_second: u64,
    },
    /// If the offset `is_common` among the peers, the collector's clock may be the wrong one.
    ClockOffset {
        is_common: bool,
    },
    Hazard {
        hazard: Hazard,
        names: String,
    },
    Overflow(KernelTable),
}

#[derive(Debug, Clone, PartialEq)]
pub enum HealthPattern {
    SharedCondition {
        condition: SharedCondition,
        remediation: HealthRemediation,
        nodes: NodeList,
    },
    /// So many nodes have the symptom at once that none of them is accused.
    CommonMode {
        symptom: Symptom,
        since: Timestamp,
        nodes: NodeList,
        example: HealthEvidence,
    },
    /// A fault of a host that runs no jobs.
    ServerFault {
        host: String,
        evidence: HealthEvidence,
        remediation: HealthRemediation,
    },
    SharedAddress {
        address: IpAddr,
        nodes: NodeList,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum HealthRemediation {
    ReplaceCable {
        link: String,
    },
    RestoreLink {
        link: String,
    },
    RestoreLinkRate {
        link: String,
    },
    CheckSubnetManager {
        link: String,
    },
    ReloadDriver,
    SetMtu {
        link: String,
        mtu_bytes: u64,
    },
    ResetCounters,
    ReseatAdapter {
        device: String,
    },
    ResetGpus,
    TestDevice,
    InspectSwitch,
    EnlargeTable(KernelTable),
    /// `peer_limit` is present if the peers' limit is sufficient.
    RaiseDaemonLimit {
        program: String,
        resource: Resource,
        peer_limit: Option<u64>,
    },
    RaiseJobMemlock {
        is_daemon_sufficient: bool,
    },
    RaiseReachedLimit {
        resource: String,
    },
    SynchronizeClock,
    RemoveHazard {
        hazard: Hazard,
        names: String,
    },
    ReadAgentLog,
}
