//! Accepts sets of black-hole nodes, which are probable only jointly.

use super::{Fault, Fusion};
use crate::component::ComponentId;
use crate::outcomes::black_holes::BlackHoleNode;
use crate::params::FUSION;

impl Fusion<'_> {
    pub(super) fn accept_black_holes(&mut self, faults: &mut Vec<Fault>) {
        let mut node_sets: Vec<Vec<BlackHoleNode>> =
            self.outcomes.black_holes.values().cloned().collect();
        let history = &self.inventory.history;
        node_sets.sort_by_key(|nodes| {
            let job = history.attempt(nodes[0].failures[0]);
            (job.start, history.text(job.user))
        });
        for nodes in node_sets {
            let mut assumptions: Vec<_> = nodes.iter().map(build_assumption).collect();
            assumptions.retain(|(component, _)| {
                faults.iter().all(|fault| fault.get_component() != *component)
            });
            // By the chain rule: each node, given that those after it are faulty.
            assumptions
                .iter()
                .for_each(|(_, weights)| self.outcomes.add_explained_weights(weights));
            let joint_log_odds: f64 = (assumptions.iter())
                .map(|(component, weights)| {
                    self.outcomes.remove_explained_weights(weights);
                    self.create_scorer(*component).score_full_history().log_odds
                })
                .sum();
            if joint_log_odds < FUSION.joint_acceptance_log_odds {
                continue;
            }
            assumptions
                .iter()
                .for_each(|(_, weights)| self.outcomes.add_explained_weights(weights));
            for (component, weights) in &assumptions {
                self.outcomes.remove_explained_weights(weights);
                let posterior = self.create_scorer(*component).score_full_history();
                if posterior.log_odds >= FUSION.acceptance_log_odds {
                    faults.push(self.accept_fault(posterior));
                }
            }
        }
    }
}

/// The component, and the explained weights that it gives if it is faulty.
fn build_assumption(black_hole: &BlackHoleNode) -> (ComponentId, Vec<(u32, f32)>) {
    let weights = black_hole.failures.iter().map(|&job| (job, FUSION.black_hole_explained_weight));
    (ComponentId::Node(black_hole.node), weights.collect())
}
