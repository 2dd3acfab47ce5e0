//! What one node's agent has reported.

use std::collections::BTreeMap;

use nodesleuth_proto::evidence::health::EventSummary;
use nodesleuth_proto::host::short_name;
use nodesleuth_proto::report::{Event, EventKind, UserLimits};
use nodesleuth_proto::text::timestamp;
use nodesleuth_proto::{Time, TimeMap};
use serde::{Deserialize, Serialize};

use super::series::{Bucket, Series};
use super::timeline::Timeline;
use crate::peers::ProfileId;

pub const MAX_FACT_VERSIONS: usize = 16;
const MAX_LIMIT_VERSIONS: usize = 4;
const MAX_SERIES: usize = 96;
/// The capacities of a series that can accuse the node, and of any other.
const FAULT_SERIES_CAPACITY: usize = 120;
const OTHER_SERIES_CAPACITY: usize = 12;
/// Agents report fewer distinct durations of error-free activity than this.
const MAX_ERROR_FREE_RUNS: usize = 8;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SeriesKey {
    pub kind: EventKind,
    pub subject: String,
    pub counter: String,
}

impl SeriesKey {
    pub fn build_summary(&self, total: Bucket, example: Option<&str>) -> EventSummary {
        EventSummary {
            kind: self.kind,
            subject: self.subject.clone(),
            counter: self.counter.clone(),
            count: total.event_count,
            first_at: timestamp(total.first_at),
            last_at: timestamp(total.last_at),
            example: example.map(str::to_owned),
            failed_job: None,
        }
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct NodeRecord {
    /// The node's name up to its first digit, which often identifies its partition.
    #[serde(rename = "stem")]
    pub hostname_prefix: String,
    pub facts: Timeline<ProfileId, MAX_FACT_VERSIONS>,
    pub limits: Timeline<UserLimits, MAX_LIMIT_VERSIONS>,
    /// A lower bound on the time of the latest boot, from reports that `facts` no longer shows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub booted_at: Option<Time>,
    /// Sorted by key.
    pub series: Vec<(SeriesKey, Series)>,
    /// The start and the duration in seconds of each run of error-free activity, sorted by start.
    /// The key is a link, or empty for the node's jobs.
    #[serde(rename = "work")]
    error_free_runs: BTreeMap<String, Vec<(Time, u32)>>,
}

impl NodeRecord {
    pub fn new(host: &str) -> Self {
        let hostname_prefix =
            short_name(host).chars().take_while(|character| !character.is_ascii_digit()).collect();
        Self { hostname_prefix, ..Self::default() }
    }

    pub fn add_event(&mut self, event: &Event, report_end: Time) {
        let [first_at, last_at] = [event.ago.0.max(event.ago.1), event.ago.1]
            .map(|age_seconds| report_end.saturating_sub(age_seconds.into()));
        if event.kind == EventKind::CleanWork {
            let seconds = event.count.try_into().unwrap_or(u32::MAX);
            return self.add_error_free_run(&event.subject, first_at, seconds);
        }
        let (subject, counter) = (event.subject.clone(), event.counter.clone());
        let key = SeriesKey { kind: event.kind, subject, counter };
        let index =
            self.series.binary_search_by(|entry| entry.0.cmp(&key)).unwrap_or_else(|index| {
                self.series.insert(index, (key, Series::default()));
                index
            });
        let capacity =
            if event.kind.is_fault() { FAULT_SERIES_CAPACITY } else { OTHER_SERIES_CAPACITY };
        let bucket = Bucket { first_at, last_at, event_count: event.count, report_count: 1 };
        self.series[index].1.add_bucket(bucket, &event.detail, capacity);
        if self.series.len() > MAX_SERIES {
            self.evict_series();
        }
    }

    pub fn remap_times(&mut self, map_time: TimeMap<'_>) {
        self.facts.remap_times(map_time);
        self.limits.remap_times(map_time);
        self.booted_at = self.booted_at.map(map_time);
        self.series.iter_mut().for_each(|(_, series)| series.remap_times(map_time));
        self.error_free_runs
            .values_mut()
            .flatten()
            .for_each(|(start, _)| *start = map_time(*start));
    }

    /// Routine events go first and fatal errors last, since findings and verdicts need them.
    fn evict_series(&mut self) {
        let get_priority = |&index: &usize| {
            let (SeriesKey { kind, .. }, series) = &self.series[index];
            (
                *kind == EventKind::Fatal,
                kind.is_fault(),
                !kind.is_routine(),
                series.get_last_event_time(),
            )
        };
        let index = (0..self.series.len()).min_by_key(get_priority);
        self.series.remove(index.unwrap_or_default());
    }

    /// Retains the Pareto front: a run that is both older and shorter than another is redundant.
    fn add_error_free_run(&mut self, subject: &str, start: Time, seconds: u32) {
        if self.error_free_runs.len() >= MAX_SERIES && !self.error_free_runs.contains_key(subject) {
            return;
        }
        let runs = self.error_free_runs.entry(subject.to_owned()).or_default();
        if !runs.iter().any(|run| run.0 >= start && run.1 >= seconds) {
            runs.retain(|run| run.0 > start || run.1 > seconds);
            runs.insert(runs.partition_point(|run| run.0 < start), (start, seconds));
            runs.drain(..runs.len().saturating_sub(MAX_ERROR_FREE_RUNS));
        }
    }

    /// Returns the start of the latest run of at least `min_seconds`.
    pub fn find_error_free_run(&self, subject: &str, min_seconds: u32) -> Option<Time> {
        self.error_free_runs.get(subject)?.iter().rfind(|run| run.1 >= min_seconds).map(|run| run.0)
    }

    /// Returns the latest limits that were reported up to `until`.
    pub fn get_limits(&self, until: Time) -> Option<&UserLimits> {
        self.limits.get_entries(until).last().map(|entry| &entry.value)
    }
}
