//! A scheduler's record that a node was out of service.

use serde::{Deserialize, Serialize};

use crate::Time;

/// Starts the reason of every drain that nodesleuth sets.
pub const OWN_REASON_PREFIX: &str = "nodesleuth:";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum NodeEventKind {
    /// The scheduler lost the node: it stopped responding, or rebooted unexpectedly.
    Crash,
    /// An administrator, a health check or the scheduler removed it from service for a fault.
    Fault,
    /// Maintenance, a requested reboot, power saving, or a node that is not installed yet.
    Planned,
}

/// Two records with the same `cluster`, `node` and `start` describe one event.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct NodeEvent {
    /// One host name, as the scheduler spells it.
    pub node: String,
    /// Empty if unknown.
    #[serde(default)]
    pub cluster: String,
    /// In seconds since 1970, like `end`.
    #[cfg_attr(feature = "openapi", schema(value_type = i64))]
    pub start: Time,
    /// Absent while the event lasts, or if the record has no end.
    #[serde(default)]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<i64>))]
    pub end: Option<Time>,
    pub kind: NodeEventKind,
    #[serde(default)]
    pub reason: String,
    /// The user who set the state. Empty if unknown.
    #[serde(default)]
    pub user: String,
}

impl NodeEvent {
    /// Whether nodesleuth set this drain. It results from a verdict, so it is never evidence.
    pub fn is_own_drain(&self) -> bool {
        self.reason.starts_with(OWN_REASON_PREFIX)
    }

    /// The record as it stood at `time`, or `None` if the event had not started.
    pub fn truncate_at(&self, time: Time) -> Option<Self> {
        let end = self.end.filter(|&end| end <= time);
        (self.start <= time).then(|| Self { end, ..self.clone() })
    }
}
