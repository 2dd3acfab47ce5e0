//! What one read of one source yields.

use std::sync::Arc;

use nodesleuth_proto::note::JobNote;
use nodesleuth_proto::report::{
    EventKind, Facts, Identity, Link, LinkState, PeerTraffic, UserLimits,
};
use prometheus::proto::{LabelPair, MetricType};

use crate::counter::Watched;

#[derive(Debug)]
pub struct Metric {
    /// Without the `nodesleuth_` that every name starts with.
    pub name: &'static str,
    pub help: &'static str,
    pub kind: MetricType,
}

impl Metric {
    pub const fn counter(name: &'static str, help: &'static str) -> Self {
        Self { name, help, kind: MetricType::COUNTER }
    }

    pub const fn gauge(name: &'static str, help: &'static str) -> Self {
        Self { name, help, kind: MetricType::GAUGE }
    }
}

/// Built once and shared, so that a read allocates nothing for its samples.
#[derive(Debug, Clone, Default)]
pub struct Labels(Arc<[LabelPair]>);

impl Labels {
    pub fn new(pairs: &[(&str, &str)]) -> Self {
        Self::default().with(pairs)
    }

    pub fn with(&self, pairs: &[(&str, &str)]) -> Self {
        let added = pairs.iter().map(|&(name, value)| {
            let mut pair = LabelPair::default();
            pair.set_name(name.to_owned());
            pair.set_value(value.to_owned());
            pair
        });
        Self(self.0.iter().cloned().chain(added).collect())
    }

    pub fn pairs(&self) -> &[LabelPair] {
        &self.0
    }
}

#[derive(Debug, Clone)]
pub struct Sample {
    pub metric: &'static Metric,
    pub labels: Labels,
    pub value: f64,
}

#[derive(Debug, Default)]
pub struct Reading {
    // How things stand, which holds until the source's next read.
    pub samples: Vec<Sample>,
    pub identity: Identity,
    pub facts: Facts,
    pub limits: Option<UserLimits>,
    // What happened since the source's last read, which is reported once.
    pub peers: Vec<PeerTraffic>,
    /// The names that `peers` index.
    pub interfaces: Vec<String>,
    pub notes: Vec<JobNote>,
    /// Counters whose increases are events.
    pub totals: Vec<(Arc<Watched>, u64)>,
    /// Each with its count and an example.
    pub events: Vec<(Watched, u64, String)>,
    pub runs_a_job: bool,
}

impl Reading {
    pub fn sample(&mut self, metric: &'static Metric, labels: &Labels, value: f64) {
        self.samples.push(Sample { metric, labels: labels.clone(), value });
    }

    /// Adds a link whose counters this reading holds.
    pub fn link(&mut self, link: &Link) {
        let has_received = |(watched, total): &(Arc<Watched>, u64)| {
            watched.kind == EventKind::CleanWork && watched.subject == link.name && *total > 0
        };
        let was_used = link.state != LinkState::Up && self.totals.iter().any(has_received);
        self.facts.links.push(Link { was_used, ..link.clone() });
    }

    pub fn event(
        &mut self,
        kind: EventKind,
        subject: &str,
        counter: &str,
        count: u64,
        detail: String,
    ) {
        let watched = Watched { kind, subject: subject.into(), counter: counter.into() };
        self.events.push((watched, count, detail));
    }
}
