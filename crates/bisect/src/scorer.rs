//! Enumerates the hypotheses, and gives each its prior times its likelihood.

use crate::hypothesis::{
    FAILURE_RATE_PRIORS, Hypothesis, NodeClass, OTHER_BAD_NODE_COUNTS, Priors,
    compute_hit_probability,
};
use crate::null_model::compute_binary_entropy;
use crate::run::{Run, RunSet};

/// Triples of bad nodes are enumerated only among this many classes, the most probable.
const MAX_TRIPLE_CLASSES: usize = 24;
/// Hypotheses below this share of the probability are pruned.
pub const PRUNING_THRESHOLD: f64 = 1e-8;

/// One weight for each of [`FAILURE_RATE_PRIORS`].
type RateWeights = [f64; FAILURE_RATE_PRIORS.len()];

pub struct ScoredHypothesis {
    pub hypothesis: Hypothesis,
    pub probability: f64,
    /// The predictions for a run that contains the fault, and for one that does not.
    pub with_fault: OutcomePrediction,
    pub without_fault: OutcomePrediction,
}

pub struct OutcomePrediction {
    pub failure_probability: f64,
    /// The entropy of the outcome that remains when the hypothesis is known, in bits.
    pub entropy: f64,
}

pub struct HypothesisScorer<'a> {
    runs: &'a [&'a Run],
    priors: &'a Priors,
    failed_runs: RunSet,
    max_weight: f64,
    /// Their probabilities are not normalized.
    pub hypotheses: Vec<ScoredHypothesis>,
}

