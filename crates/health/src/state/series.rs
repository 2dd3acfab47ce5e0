//! One counter's increases on one node over time, in bounded memory.

use std::ops::RangeInclusive;

use nodesleuth_proto::{Time, TimeMap};
use serde::{Deserialize, Serialize};

const SECONDS_PER_MINUTE: Time = 60;
pub const SECONDS_PER_HOUR: Time = 3600;

/// The sum of the events of one or more reports.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bucket {
    #[serde(rename = "first")]
    pub first_at: Time,
    #[serde(rename = "last")]
    pub last_at: Time,
    #[serde(rename = "count")]
    pub event_count: u64,
    #[serde(rename = "reports")]
    pub report_count: u32,
}

impl Bucket {
    pub fn merge_with(self, other: Self) -> Self {
        Self {
            first_at: self.first_at.min(other.first_at),
            last_at: self.last_at.max(other.last_at),
            event_count: self.event_count.saturating_add(other.event_count),
            report_count: self.report_count.saturating_add(other.report_count),
        }
    }

    pub fn overlaps_span(&self, span: &RangeInclusive<Time>) -> bool {
        self.first_at <= *span.end() && *span.start() <= self.last_at
    }
}

/// Buckets for the latest minutes with an increase, and before them for the latest hours. Nothing
/// expires by age, and the order of arrival has no effect.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Series {
    hours: Vec<Bucket>,
    minutes: Vec<Bucket>,
    /// The time and the detail of the latest event.
    #[serde(rename = "example")]
    latest_event: (Time, String),
}

impl Series {
    /// Retains `capacity` minutes and `capacity` hours.
    pub fn add_bucket(&mut self, bucket: Bucket, detail: &str, capacity: usize) {
        if (bucket.last_at, detail) > (self.latest_event.0, &self.latest_event.1) {
            self.latest_event = (bucket.last_at, detail.to_owned());
        }
        insert_bucket(&mut self.minutes, bucket, SECONDS_PER_MINUTE);
        if self.minutes.len() > capacity {
            insert_bucket(&mut self.hours, self.minutes.remove(0), SECONDS_PER_HOUR);
        }
        if self.hours.len() > capacity {
            self.hours.remove(0);
        }
    }

    pub fn remap_times(&mut self, map_time: TimeMap<'_>) {
        self.latest_event.0 = map_time(self.latest_event.0);
        for bucket in self.hours.iter_mut().chain(&mut self.minutes) {
            (bucket.first_at, bucket.last_at) =
                (map_time(bucket.first_at), map_time(bucket.last_at));
        }
    }

    /// Oldest first.
    pub fn list_buckets(&self) -> impl Iterator<Item = Bucket> {
        self.hours.iter().chain(&self.minutes).copied()
    }

    pub fn get_last_event_time(&self) -> Time {
        self.latest_event.0
    }

    /// Returns the latest event's detail, unless that event is later than `until`.
    pub fn get_example(&self, until: Time) -> Option<&str> {
        let (time, detail) = &self.latest_event;
        (*time <= until && !detail.is_empty()).then_some(detail)
    }
}

fn insert_bucket(buckets: &mut Vec<Bucket>, bucket: Bucket, width_seconds: Time) {
    let get_slot = |bucket: &Bucket| bucket.last_at.div_euclid(width_seconds);
    match buckets.binary_search_by_key(&get_slot(&bucket), get_slot) {
        Ok(index) => buckets[index] = buckets[index].merge_with(bucket),
        Err(index) => buckets.insert(index, bucket),
    }
}
