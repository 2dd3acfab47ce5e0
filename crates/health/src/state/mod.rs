//! Stores all nodes' reports, and tracks which nodes need to be evaluated.

mod occurrences;
mod record;
mod series;
mod timeline;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use nodesleuth_proto::history::NodeId;
use nodesleuth_proto::report::{EventKind, Facts, Report};
use nodesleuth_proto::{Time, TimeMap};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

pub use self::occurrences::ConditionKey;
use self::occurrences::OccurrenceIndex;
pub use self::record::{NodeRecord, SeriesKey};
pub use self::series::{Bucket, SECONDS_PER_HOUR, Series};
pub use self::timeline::TimelineEntry;
use crate::context::{NodeActivity, NodeContext};
use crate::issue::HealthIssue;
use crate::params::HEALTH;
use crate::peers::PeerGroupIndex;
use crate::rules::{self, limits, links};

static EMPTY_FACTS: LazyLock<Facts> = LazyLock::new(Facts::default);

/// Checkpoints store the reports' contents. The indexes are rebuilt from these after a load, so
/// the `patterns` and `watched` entries of a release 0.1.0 checkpoint are not read.
#[derive(Default, Serialize, Deserialize)]
pub struct HealthState {
    records: BTreeMap<NodeId, NodeRecord>,
    #[serde(rename = "census")]
    peer_groups: PeerGroupIndex,
    /// The end of the newest report.
    now: Time,
    #[serde(skip)]
    has_indexes: bool,
    #[serde(skip)]
    occurrences: OccurrenceIndex,
    /// The nodes whose events or history may give a signal. The others are evaluated by cohort.
    #[serde(skip)]
    candidates: Mutex<BTreeSet<NodeId>>,
}

impl HealthState {
    fn ensure_indexes(&mut self) {
        if !std::mem::replace(&mut self.has_indexes, true) {
            for (&node, record) in &self.records {
                self.occurrences.insert_node(
                    node,
                    record,
                    self.peer_groups.get_latest_facts(record),
                );
                self.candidates.get_mut().insert(node);
            }
        }
    }

    pub fn ingest_report(&mut self, node: NodeId, report: &Report) {
        self.now = self.now.max(report.to);
        if report.facts.is_none() && report.limits.is_none() && report.events.is_empty() {
            return;
        }
        self.ensure_indexes();
        let record = self.records.entry(node).or_insert_with(|| NodeRecord::new(&report.node));
        self.occurrences.remove_node(node, record, self.peer_groups.get_latest_facts(record));
        self.peer_groups.add_facts(node, record, report);
        if let Some(limits) = report.limits.as_deref() {
            record.limits.insert_value(report, limits.clone());
        }
        report.events.iter().for_each(|event| record.add_event(event, report.to));
        self.occurrences.insert_node(node, record, self.peer_groups.get_latest_facts(record));
        let has_new_version =
            report.facts.is_some() && record.facts.get_entries(Time::MAX).len() > 1;
        if has_new_version || report.events.iter().any(|event| event.kind <= EventKind::AtLimit) {
            self.candidates.get_mut().insert(node);
        }
    }

    pub fn remap_times(&mut self, map_time: TimeMap<'_>) {
        self.now = map_time(self.now);
        self.records.values_mut().for_each(|record| record.remap_times(map_time));
        (self.occurrences, self.has_indexes) = (OccurrenceIndex::default(), false);
    }

    pub fn remove_node(&mut self, node: NodeId) {
        let Some(record) = self.records.remove(&node) else { return };
        self.occurrences.remove_node(node, &record, self.peer_groups.get_latest_facts(&record));
        self.peer_groups.remove_node(node, &record);
        self.candidates.get_mut().remove(&node);
    }

    pub fn get_latest_facts(&self, node: NodeId) -> Option<&Facts> {
        self.peer_groups.get_latest_facts(self.records.get(&node)?)
    }

    /// The end of the newest report of any node.
    pub fn get_last_report_time(&self) -> Time {
        self.now
    }

    pub fn count_nodes(&self) -> usize {
        self.records.len()
    }

    /// Must precede [`Self::find_signal_issues`] and [`Self::find_shared_conditions`].
    pub fn update_indexes(&mut self) {
        self.ensure_indexes();
        self.peer_groups.update_summaries();
        self.occurrences.remove_expired(self.now);
    }

