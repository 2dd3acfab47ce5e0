//! What an agent tells the collector. Readers ignore fields that they do not know.

mod event;
mod facts;

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

pub use self::event::{Event, EventKind, IMPOSED, KERNEL_LOG_SUBJECT};
pub use self::facts::{
    BOOT_SECONDS, Facts, Hazard, Lanes, Limits, Link, LinkState, RDMA_SOURCE, Resource, Slot,
    UNLIMITED, UserLimits, matches_any_pattern, split_link_name,
};
use crate::Time;
use crate::note::JobNote;
use crate::probe;

/// Agents `POST` one [`Report`] here as JSON, with their secret as a bearer token.
pub const REPORT_PATH: &str = "/v1/reports";
pub const REPORT_VERSION: u32 = 1;
pub const MAX_REPORT_BYTES: usize = 1 << 20;
pub const MAX_EVENTS: usize = 256;
/// The limit on a node's interfaces. Traffic through further ones has an unknown interface.
pub const MAX_INTERFACES: usize = 64;
/// The longest name, value or detail in facts and events.
pub const MAX_TEXT_BYTES: usize = 256;
/// The most names and values in one node's facts.
pub const MAX_FACT_TEXTS: usize = 4096;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub version: u32,
    pub node: String,
    /// Drawn at random when the agent starts; with `sequence`, it lets a resent report count once.
    pub stream: u64,
    /// Rises by one with each report of the stream. Reports are sent in order.
    pub sequence: u64,
    /// The span that the increases cover.
    pub from: Time,
    pub to: Time,
    /// The agent's clock at this attempt to send, by which the collector corrects the other times.
    pub sent: Time,
    /// Sent first, when it changes, and when the collector asks for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub identity: Option<Identity>,
    /// Sent together with `identity`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub facts: Option<Box<Facts>>,
    /// The time from the node's boot to `to`. Sent with `facts`, except by release 0.1.0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uptime_seconds: Option<u32>,
    /// Sent with `identity`, and when they change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limits: Option<Box<UserLimits>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub events: Vec<Event>,
    /// Every peer with trouble, and the busiest of those without, which show what is healthy.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub peers: Vec<PeerTraffic>,
    /// The names of the local interfaces of `peers`. Release 0.1.0 sends none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub interfaces: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<JobNote>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub probe: Option<probe::ProbeStatus>,
}

impl Report {
    /// Whether it says only that the agent is alive.
    pub fn is_quiet(&self) -> bool {
        let Self { version, stream, sequence, from, to, sent, .. } = *self;
        let node = self.node.clone();
        *self == Self { version, node, stream, sequence, from, to, sent, ..Self::default() }
    }

    /// Whether the facts and events keep to their limits of number and length.
    pub fn is_within_limits(&self) -> bool {
        let facts = || self.facts.iter().flat_map(|facts| facts.texts());
        let events = self.events.iter().flat_map(|one| [&one.subject, &one.counter, &one.detail]);
        let users = self.limits.iter().flat_map(|limits| limits.job.iter().chain(&limits.login));
        let mut texts = facts().chain(events).chain(users.map(|limits| &limits.program));
        self.events.len() <= MAX_EVENTS
            && facts().count() <= MAX_FACT_TEXTS
            && texts.all(|text| text.len() <= MAX_TEXT_BYTES)
    }
}

/// Cuts a text to [`MAX_TEXT_BYTES`].
pub fn clip(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_TEXT_BYTES)].to_owned()
}

/// How other nodes see this one.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Identity {
    /// Without loopback addresses.
    pub addresses: Vec<IpAddr>,
    pub lids: Vec<u32>,
    /// RDMA GIDs, which are written like IPv6 addresses.
    pub gids: Vec<std::net::Ipv6Addr>,
    /// The interfaces that have `addresses`, except those of containers and guests.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub interfaces: Vec<Interface>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Interface {
    pub name: String,
    pub addresses: Vec<IpAddr>,
    /// The RDMA port with the same cable, as in `mlx5_0/1`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rdma_port: Option<String>,
}

/// TCP traffic from this node to one other host, within the report's span.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PeerTraffic {
    pub address: IpAddr,
    /// Segments sent that could be retransmitted: data and SYNs, but no bare acknowledgements.
    #[serde(default)]
    pub segments: u64,
    #[serde(default)]
    pub retransmits: u64,
    /// Established connections that stalled: two or more retransmission time-outs in a row.
    #[serde(default)]
    pub timeouts: u64,
    /// Connects that got no answer at all. A refused connect is an answer.
    #[serde(default)]
    pub unanswered: u64,
    /// An index into [`Report::interfaces`]. Past its end, the interface is unknown.
    #[serde(default, skip_serializing_if = "is_first_index")]
    pub interface: u8,
}

fn is_first_index(index: &u8) -> bool {
    *index == 0
}

/// The collector's answer, once the report is stored.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Receipt {
    /// The collector lacks this node's standing facts, and wants them in the next report.
    pub resend_facts: bool,
    /// The agent's secret or certificate is being retired, and this replaces it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub join: Option<JoinFile>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub probe: Option<probe::Order>,
}

/// The join file, in TOML: all that an agent needs to trust the collector and be let in.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct JoinFile {
    pub secret: String,
    /// The only certificate to trust, in PEM.
    pub certificate: String,
    /// The name that the certificate holds, whichever address reaches the collector.
    pub server_name: String,
}

/// Leaves out the secret.
impl std::fmt::Debug for JoinFile {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "JoinFile for {:?}", self.server_name)
    }
}
