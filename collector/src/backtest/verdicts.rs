//! Merges the `bad` verdicts of successive assessments into spans of time.

use std::collections::BTreeMap;

use nodesleuth_proto::Time;
use nodesleuth_proto::analysis::SuspectAnalysis;
use nodesleuth_proto::history::NodeId;
use nodesleuth_proto::verdict::Kind;

/// A verdict that returns within this time, with no repair in between, continues its span.
pub const MAX_GAP_SECONDS: Time = 86_400;

pub struct VerdictSpan {
    /// As of `start`.
    pub suspect: SuspectAnalysis,
    /// Sorted.
    pub nodes: Vec<NodeId>,
    pub start: Time,
    /// `None` if it held at the last assessment.
    pub end: Option<Time>,
    pub repaired_at: Option<Time>,
    /// Its nodes' failures between the previous assessment and the one at `start`, less one. An
    /// assessment after each failure could have given the verdict at most this many earlier.
    pub max_delay_jobs: usize,
}

impl VerdictSpan {
    /// A switch's verdict says nothing of any one node below it.
    pub fn list_accused_nodes(&self) -> &[NodeId] {
        if self.suspect.kind == Kind::Switch { &[] } else { &self.nodes }
    }

    /// The last time at which a new verdict or a fault record still belongs to this span.
    pub fn get_expiry_time(&self) -> Time {
        let gap_end = self.end.map_or(Time::MAX, |end| end + MAX_GAP_SECONDS);
        gap_end.min(self.repaired_at.unwrap_or(Time::MAX))
    }
}

#[derive(Default)]
pub struct VerdictLog {
    /// Sorted by start.
    pub spans: Vec<VerdictSpan>,
    /// The index of each suspect's span, until it expires.
    current_indexes: BTreeMap<(Kind, Vec<NodeId>), usize>,
}

impl VerdictLog {
    /// `verdicts` holds a span that starts at `time` for each suspect that is `bad` then.
    pub fn record_assessment(&mut self, time: Time, verdicts: Vec<VerdictSpan>) {
        self.current_indexes.retain(|_, &mut index| {
            let span = &mut self.spans[index];
            let is_current = time <= span.get_expiry_time() && span.repaired_at.is_none();
            span.end.get_or_insert(time);
            is_current
        });
        for verdict in verdicts {
            let key = (verdict.suspect.kind, verdict.nodes.clone());
            let index = *self.current_indexes.entry(key).or_insert(self.spans.len());
            match self.spans.get_mut(index) {
                Some(span) => span.end = None,
                None => self.spans.push(verdict),
            }
        }
    }

    /// Ends the current spans that accuse `node`. Returns whether there were any.
    pub fn record_repair(&mut self, node: NodeId, time: Time) -> bool {
        let mut has_span = false;
        for &index in self.current_indexes.values() {
            let span = &mut self.spans[index];
            if span.repaired_at.is_none() && span.list_accused_nodes().contains(&node) {
                span.end.get_or_insert(time);
                (span.repaired_at, has_span) = (Some(time), true);
            }
        }
        has_span
    }
}
