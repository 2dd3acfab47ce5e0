//! Matches a replay's verdicts with the site's fault records, and counts savings and costs.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use nodesleuth_engine::{Engine, IndexedNodeEvent};
use nodesleuth_proto::Time;
use nodesleuth_proto::history::{AttemptId, NodeId};
use nodesleuth_proto::job::Outcome;
use nodesleuth_proto::node_event::NodeEventKind;

use super::is_failure;
use super::replay::Replay;
use super::report::*;
use super::verdicts::{MAX_GAP_SECONDS, VerdictSpan};
use crate::text::timestamp;

/// The period before a record in which its node's failed jobs are counted.
pub const LOOKBACK_SECONDS: Time = 3 * 86_400;
/// A verdict must precede a record by this much, since the failure that made the scheduler write
/// the record may also have completed the verdict.
const MIN_LEAD_SECONDS: Time = 60;
/// Slurm records a crash only after `SlurmdTimeout`, by default 300 s.
const MIN_CRASH_LEAD_SECONDS: Time = 600;
const SECONDS_PER_HOUR: f64 = 3600.0;

#[derive(Clone, Copy)]
struct FaultRecord<'a> {
    node: NodeId,
    event: &'a IndexedNodeEvent,
}

/// The indexes of the record that confirms a verdict, and of those that preceded it.
#[derive(Default)]
struct RecordMatches {
    confirming: Option<usize>,
    preceding: Vec<usize>,
}

impl FaultRecord<'_> {
    /// The latest time at which a verdict or a failure counts as before the record.
    fn get_deadline(self) -> Time {
        let is_crash = self.event.kind == NodeEventKind::Crash;
        self.event.start - if is_crash { MIN_CRASH_LEAD_SECONDS } else { MIN_LEAD_SECONDS }
    }

    fn confirms_verdict(self, span: &VerdictSpan) -> bool {
        span.start <= self.get_deadline() && self.event.start <= span.get_expiry_time()
    }

    /// Whether the verdict came too late for this record, and concerns the same fault.
    fn precedes_verdict(self, span: &VerdictSpan) -> bool {
        let IndexedNodeEvent { start, end, .. } = *self.event;
        let is_same_fault = span.suspect.since.as_second() <= start
            && span.start <= end.unwrap_or(start) + MAX_GAP_SECONDS;
        span.start > self.get_deadline() && (is_same_fault || span.start <= end.unwrap_or(start))
    }
}

pub fn score_replay(replay: &Replay<'_>) -> BacktestReport {
    let (engine, spans) = (&replay.engine, &replay.verdicts.spans);
    let attempts = engine.get_history().attempts();
    let ends = || attempts.iter().map(|attempt| attempt.end);
    let (since, until) = (ends().min().unwrap_or(0), ends().max().unwrap_or(0));
    let (records, excluded_events) = select_records(engine, since..until + MAX_GAP_SECONDS);

    let mut record_verdicts = vec![None; records.len()];
    let (mut verdicts, mut drains) = (Vec::new(), Vec::new());
    for span in spans {
        let matches = match_records(&records, span);
        // Spans are sorted by start, so each record keeps its earliest verdict.
        for &index in matches.preceding.iter().chain(&matches.confirming) {
            record_verdicts[index].get_or_insert(span.start);
        }
        let held_until = span.end.unwrap_or(until);
        let get_event = |&index: &usize| records[index].event;
        let confirming_event = matches.confirming.as_ref().map(get_event);
        let (result, period) = match (confirming_event, matches.preceding.last().map(get_event)) {
            (Some(event), _) => (VerdictResult::Confirmed, span.start..event.start),
            // The site's own outage costs nothing more.
            (None, Some(event)) => {
                (VerdictResult::Late, span.start.max(event.end.unwrap_or(held_until))..held_until)
            }
            (None, None) => (VerdictResult::Unconfirmed, span.start..held_until),
        };
        let own_drains: Vec<_> = span.nodes.iter().map(|&node| (node, period.clone())).collect();
        verdicts.push(build_verdict(engine, span, result, own_drains.clone()));
        drains.extend(own_drains);
    }

    let (mut scored_records, mut saved_jobs) = (Vec::new(), BTreeSet::new());
    for (&record, bad_at) in records.iter().zip(record_verdicts) {
        let (scored, jobs) = build_record(engine, record, bad_at);
        scored_records.push(scored);
        saved_jobs.extend(jobs);
    }
    scored_records.sort_by(|left, right| (left.start, &left.node).cmp(&(right.start, &right.node)));
    let early_records = scored_records.iter().filter(|record| record.result == RecordResult::Early);
    let mut lead_times: Vec<_> = early_records.filter_map(|record| record.lead_seconds).collect();
    lead_times.sort_unstable();
    let nodes = 0..engine.get_history().node_count() as NodeId;
    BacktestReport {
        jobs: attempts.len(),
        nodes: nodes.filter(|&node| !engine.get_node_jobs(node).is_empty()).count(),
        since: timestamp(since),
        until: timestamp(until),
        assessments: replay.assessment_count,
        median_lead_seconds: lead_times.get(lead_times.len().saturating_sub(1) / 2).copied(),
        saved: sum_jobs(engine, &saved_jobs),
        cost: compute_cost(engine, drains).0,
        records: scored_records,
        excluded_events,
        verdicts,
    }
}

