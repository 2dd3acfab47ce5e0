//! The result of a backtest. docs/backtest.md defines each field.

use jiff::Timestamp;
use nodesleuth_proto::node_event::NodeEventKind;
use nodesleuth_proto::verdict::{Cause, Kind};
use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct BacktestReport {
    pub jobs: usize,
    pub nodes: usize,
    /// The ends of the first and the last job.
    pub since: Timestamp,
    pub until: Timestamp,
    pub assessments: usize,
    /// Over the records that were named early.
    pub median_lead_seconds: Option<i64>,
    /// Over those records, with each job once.
    pub saved: JobTotals,
    /// Over all verdicts, with each node and job once.
    pub cost: DrainCost,
    /// Sorted by start.
    pub records: Vec<ScoredRecord>,
    pub excluded_events: ExcludedEvents,
    /// Sorted by `bad_at`.
    pub verdicts: Vec<ScoredVerdict>,
}

#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct JobTotals {
    pub jobs: usize,
    /// The sum of each job's run time times its node count.
    pub node_hours: f64,
}

#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct DrainCost {
    /// The time for which the nodes would have been drained.
    pub node_hours: f64,
    /// Jobs that started on them in that time and completed.
    pub completed_jobs: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RecordResult {
    /// The node was `bad` before the record.
    Early,
    /// It became `bad` only just before the record, or after it.
    Late,
    Missed,
    /// It was missed, and no job had failed on the node in the days before.
    NoFailedJobs,
}

#[derive(Debug, Serialize)]
pub struct ScoredRecord {
    pub node: String,
    pub kind: NodeEventKind,
    pub start: Timestamp,
    pub end: Option<Timestamp>,
    pub reason: String,
    pub result: RecordResult,
    pub bad_at: Option<Timestamp>,
    /// Negative if the verdict came after the record.
    pub lead_seconds: Option<i64>,
    /// The jobs that ended on the node in the days before the record.
    pub jobs_before: usize,
    pub failed_jobs_before: usize,
    /// The failed jobs that started on the node after an early verdict and before the record.
    pub saved: JobTotals,
}

#[derive(Debug, Default, Serialize)]
pub struct ExcludedEvents {
    pub planned: usize,
    pub own_drains: usize,
    pub continuations: usize,
    pub cluster_wide: usize,
    pub outside_history: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum VerdictResult {
    /// A fault record followed it.
    Confirmed,
    /// A fault record came first, or at about the same time. The verdict may rest on it.
    Late,
    Unconfirmed,
}

#[derive(Debug, Serialize)]
pub struct ScoredVerdict {
    pub kind: Kind,
    pub name: String,
    pub nodes: Vec<String>,
    pub cause: Cause,
    pub one_user: bool,
    pub bad_at: Timestamp,
    /// `None` if it still held at the end of the history.
    pub cleared_at: Option<Timestamp>,
    pub result: VerdictResult,
    /// The failures that it rested on at `bad_at`.
    pub lost_jobs: Vec<String>,
    pub max_delay_jobs: usize,
    /// Jobs that started on its nodes while they would have been drained, and failed.
    pub failed_jobs: usize,
    pub cost: DrainCost,
}
