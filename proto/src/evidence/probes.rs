//! Evidence from rounds of probes.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Direction;
use crate::component::Component;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ProbeEvidence {
    /// The latest round in which the paths through a component failed a test.
    ProbeFault {
        component: Component,
        /// A node's interface on that network.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        interface: Option<String>,
        /// The subnet. Absent for the network that the agents report on.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        network: String,
        direction: Direction,
        /// The other ends of the failed paths. For a pair that failed one way, the sender.
        peers: Vec<String>,
        #[cfg_attr(feature = "openapi", schema(value_type = String))]
        at: Timestamp,
        failure: ProbeFailure,
        /// The round's clean paths that do not pass through the component.
        control_path_count: usize,
    },
    /// The results have another explanation, which lowers the odds of the fault.
    ProbeAmbiguity { alternative: ProbeAlternative },
    /// The node's agent stopped reporting without a shutdown.
    SilentAgent { node: String },
    /// One round of a node, whether or not it is a suspect.
    ProbeRound {
        peers: Vec<String>,
        #[cfg_attr(feature = "openapi", schema(value_type = String))]
        at: Timestamp,
        failures: Vec<PeerFailure>,
    },
}

/// A failed test, with counts that are summed over its failed paths.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(tag = "test", rename_all = "snake_case")]
pub enum ProbeFailure {
    /// No connect was accepted or refused.
    Liveness {
        connect_count: u32,
    },
    /// No connect to an open port succeeded.
    Connect {
        connect_count: u32,
        received_datagram_count: u32,
    },
    /// No full-size TCP segment arrived.
    FullSize {
        segment_count: u32,
        segment_bytes: u32,
        received_small_segment_count: u32,
    },
    Burst {
        datagram_count: u32,
        lost_datagram_count: u32,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct PeerFailure {
    pub peers: Vec<String>,
    pub failure: ProbeFailure,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum ProbeAlternative {
    /// A job saturates a healthy link.
    Congestion,
    /// Only some of the node's paths failed, so those paths may be faulty and not the node.
    IndividualPaths,
    /// Another switch, block, ring or torus explains the same paths.
    OtherSwitch,
    /// No neighbour was in the round, so the uplink above the node may be faulty.
    Uplink,
    /// The fault is on a secondary network, which jobs may not use.
    UnusedNetwork,
}

/// A test failed on most paths of a round, and no component explains that.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ProbePattern {
    /// Empty for the network that the agents report on.
    pub network: String,
    pub nodes: Vec<String>,
    pub at: Timestamp,
    pub path_count: usize,
    pub failed_path_count: usize,
    pub failure: ProbeFailure,
}