impl<'a> HypothesisScorer<'a> {
    /// Starts with [`Hypothesis::NoFault`].
    pub fn new(runs: &'a [&'a Run], priors: &'a Priors) -> Self {
        let failed_runs = RunSet::from_predicate(runs, |run| run.failed);
        let mut scorer = Self {
            runs,
            priors,
            failed_runs,
            max_weight: f64::MIN_POSITIVE,
            hypotheses: Vec::new(),
        };
        scorer.score_hypothesis(RunSet::default(), priors.no_fault, || Hypothesis::NoFault);
        scorer
    }

    /// For a fault that was in exactly the `affected_runs`.
    fn score_hypothesis(
        &mut self,
        affected_runs: RunSet,
        prior: f64,
        build_hypothesis: impl FnOnce() -> Hypothesis,
    ) {
        let affected_failures = affected_runs.intersect_with(self.failed_runs).count_runs();
        let affected_passes = affected_runs.count_runs() - affected_failures;
        let other_failures = self.failed_runs.count_runs() - affected_failures;
        let other_passes = self.runs.len() as i32 - affected_runs.count_runs() - other_failures;
        let weights = FAILURE_RATE_PRIORS.map(|rates| {
            let affected_likelihood = rates.with_fault.powi(affected_failures)
                * (1.0 - rates.with_fault).powi(affected_passes);
            prior
                * rates.prior
                * affected_likelihood
                * rates.without_fault.powi(other_failures)
                * (1.0 - rates.without_fault).powi(other_passes)
        });
        self.add_unless_negligible(weights, build_hypothesis);
    }

    fn add_unless_negligible(
        &mut self,
        weights: RateWeights,
        build_hypothesis: impl FnOnce() -> Hypothesis,
    ) {
        let total_weight: f64 = weights.iter().sum();
        self.max_weight = self.max_weight.max(total_weight);
        if total_weight < PRUNING_THRESHOLD * self.max_weight {
            return;
        }
        let (mut with_fault, mut without_fault) = (0.0, 0.0);
        for (weight, rates) in weights.into_iter().zip(FAILURE_RATE_PRIORS) {
            with_fault += weight / total_weight * rates.with_fault;
            without_fault += weight / total_weight * rates.without_fault;
        }
        let [with_fault, without_fault] =
            [with_fault, without_fault].map(|failure_probability| OutcomePrediction {
                failure_probability,
                entropy: compute_binary_entropy(failure_probability),
            });
        self.hypotheses.push(ScoredHypothesis {
            hypothesis: build_hypothesis(),
            probability: total_weight,
            with_fault,
            without_fault,
        });
    }

    /// Scores every hypothesis that names nodes.
    pub fn score_localized(&mut self, classes: &[NodeClass]) {
        let node_count: usize = classes.iter().map(|class| class.nodes.len()).sum();
        let class_weights = self.score_one_of_many(classes, node_count);
        // The share of all selections of this many nodes that fall in exactly these classes.
        let compute_share = |selected: &[usize]| {
            let compute_factor = |index: usize| {
                let class = selected[index];
                let drawn_count = selected[..index].iter().filter(|&&other| other == class).count();
                let remaining_count = classes[class].nodes.len().saturating_sub(drawn_count);
                (remaining_count * (index + 1)) as f64
                    / ((drawn_count + 1) * node_count.saturating_sub(index).max(1)) as f64
            };
            (0..selected.len()).map(compute_factor).product::<f64>()
        };
        let priors = self.priors;
        let score_bad_nodes = |scorer: &mut Self, selected: &[usize]| {
            let run_sets = selected.iter().map(|&class| classes[class].runs);
            scorer.score_hypothesis(
                run_sets.fold(RunSet::default(), RunSet::union_with),
                priors.bad_nodes[selected.len() - 1] * compute_share(selected),
                || Hypothesis::BadNodes(selected.to_vec()),
            );
        };
        (0..classes.len()).for_each(|class| score_bad_nodes(self, &[class]));
        for first in 0..classes.len() {
            self.score_hypothesis(
                classes[first].runs_not_first,
                priors.bad_unless_first * compute_share(&[first]),
                || Hypothesis::BadUnlessFirst(first),
            );
            for second in first..classes.len() {
                score_bad_nodes(self, &[first, second]);
                self.score_hypothesis(
                    classes[first].runs.intersect_with(classes[second].runs),
                    priors.bad_pair * compute_share(&[first, second]),
                    || Hypothesis::BadPair([first, second]),
                );
            }
        }
        let mut top_classes: Vec<_> = (0..classes.len()).collect();
        top_classes.sort_by(|&left, &right| class_weights[right].total_cmp(&class_weights[left]));
        top_classes.truncate(MAX_TRIPLE_CLASSES);
        top_classes.sort_unstable();
        for (first_index, &first) in top_classes.iter().enumerate() {
            for (second_index, &second) in top_classes.iter().enumerate().skip(first_index) {
                for &third in &top_classes[second_index..] {
                    score_bad_nodes(self, &[first, second, third]);
                }
            }
        }
    }

    /// Returns each class's total weight under [`Hypothesis::OneOfMany`].
    fn score_one_of_many(&mut self, classes: &[NodeClass], node_count: usize) -> Vec<f64> {
        let runs = self.runs;
        let mut class_weights = vec![0.0; classes.len()];
        // Where a quarter of the nodes are bad, that is equivalent to a failure everywhere.
        let is_sparse = |&other_count: &i32| 4 * other_count as usize <= node_count;
        for other_count in OTHER_BAD_NODE_COUNTS.into_iter().filter(is_sparse) {
            let hit_probabilities: Vec<_> = (runs.iter())
                .map(|run| compute_hit_probability(run.nodes.len(), node_count, other_count))
                .collect();
            for (class, NodeClass { nodes, runs: class_runs, .. }) in classes.iter().enumerate() {
                let prior = self.priors.one_of_many * nodes.len() as f64 / node_count as f64;
                let weights = FAILURE_RATE_PRIORS.map(|rates| {
                    let compute_likelihood = |(index, run): (usize, &&Run)| {
                        let hit = if class_runs.contains_run(index) {
                            1.0
                        } else {
                            hit_probabilities[index]
                        };
                        let failure = hit * rates.with_fault + (1.0 - hit) * rates.without_fault;
                        if run.failed { failure } else { 1.0 - failure }
                    };
                    prior
                        * rates.prior
                        * runs.iter().enumerate().map(compute_likelihood).product::<f64>()
                });
                class_weights[class] += weights.iter().sum::<f64>();
                self.add_unless_negligible(weights, || Hypothesis::OneOfMany {
                    class,
                    other_count,
                });
            }
        }
        class_weights
    }

    /// The thresholds between two sizes that were run are one hypothesis. The prior is log-uniform.
    pub fn score_size_thresholds(&mut self, min_size: usize, max_size: usize) {
        let mut sizes: Vec<_> =
            self.runs.iter().map(|run| run.nodes.len()).chain([min_size, max_size]).collect();
        sizes.retain(|size| (min_size..=max_size).contains(size));
        sizes.sort_unstable();
        sizes.dedup();
        let mut previous_size = min_size;
        for size in sizes {
            let (min, prior) = if size == min_size {
                (min_size, self.priors.fails_everywhere)
            } else {
                let share = (size as f64 / previous_size as f64).ln()
                    / (max_size as f64 / min_size as f64).ln();
                (previous_size + 1, self.priors.size_threshold * share)
            };
            let affected_runs = RunSet::from_predicate(self.runs, |run| run.nodes.len() >= size);
            self.score_hypothesis(affected_runs, prior, || Hypothesis::SizeThreshold {
                min,
                max: size,
            });
            previous_size = size;
        }
    }
}
