//! Judges one node by its own reports, without a peer group.

use nodesleuth_proto::Time;
use nodesleuth_proto::evidence::health::{HealthEvidence, HealthRemediation};
use nodesleuth_proto::history::NodeId;
use nodesleuth_proto::report::{EventKind, Report};

use crate::context::NodeActivity;
use crate::observations::summarize_events;
use crate::params::HEALTH;
use crate::rules;
use crate::state::HealthState;

#[derive(Debug, Clone, PartialEq)]
pub struct CheckResult {
    /// The node should not run jobs.
    pub is_problem: bool,
    pub evidence: HealthEvidence,
    pub remediation: Option<HealthRemediation>,
}

/// All `reports` are of one node. Problems come first in the result.
pub fn check_node(reports: &[Report]) -> Vec<CheckResult> {
    const NODE: NodeId = 0;
    let mut state = HealthState::default();
    reports.iter().for_each(|report| state.ingest_report(NODE, report));
    let Some(context) = state.build_context(NODE, NodeActivity::NONE, Time::MAX) else {
        return Vec::new();
    };
    let issues = rules::find_issues(&context).into_iter().map(|issue| CheckResult {
        is_problem: issue.get_capped_odds() >= HEALTH.check_problem_odds || issue.breaks_jobs,
        evidence: issue.evidence,
        remediation: issue.remediation,
    });
    let notes =
        summarize_events(&context, Time::MIN..=Time::MAX, |kind| kind > EventKind::Overflow)
            .map(|evidence| CheckResult { is_problem: false, evidence, remediation: None });
    let mut results: Vec<_> = issues.chain(notes).collect();
    results.sort_by_key(|result| !result.is_problem);
    results
}
