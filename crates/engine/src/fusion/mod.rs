//! Combines job outcomes and detectors' signals into faults.
//!
//! The search is greedy: the most probable fault is accepted, the failures that it explains are
//! discounted, and the search continues. Each accepted fault is then compared with its
//! alternatives, the components that would explain the same failures.

mod alternatives;
mod attribution;
mod backward_messages;
pub mod candidates;
pub mod common_mode;
pub mod explaining_away;
pub mod exposure;
mod incidents;
mod joint_faults;
pub mod modes;
mod overdue_jobs;
pub mod posterior;
mod scorer;
pub mod signals;

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BTreeMap, BinaryHeap};

use foldhash::{HashMap, HashSet};
use nodesleuth_proto::history::AttemptId;
use rayon::prelude::*;

use self::candidates::CandidateCache;
use self::exposure::Ablation;
use self::modes::FailureMode;
use self::posterior::FaultPosterior;
use self::scorer::ComponentScorer;
use self::signals::{CombinedSignal, combine_signals};
use crate::component::ComponentId;
use crate::inventory::Inventory;
use crate::outcomes::Outcomes;
use crate::params::FUSION;
use crate::signal::FaultSignal;

/// How many components are rescored in parallel. The batch doubles until a fault is accepted.
const MIN_BATCH_SIZE: usize = 8;
/// An early fault may stand in for two later ones, which a second round corrects.
const SEARCH_ROUNDS: usize = 2;
/// The onset and end of a fault are re-estimated if it is less surely active than this.
const SURELY_ACTIVE_PROBABILITY: f64 = 0.95;

pub struct Fault {
    pub posterior: FaultPosterior,
    pub explained_weights: Vec<(AttemptId, f32)>,
    /// The probability that no alternative causes the failures.
    pub attribution_probability: f64,
    /// Each with the probability that it is the faulty one now.
    pub alternatives: Vec<(ComponentId, f64)>,
    /// It leads its alternatives so far that no later fault could change the result.
    is_settled: bool,
}

impl Fault {
    pub fn get_component(&self) -> ComponentId {
        self.posterior.get_component()
    }

    /// The probability that the component is faulty now.
    pub fn get_probability(&self) -> f64 {
        self.posterior.active_probability * self.attribution_probability
            / (1.0 + (-self.posterior.log_odds).exp())
    }
}

/// The state of one assessment. Dropping it resets the explained weights in `outcomes`.
pub struct Fusion<'a> {
    pub inventory: &'a Inventory,
    pub outcomes: &'a mut Outcomes,
    pub signals: BTreeMap<ComponentId, CombinedSignal<'a>>,
    /// Further components had the odds of a fault, and were not assessed.
    pub has_reached_fault_limit: bool,
    candidates: &'a CandidateCache,
    /// Each component's log odds when it was last scored.
    latest_log_odds: BTreeMap<ComponentId, f64>,
    /// The components whose signal an accepted fault rests on. A signal counts once.
    consumed_signals: HashSet<ComponentId>,
    /// Zeros by node id, which `list_alternatives` borrows as scratch space.
    node_support: Vec<f64>,
}

impl<'a> Fusion<'a> {
    pub fn new(
        inventory: &'a Inventory,
        outcomes: &'a mut Outcomes,
        candidates: &'a CandidateCache,
        signals: &'a [FaultSignal],
    ) -> Self {
        Self {
            inventory,
            outcomes,
            signals: combine_signals(signals),
            has_reached_fault_limit: false,
            candidates,
            latest_log_odds: candidates.log_odds.clone(),
            consumed_signals: HashSet::default(),
            node_support: vec![0.0; inventory.history.node_count()],
        }
    }

    /// The failures among `jobs` then count against no component.
    pub fn mark_fully_explained(&mut self, jobs: &[AttemptId]) {
        let failures = jobs.iter().filter(|&&job| self.outcomes.get_failure(job).is_some());
        let weights: Vec<_> = failures.map(|&job| (job, FUSION.full_explained_weight)).collect();
        self.outcomes.add_explained_weights(&weights);
    }

