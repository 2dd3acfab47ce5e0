//! What a node's agent reported, whether or not it accuses the node.

use std::ops::RangeInclusive;

use nodesleuth_proto::Time;
use nodesleuth_proto::evidence::health::{HealthEvidence, ProcessRole};
use nodesleuth_proto::history::NodeId;
use nodesleuth_proto::report::EventKind;

use crate::context::{NodeActivity, NodeContext};
use crate::params::HEALTH;
use crate::rules;
use crate::state::{Bucket, HealthState};

const MAX_EVENT_SUMMARIES: usize = 24;

impl HealthState {
    /// Returns the issues in the node's facts at the end of `span`, and its events within `span`.
    pub fn list_observations(
        &self,
        node: NodeId,
        activity: NodeActivity<'_>,
        span: RangeInclusive<Time>,
    ) -> Vec<HealthEvidence> {
        let until = span.end().saturating_add(HEALTH.time_tolerance_seconds);
        let Some(context) = self.build_context(node, activity, until) else { return Vec::new() };
        let issues = rules::find_fact_issues(&context).into_iter().map(|issue| issue.evidence);
        issues.chain(summarize_events(&context, span, |_| true)).collect()
    }

    /// Returns the node's limits, denied sources and routes.
    pub fn list_configuration(&self, node: NodeId) -> Vec<HealthEvidence> {
        let Some(context) = self.build_context(node, NodeActivity::NONE, Time::MAX) else {
            return Vec::new();
        };
        let facts = context.facts;
        let user_limits = context.record.and_then(|record| record.get_limits(Time::MAX));
        let processes = [
            (ProcessRole::Daemon, facts.daemon.clone()),
            (ProcessRole::LastJob, user_limits.and_then(|limits| limits.job.clone())),
            (ProcessRole::LastLogin, user_limits.and_then(|limits| limits.login.clone())),
        ];
        let limits = processes.into_iter().filter_map(|(process, limits)| {
            Some(HealthEvidence::ProcessLimits { process, limits: limits? })
        });
        let denied = (!facts.denied.is_empty())
            .then(|| HealthEvidence::SourcesDenied { sources: facts.denied.clone() });
        let routes = (!facts.routes.is_empty())
            .then(|| HealthEvidence::Routes { routes: facts.routes.clone() });
        limits.chain(denied).chain(routes).collect()
    }
}

/// One summary for each counter, the most severe kinds first.
pub fn summarize_events(
    context: &NodeContext<'_>,
    span: RangeInclusive<Time>,
    is_selected: fn(EventKind) -> bool,
) -> impl Iterator<Item = HealthEvidence> {
    let all_series = context.record.into_iter().flat_map(|record| &record.series);
    let summaries = all_series.filter(move |(key, _)| is_selected(key.kind)).filter_map(
        move |(key, series)| {
            let buckets = series.list_buckets().filter(|bucket| bucket.overlaps_span(&span));
            let total = buckets.reduce(Bucket::merge_with)?;
            Some(HealthEvidence::NodeEvents(
                key.build_summary(total, series.get_example(total.last_at)),
            ))
        },
    );
    summaries.take(MAX_EVENT_SUMMARIES)
}