/// Returns the fault records that start in `period`, sorted by node id and then by start.
fn select_records(engine: &Engine, period: Range<Time>) -> (Vec<FaultRecord<'_>>, ExcludedEvents) {
    let (mut records, mut excluded) = (Vec::new(), ExcludedEvents::default());
    for (node, event) in engine.list_node_events() {
        match event {
            _ if !period.contains(&event.start) => excluded.outside_history += 1,
            _ if event.is_evidence() => records.push(FaultRecord { node, event }),
            IndexedNodeEvent { is_own_drain: true, .. } => excluded.own_drains += 1,
            IndexedNodeEvent { kind: NodeEventKind::Planned, .. } => excluded.planned += 1,
            IndexedNodeEvent { is_continuation: true, .. } => excluded.continuations += 1,
            _ => excluded.cluster_wide += 1,
        }
    }
    (records, excluded)
}

fn match_records(records: &[FaultRecord<'_>], span: &VerdictSpan) -> RecordMatches {
    let indexes = span.list_accused_nodes().iter().flat_map(|&node| {
        records.partition_point(|it| it.node < node)..records.partition_point(|it| it.node <= node)
    });
    let confirming = indexes.clone().filter(|&index| records[index].confirms_verdict(span));
    RecordMatches {
        confirming: confirming.min_by_key(|&index| records[index].event.start),
        preceding: indexes.filter(|&index| records[index].precedes_verdict(span)).collect(),
    }
}

/// Also returns the saved jobs.
fn build_record(
    engine: &Engine,
    record: FaultRecord<'_>,
    bad_at: Option<Time>,
) -> (ScoredRecord, BTreeSet<AttemptId>) {
    let (history, FaultRecord { node, event }) = (engine.get_history(), record);
    let has_failed = |&job: &AttemptId| is_failure(history.attempt(job).outcome);
    let lookback = event.start - LOOKBACK_SECONDS..=record.get_deadline();
    let earlier_jobs = get_started_jobs(engine, node, Time::MIN..event.start).iter().copied();
    let recent_jobs = earlier_jobs.filter(|&job| lookback.contains(&history.attempt(job).end));
    let failed_jobs_before = recent_jobs.clone().filter(has_failed).count();
    let early_at = bad_at.filter(|&time| time <= record.get_deadline());
    let avoided_jobs = get_started_jobs(engine, node, early_at.unwrap_or(event.start)..event.start);
    let saved_jobs = avoided_jobs.iter().copied().filter(has_failed).collect();
    let scored = ScoredRecord {
        node: history.node_name(node).to_owned(),
        kind: event.kind,
        start: timestamp(event.start),
        end: event.end.map(timestamp),
        reason: event.reason.to_string(),
        result: match (early_at, bad_at, failed_jobs_before) {
            (Some(_), ..) => RecordResult::Early,
            (_, Some(_), _) => RecordResult::Late,
            (.., 0) => RecordResult::NoFailedJobs,
            _ => RecordResult::Missed,
        },
        bad_at: bad_at.map(timestamp),
        lead_seconds: bad_at.map(|time| event.start - time),
        jobs_before: recent_jobs.count(),
        failed_jobs_before,
        saved: sum_jobs(engine, &saved_jobs),
    };
    (scored, saved_jobs)
}

fn build_verdict(
    engine: &Engine,
    span: &VerdictSpan,
    result: VerdictResult,
    drains: Vec<(NodeId, Range<Time>)>,
) -> ScoredVerdict {
    let (cost, failed_jobs) = compute_cost(engine, drains);
    let suspect = span.suspect.clone();
    ScoredVerdict {
        kind: suspect.kind,
        name: suspect.name,
        nodes: suspect.nodes,
        cause: suspect.cause,
        one_user: suspect.one_user,
        bad_at: timestamp(span.start),
        cleared_at: span.end.map(timestamp),
        result,
        lost_jobs: suspect.jobs,
        max_delay_jobs: span.max_delay_jobs,
        failed_jobs,
        cost,
    }
}

/// `drains` may overlap. Also returns the number of failed jobs that started during them.
fn compute_cost(engine: &Engine, mut drains: Vec<(NodeId, Range<Time>)>) -> (DrainCost, usize) {
    drains.sort_by_key(|(_, period)| period.start);
    let (mut seconds, mut jobs, mut drain_ends) = (0, BTreeSet::new(), BTreeMap::new());
    for (node, period) in drains {
        let counted_until = drain_ends.entry(node).or_insert(Time::MIN);
        seconds += (period.end - period.start.max(*counted_until)).max(0);
        *counted_until = period.end.max(*counted_until);
        jobs.extend(get_started_jobs(engine, node, period));
    }
    let outcomes = jobs.iter().map(|&job| engine.get_history().attempt(job).outcome);
    let completed_jobs = outcomes.clone().filter(|&outcome| outcome == Outcome::Completed).count();
    let cost = DrainCost { node_hours: seconds as f64 / SECONDS_PER_HOUR, completed_jobs };
    (cost, outcomes.filter(|&outcome| is_failure(outcome)).count())
}

/// The node's jobs that started strictly inside `period`. One that started in the second of a
/// verdict may be the job that completed it.
fn get_started_jobs(engine: &Engine, node: NodeId, period: Range<Time>) -> &[AttemptId] {
    let get_start = |&job: &AttemptId| engine.get_history().attempt(job).start;
    let jobs = engine.get_node_jobs(node);
    let jobs = &jobs[..jobs.partition_point(|job| get_start(job) < period.end)];
    &jobs[jobs.partition_point(|job| get_start(job) <= period.start)..]
}

fn sum_jobs(engine: &Engine, jobs: &BTreeSet<AttemptId>) -> JobTotals {
    let get_node_seconds = |&job: &AttemptId| {
        let attempt = engine.get_history().attempt(job);
        (attempt.end - attempt.start) * engine.get_job_nodes(job).len() as Time
    };
    let node_seconds: Time = jobs.iter().map(get_node_seconds).sum();
    JobTotals { jobs: jobs.len(), node_hours: node_seconds as f64 / SECONDS_PER_HOUR }
}
