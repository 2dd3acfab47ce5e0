//! MPI libraries whose jobs fail more often than other libraries' jobs.

use std::collections::BTreeMap;

use nodesleuth_proto::evidence::outcomes::OutcomePattern;
use nodesleuth_proto::history::NodeId;

use super::RecentJob;
use super::failure_rate::{FailureRate, count_failing_users, find_elevated_rate};
use crate::inventory::Inventory;
use crate::params::PATTERNS;

/// Sorted by the library's name.
pub fn find_library_effects(inventory: &Inventory, jobs: &[RecentJob]) -> Vec<OutcomePattern> {
    let labelled_jobs: Vec<_> = (jobs.iter())
        .filter(|job| !job.is_censored && !job.is_exposed_to_fault && job.node_count > 1)
        .filter_map(|job| Some((inventory.get_job_library(job.attempt)?, job)))
        .collect();
    let max_node_count = labelled_jobs.iter().map(|(_, job)| job.node_count).max().unwrap_or(0);
    let find_effect = |(library_index, library): (usize, &String)| {
        let list_jobs = |min_node_count: usize| {
            (labelled_jobs.iter().filter(move |(_, job)| job.node_count >= min_node_count))
                .map(move |&(used_index, job)| (used_index == library_index, job))
        };
        // A library may fail only at scale, so it is compared above each power of two.
        let sizes = (1..usize::BITS)
            .map(|power| 1_usize << power)
            .take_while(|&size| size <= max_node_count);
        let comparisons = sizes.filter_map(|min_node_count| {
            let (own, others) = find_elevated_rate(list_jobs(min_node_count))?;
            Some((min_node_count, own, others))
        });
        let get_difference = |(_, own, others): &(usize, FailureRate, FailureRate)| {
            own.get_share() - others.get_share()
        };
        let (min_node_count, own, others) = comparisons.reduce(|best, next| {
            if get_difference(&next) > get_difference(&best) + PATTERNS.min_rate_difference {
                next
            } else {
                best
            }
        })?;
        let jobs = list_jobs(min_node_count);
        if is_confounded_by_node(inventory, jobs.clone()) {
            return None;
        }
        Some(OutcomePattern::Library {
            library: library.clone(),
            min_node_count,
            with_library: own.tally,
            with_others: others.tally,
            user_count: count_failing_users(jobs)?,
        })
    };
    let mut libraries: Vec<_> = inventory.libraries.iter().enumerate().collect();
    libraries.sort_by_key(|&(_, name)| name);
    libraries.into_iter().filter_map(find_effect).collect()
}

/// Takes each job with whether it used the library. Returns whether 90% of the library's failures
/// share a node on which other libraries are not known to do better.
fn is_confounded_by_node<'a>(
    inventory: &Inventory,
    jobs: impl Iterator<Item = (bool, &'a RecentJob)> + Clone,
) -> bool {
    let failures = jobs.clone().filter(|&(uses_library, job)| uses_library && job.has_failed());
    let mut failure_counts: BTreeMap<NodeId, usize> = BTreeMap::new();
    for &node in failures.clone().flat_map(|(_, job)| inventory.get_job_nodes(job.attempt)) {
        *failure_counts.entry(node).or_default() += 1;
    }
    let total_count = failures.count();
    failure_counts.into_iter().any(|(node, failure_count)| {
        let node_jobs = jobs.clone().filter(|(_, job)| inventory.ran_on(job.attempt, node));
        10 * failure_count >= 9 * total_count && find_elevated_rate(node_jobs).is_none()
    })
}
