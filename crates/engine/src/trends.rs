//! Each node's traffic over the last week, downsampled for timelines. No verdict depends on it.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};
use nodesleuth_proto::history::NodeId;
use nodesleuth_proto::report::Report;
use nodesleuth_proto::{Time, TimeMap};
use serde::{Deserialize, Serialize};

use crate::inventory::addresses::{AddressMap, NetworkAddress};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TrendScale {
    Hours,
    Day,
    Week,
}

const SCALES: [TrendScale; 3] = [TrendScale::Hours, TrendScale::Day, TrendScale::Week];
/// A step is dropped once it is this many steps older than the node's newest.
const RETAINED_STEP_COUNT: i32 = 29;

impl TrendScale {
    pub fn get_step_seconds(self) -> Time {
        match self {
            Self::Hours => 300,
            Self::Day => 3600,
            Self::Week => 6 * 3600,
        }
    }
}

/// A node's traffic in one step. Each pair is the segments, and the retransmits among them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "[f32; 5]", into = "[f32; 5]")]
pub struct TrafficSample {
    pub sent: [f32; 2],
    /// As its peers count them.
    pub received: [f32; 2],
    /// Stalled connections and unanswered connects, in both directions.
    pub stalls: f32,
}

/// A checkpoint holds millions of samples, so it does not name their fields.
impl From<TrafficSample> for [f32; 5] {
    fn from(TrafficSample { sent, received, stalls }: TrafficSample) -> Self {
        [sent[0], sent[1], received[0], received[1], stalls]
    }
}

impl From<[f32; 5]> for TrafficSample {
    fn from(values: [f32; 5]) -> Self {
        Self { sent: [values[0], values[1]], received: [values[2], values[3]], stalls: values[4] }
    }
}

impl TrafficSample {
    fn add_sample(&mut self, other: &Self) {
        for index in 0..2 {
            self.sent[index] += other.sent[index];
            self.received[index] += other.received[index];
        }
        self.stalls += other.stalls;
    }
}

/// Samples by step number, oldest first.
type TimeSeries = VecDeque<(i32, TrafficSample)>;

#[derive(Default, Serialize, Deserialize)]
pub struct Trends {
    nodes: HashMap<NodeId, [TimeSeries; SCALES.len()]>,
    /// A write-back buffer by node id: the start of a step of the finest scale, and the traffic in
    /// it that is not in `nodes` yet. It spares each flow the cache misses on three series.
    #[serde(default)]
    buffered_samples: Vec<Option<(Time, TrafficSample)>>,
}

impl Trends {
    pub fn add_report(&mut self, addresses: &AddressMap, node: NodeId, report: &Report) {
        let mut total = TrafficSample::default();
        for peer in &report.peers {
            let counts = [peer.segments.max(peer.retransmits) as f32, peer.retransmits as f32];
            let stalls = peer.timeouts as f32 + peer.unanswered as f32;
            total.add_sample(&TrafficSample { sent: counts, received: [0.0; 2], stalls });
            let address = NetworkAddress::Ip(peer.address.to_canonical());
            if let Some(receiver) = addresses.get_holder(address) {
                let sample = TrafficSample { sent: [0.0; 2], received: counts, stalls };
                self.add_sample(receiver, report.to, &sample);
            }
        }
        if !report.peers.is_empty() {
            self.add_sample(node, report.to, &total);
        }
    }

    fn add_sample(&mut self, node: NodeId, at: Time, sample: &TrafficSample) {
        let step_start = at - at % SCALES[0].get_step_seconds();
        let index = node as usize;
        self.buffered_samples.resize(self.buffered_samples.len().max(index + 1), None);
        match &mut self.buffered_samples[index] {
            Some((start, total)) if *start == step_start => total.add_sample(sample),
            _ => {
                self.flush_sample(node);
                self.buffered_samples[index] = Some((step_start, *sample));
            }
        }
    }

    fn flush_sample(&mut self, node: NodeId) {
        let Some((at, sample)) = self.buffered_samples[node as usize].take() else { return };
        for (series, scale) in self.nodes.entry(node).or_default().iter_mut().zip(SCALES) {
            add_to_series(series, scale, at, &sample);
        }
    }

    fn flush_all_samples(&mut self) {
        (0..self.buffered_samples.len() as NodeId).for_each(|node| self.flush_sample(node));
    }

    pub fn remove_nodes(&mut self, nodes: &HashSet<NodeId>) {
        self.flush_all_samples();
        self.nodes.retain(|node, _| !nodes.contains(node));
    }

    pub fn remap_times(&mut self, map_time: TimeMap<'_>) {
        self.flush_all_samples();
        for (series, scale) in
            self.nodes.values_mut().flat_map(|series| series.iter_mut().zip(SCALES))
        {
            for (step, sample) in std::mem::take(series) {
                add_to_series(
                    series,
                    scale,
                    map_time(Time::from(step) * scale.get_step_seconds()),
                    &sample,
                );
            }
        }
    }

    /// Each sample with the start of its step.
    pub fn list_samples(&self, node: NodeId, scale: TrendScale) -> Vec<(Time, TrafficSample)> {
        let stored = self.nodes.get(&node).map(|series| &series[scale as usize]);
        let mut series = stored.cloned().unwrap_or_default();
        if let Some(Some((at, sample))) = self.buffered_samples.get(node as usize) {
            add_to_series(&mut series, scale, *at, sample);
        }
        let step_seconds = scale.get_step_seconds();
        series.into_iter().map(|(step, sample)| (Time::from(step) * step_seconds, sample)).collect()
    }
}

fn add_to_series(series: &mut TimeSeries, scale: TrendScale, at: Time, sample: &TrafficSample) {
    let step = (at / scale.get_step_seconds()) as i32;
    match series.iter().rposition(|entry| entry.0 <= step) {
        Some(index) if series[index].0 == step => series[index].1.add_sample(sample),
        previous => series.insert(previous.map_or(0, |index| index + 1), (step, *sample)),
    }
    while series[0].0 + RETAINED_STEP_COUNT <= series[series.len() - 1].0 {
        series.pop_front();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn late_samples_are_added_to_their_step_and_old_steps_expire() {
        let mut trends = Trends::default();
        for at in [0, 9000, 600, 9100, 1] {
            trends.add_sample(7, at, &TrafficSample { stalls: 1.0, ..TrafficSample::default() });
        }
        let list_stalls = |scale| -> Vec<_> {
            let samples = trends.list_samples(7, scale).into_iter();
            samples.map(|(at, sample)| (at, sample.stalls)).collect()
        };
        assert_eq!(list_stalls(TrendScale::Hours), [(600, 1.0), (9000, 2.0)]);
        assert_eq!(list_stalls(TrendScale::Day), [(0, 3.0), (7200, 2.0)]);
    }
}
