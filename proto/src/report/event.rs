//! What happened on a node: counters that rose, and lines that its kernel logged.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Event {
    pub kind: EventKind,
    /// The link or device, or nothing for the node as a whole.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub subject: String,
    /// The kernel's name for what was counted.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub counter: String,
    pub count: u64,
    /// When it was first and last seen, in seconds before the report's end.
    pub ago: (u32, u32),
    /// The latest example, such as a line of the log.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub detail: String,
}

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum EventKind {
    /// Damage on the wire, which implicates the cable or one of its ends.
    Cable,
    /// The link went down, or had to be trained again.
    Flap,
    /// A device failed for good, or memory lost data.
    Fatal,
    /// An adapter or its bus had an error that it may have got over.
    DeviceError,
    /// A kernel table or queue was full, and connections or packets were turned away.
    Overflow,
    /// A job used all of the resource named by `counter`. The subject is [`IMPOSED`] if the limit
    /// was the scheduler daemon's, and not one that the user chose.
    AtLimit,
    /// Reports that the agent had to drop. Nothing is known of their time.
    Gap,
    /// Seconds of traffic on the link, or of jobs on the node, since its last fault or the
    /// agent's start. Only this shows that a fault is mended.
    CleanWork,
    /// RDMA traffic or connects were sent again or given up, as a peer's crash also causes.
    Retry,
    /// Packets waited or were dropped for lack of room.
    Congestion,
    /// Errors that hardware corrected, or that arose further up the path.
    Corrected,
    /// TCP trouble on one of several interfaces. The detail is a peer.
    PeerTrouble,
    /// A line of the kernel's log that blames no hardware.
    Notice,
    #[default]
    #[serde(other)]
    Other,
}

pub const IMPOSED: &str = "daemon";
/// The subject of an event that is a line of the kernel's log.
pub const KERNEL_LOG_SUBJECT: &str = "kernel log";

impl EventKind {
    /// Whether it can speak against the node itself.
    pub fn is_fault(self) -> bool {
        matches!(self, Self::Cable | Self::Flap | Self::Fatal | Self::DeviceError)
    }

    /// Busy, healthy nodes have these all the time, so they are reported seldom.
    pub fn is_routine(self) -> bool {
        self >= Self::Retry
    }
}