    /// Returns all issues that are evidence of a fault, each node's strongest first.
    pub fn find_signal_issues<'a>(
        &self,
        get_activity: impl Fn(NodeId) -> NodeActivity<'a>,
    ) -> Vec<(NodeId, HealthIssue)> {
        let outliers = (self.peer_groups.list_cohort_issues())
            .filter(|(_, issues)| issues.iter().any(HealthIssue::is_signal));
        let mut nodes = self.candidates.lock().clone();
        nodes.extend(outliers.flat_map(|(nodes, _)| nodes));
        let mut node_issues = Vec::new();
        for node in nodes {
            let activity = get_activity(node);
            let Some(context) = self.build_context(node, activity, Time::MAX) else { continue };
            let mut issues = rules::find_issues(&context);
            issues.retain(HealthIssue::is_signal);
            // A later job, or a change among the peers, can turn these into signals.
            let is_candidate = !issues.is_empty()
                || links::has_degraded(&context)
                || limits::was_reached(&context);
            // The facts of an agent that was already silent may predate the repair's effect.
            let silence_seconds = activity.repaired_at.saturating_sub(activity.last_report_at);
            if silence_seconds <= HEALTH.max_report_gap_seconds {
                node_issues.extend(issues.into_iter().map(|issue| (node, issue)));
            }
            if !is_candidate {
                self.candidates.lock().remove(&node);
            }
        }
        node_issues
    }

    /// Returns each condition that accuses no node, with its nodes.
    pub fn find_shared_conditions(&self) -> Vec<(ConditionKey, Vec<NodeId>)> {
        let mut conditions: BTreeMap<ConditionKey, Vec<NodeId>> = BTreeMap::new();
        for (nodes, issues) in self.peer_groups.list_cohort_issues() {
            let keys = (issues.iter())
                .filter_map(|issue| issue.shared_condition.clone().zip(issue.remediation.clone()));
            keys.for_each(|key| conditions.entry(key).or_default().extend(nodes));
        }
        conditions.into_iter().chain(self.occurrences.list_conditions()).collect()
    }

    /// The node as it was at `until`.
    pub(crate) fn build_context<'a>(
        &'a self,
        node: NodeId,
        mut activity: NodeActivity<'a>,
        until: Time,
    ) -> Option<NodeContext<'a>> {
        let record = self.records.get(&node)?;
        activity.last_report_at = activity.last_report_at.min(until);
        if activity.repaired_at > until {
            activity.repaired_at = Time::MIN;
        }
        let versions = self.peer_groups.list_versions(record, until);
        Some(NodeContext {
            facts: versions.last().map_or(&*EMPTY_FACTS, |version| version.facts),
            versions,
            baseline: self.peer_groups.get_baseline(record, until),
            hostname_prefix: &record.hostname_prefix,
            is_booting: self
                .peer_groups
                .get_latest_facts(record)
                .is_some_and(|facts| facts.booting),
            booted_at: self.peer_groups.find_boot_time(record),
            record: Some(record),
            activity,
        })
    }
}

#[cfg(test)]
mod tests {
    use nodesleuth_proto::report::{Event, Link, LinkState};

    use super::*;

    #[test]
    fn removed_nodes_leave_their_peer_group_and_findings() {
        let mut state = HealthState::default();
        for (node, megabits) in [(0, 200_000), (1, 200_000), (2, 50_000)] {
            let link = Link { state: LinkState::Up, megabits: Some(megabits), ..Link::default() };
            let facts = Facts { links: vec![link], ..Facts::default() };
            let events = vec![Event { kind: EventKind::Overflow, count: 1, ..Event::default() }];
            let report =
                Report { to: 1000, facts: Some(facts.into()), events, ..Report::default() };
            state.ingest_report(node, &report);
        }
        state.update_indexes();
        assert_eq!(state.find_signal_issues(|_| NodeActivity::NONE).len(), 1);
        assert_eq!(state.find_shared_conditions()[0].1, [0, 1, 2]);

        state.remove_node(0);
        state.update_indexes();
        assert!(state.find_signal_issues(|_| NodeActivity::NONE).is_empty());
        assert_eq!(state.find_shared_conditions()[0].1, [1, 2]);
        assert_eq!(state.count_nodes(), 2);
    }
}
