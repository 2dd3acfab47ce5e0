//! Selects the fewest components that explain the lossy flows, by greedy set cover.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::controls::estimate_connect_failure_rate;
use super::firewall::BlockedJobs;
use super::observation::{FlowObservation, LossIndex, LossScan, get_total_span};
use super::scorer::{LossFault, LossScorer};
use super::screen::select_candidates;
use super::{Endpoints, TcpLossDetector};
use crate::component::ComponentId;
use crate::inventory::Inventory;
use crate::log_space::log_sum_exp;
use crate::params::tcp_loss::TCP_LOSS;

pub struct LocatedFaults {
    pub faults: Vec<LossFault>,
    /// The lossy flows between compute nodes that no probable fault explains, sorted by sender.
    pub unexplained: Vec<FlowObservation>,
    pub blocked_jobs: BlockedJobs,
}

pub fn locate_faults(detector: &TcpLossDetector, inventory: &Inventory) -> LocatedFaults {
    let LossScan { current: mut lossy, history } = detector.scan_lossy_flows(inventory);
    detector.publish_lossy_paths(&lossy);
    let (index, history) = (LossIndex::new(inventory, &lossy), LossIndex::new(inventory, &history));
    let candidates = select_candidates(detector, inventory, &index);
    let scorer = LossScorer {
        detector,
        inventory,
        connect_failure_rate: estimate_connect_failure_rate(inventory, &lossy),
        scattered_share: candidates.scattered_share,
        explained_flows: &HashMap::default(),
        job_samples: &Default::default(),
    };
    let score_component = |scorer: &LossScorer<'_>, component| {
        let is_candidate = candidates.components.contains(&component);
        select_hypothesis(
            is_candidate.then(|| scorer.score_persistent_fault(component)).flatten(),
            scorer.score_intermittent_fault(component, &history),
        )
    };
    // Names break ties, since ids depend on the order of arrival.
    let build_entry = |fault: LossFault| {
        let name = inventory.format_component_name(fault.component);
        (((fault.max_log_odds * 1e3) as i64, name, fault.component), fault)
    };
    let components: HashSet<_> =
        history.list_components().into_iter().chain(candidates.components.clone()).collect();
    let mut queue: BTreeMap<_, _> = (components.into_par_iter())
        .filter_map(|component| score_component(&scorer, component).map(build_entry))
        .collect();

    // Each group has an accepted fault, followed by those that rest on the same flows.
    let mut groups: Vec<Vec<LossFault>> = Vec::new();
    let mut explained: HashMap<Endpoints, usize> = HashMap::default();
    while let Some((_, mut fault)) = queue.pop_last() {
        let Some(group_index) = find_competing_group(&fault, &explained) else {
            // A probable fault also explains its flows from before the jobs that were scored.
            let is_probable = fault.probability > TCP_LOSS.explaining_probability;
            let older_flows = if is_probable { index.get_flows(fault.component) } else { &[] };
            for flow in fault.iter_lossy_flows().chain(older_flows.iter().copied()) {
                explained.entry(flow.get_endpoints()).or_insert(groups.len());
            }
            if let (true, ComponentId::Pair(first, second)) = (is_probable, fault.component) {
                for endpoints in [(first, second), (second, first)] {
                    explained.entry(endpoints).or_insert(groups.len());
                }
            }
            groups.push(vec![fault]);
            continue;
        };
        let scorer = LossScorer { explained_flows: &explained, ..scorer };
        match score_component(&scorer, fault.component) {
            Some(remainder) => queue.extend([build_entry(remainder)]),
            None => {
                fault.max_log_odds = fault.max_log_odds.min(groups[group_index][0].max_log_odds);
                groups[group_index].push(fault);
            }
        }
    }
    let blocked_jobs = scorer.find_blocked_jobs(&history);
    lossy.retain(|flow| {
        (explained.get(&flow.get_endpoints()))
            .is_none_or(|&index| groups[index][0].probability <= TCP_LOSS.explaining_probability)
    });
    let faults = groups.into_iter().flat_map(normalize_competing_faults).collect();
    LocatedFaults { faults, unexplained: lossy, blocked_jobs }
}

/// Prefers the intermittent fault, which also holds between episodes, unless the persistent one is
/// clearly more probable or covers all the episodes.
fn select_hypothesis(
    persistent: Option<LossFault>,
    intermittent: Option<LossFault>,
) -> Option<LossFault> {
    let get_onset = |fault: &LossFault| *get_total_span(fault.iter_lossy_flows()).start();
    match (persistent, intermittent) {
        (Some(persistent), Some(intermittent)) => {
            let is_persistent = persistent.probability > intermittent.probability
                && (intermittent.probability < TCP_LOSS.decisive_probability
                    || get_onset(&persistent) <= get_onset(&intermittent));
            let recurrence = intermittent.recurrence;
            Some(if is_persistent { LossFault { recurrence, ..persistent } } else { intermittent })
        }
        (persistent, intermittent) => persistent.or(intermittent),
    }
}

/// The first group that explains a flow of `fault`. A small overlap does not count for a node with
/// many other lossy flows: rescoring would confirm it, and many faulty nodes overlap each other.
fn find_competing_group(fault: &LossFault, explained: &HashMap<Endpoints, usize>) -> Option<usize> {
    let groups = fault.iter_lossy_flows().filter_map(|flow| explained.get(&flow.get_endpoints()));
    let groups: Vec<_> = groups.copied().collect();
    let own_count = fault.iter_lossy_flows().count() - groups.len();
    let is_independent = matches!(fault.component, ComponentId::Node(_))
        && fault.probability >= TCP_LOSS.decisive_probability
        && own_count >= TCP_LOSS.min_independent_flows.max(2 * groups.len());
    groups.into_iter().min().filter(|_| !is_independent)
}

/// Scales each probability by the softmax of the log odds.
fn normalize_competing_faults(mut faults: Vec<LossFault>) -> Vec<LossFault> {
    let total = faults.iter().map(|fault| fault.max_log_odds).fold(f64::NEG_INFINITY, log_sum_exp);
    faults.retain_mut(|fault| {
        fault.probability *= (fault.max_log_odds - total).exp();
        fault.probability >= TCP_LOSS.min_log_odds.exp()
    });
    faults
}
