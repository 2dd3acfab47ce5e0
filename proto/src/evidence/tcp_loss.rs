//! Evidence from TCP counters by peer.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Direction;
use crate::component::Component;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum TcpLossEvidence {
    /// The lossy flows through a component.
    TcpLoss {
        component: Component,
        direction: Direction,
        senders: Vec<String>,
        receivers: Vec<String>,
        counters: TcpCounters,
        #[cfg_attr(feature = "openapi", schema(value_type = String))]
        since: Timestamp,
    },
    /// The component's flows, beside its peers' other flows at the same time.
    TcpFlowComparison {
        lossy_flow_count: usize,
        flow_count: usize,
        job_count: usize,
        /// The highest share of segments that those other flows retransmitted.
        control_loss_rate: f64,
    },
    /// All of a node's lossy flows use one of its interfaces.
    TcpLossInterface {
        device: String,
        /// The node's clean flows through other interfaces at the same time.
        other_clean_flow_count: usize,
    },
    /// The loss is intermittent.
    TcpLossEpisodes {
        /// Of the episodes that the stored flows still cover.
        episode_count: usize,
        #[cfg_attr(feature = "openapi", schema(value_type = String))]
        last_observed_at: Timestamp,
        /// The clean traffic after the last episode that clears the fault.
        hold_seconds: i64,
    },
    /// The node's agent stopped reporting when the loss began.
    TcpPeerNotReporting { node: String },
    /// A node's latest traffic in one direction, whether or not it is lossy.
    TcpTraffic {
        direction: Direction,
        peer_count: usize,
        counters: TcpCounters,
        lossy_peers: Vec<String>,
    },
}

/// Sums over several flows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct TcpCounters {
    pub segment_count: u64,
    pub retransmit_count: u64,
    /// Established connections with two or more retransmission timeouts in a row.
    pub timeout_count: u64,
    pub unanswered_connect_count: u64,
}

#[derive(Debug, Clone, PartialEq)]
pub enum TcpLossPattern {
    /// Loss between compute nodes that no component explains.
    WidespreadLoss { senders: Vec<String>, counters: TcpCounters, last_observed_at: Timestamp },
    /// Since the last job whose nodes exchanged data, jobs have had unanswered connects.
    BlockedConnects { receivers: Vec<String>, job_count: usize, since: Timestamp },
    /// Loss towards a host that is not a compute node. `server` is a name or an address.
    LossyServer { server: String, sender_count: usize, counters: TcpCounters },
}
