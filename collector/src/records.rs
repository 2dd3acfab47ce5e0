//! What a collector remembers beside evidence: verdicts, faults, actions, alerts and logins.

use jiff::Timestamp;
use nodesleuth_proto::Time;
use nodesleuth_proto::verdict::{Cause, Kind, Verdict};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Something that is kept under a key, in whose order it is listed.
pub trait Keyed {
    fn key(&self) -> String;
}

/// A time for which a suspect had one verdict.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    pub kind: Kind,
    pub name: String,
    pub nodes: Vec<String>,
    pub verdict: Verdict,
    pub cause: Cause,
    pub began: Time,
    pub ended: Option<Time>,
}

impl Keyed for Span {
    fn key(&self) -> String {
        format!("{:012} {} {} {}", self.began, self.kind, self.name, self.verdict)
    }
}

/// One fault of a component that was `bad`. It outlasts the verdict.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Fault {
    pub kind: Kind,
    /// The noun for `kind` in text. For a switch it may be `block`, `ring` or `torus`.
    pub kind_label: String,
    pub name: String,
    pub nodes: Vec<String>,
    pub cause: Cause,
    /// The highest probability that its verdict had.
    pub peak_probability: f64,
    /// Only jobs' outcomes and output showed it: no counter, probe or device state.
    pub is_outcome_only: bool,
    /// The number of earlier faults of this component.
    pub recurrence_count: u32,
    #[schema(value_type = i64)]
    pub began_at: Time,
    /// When a collector found that it was no longer a suspect.
    #[schema(value_type = Option<i64>)]
    pub ended_at: Option<Time>,
    #[schema(value_type = Option<i64>)]
    pub repaired_at: Option<Time>,
}

impl Keyed for Fault {
    fn key(&self) -> String {
        format!("{} {} {:010}", self.kind, self.name, self.recurrence_count)
    }
}

/// An attempt that a [`Fault`] ended. As a record of its own, it is written without the others.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LostJob {
    pub job_id: String,
    pub start: Time,
    pub end: Time,
    pub fault_key: String,
    /// That the fault ended it, if the fault was real.
    pub probability: f64,
}

impl LostJob {
    pub fn format_key(job_id: &str, start: Time) -> String {
        format!("{start:012} {job_id}")
    }
}

impl Keyed for LostJob {
    fn key(&self) -> String {
        Self::format_key(&self.job_id, self.start)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Deed {
    Drain,
    Resume,
    Ack,
    Repaired,
}

impl std::fmt::Display for Deed {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

/// An entry in the log of actions, which holds those that were refused too.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Action {
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    pub action: Deed,
    /// A node, or a suspect's name.
    pub target: String,
    pub who: String,
    pub why: String,
    /// Whether the target is now as was asked.
    pub done: bool,
    pub outcome: String,
}

impl Keyed for Action {
    fn key(&self) -> String {
        format!("{:020} {} {}", self.at.as_nanosecond(), self.action, self.target)
    }
}

/// Someone has a fault in hand, so that it need not page.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Ack {
    /// A node, or a suspect's name.
    pub name: String,
    #[schema(value_type = i64)]
    pub until: Time,
    pub who: String,
    pub why: String,
}

impl Keyed for Ack {
    fn key(&self) -> String {
        self.name.clone()
    }
}

/// A drain of our own.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Drain {
    pub node: String,
    #[schema(value_type = i64)]
    pub at: Time,
    pub who: String,
    /// As given to the scheduler. Under any other reason, the drain is someone else's.
    pub reason: String,
    pub automatic: bool,
    pub stage: Stage,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// Stored before the scheduler is told, so that a crash leaves no drain without an owner.
    Intended,
    Held,
    /// Someone resumed the node or took the drain over, which is not to be undone.
    Lifted,
}

impl Keyed for Drain {
    fn key(&self) -> String {
        self.node.clone()
    }
}

/// What an alert says.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    /// A suspect's kind, or `cap` or `test`.
    pub kind: String,
    pub name: String,
    pub nodes: Vec<String>,
    pub summary: String,
    pub evidence: Vec<String>,
    pub next_step: String,
    pub link: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Alert {
    /// Stays the same while the fault lasts, and is never used for another.
    pub id: String,
    pub raised: Time,
    /// The kind and name that it was raised under.
    pub first: (String, String),
    pub notice: Notice,
    /// When the notice was last brought up to date.
    pub revised: Time,
    pub state: State,
    /// Since when its fault has been gone.
    pub missed: Option<Time>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Firing,
    Acknowledged(Ack),
    Resolved(Time),
}

impl State {
    pub fn word(&self) -> &'static str {
        match self {
            Self::Firing => "firing",
            Self::Acknowledged(_) => "acknowledged",
            Self::Resolved(_) => "resolved",
        }
    }
}

impl Keyed for Alert {
    fn key(&self) -> String {
        self.id.clone()
    }
}

/// What one receiver knows of one alert.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delivery {
    pub alert: String,
    pub receiver: String,
    /// The state and the name that it has accepted. `None` from before a change is sent until it
    /// is accepted, since it can arrive though its answer is lost or the collector dies.
    pub told: Option<(State, String)>,
    /// It may hold an ack, which must be undone when the ack ends.
    pub muted: bool,
}

impl Keyed for Delivery {
    fn key(&self) -> String {
        format!("{} {}", self.alert, self.receiver)
    }
}

/// A browser's session, or a ticket that starts one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Login {
    /// Of its secret, so that a copy of the store lets no one in.
    pub digest: String,
    pub until: Time,
}

impl Keyed for Login {
    fn key(&self) -> String {
        self.digest.clone()
    }
}