    pub fn find_faults(&mut self) -> Vec<Fault> {
        let mut faults = Vec::new();
        self.accept_black_holes(&mut faults);
        for _ in 0..SEARCH_ROUNDS {
            self.accept_greedily(&mut faults);
            let compare = |fault: Fault| {
                if fault.is_settled { Some(fault) } else { self.compare_alternatives(fault) }
            };
            faults = faults.into_iter().filter_map(compare).collect();
        }
        faults
    }

    /// The signal that an accepted fault rests on.
    pub fn get_fault_signal(&self, fault: &Fault) -> Option<&CombinedSignal<'a>> {
        fault.posterior.signal_start_index.and(self.signals.get(&fault.get_component()))
    }

    fn get_unconsumed_signal(&self, component: ComponentId) -> Option<&CombinedSignal<'a>> {
        self.signals.get(&component).filter(|_| !self.consumed_signals.contains(&component))
    }

    /// The log odds of an accepted fault without some of its evidence.
    pub fn compute_ablated_log_odds(&mut self, fault: &Fault, ablation: Ablation<'_>) -> f64 {
        self.outcomes.remove_explained_weights(&fault.explained_weights);
        let signal = self.get_fault_signal(fault);
        let scorer =
            ComponentScorer { signal, ablation, ..self.create_scorer(fault.get_component()) };
        let log_odds = scorer.score_full_history().log_odds;
        self.outcomes.add_explained_weights(&fault.explained_weights);
        log_odds
    }

    fn create_scorer(&self, component: ComponentId) -> ComponentScorer<'_> {
        ComponentScorer {
            inventory: self.inventory,
            outcomes: self.outcomes,
            component,
            signal: self.get_unconsumed_signal(component),
            ablation: Ablation::None,
            uses_site_rates: true,
        }
    }

    /// Orders components by log odds, and by name where those differ only by rounding errors.
    fn get_rank_key(
        &self,
        component: ComponentId,
        log_odds: f64,
    ) -> (i64, Reverse<String>, ComponentId) {
        (
            (log_odds * 1e3).round() as i64,
            Reverse(self.inventory.format_component_name(component)),
            component,
        )
    }

    /// The lazy greedy algorithm: accepting a fault seldom raises the odds of others, so only the
    /// top of the queue is rescored.
    fn accept_greedily(&mut self, faults: &mut Vec<Fault>) {
        let min_log_odds = FUSION.acceptance_log_odds - FUSION.rescoring_margin_log_odds;
        let is_signalled = |component| self.get_unconsumed_signal(component).is_some();
        let scored = (self
            .latest_log_odds
            .iter()
            .map(|(&component, &log_odds)| (component, log_odds)))
        .filter(|&(component, log_odds)| log_odds >= min_log_odds && !is_signalled(component));
        let signalled = self.signals.keys().copied().filter(|&component| is_signalled(component));
        // Each entry has the version of the explained weights at which it was scored.
        let mut queue: BinaryHeap<_> = (scored
            .chain(signalled.map(|component| (component, f64::INFINITY))))
        .map(|(component, log_odds)| (self.get_rank_key(component, log_odds), None))
        .collect();
        let (mut weights_version, mut batch_size) = (0, MIN_BATCH_SIZE);
        let mut fault_counts: HashMap<ComponentId, usize> = HashMap::default();
        faults
            .iter()
            .for_each(|fault| *fault_counts.entry(fault.get_component()).or_default() += 1);
        let rests_on_outcomes = |fault: &Fault| fault.posterior.signal_start_index.is_none();
        let mut outcome_fault_count =
            faults.iter().filter(|fault| rests_on_outcomes(fault)).count();
        while let Some(((.., component), scored_version)) = queue.pop() {
            if outcome_fault_count >= FUSION.max_outcome_faults
                && self.get_unconsumed_signal(component).is_none()
            {
                self.has_reached_fault_limit |= !fault_counts.contains_key(&component);
                continue;
            }
            if scored_version == Some(weights_version) {
                let fault = self.accept_fault(self.create_scorer(component).score_full_history());
                weights_version += usize::from(!fault.explained_weights.is_empty());
                outcome_fault_count += usize::from(rests_on_outcomes(&fault));
                *fault_counts.entry(component).or_default() += 1;
                faults.push(fault);
                batch_size = MIN_BATCH_SIZE;
            }
            let mut batch = vec![component];
            while batch.len() < batch_size
                && let Some(next) = queue.peek_mut().filter(|next| next.1 != Some(weights_version))
            {
                batch.push(PeekMut::pop(next).0.2);
            }
            batch_size = batch_size.saturating_mul(2);
            batch.sort_unstable();
            let rescore =
                |component| (component, self.create_scorer(component).score_recent_jobs().log_odds);
            for (component, log_odds) in batch.into_par_iter().map(rescore).collect::<Vec<_>>() {
                self.latest_log_odds.insert(component, log_odds);
                let fault_count = fault_counts.get(&component).copied().unwrap_or(0);
                if log_odds >= FUSION.acceptance_log_odds
                    && fault_count < FUSION.max_faults_per_component
                {
                    queue.push((self.get_rank_key(component, log_odds), Some(weights_version)));
                }
            }
        }
    }

    fn accept_fault(&mut self, mut posterior: FaultPosterior) -> Fault {
        if posterior.signal_start_index.is_some() {
            self.consumed_signals.insert(posterior.get_component());
        } else if posterior.log_odds > FUSION.reestimation_log_odds
            && posterior.active_probability < SURELY_ACTIVE_PROBABILITY
        {
            posterior = self.reestimate_interval(posterior);
        }
        if posterior.get_mode().mode == FailureMode::Hang
            && posterior.active_probability < SURELY_ACTIVE_PROBABILITY
        {
            self.apply_overdue_jobs(&mut posterior);
        }
        let presence = posterior.compute_smoothed_posterior();
        let explained_weights =
            posterior.compute_explained_weights(self.inventory, self.outcomes, &presence);
        self.outcomes.add_explained_weights(&explained_weights);
        Fault {
            posterior,
            explained_weights,
            attribution_probability: 1.0,
            alternatives: Vec::new(),
            is_settled: false,
        }
    }

    /// A workload's failures are credited to its earliest jobs, so an active fault can seem to have
    /// ended. Each job is therefore rescored, with the fault assumed for all the others.
    fn reestimate_interval(&mut self, posterior: FaultPosterior) -> FaultPosterior {
        let mut presence = posterior.compute_smoothed_posterior();
        (1..presence.len())
            .for_each(|index| presence[index] = presence[index].max(presence[index - 1]));
        let weights = posterior.compute_explained_weights(self.inventory, self.outcomes, &presence);
        self.outcomes.add_explained_weights(&weights);
        let own_weights = weights.iter().copied().collect();
        let scorer = ComponentScorer {
            signal: None,
            ablation: Ablation::OwnWeights(&own_weights),
            ..self.create_scorer(posterior.get_component())
        };
        let mut reestimated = scorer.score_jobs(posterior.exposure.job_limit);
        self.outcomes.remove_explained_weights(&weights);
        reestimated.log_odds = posterior.log_odds;
        reestimated
    }

    fn retract_fault(&mut self, fault: &Fault) {
        if fault.posterior.signal_start_index.is_some() {
            self.consumed_signals.remove(&fault.get_component());
        }
        self.outcomes.remove_explained_weights(&fault.explained_weights);
    }
}

impl Drop for Fusion<'_> {
    fn drop(&mut self) {
        self.outcomes.reset_explained_weights();
    }
}
