//! Caches which components may be faulty, so that a new job costs only the rescoring of its nodes.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use nodesleuth_proto::history::AttemptId;
use rayon::prelude::*;

use super::exposure::Ablation;
use super::scorer::ComponentScorer;
use crate::component::ComponentId;
use crate::inventory::Inventory;
use crate::outcomes::Outcomes;
use crate::params::FUSION;

/// Job sizes are scored at powers of two up to this, or up to the largest new job.
const MIN_SIZE_RANGE: usize = 1024;

#[derive(Default)]
pub struct CandidateCache {
    /// With no other fault assumed.
    pub log_odds: BTreeMap<ComponentId, f64>,
    /// The jobs in whose output one node of a pair accused the other.
    named_pairs: HashMap<ComponentId, HashSet<AttemptId>>,
    stale_components: HashSet<ComponentId>,
}

impl CandidateCache {
    pub fn reset_switches(&mut self, switch_count: usize) {
        let is_not_switch = |component: &ComponentId| !matches!(component, ComponentId::Switch(_));
        self.log_odds.retain(|component, _| is_not_switch(component));
        self.stale_components.retain(is_not_switch);
        self.stale_components.extend((0..switch_count).map(ComponentId::Switch));
    }

    pub fn invalidate_components(&mut self, components: Vec<ComponentId>) {
        self.stale_components.extend(components);
    }

    pub fn update_scores(
        &mut self,
        inventory: &Inventory,
        outcomes: &Outcomes,
        rescored_jobs: &[AttemptId],
    ) {
        let mut is_node_stale = vec![false; inventory.history.node_count()];
        let mut max_job_size = 0;
        for &attempt in rescored_jobs {
            let nodes = inventory.get_job_nodes(attempt);
            nodes.iter().for_each(|&node| is_node_stale[node as usize] = true);
            max_job_size = max_job_size.max(nodes.len());
            if let Some(evidence) =
                outcomes.get_failure(attempt).and_then(|failure| failure.evidence.as_ref())
                && let (&[accused], &[reporter]) =
                    (&evidence.accused_nodes[..], &evidence.reporting_nodes[..])
            {
                self.named_pairs
                    .entry(ComponentId::from_pair(accused, reporter))
                    .or_default()
                    .insert(attempt);
            }
        }
        let mut stale = std::mem::take(&mut self.stale_components);
        for node in
            (0..).zip(&is_node_stale).filter_map(|(node, &is_stale)| is_stale.then_some(node))
        {
            stale.insert(ComponentId::Node(node));
            stale.extend(
                inventory
                    .fabric
                    .get_ancestors(node)
                    .iter()
                    .map(|&switch| ComponentId::Switch(switch)),
            );
        }
        let repeated_pairs =
            self.named_pairs.iter().filter(|(_, jobs)| jobs.len() > 1).map(|(&pair, _)| pair);
        stale.extend(repeated_pairs.filter(|&pair| {
            inventory.list_members(pair).iter().any(|&node| is_node_stale[node as usize])
        }));
        if !rescored_jobs.is_empty() {
            let cached_sizes = self
                .log_odds
                .keys()
                .filter(|component| matches!(component, ComponentId::JobSize(_)));
            let sizes = (0..usize::BITS)
                .map(|power| 1 << power)
                .take_while(|&size| size <= max_job_size.max(MIN_SIZE_RANGE));
            stale.extend(sizes.map(ComponentId::JobSize).chain(cached_sizes.copied()));
            stale.extend((0..inventory.libraries.len()).map(ComponentId::Library));
        }
        let score_component = |component| {
            let scorer = ComponentScorer {
                inventory,
                outcomes,
                component,
                signal: None,
                ablation: Ablation::None,
                uses_site_rates: false,
            };
            (component, scorer.score_recent_jobs().log_odds)
        };
        // Neighbours share most of their jobs, which then stay in the cache.
        let mut stale = Vec::from_iter(stale);
        stale.sort_unstable();
        for (component, log_odds) in stale.into_par_iter().map(score_component).collect::<Vec<_>>()
        {
            if log_odds >= FUSION.candidate_log_odds {
                self.log_odds.insert(component, log_odds);
            } else {
                self.log_odds.remove(&component);
            }
        }
    }
}
