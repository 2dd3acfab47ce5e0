//! The loss rate of the whole network over time.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use nodesleuth_proto::{Time, TimeMap};
use serde::{Deserialize, Serialize};

use super::counts::FlowCounts;
use crate::params::tcp_loss::TCP_LOSS;

// Checkpoints depend on the first two.
const SLICE_SECONDS: Time = 10;
/// Each bucket of a histogram has twice the loss rate of the one before.
const BUCKET_COUNT: usize = 10;
const MAX_SLICES: usize = 100_000;
/// Only the end of a longer span is read.
const MAX_SPAN_SECONDS: Time = 300;

/// For each time slice, a histogram of the reports' median loss rates, which one peer cannot move.
#[derive(Default, Serialize, Deserialize)]
pub struct BackgroundLoss {
    slices: BTreeMap<Time, [u32; BUCKET_COUNT]>,
}

impl BackgroundLoss {
    pub fn add_report(&mut self, at: Time, flows: impl Iterator<Item = FlowCounts>) {
        let flows = flows.filter(|counts| counts.segments >= TCP_LOSS.min_background_segments);
        let mut buckets: Vec<_> = flows.map(|counts| get_bucket(counts.get_loss_rate())).collect();
        buckets.sort_unstable();
        if let Some(&median) = buckets.get(buckets.len().saturating_sub(1) / 2) {
            self.slices.entry(at.div_euclid(SLICE_SECONDS)).or_default()[median] += 1;
        }
        if self.slices.len() > MAX_SLICES {
            self.slices.pop_first();
        }
    }

    pub fn remap_times(&mut self, map_time: TimeMap<'_>) {
        for (slice, histogram) in std::mem::take(&mut self.slices) {
            let totals = self
                .slices
                .entry(map_time(slice * SLICE_SECONDS).div_euclid(SLICE_SECONDS))
                .or_default();
            totals.iter_mut().zip(histogram).for_each(|(total, count)| *total += count);
        }
    }

    /// The lower tercile of the reports in `span`, and at least the normal loss rate.
    pub fn get_loss_rate(&self, span: RangeInclusive<Time>) -> f64 {
        let start = (*span.start()).clamp(span.end() - MAX_SPAN_SECONDS, *span.end());
        let slices = start.div_euclid(SLICE_SECONDS)..=span.end().div_euclid(SLICE_SECONDS);
        let mut histogram = [0; BUCKET_COUNT];
        for (_, slice) in self.slices.range(slices) {
            histogram.iter_mut().zip(slice).for_each(|(total, count)| *total += u64::from(*count));
        }
        let (total, mut cumulative) = (histogram.iter().sum(), 0);
        let bucket = histogram.iter().position(|count| {
            cumulative += count;
            3 * cumulative >= total
        });
        TCP_LOSS.normal_loss_rate * f64::from(1 << bucket.unwrap_or(0))
    }
}

fn get_bucket(loss_rate: f64) -> usize {
    ((loss_rate / TCP_LOSS.normal_loss_rate).log2().round().max(0.0) as usize).min(BUCKET_COUNT - 1)
}
