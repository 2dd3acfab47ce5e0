//! The latest reported versions of one value, in the order in which the reports were made.

use nodesleuth_proto::report::Report;
use nodesleuth_proto::{Time, TimeMap};
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub struct TimelineEntry<T> {
    #[serde(rename = "at")]
    pub reported_at: Time,
    pub stream: u64,
    sequence: u64,
    pub value: T,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Timeline<T, const CAPACITY: usize>(Vec<TimelineEntry<T>>);

impl<T: PartialEq, const CAPACITY: usize> Timeline<T, CAPACITY> {
    pub fn remap_times(&mut self, map_time: TimeMap<'_>) {
        self.0.iter_mut().for_each(|entry| entry.reported_at = map_time(entry.reported_at));
    }

    /// Returns the evicted value, if any. Within one second, the reports of one stream are ordered
    /// by sequence number, and those of two streams by arrival.
    pub fn insert_value(&mut self, report: &Report, value: T) -> Option<T> {
        let Report { to: reported_at, stream, sequence, .. } = *report;
        let is_later = |entry: &TimelineEntry<T>| {
            entry.reported_at > reported_at
                || (entry.reported_at, entry.stream) == (reported_at, stream)
                    && entry.sequence > sequence
        };
        let index = self.0.iter().position(is_later).unwrap_or(self.0.len());
        self.0.reserve_exact(1);
        self.0.insert(index, TimelineEntry { reported_at, stream, sequence, value });
        (self.0.len() > CAPACITY).then(|| {
            // Each restart and each `check` repeats the value, which must not evict a change.
            let duplicate =
                (1..CAPACITY).find(|&index| self.0[index].value == self.0[index - 1].value);
            self.0.remove(duplicate.unwrap_or(0)).value
        })
    }

    pub fn is_full(&self) -> bool {
        self.0.len() == CAPACITY
    }

    /// The entries up to and including `until`, oldest first.
    pub fn get_entries(&self, until: Time) -> &[TimelineEntry<T>] {
        &self.0[..self.0.partition_point(|entry| entry.reported_at <= until)]
    }
}
