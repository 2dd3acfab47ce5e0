//! What the store holds. Readers ignore fields that they do not know.

use std::net::IpAddr;

use nodesleuth_proto::Time;
use nodesleuth_proto::host::IpNet;
use nodesleuth_proto::job::JobRecord;
use nodesleuth_proto::node_event::NodeEvent;
use nodesleuth_proto::note::JobNote;
use nodesleuth_proto::report::Report;
use nodesleuth_proto::topology::Topology;
use serde::{Deserialize, Serialize};

use super::ClockStep;

/// One thing that the collector learns.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Evidence {
    Job(JobRecord<'static>),
    Note(JobNote),
    NodeEvent(NodeEvent),
    Report(Report),
    /// The scheduler's whole list of nodes.
    ComputeNodes(Vec<String>),
    Topology(Topology),
    /// The source addresses behind which each agent counts as a reporter of its own.
    NatGateways(Vec<IpNet>),
    Repair(Repair),
    /// For the ledger, and not for the engine.
    Record(Record),
    Cursor(Cursor),
    Binding(Binding),
    ClockStep(ClockStep),
}

impl Evidence {
    /// Whether it stays in the journal until it expires. The rest passes into checkpoints.
    pub(super) fn lasts(&self) -> bool {
        matches!(self, Self::Job(_) | Self::Note(_) | Self::NodeEvent(_))
    }

    /// For evidence that stands until some with the same key replaces it.
    pub(super) fn key(&self) -> Option<String> {
        Some(match self {
            Self::Job(_)
            | Self::Note(_)
            | Self::NodeEvent(_)
            | Self::Report(_)
            | Self::Binding(_)
            | Self::ClockStep(_) => return None,
            Self::ComputeNodes(_) => "compute nodes".into(),
            Self::NatGateways(_) => "nat gateways".into(),
            Self::Topology(_) => "topology".into(),
            Self::Repair(Repair { name, at }) => format!("repair {at:012} {name}"),
            Self::Record(Record { kind, key, .. }) => format!("record {kind} {key}"),
            Self::Cursor(Cursor { follower, .. }) => format!("cursor {follower}"),
        })
    }
}

/// The evidence on a node or a switch starts afresh.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repair {
    pub name: String,
    pub at: Time,
}

/// Replaces the record of its kind and key or, without a body, removes it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    pub kind: String,
    pub key: String,
    pub body: Option<String>,
}

/// How far a follower has read, in its own terms.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    pub follower: String,
    pub position: String,
}

/// Where a node's agent reports from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Binding {
    pub node: String,
    pub address: IpAddr,
    pub stream: u64,
}

/// What is stored together or not at all.
#[derive(Debug, Default)]
pub struct Change {
    pub evidence: Vec<Evidence>,
    /// Its sender has nothing else to send, so it may wait for others to share a flush with.
    pub can_wait: bool,
    /// It is to fail unless this collector leads, as the intent to page or to drain must.
    pub as_leader: bool,
}

impl From<Evidence> for Change {
    fn from(evidence: Evidence) -> Self {
        Self { evidence: vec![evidence], ..Self::default() }
    }
}
