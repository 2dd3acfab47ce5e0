//! One attempt at running a job, as any scheduler records it.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::Time;

/// How an attempt ended, so far as the scheduler knows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Completed,
    /// The job ended badly, and the scheduler does not know why.
    Failed,
    /// The job reached its wall-time limit.
    TimedOut,
    /// The job went past another limit, such as memory.
    OverLimit,
    /// A user, an administrator or preemption ended it.
    Cancelled,
    /// It was put back in the queue, and the scheduler does not say why.
    Requeued,
    /// The scheduler could not start it on its nodes.
    LaunchFailed,
    /// The scheduler lost one of its nodes.
    NodeFailed,
    /// It has not ended. `end` is the latest time at which it is known to have been running.
    Running,
}

/// An attempt that ran on at least one node.
///
/// Text is borrowed from the log where it can be, since readers handle millions of records.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct JobRecord<'a> {
    /// Empty when the log does not say.
    #[serde(default)]
    pub cluster: Cow<'a, str>,
    /// The id that hooks see. A requeued job has several attempts under one id.
    pub id: Cow<'a, str>,
    /// The id that users see, where it differs, such as `123_4` for an array task.
    #[serde(default)]
    pub alias: Cow<'a, str>,
    #[serde(default)]
    pub user: Cow<'a, str>,
    #[serde(default)]
    pub name: Cow<'a, str>,
    /// In seconds since 1970, like `end`.
    #[cfg_attr(feature = "openapi", schema(value_type = i64))]
    pub start: Time,
    #[cfg_attr(feature = "openapi", schema(value_type = i64))]
    pub end: Time,
    pub outcome: Outcome,
    #[serde(default)]
    pub exit_code: Option<i32>,
    #[serde(default)]
    pub signal: Option<u8>,
    /// A host list.
    pub nodes: Cow<'a, str>,
    /// The job may also have run on hosts that the log does not name.
    #[serde(default)]
    pub nodes_incomplete: bool,
    /// The node that the scheduler holds responsible.
    #[serde(default)]
    pub failed_node: Option<Cow<'a, str>>,
    /// The partition or queue.
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub partition: Cow<'a, str>,
    /// The wall-time limit. Absent if the job has none, or the log does not record it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_limit_seconds: Option<u32>,
    /// The log shows an interactive session, as from `salloc`, `qsub -I` or `qlogin`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_interactive: bool,
    /// The user and system CPU time that the job used, saturating at 4294967295.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cpu_seconds: Option<u32>,
}

impl JobRecord<'_> {
    /// Returns the record as it was at `time`, without anything that is known only at its end.
    pub fn to_running(&self, time: Time) -> Self {
        Self {
            end: time,
            outcome: Outcome::Running,
            exit_code: None,
            signal: None,
            failed_node: None,
            cpu_seconds: None,
            ..self.clone()
        }
    }

    pub fn into_owned(self) -> JobRecord<'static> {
        let owned = |text: Cow<'_, str>| Cow::Owned(text.into_owned());
        JobRecord {
            cluster: owned(self.cluster),
            id: owned(self.id),
            alias: owned(self.alias),
            user: owned(self.user),
            name: owned(self.name),
            nodes: owned(self.nodes),
            failed_node: self.failed_node.map(owned),
            start: self.start,
            end: self.end,
            outcome: self.outcome,
            exit_code: self.exit_code,
            signal: self.signal,
            nodes_incomplete: self.nodes_incomplete,
            partition: owned(self.partition),
            time_limit_seconds: self.time_limit_seconds,
            is_interactive: self.is_interactive,
            cpu_seconds: self.cpu_seconds,
        }
    }
}
