//! What a job's output and processes add to the scheduler's record.

use serde::{Deserialize, Serialize};

use crate::Time;

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum FailureClass {
    Network,
    Launch,
    Node,
    Limits,
    Application,
    Resources,
    Cancelled,
    #[default]
    #[serde(other)]
    None,
}

impl FailureClass {
    /// Whether such a failure is the cluster's doing, and not the job's own.
    pub fn is_the_clusters(self) -> bool {
        matches!(self, Self::Network | Self::Launch | Self::Node | Self::Limits)
    }
}

impl std::fmt::Display for FailureClass {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

/// What a job's output says of its end.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct Diagnosis {
    pub class: FailureClass,
    /// The class rests only on messages that any dying process causes, such as a reset connection.
    pub weak: bool,
    /// The deciding message is a missing, full or read-only path, which the job or a mount on its
    /// node can cause. It implies `weak`.
    #[serde(rename = "file_error", skip_serializing_if = "std::ops::Not::not")]
    pub is_file_error: bool,
    /// Hosts that the output accuses: names, or else addresses and instance ids as printed.
    pub suspects: Vec<String>,
    /// Hosts that saw or suffered the failure.
    pub reporters: Vec<String>,
    /// InfiniBand LIDs of far ends that the output itself could not turn into hosts.
    pub lids: Vec<u32>,
    /// The few lines that decided the class.
    pub lines: Vec<String>,
}

/// Facts about one attempt from outside the scheduler. Several notes on one attempt add up.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct JobNote {
    /// As in [`crate::job::JobRecord::id`].
    pub job: String,
    /// A moment in or just after the attempt. Without it, the note is about the last attempt.
    pub at: Option<Time>,
    /// The job's hosts, where accounting lacks them.
    pub hosts: Vec<String>,
    pub output: Option<Diagnosis>,
    /// `output` is from a file that earlier attempts of the job may have written to. It is ignored
    /// if there were any.
    #[serde(rename = "cumulative", skip_serializing_if = "std::ops::Not::not")]
    pub is_cumulative: bool,
    /// The MPI library, such as `Open MPI`.
    pub library: Option<String>,
    pub launcher: Option<String>,
}
