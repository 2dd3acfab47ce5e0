//! Automatic draining: evidence in, steps out.

use std::collections::{BTreeMap, BTreeSet};

use nodesleuth_proto::Time;
use nodesleuth_proto::verdict::Kind;

use super::schedulers::{Hosts, NodeState};
use super::verdicts::{Case, is_actionable};
use crate::records::{Drain, Stage};

/// With the scheduler's jobs unread for this long, those that clear a node may be missing.
const LONGEST_UNREAD: Time = 120;

#[derive(Debug, Clone, Copy, Default)]
pub struct Limits {
    pub count: usize,
    pub percent: f64,
    pub bad_for: Time,
    pub max_age: Time,
}

#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub now: Time,
    pub limits: Limits,
    pub cluster_size: usize,
    pub cases: &'a [Case<'a>],
    pub drains: &'a BTreeMap<String, Drain>,
    /// When each node was last marked repaired.
    pub repaired: &'a BTreeMap<String, Time>,
    /// When this collector started, and when it last read the scheduler's jobs.
    pub started: Time,
    pub jobs_read: Time,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Step {
    Drain(String),
    Resume(String),
    /// It would be drained, were it not someone else's.
    Leave(String),
}

#[derive(Debug, PartialEq, Eq)]
pub struct OverCap {
    pub nodes: Vec<String>,
    pub cap: usize,
}

impl<'a> Situation<'a> {
    fn bad_nodes(&self) -> impl Iterator<Item = &'a Case<'a>> + use<'a> {
        let cases = self.cases.iter();
        cases.filter(|case| case.suspect.kind == Kind::Node && is_actionable(case.suspect))
    }

    /// Our earlier drains count too, or a wandering fault could empty the cluster bit by bit.
    pub fn over_cap(&self) -> Option<OverCap> {
        let by_share = (self.limits.percent * self.cluster_size as f64 / 100.0) as usize;
        let cap = self.limits.count.min(by_share.max(1));
        let drained = self.drains.values().filter(|d| d.automatic && d.stage != Stage::Lifted);
        let nodes: BTreeSet<_> = (self.bad_nodes().map(|case| &case.suspect.name))
            .chain(drained.map(|drain| &drain.node))
            .collect();
        (nodes.len() > cap).then(|| OverCap { nodes: nodes.into_iter().cloned().collect(), cap })
    }

    /// The nodes to drain, if the scheduler shows them to be in service.
    pub fn candidates(&self) -> Vec<&'a str> {
        if self.is_blind() || self.over_cap().is_some() {
            return Vec::new();
        }
        let is_due = |case: &&Case<'_>| {
            let node = &case.suspect.name;
            self.now - case.held_since.max(self.started) >= self.limits.bad_for
                && self.now - case.suspect.last_evidence_at.as_second() <= self.limits.max_age
                && self.drains.get(node).is_none_or(|drain| drain.stage == Stage::Intended)
        };
        self.bad_nodes().filter(is_due).map(|case| case.suspect.name.as_str()).collect()
    }

    /// A node that `hosts` lacks is in an unknown state, and is not touched.
    pub fn steps(&self, hosts: &Hosts) -> Vec<Step> {
        let drains = self.candidates().into_iter().filter_map(|node| {
            let is_drainable = hosts.get(node)?.state.is_drainable();
            Some(if is_drainable { Step::Drain(node.into()) } else { Step::Leave(node.into()) })
        });
        // A drained node runs no jobs, so a verdict that merely fades proves nothing.
        let mended = self.drains.values().filter(|drain| {
            let node = &drain.node;
            drain.automatic
                && !self.is_blind()
                && hosts.get(node).is_some_and(|host| host.state.is_held_by(drain))
                && self.repaired.get(node).is_some_and(|&at| at >= drain.at)
                && !self.cases.iter().any(|case| case.suspect.nodes.contains(node))
        });
        drains.chain(mended.map(|drain| Step::Resume(drain.node.clone()))).collect()
    }

    fn is_blind(&self) -> bool {
        self.now - self.jobs_read > LONGEST_UNREAD
    }
}

/// The stage that a drain of ours has reached, or `None` once it can be forgotten.
pub fn stage_of(drain: &Drain, state: Option<&NodeState>, is_bad: bool) -> Option<Stage> {
    match (drain.stage, state) {
        (_, Some(state)) if state.is_held_by(drain) => Some(Stage::Held),
        // As while it is switched off for its repair.
        (stage, Some(NodeState::Unknown)) => Some(stage),
        // The order never took effect.
        (Stage::Intended, _) => None,
        _ => is_bad.then_some(Stage::Lifted),
    }
}

#[cfg(test)]
mod tests;
