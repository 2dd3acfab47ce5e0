//! Divides a fault's probability among the components that would explain the same failures.

use foldhash::HashMap;
use nodesleuth_proto::history::NodeId;
use rayon::prelude::*;

use super::posterior::FaultPosterior;
use super::{Fault, Fusion};
use crate::component::ComponentId;
use crate::log_space::log_sum_exp;
use crate::params::FUSION;

/// A job at which the fault was less probable than this does not suggest alternatives.
const MIN_PRESENCE: f64 = 0.05;
/// The paths from a node to this many of its best alternatives are alternatives too.
const MAX_PAIR_ALTERNATIVES: usize = 3;
/// Keeps a weight from overflowing.
const MAX_LOG_WEIGHT: f64 = 50.0;

impl Fusion<'_> {
    /// Rescores a fault with all the others accepted. It may be rejected, or move to an alternative.
    pub(super) fn compare_alternatives(&mut self, fault: Fault) -> Option<Fault> {
        self.retract_fault(&fault);
        let own = self.create_scorer(fault.get_component()).score_full_history();
        if own.log_odds < FUSION.acceptance_log_odds {
            return None;
        }
        let (components, omitted_count) = self.list_alternatives(&own);
        let mut posteriors: Vec<FaultPosterior> = components
            .into_par_iter()
            .map(|component| self.create_scorer(component).score_full_history())
            .collect();
        // Thresholds of size that select the same jobs are one explanation.
        posteriors.dedup_by(|larger, smaller| {
            matches!(
                (larger.get_component(), smaller.get_component()),
                (ComponentId::JobSize(_), ComponentId::JobSize(_))
            ) && larger.log_odds == smaller.log_odds
        });
        // A signal belongs to one component, so a fault that rests on it cannot move.
        let can_move = own.signal_start_index.is_none();
        posteriors.push(own);
        let get_rank_key = |&index: &usize| {
            self.get_rank_key(posteriors[index].get_component(), posteriors[index].log_odds)
        };
        let best_index = (0..posteriors.len()).filter(|_| can_move).max_by_key(get_rank_key);
        let mut fault =
            self.accept_fault(posteriors.swap_remove(best_index.unwrap_or(posteriors.len() - 1)));

        // An alternative counts for the part of its odds that the accepted fault explained away.
        let log_odds = fault.posterior.log_odds;
        let own_log_weight = log_sum_exp(0.0, log_odds);
        posteriors.retain(|alternative| {
            alternative.log_odds > log_odds - FUSION.alternative_margin_log_odds
        });
        let weights: Vec<f64> = (posteriors.par_iter())
            .map(|alternative| {
                let residual = self.create_scorer(alternative.get_component()).score_full_history();
                let explained_away =
                    log_sum_exp(0.0, alternative.log_odds) - log_sum_exp(0.0, residual.log_odds);
                ((explained_away - own_log_weight).min(MAX_LOG_WEIGHT).exp()
                    - (-own_log_weight).exp())
                .max(0.0)
            })
            .collect();
        let min_weight = weights.iter().copied().reduce(f64::min).unwrap_or(0.0);
        fault.attribution_probability =
            1.0 / (1.0 + weights.iter().sum::<f64>() + min_weight * omitted_count as f64);
        fault.is_settled =
            posteriors.is_empty() && log_odds > 3.0 * FUSION.alternative_margin_log_odds;
        let to_alternative = |(alternative, weight): (&FaultPosterior, f64)| {
            (
                alternative.get_component(),
                alternative.active_probability * weight * fault.attribution_probability,
            )
        };
        fault.alternatives = posteriors.iter().zip(weights).map(to_alternative).collect();
        Some(fault)
    }

    /// Returns the components whose share of the fault's jobs gives nearly as much support as all of
    /// them do, and how many more were omitted by the limit.
    fn list_alternatives(&mut self, own: &FaultPosterior) -> (Vec<ComponentId>, usize) {
        let (support_by_component, total_support) = self.sum_support(own);
        let min_support = total_support
            - FUSION.alternative_margin_log_odds
            - FUSION.alternative_support_slack * total_support.abs();
        let is_candidate = |component| {
            self.candidates.log_odds.contains_key(&component)
                || self.get_unconsumed_signal(component).is_some()
        };
        let mut ranked: Vec<_> = (support_by_component.into_iter())
            .filter(|&(component, support)| {
                component != own.get_component()
                    && support > min_support.max(0.0)
                    && is_candidate(component)
            })
            .map(|(component, support)| self.get_rank_key(component, support))
            .collect();
        ranked.sort_unstable_by(|left, right| right.cmp(left));
        let omitted_count = ranked.len().saturating_sub(FUSION.max_alternatives);
        let mut components: Vec<_> = ranked
            .into_iter()
            .take(FUSION.max_alternatives)
            .map(|(.., component)| component)
            .collect();

        // The path to a frequent partner may be faulty, rather than either end.
        let pairs = components.iter().filter_map(|&other| match (own.get_component(), other) {
            (ComponentId::Node(first), ComponentId::Node(second)) => {
                Some(ComponentId::from_pair(first, second))
            }
            _ => None,
        });
        components.extend(pairs.take(MAX_PAIR_ALTERNATIVES).collect::<Vec<_>>());
        let confounders = self
            .candidates
            .log_odds
            .range(ComponentId::JobSize(0)..)
            .map(|(&component, _)| component);
        components.extend(
            confounders
                .filter(|&component| component != own.get_component() && total_support > 0.0),
        );
        (components, omitted_count)
    }

    /// Sums the log ratios of the fault's jobs for each node and switch that they used, and in all.
    fn sum_support(&mut self, own: &FaultPosterior) -> (Vec<(ComponentId, f64)>, f64) {
        let inventory = self.inventory;
        let mut switch_support: HashMap<usize, f64> = HashMap::default();
        let mut touched_nodes: Vec<NodeId> = Vec::new();
        let mut total_support = 0.0;
        let mut job_switches: Vec<usize> = Vec::new();
        let jobs = own.exposure.jobs.iter().zip(own.compute_smoothed_posterior());
        for (job, presence) in jobs.filter(|&(_, presence)| presence > MIN_PRESENCE) {
            let support = presence * own.get_log_ratio(job);
            total_support += support;
            for &node in inventory.get_job_nodes(job.attempt) {
                let node_support = &mut self.node_support[node as usize];
                if *node_support == 0.0 {
                    touched_nodes.push(node);
                }
                *node_support += support;
                let ancestors = inventory.fabric.get_ancestors(node);
                if !job_switches.ends_with(ancestors) {
                    job_switches.extend(ancestors);
                }
            }
            job_switches.sort_unstable();
            job_switches.dedup();
            job_switches
                .drain(..)
                .for_each(|switch| *switch_support.entry(switch).or_default() += support);
        }
        // A node that is listed twice gets zero the second time, and so is no alternative.
        let nodes = touched_nodes.into_iter().map(|node| {
            (ComponentId::Node(node), std::mem::take(&mut self.node_support[node as usize]))
        });
        let switches = switch_support
            .into_iter()
            .map(|(switch, support)| (ComponentId::Switch(switch), support));
        (nodes.chain(switches).collect(), total_support)
    }
}
