//! Makes each report from the news since the last one.

use std::sync::Arc;

use nodesleuth_proto::Time;
use nodesleuth_proto::report::{Facts, Identity, REPORT_VERSION, Report, UserLimits};

use super::Outbox;
use super::chooser::Chooser;
use crate::peers::compact_interfaces;
use crate::sampler::Sampler;

/// A smaller difference between clocks cannot be told from rounding.
const CLOCK_TOLERANCE: Time = 3;

/// Reports are made more often than this, so a longer span means that the clock was set.
const LONGEST_SPAN: Time = 30;

pub struct Reporter {
    node: String,
    sampler: Arc<Sampler>,
    stream: u64,
    sequence: u64,
    last: Option<Time>,
    chooser: Chooser,
    told: Option<(Identity, Facts)>,
    told_limits: Option<UserLimits>,
    clock_offset: Option<Time>,
}

impl Reporter {
    pub fn new(node: &str, sampler: Arc<Sampler>) -> Self {
        Self {
            node: node.to_owned(),
            sampler,
            // Within 53 bits, it survives any JSON reader and any database's integers.
            stream: fastrand::u64(..1 << 53),
            sequence: 0,
            last: None,
            chooser: Chooser::default(),
            told: None,
            told_limits: None,
            clock_offset: None,
        }
    }

    pub fn has_news(&self) -> bool {
        self.outbox().has_news()
            || self.outbox().has_events()
            || self.told.as_ref() != Some(&self.standing())
    }

    fn standing(&self) -> (Identity, Facts) {
        (self.sampler.identity(), Facts { clock_offset: self.clock_offset, ..self.sampler.facts() })
    }

    /// This node's clock is so many seconds ahead of the collector's. Small changes are not news.
    pub fn set_clock_offset(&mut self, offset: Time) {
        let known = self.clock_offset.unwrap_or(0);
        if (offset - known).abs() >= CLOCK_TOLERANCE {
            self.clock_offset = Some(offset).filter(|offset| offset.abs() >= CLOCK_TOLERANCE);
        }
    }

    pub fn report(&mut self, now: Time) -> Report {
        let quiet = !self.outbox().has_news();
        let news = self.outbox().drain();
        let standing = self.standing();
        let (identity, facts) = if_changed(&mut self.told, standing).unzip();
        if facts.is_some() {
            self.told_limits = None;
        }
        self.sequence += 1;
        let mut peers = self.chooser.choose(news.peers.into_values().collect(), quiet, now);
        Report {
            version: REPORT_VERSION,
            node: self.node.clone(),
            stream: self.stream,
            sequence: self.sequence,
            from: self
                .last
                .replace(now)
                .map_or(now, |last| last.clamp(now - LONGEST_SPAN, now).max(0)),
            to: now,
            sent: now,
            identity,
            uptime_seconds: facts.as_ref().and(self.sampler.host().get_uptime_seconds()),
            facts: facts.map(Box::new),
            limits: if_changed(&mut self.told_limits, self.sampler.limits()).map(Box::new),
            events: self.outbox().take_events(),
            interfaces: compact_interfaces(&mut peers, &news.interfaces),
            peers,
            notes: news.notes.into(),
            probe: self.outbox().probes.take_news(),
        }
    }

    /// The next report carries the standing facts, changed or not.
    pub fn resend_facts(&mut self) {
        self.told = None;
    }

    pub(super) fn outbox(&self) -> &Arc<Outbox> {
        self.sampler.outbox()
    }
}

fn if_changed<T: Clone + PartialEq>(told: &mut Option<T>, current: T) -> Option<T> {
    (told.as_ref() != Some(&current)).then(|| told.insert(current).clone())
}
