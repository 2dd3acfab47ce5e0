//! Sets of nodes on which only one user's jobs fail.

use foldhash::HashSet;
use nodesleuth_proto::evidence::outcomes::OutcomePattern;
use nodesleuth_proto::history::Symbol;
use nodesleuth_proto::text::timestamp;

use super::{is_failure, tally_jobs};
use crate::inventory::Inventory;
use crate::verdict::Classification;

/// Counts the jobs that started with or after the first job that the `suspects` lost.
pub fn describe_single_user_node_set(
    inventory: &Inventory,
    user: Symbol,
    suspects: &[Classification<'_>],
) -> OutcomePattern {
    let history = &inventory.history;
    let nodes: HashSet<_> = (suspects.iter())
        .flat_map(|suspect| inventory.list_members(suspect.fault.get_component()))
        .collect();
    let lost_jobs = suspects.iter().flat_map(|suspect| &suspect.lost_jobs);
    let since = lost_jobs.map(|&job| history.attempt(job).start).min().unwrap_or_default();
    let all_jobs = inventory.get_all_jobs();
    let jobs = &all_jobs[all_jobs.partition_point(|&job| history.attempt(job).start < since)..];
    let tally_where = |is_own: bool, is_on_nodes: bool| {
        let selected = jobs.iter().filter(|&&job| {
            (history.attempt(job).user == user) == is_own
                && inventory.get_job_nodes(job).iter().any(|node| nodes.contains(node))
                    == is_on_nodes
        });
        tally_jobs(selected.filter_map(|&job| is_failure(history.attempt(job).outcome)))
    };
    OutcomePattern::SingleUserNodeSet {
        user: history.text(user).to_owned(),
        nodes: inventory.list_owned_node_names(nodes.iter().copied()),
        since: timestamp(since),
        on_nodes: tally_where(true, true),
        elsewhere: tally_where(true, false),
        other_users_jobs: tally_where(false, true),
    }
}
