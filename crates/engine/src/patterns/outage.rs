//! The outages that are large enough to report.

use foldhash::HashSet;
use nodesleuth_proto::Time;
use nodesleuth_proto::evidence::outcomes::OutcomePattern;
use nodesleuth_proto::history::AttemptId;
use nodesleuth_proto::job::Outcome;
use nodesleuth_proto::text::timestamp;
use nodesleuth_proto::verdict::Tally;

use super::{MIN_DISJOINT_FAILURES, count_disjoint_jobs};
use crate::fusion::Fusion;
use crate::inventory::Inventory;
use crate::params::PATTERNS;

const MAX_REPORTED_OUTAGES: usize = 5;

/// Newest first.
pub fn find_outages(fusion: &Fusion<'_>, window_start: Time) -> Vec<OutcomePattern> {
    let outages =
        fusion.outcomes.outages.list_outages().take_while(|(span, _)| span.end >= window_start);
    outages
        .filter_map(|(_, jobs)| describe_outage(fusion.inventory, &jobs))
        .take(MAX_REPORTED_OUTAGES)
        .collect()
}

/// Returns `None` unless the failures cover a quarter of the nodes, and are independent of any
/// few of them.
fn describe_outage(inventory: &Inventory, ended_jobs: &[AttemptId]) -> Option<OutcomePattern> {
    let history = &inventory.history;
    let failures: Vec<_> = ended_jobs
        .iter()
        .copied()
        .filter(|&job| history.attempt(job).outcome != Outcome::Completed)
        .collect();
    let users = failures.iter().map(|&job| history.text(history.attempt(job).user));
    let users: HashSet<_> = users.filter(|user| !user.is_empty()).collect();
    let nodes: HashSet<_> = failures.iter().flat_map(|&job| history.nodes_of(job)).collect();
    let ends = failures.iter().map(|&job| history.attempt(job).end);
    let (start, end) = (ends.clone().min()?, ends.max()?);
    let job_count =
        ended_jobs.iter().filter(|&&job| (start..=end).contains(&history.attempt(job).end)).count();
    let is_large = failures.len() >= PATTERNS.min_outage_failures
        && 4 * nodes.len() >= inventory.count_active_nodes()
        && count_disjoint_jobs(inventory, failures.iter().copied()) >= MIN_DISJOINT_FAILURES;
    is_large.then(|| OutcomePattern::Outage {
        start: timestamp(start),
        end: timestamp(end),
        tally: Tally { failed: failures.len(), jobs: job_count },
        user_count: users.len(),
        node_count: nodes.len(),
        active_node_count: inventory.count_active_nodes(),
    })
}
