//! One node's recent traffic to one address, segmented into intervals of constant loss rate.

use std::ops::RangeInclusive;

use nodesleuth_proto::Time;
use serde::{Deserialize, Serialize};

use super::counts::FlowCounts;
use crate::inventory::graph::devices::LinkIndex;
use crate::params::tcp_loss::TCP_LOSS;

/// Consecutive reports in which a flow had about the same loss rate.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "PackedInterval", into = "PackedInterval")]
pub struct FlowInterval {
    pub start: Time,
    pub end: Time,
    pub counts: FlowCounts,
    /// The sender's interface. It is `None` unless all the reports gave the same one.
    pub link: Option<LinkIndex>,
}

/// A checkpoint holds millions of intervals, so it does not name their fields. Release 0.1.0 wrote
/// only the first three.
#[derive(Serialize, Deserialize)]
struct PackedInterval(Time, Time, [u64; 4], #[serde(default)] Option<LinkIndex>);

impl From<FlowInterval> for PackedInterval {
    fn from(FlowInterval { start, end, counts, link }: FlowInterval) -> Self {
        let FlowCounts { segments, retransmits, timeouts, unanswered } = counts;
        Self(start, end, [segments, retransmits, timeouts, unanswered], link)
    }
}

impl From<PackedInterval> for FlowInterval {
    fn from(PackedInterval(start, end, counts, link): PackedInterval) -> Self {
        let [segments, retransmits, timeouts, unanswered] = counts;
        Self {
            start,
            end,
            counts: FlowCounts { segments, retransmits, timeouts, unanswered },
            link,
        }
    }
}

impl FlowInterval {
    pub fn get_span(&self) -> RangeInclusive<Time> {
        self.start..=self.end
    }

    pub fn overlaps_span(&self, span: &RangeInclusive<Time>) -> bool {
        self.start.max(*span.start()) <= self.end.min(*span.end())
    }

    /// The intersection with `span`, assuming a constant traffic rate.
    pub fn clip_to(&self, span: &RangeInclusive<Time>) -> Option<Self> {
        let (start, end) = (self.start.max(*span.start()), self.end.min(*span.end()));
        if (start, end) == (self.start, self.end) {
            return Some(*self);
        }
        let share = || (end - start).max(1) as f64 / (self.end - self.start).max(1) as f64;
        (start <= end).then(|| Self { start, end, counts: self.counts.scale_by(share()), ..*self })
    }

    /// Like [`Self::clip_to`], but `None` if the overlap may be only the edge of an adjacent job.
    pub fn attribute_to(&self, span: &RangeInclusive<Time>) -> Option<Self> {
        let overlap = self.end.min(*span.end()).saturating_sub(self.start.max(*span.start()));
        let length = self.end - self.start;
        if overlap < 0 || 2 * overlap < length.min(span.end().saturating_sub(*span.start())) {
            return None;
        }
        let is_at_edge = *span.end() <= self.start + TCP_LOSS.report_seconds
            || *span.start() >= self.end - TCP_LOSS.report_seconds;
        self.clip_to(span).filter(|_| !is_at_edge || length <= TCP_LOSS.edge_seconds)
    }

    /// Whether clean traffic drops to a daemon's occasional messages in `next`. A merged interval
    /// would spread the segments over a time in which the path carried no data.
    fn is_followed_by_idle(&self, next: &Self) -> bool {
        let get_rate = |interval: &Self| {
            interval.counts.segments as f64 / (interval.end - interval.start).max(1) as f64
        };
        let max_rate =
            TCP_LOSS.idle_segments_per_second.min(TCP_LOSS.idle_traffic_share * get_rate(self));
        get_rate(next) < max_rate && self.counts.is_clean()
    }

    /// Appends `next`, unless a gap or a change point separates them.
    fn try_merge(&mut self, next: &Self) -> bool {
        // Loss must not be attributed to a short job that ran in a gap.
        let max_gap = match self.counts.has_elevated_loss() {
            true => 2 * TCP_LOSS.report_seconds,
            false => TCP_LOSS.max_idle_seconds,
        };
        let can_merge = next.start.saturating_sub(self.end) <= max_gap
            && !self.counts.is_change_point(&next.counts)
            && !self.is_followed_by_idle(next);
        if can_merge {
            (self.end, self.counts) = (self.end.max(next.end), self.counts + next.counts);
            self.link = self.link.filter(|_| self.link == next.link);
        }
        can_merge
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Flow {
    /// The newest few, oldest first.
    pub intervals: Vec<FlowInterval>,
}

impl Flow {
    pub fn add_interval(&mut self, mut newest: FlowInterval) {
        // Reports arrive in order, so this is a clock step. Future intervals would mask new ones.
        let clock_step = self.get_end_time().saturating_sub(newest.end);
        if clock_step > TCP_LOSS.max_idle_seconds {
            let offset = clock_step + (newest.end - newest.start);
            for interval in &mut self.intervals {
                (interval.start, interval.end) = (interval.start - offset, interval.end - offset);
            }
        }
        // Further traffic can show that an inconclusive interval continues the one before it.
        while let Some(last) = self.intervals.last_mut()
            && last.try_merge(&newest)
        {
            newest = *last;
            self.intervals.pop();
        }
        let max_count = match self.has_lossy_interval() {
            true => TCP_LOSS.max_intervals_per_lossy_flow,
            false => TCP_LOSS.max_intervals_per_flow,
        };
        self.intervals.drain(..(self.intervals.len() + 1).saturating_sub(max_count));
        self.intervals.reserve_exact(1);
        self.intervals.push(newest);
    }

    pub fn get_end_time(&self) -> Time {
        self.intervals.last().map_or(Time::MIN, |interval| interval.end)
    }

    /// The last interval, or the one before it if only that is conclusive.
    pub fn get_current_interval(&self) -> Option<&FlowInterval> {
        let is_conclusive =
            |interval: &&FlowInterval| interval.counts.is_lossy() || interval.counts.is_clean();
        match self.intervals.as_slice() {
            [.., previous, last] if !is_conclusive(&last) && is_conclusive(&previous) => {
                Some(previous)
            }
            intervals => intervals.last(),
        }
    }

    pub fn is_lossy(&self) -> bool {
        self.get_current_interval().is_some_and(|interval| interval.counts.is_lossy())
    }

    pub fn has_lossy_interval(&self) -> bool {
        self.intervals.iter().any(|interval| interval.counts.is_lossy())
    }

    pub fn sum_clipped(&self, span: &RangeInclusive<Time>) -> FlowCounts {
        self.intervals.iter().filter_map(|interval| Some(interval.clip_to(span)?.counts)).sum()
    }

    pub fn sum_attributed(&self, span: &RangeInclusive<Time>) -> FlowCounts {
        self.intervals.iter().filter_map(|interval| Some(interval.attribute_to(span)?.counts)).sum()
    }
}
