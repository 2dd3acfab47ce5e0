//! Indexes the nodes by the shared conditions that their events and their jobs' limits show.

use std::collections::BTreeMap;

use nodesleuth_proto::Time;
use nodesleuth_proto::evidence::health::{HealthRemediation, SharedCondition};
use nodesleuth_proto::history::NodeId;
use nodesleuth_proto::report::Facts;

use super::record::NodeRecord;
use crate::params::HEALTH;
use crate::rules::{events, limits};

/// Counters' names come from agents, so the number of distinct conditions has no other bound.
const MAX_CONDITIONS: usize = 64;

pub type ConditionKey = (SharedCondition, HealthRemediation);

/// For each condition, when each node last showed it; `Time::MAX` while it holds.
#[derive(Default)]
pub struct OccurrenceIndex(BTreeMap<ConditionKey, BTreeMap<NodeId, Time>>);

impl OccurrenceIndex {
    pub fn insert_node(&mut self, node: NodeId, record: &NodeRecord, facts: Option<&Facts>) {
        for (key, time) in list_occurrences(record, facts) {
            let last_time = self.0.entry(key).or_default().entry(node).or_insert(time);
            *last_time = time.max(*last_time);
        }
    }

    /// `record` and `facts` must be unchanged since [`Self::insert_node`].
    pub fn remove_node(&mut self, node: NodeId, record: &NodeRecord, facts: Option<&Facts>) {
        for (key, _) in list_occurrences(record, facts) {
            self.0.get_mut(&key).and_then(|nodes| nodes.remove(&node));
        }
    }

    pub fn remove_expired(&mut self, now: Time) {
        let cutoff = now.saturating_sub(HEALTH.finding_window_seconds);
        self.0.retain(|_, nodes| {
            nodes.retain(|_, last_time| *last_time >= cutoff);
            !nodes.is_empty()
        });
    }

    pub fn list_conditions(&self) -> impl Iterator<Item = (ConditionKey, Vec<NodeId>)> {
        let shared = self.0.iter().filter(|(_, nodes)| nodes.len() >= HEALTH.min_finding_nodes);
        shared
            .take(MAX_CONDITIONS)
            .map(|(key, nodes)| (key.clone(), nodes.keys().copied().collect()))
    }
}

fn list_occurrences(
    record: &NodeRecord,
    facts: Option<&Facts>,
) -> impl Iterator<Item = (ConditionKey, Time)> {
    let memlock = (facts.zip(record.get_limits(Time::MAX)))
        .and_then(|(facts, user_limits)| limits::check_job_memlock(facts, user_limits))
        .and_then(|issue| Some(((issue.shared_condition?, issue.remediation?), Time::MAX)));
    let events = record.series.iter().filter_map(|(key, series)| {
        Some((events::get_shared_condition(key)?, series.get_last_event_time()))
    });
    events.chain(memlock)
}
