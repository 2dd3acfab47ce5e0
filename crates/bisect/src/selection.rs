//! Selects the run with the highest expected information gain.

use std::ops::RangeInclusive;

use crate::hypothesis::{Hypothesis, compute_hit_probability};
use crate::null_model::compute_binary_entropy;
use crate::posterior::Posterior;

/// Less probable hypotheses hardly change a run's information gain.
const MAX_HYPOTHESES: usize = 200;
const MAX_TUNED_CLASSES: usize = 12;
const MIN_GAIN_BITS: f64 = 1e-6;
/// Between runs of equal gain, one that should fail is better small, as a reproducer. One that
/// should pass is better large, since it may contain a fault that no hypothesis models.
const SIZE_TIE_BREAK_WEIGHT: f64 = 0.003;

/// How many nodes of each class a run takes.
type ClassCounts = Vec<usize>;

struct RunSelector<'a> {
    posterior: &'a Posterior,
    run_sizes: &'a RangeInclusive<usize>,
    is_confirming: bool,
    /// By class.
    free_nodes: Vec<Vec<usize>>,
    /// In descending order of fault probability per node.
    ranked_classes: Vec<usize>,
    best_score: f64,
    best_counts: ClassCounts,
}

/// With `is_confirming`, a run also scores the evidence that it should add against the null model.
pub fn select_run(
    posterior: &Posterior,
    run_sizes: &RangeInclusive<usize>,
    is_confirming: bool,
    is_free: impl Fn(usize) -> bool,
) -> Option<Vec<usize>> {
    let classes = &posterior.classes;
    let free_nodes = (classes.iter())
        .map(|class| class.nodes.iter().copied().filter(|&node| is_free(node)).collect())
        .collect();
    let marginals = posterior.compute_fault_marginals(true);
    let per_node = |class: usize| marginals[class] / classes[class].nodes.len() as f64;
    let mut ranked_classes: Vec<_> = (0..classes.len()).collect();
    ranked_classes.sort_by(|&left, &right| per_node(right).total_cmp(&per_node(left)));
    let mut tuned_classes = ranked_classes.clone();
    tuned_classes.sort_by(|&left, &right| marginals[right].total_cmp(&marginals[left]));

    let mut selector = RunSelector {
        posterior,
        run_sizes,
        is_confirming,
        free_nodes,
        ranked_classes,
        best_score: MIN_GAIN_BITS,
        best_counts: Vec::new(),
    };
    selector.evaluate_prefixes();
    tuned_classes.into_iter().take(MAX_TUNED_CLASSES).for_each(|class| selector.tune_class(class));

    let selected = selector.free_nodes.iter().zip(&selector.best_counts);
    let mut nodes: Vec<_> = selected.flat_map(|(free, &count)| &free[..count]).copied().collect();
    nodes.sort_unstable();
    (!nodes.is_empty()).then_some(nodes)
}

