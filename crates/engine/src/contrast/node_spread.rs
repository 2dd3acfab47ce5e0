//! Estimates how much the failure rates of the site's nodes differ: an empirical null.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use foldhash::{HashMap, HashSet};
use nodesleuth_proto::history::NodeId;

use crate::inventory::Inventory;
use crate::outcomes::Outcomes;
use crate::outcomes::job_kind::JobKind;
use crate::outcomes::workload_state::JobResult;
use crate::params::{CONTRAST, SECONDS_PER_DAY};

/// The median of the chi-squared distribution with one degree of freedom.
const MEDIAN_CHI_SQUARED: f64 = 0.455;

/// The standard deviation of a healthy node's log odds of failure, for jobs of one kind. It is
/// estimated from the median overdispersion of a sample of nodes, which a few faults do not raise.
pub fn estimate_node_spread(inventory: &Inventory, outcomes: &Outcomes) -> f64 {
    let samples: Vec<_> = (sample_nodes(inventory).into_iter())
        .map(|node| list_independent_jobs(inventory, outcomes, node))
        .collect();
    // The failure count and the job count of each kind.
    let mut totals: HashMap<JobKind, [f64; 2]> = HashMap::default();
    for &(kind, has_failed) in samples.iter().flatten() {
        let [failure_count, job_count] = totals.entry(kind).or_default();
        (*failure_count, *job_count) = (*failure_count + f64::from(has_failed), *job_count + 1.0);
    }
    let estimate_variance = |jobs: &Vec<(JobKind, bool)>| {
        let (mut excess, mut variance) = (0.0, 0.0);
        for (kind, has_failed) in jobs {
            let rate = totals[kind][0] / totals[kind][1];
            excess += f64::from(*has_failed) - rate;
            variance += rate * (1.0 - rate);
        }
        (variance >= 1.0)
            .then(|| (excess * excess / variance / MEDIAN_CHI_SQUARED - 1.0) / variance)
    };
    let mut variances: Vec<_> = samples.iter().filter_map(estimate_variance).collect();
    variances.sort_by(f64::total_cmp);
    let median = variances.get(variances.len() / 2).map_or(0.0, |median| median.max(0.0));
    let node_count = variances.len() as f64;
    let prior = CONTRAST.spread_prior_nodes * CONTRAST.prior_node_spread.powi(2);
    let variance = (node_count * median + prior) / (node_count + CONTRAST.spread_prior_nodes);
    variance.sqrt().min(CONTRAST.max_node_spread)
}

/// The sample depends on names only, and not on their order of arrival.
fn sample_nodes(inventory: &Inventory) -> Vec<NodeId> {
    let hasher = BuildHasherDefault::<DefaultHasher>::new();
    let mut nodes: Vec<_> = (0..inventory.history.node_count() as NodeId)
        .filter(|&node| !inventory.get_node_jobs(node).is_empty())
        .map(|node| (hasher.hash_one(inventory.get_node_name(node)), node))
        .collect();
    nodes.sort_unstable();
    nodes.into_iter().take(CONTRAST.spread_sample_nodes).map(|(_, node)| node).collect()
}

/// The node's latest jobs, one for each user, kind and day, and whether each failed.
fn list_independent_jobs(
    inventory: &Inventory,
    outcomes: &Outcomes,
    node: NodeId,
) -> Vec<(JobKind, bool)> {
    let mut bursts = HashSet::default();
    let latest = inventory.get_node_jobs(node).iter().rev().take(CONTRAST.spread_sample_jobs);
    let sampled = latest.filter_map(|&attempt| {
        let (job, result) =
            (inventory.history.attempt(attempt), outcomes.get_trial(attempt).result);
        let kind = outcomes.get_job_kind(&inventory.history, attempt);
        (result != JobResult::Censored
            && bursts.insert((job.user, kind, job.start.div_euclid(SECONDS_PER_DAY))))
        .then_some((kind, result != JobResult::Success))
    });
    sampled.collect()
}
