//! Keeps the history of verdicts, which also tells how long each has held.

use std::collections::HashMap;

use nodesleuth_proto::Time;
use nodesleuth_proto::verdict::{Kind, Suspect, Verdict};

use crate::records::Span;

/// A suspect, with the times that alerts and draining go by.
#[derive(Debug, Clone, Copy)]
pub struct Case<'a> {
    pub suspect: &'a Suspect,
    /// Since when it has had its verdict.
    pub held_since: Time,
}

/// Whether it may wake someone, or be drained. A user can make jobs fail at will.
pub fn is_actionable(suspect: &Suspect) -> bool {
    suspect.verdict == Verdict::Bad && !suspect.one_user
}

type Identity<'a> = (Kind, &'a str, Verdict);

pub struct OpenSpans<'a>(HashMap<Identity<'a>, &'a Span>);

impl<'a> OpenSpans<'a> {
    pub fn among(spans: impl Iterator<Item = &'a Span>) -> Self {
        let open = spans.filter(|span| span.ended.is_none());
        Self(open.map(|span| ((span.kind, span.name.as_str(), span.verdict), span)).collect())
    }

    pub fn began(&self, suspect: &Suspect) -> Option<Time> {
        self.0.get(&identity(suspect)).map(|span| span.began)
    }

    /// The spans that end or begin now.
    pub fn changes(mut self, suspects: &'a [Suspect], now: Time) -> Vec<Span> {
        let new = suspects.iter().filter(|suspect| self.0.remove(&identity(suspect)).is_none());
        let mut changes: Vec<_> = new
            .map(|suspect| Span {
                kind: suspect.kind,
                name: suspect.name.clone(),
                nodes: suspect.nodes.clone(),
                verdict: suspect.verdict,
                cause: suspect.cause,
                began: now,
                ended: None,
            })
            .collect();
        changes.extend(self.0.into_values().map(|span| Span { ended: Some(now), ..span.clone() }));
        changes
    }
}

fn identity(suspect: &Suspect) -> Identity<'_> {
    (suspect.kind, &suspect.name, suspect.verdict)
}

#[cfg(test)]
pub mod tests {
    use nodesleuth_proto::verdict::Cause;

    use super::*;

    pub fn bad(kind: Kind, name: &str, nodes: &str) -> Suspect {
        let suspect = serde_json::json!({
            "kind": kind, "name": name, "nodes": nodesleuth_proto::hostlist::expand(nodes).unwrap(),
            "verdict": "bad", "probability": 0.99, "cause": Cause::Loss,
            "since": "2026-01-01T00:00:00Z", "jobs": [], "one_user": false,
            "last_evidence_at": "2026-01-01T00:00:00Z", "job_probabilities": [],
            "components": [], "details": [],
            "evidence": ["It drops packets."], "next_step": "Check its cable.",
        });
        serde_json::from_value(suspect).unwrap()
    }

    #[test]
    fn a_new_verdict_ends_one_span_and_begins_another() {
        let sure = [bad(Kind::Node, "n1", "n1")];
        let unsure = [Suspect { verdict: Verdict::Suspect, ..sure[0].clone() }];
        let spans = OpenSpans::among([].iter()).changes(&unsure, 10);
        assert_eq!(OpenSpans::among(spans.iter()).changes(&unsure, 20), []);
        assert_eq!(OpenSpans::among(spans.iter()).began(&sure[0]), None);
        let changes = OpenSpans::among(spans.iter()).changes(&sure, 30);
        let times: Vec<_> = changes.iter().map(|s| (s.verdict, s.began, s.ended)).collect();
        assert_eq!(times, [(Verdict::Bad, 30, None), (Verdict::Suspect, 10, Some(30))]);
    }
}