impl RunSelector<'_> {
    /// Evaluates prefixes of the ranked nodes, and their complements.
    fn evaluate_prefixes(&mut self) {
        let free_count: usize = self.free_nodes.iter().map(Vec::len).sum();
        let geometric_lengths = std::iter::successors(Some(1), |&length| {
            (length < free_count).then_some(length + 1 + length / 4)
        });
        let mut lengths: Vec<_> = geometric_lengths
            .flat_map(|length| [length.min(free_count), free_count.saturating_sub(length)])
            .collect();
        lengths.extend(self.ranked_classes.iter().take(MAX_TUNED_CLASSES).scan(
            0,
            |sum, &class| {
                *sum += self.free_nodes[class].len();
                Some(*sum)
            },
        ));
        lengths.sort_unstable();
        lengths.dedup();
        for mut remaining in lengths {
            let mut counts = vec![0; self.free_nodes.len()];
            for &class in &self.ranked_classes {
                counts[class] = remaining.min(self.free_nodes[class].len());
                remaining -= counts[class];
            }
            let complement =
                counts.iter().zip(&self.free_nodes).map(|(count, free)| free.len() - count);
            self.evaluate_run(complement.collect());
            self.evaluate_run(counts);
        }
    }

    /// One step of coordinate ascent: varies the best run's node count in one class.
    fn tune_class(&mut self, class: usize) {
        let free_count = self.free_nodes[class].len();
        let mut options: Vec<_> = (0..=8).map(|eighths| free_count * eighths / 8).collect();
        options.dedup();
        for count in options {
            let mut counts = self.best_counts.clone();
            counts.resize(self.free_nodes.len(), 0);
            counts[class] = count;
            self.evaluate_run(counts);
        }
    }

    /// Pads or trims the run to `run_sizes` with the lowest-ranked nodes, and keeps it if it is best.
    fn evaluate_run(&mut self, mut counts: ClassCounts) {
        let mut size: usize = counts.iter().sum();
        for &class in self.ranked_classes.iter().rev() {
            let unused_count = self.free_nodes[class].len() - counts[class];
            let added = self.run_sizes.start().saturating_sub(size).min(unused_count);
            let removed = size.saturating_sub(*self.run_sizes.end()).min(counts[class]);
            counts[class] = counts[class] + added - removed;
            size = size + added - removed;
        }
        let (mut gain_bits, failure_probability) = self.compute_information_gain(&counts, size);
        if self.is_confirming {
            gain_bits += self.posterior.null_model.predict_evidence_bits(size, failure_probability);
        }
        let size_bonus =
            SIZE_TIE_BREAK_WEIGHT * (1.0 - 2.0 * failure_probability) * (size as f64).log2();
        let score = gain_bits * (1.0 + size_bonus);
        if self.run_sizes.contains(&size) && score > self.best_score {
            (self.best_score, self.best_counts) = (score, counts);
        }
    }

    /// The mutual information of the run's outcome and the hypothesis, in bits, and the probability
    /// that the run fails.
    fn compute_information_gain(&self, counts: &[usize], size: usize) -> (f64, f64) {
        let first_class = (0..counts.len())
            .filter(|&class| counts[class] > 0)
            .min_by_key(|&class| self.free_nodes[class][0]);
        let (mut total, mut failure, mut entropy) = (0.0, 0.0, 0.0);
        for scored in self.posterior.hypotheses.iter().take(MAX_HYPOTHESES) {
            let hit =
                self.compute_exposure_probability(&scored.hypothesis, counts, size, first_class);
            let (with, without) = (&scored.with_fault, &scored.without_fault);
            total += scored.probability;
            failure += scored.probability
                * (hit * with.failure_probability + (1.0 - hit) * without.failure_probability);
            entropy += scored.probability * (hit * with.entropy + (1.0 - hit) * without.entropy);
        }
        (compute_binary_entropy(failure / total) - entropy / total, failure / total)
    }

    /// The probability that the run contains the fault. `first_class` is that of its first node.
    fn compute_exposure_probability(
        &self,
        hypothesis: &Hypothesis,
        counts: &[usize],
        size: usize,
        first_class: Option<usize>,
    ) -> f64 {
        // The probability that the hypothesis's nodes are all inside the run, or all outside.
        let compute_joint = |classes: &[usize], is_inside: bool| {
            let compute_factor = |index: usize| {
                let class = classes[index];
                let drawn_count = classes[..index].iter().filter(|&&other| other == class).count();
                let class_size = self.posterior.classes[class].nodes.len();
                let matching = if is_inside { counts[class] } else { class_size - counts[class] };
                matching.saturating_sub(drawn_count) as f64 / (class_size - drawn_count) as f64
            };
            (0..classes.len()).map(compute_factor).product::<f64>()
        };
        match *hypothesis {
            Hypothesis::NoFault => 0.0,
            Hypothesis::BadNodes(ref classes) => 1.0 - compute_joint(classes, false),
            Hypothesis::OneOfMany { class, other_count } => {
                let other_hit =
                    compute_hit_probability(size, self.posterior.node_count, other_count);
                1.0 - compute_joint(&[class], false) * (1.0 - other_hit)
            }
            Hypothesis::BadUnlessFirst(class) => {
                let not_first_count = counts[class] - usize::from(first_class == Some(class));
                not_first_count as f64 / self.posterior.classes[class].nodes.len() as f64
            }
            Hypothesis::BadPair(ref classes) => compute_joint(classes, true),
            Hypothesis::SizeThreshold { max, .. } if size >= max => 1.0,
            Hypothesis::SizeThreshold { min, .. } if size < min => 0.0,
            Hypothesis::SizeThreshold { min, max } => {
                let lower_bound = (min - 1) as f64;
                (size as f64 / lower_bound).ln() / (max as f64 / lower_bound).ln()
            }
        }
    }
}
