//! The probability of every hypothesis, given the runs so far.

use std::ops::RangeInclusive;

use crate::hypothesis::{Hypothesis, INITIAL_PRIORS, NodeClass, RESIDUAL_PRIORS, partition_nodes};
use crate::null_model::NullModel;
use crate::run::Run;
use crate::scorer::{HypothesisScorer, PRUNING_THRESHOLD, ScoredHypothesis};

pub struct Posterior {
    pub classes: Vec<NodeClass>,
    /// In all classes.
    pub node_count: usize,
    /// The most probable first.
    pub hypotheses: Vec<ScoredHypothesis>,
    /// The evidence that the failures depend on the nodes, against the `null_model`.
    pub e_value: f64,
    pub null_model: NullModel,
}

impl Posterior {
    /// Excludes the `bad_nodes`, and the failed runs that contained one.
    pub fn new(
        total_node_count: usize,
        run_sizes: &RangeInclusive<usize>,
        runs: &[Run],
        bad_nodes: &[usize],
    ) -> Self {
        let is_explained =
            |run: &&Run| run.failed && bad_nodes.iter().any(|node| run.nodes.contains(node));
        let runs: Vec<_> = runs.iter().filter(|run| !is_explained(run)).collect();
        let classes = partition_nodes(total_node_count, &runs, bad_nodes);
        let node_count = total_node_count - bad_nodes.len();
        let priors = if bad_nodes.is_empty() { &INITIAL_PRIORS } else { &RESIDUAL_PRIORS };

        let mut scorer = HypothesisScorer::new(&runs, priors);
        scorer.score_localized(&classes);
        let localized = scorer.hypotheses.iter().filter(|it| it.hypothesis != Hypothesis::NoFault);
        let marginal_likelihood =
            localized.map(|scored| scored.probability).sum::<f64>() / priors.sum_localized();
        let null_model = NullModel::from_runs(&runs);
        let e_value = marginal_likelihood * null_model.compute_negative_log_likelihood().exp2();
        scorer.score_size_thresholds(*run_sizes.start(), node_count.min(*run_sizes.end()));

        let mut hypotheses = scorer.hypotheses;
        let total_weight: f64 = hypotheses.iter().map(|scored| scored.probability).sum();
        hypotheses.iter_mut().for_each(|scored| scored.probability /= total_weight);
        hypotheses.retain(|scored| scored.probability >= PRUNING_THRESHOLD);
        hypotheses.sort_by(|left, right| right.probability.total_cmp(&left.probability));
        Self { classes, node_count, hypotheses, e_value, null_model }
    }

    /// For each class, the probability that it contains a bad node or, with `include_pairs`, one
    /// node of a bad pair.
    pub fn compute_fault_marginals(&self, include_pairs: bool) -> Vec<f64> {
        let mut marginals = vec![0.0; self.classes.len()];
        for scored in &self.hypotheses {
            let classes = match &scored.hypothesis {
                Hypothesis::BadNodes(classes) => &classes[..],
                Hypothesis::OneOfMany { class, .. } | Hypothesis::BadUnlessFirst(class) => {
                    std::slice::from_ref(class)
                }
                Hypothesis::BadPair(classes) if include_pairs => &classes[..],
                _ => &[],
            };
            for repeats in classes.chunk_by(PartialEq::eq) {
                marginals[repeats[0]] += scored.probability;
            }
        }
        marginals
    }

    /// The lowest node is the first of every run, so no run can test `BadUnlessFirst` for it.
    pub fn compute_untestable_probability(&self) -> f64 {
        let lowest_node = self.classes.iter().map(|class| class.nodes[0]).min();
        let is_lowest = |class: usize| self.classes[class].nodes.iter().copied().eq(lowest_node);
        let is_untestable = |scored: &&ScoredHypothesis| matches!(scored.hypothesis, Hypothesis::BadUnlessFirst(class) if is_lowest(class));
        self.hypotheses.iter().filter(is_untestable).map(|scored| scored.probability).sum()
    }

    /// The class with the highest fault probability per node, and its total probability.
    pub fn find_top_class(&self) -> Option<(&[usize], f64)> {
        let classes = self.classes.iter().map(|class| class.nodes.as_slice());
        classes.zip(self.compute_fault_marginals(false)).max_by(|left, right| {
            (left.1 / left.0.len() as f64).total_cmp(&(right.1 / right.0.len() as f64))
        })
    }
}
