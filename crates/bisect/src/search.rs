//! The state of one search, and the rules for confirming a node and for stopping.

use std::ops::RangeInclusive;

use nodesleuth_proto::verdict::Kind;

use crate::hypothesis::Hypothesis;
use crate::posterior::Posterior;
use crate::run::{MAX_RUNS, Run};
use crate::selection::select_run;

/// The probability at which a node or a pair becomes the candidate, or a size threshold is accepted.
const CANDIDATE_PROBABILITY: f64 = 0.98;
/// The probability at which the remaining nodes are declared healthy.
const NO_FAULT_PROBABILITY: f64 = 0.96;
/// Confirms a candidate as bad. Its inverse bounds the false-positive rate.
const MIN_E_VALUE: f64 = 200.0;
/// Below this, an unfinished search names no suspect.
const MIN_SUSPECT_PROBABILITY: f64 = 0.5;
/// Above this, one of several bad nodes is isolated with runs of the minimum size.
const ISOLATION_PROBABILITY: f64 = 0.6;
/// A size threshold is accepted once its 90% credible interval spans at most this factor.
const MAX_SIZE_INTERVAL_RATIO: f64 = 1.3;

/// What explains the remaining failures, once the bad nodes are excluded.
#[derive(Debug, Clone, PartialEq)]
pub enum Conclusion {
    NoFault,
    BadPair(usize, usize),
    FailsEverywhere,
    /// The command fails on any nodes, from a node count in this range on.
    SizeThreshold(RangeInclusive<usize>),
}

pub struct Search {
    run_sizes: RangeInclusive<usize>,
    node_count: usize,
    runs: Vec<Run>,
    /// Each with its probability when it was confirmed.
    bad_nodes: Vec<(usize, f64)>,
    posterior: Posterior,
}

impl Search {
    pub fn new(node_count: usize, run_sizes: RangeInclusive<usize>) -> Self {
        let posterior = Posterior::new(node_count, &run_sizes, &[], &[]);
        Self { run_sizes, node_count, runs: Vec::new(), bad_nodes: Vec::new(), posterior }
    }

    /// Accepts at most [`MAX_RUNS`].
    pub fn record_run(&mut self, run: Run) {
        self.runs.push(run);
        loop {
            let bad_nodes: Vec<_> = self.bad_nodes.iter().map(|&(node, _)| node).collect();
            self.posterior =
                Posterior::new(self.node_count, &self.run_sizes, &self.runs, &bad_nodes);
            match self.find_candidate() {
                Some((nodes, probability)) if nodes.len() == 1 && self.is_confirmed() => {
                    self.bad_nodes.push((nodes[0], probability));
                }
                _ => return,
            }
        }
    }

    /// The node or pair that the search has converged on, and that is not yet among the bad nodes.
    pub fn find_candidate(&self) -> Option<(Vec<usize>, f64)> {
        if let Some((&[node], probability @ CANDIDATE_PROBABILITY..)) =
            self.posterior.find_top_class()
        {
            return Some((vec![node], probability));
        }
        let best = self.posterior.hypotheses.first();
        let best = best.filter(|best| best.probability >= CANDIDATE_PROBABILITY)?;
        let Hypothesis::BadPair(classes) = best.hypothesis else { return None };
        let mut nodes =
            classes.map(|class| self.posterior.classes[class].nodes.as_slice()).concat();
        nodes.sort_unstable();
        nodes.dedup();
        (nodes.len() == 2).then_some((nodes, best.probability))
    }

    /// The best guess of an unfinished search. There is none if all [`MAX_RUNS`] fit the null model
    /// better.
    pub fn find_suspect(&self) -> Option<(Kind, Vec<usize>, f64)> {
        if self.runs.len() == MAX_RUNS && self.posterior.e_value < 1.0 {
            return None;
        }
        let (multi_node_kind, nodes, probability) = match self.find_candidate() {
            Some((nodes, probability)) => (Kind::Pair, nodes, probability),
            None => {
                let (nodes, probability) = self.posterior.find_top_class()?;
                (Kind::Group, nodes.to_vec(), probability)
            }
        };
        let kind = if nodes.len() == 1 { Kind::Node } else { multi_node_kind };
        (probability >= MIN_SUSPECT_PROBABILITY).then_some((kind, nodes, probability))
    }

    fn is_confirmed(&self) -> bool {
        self.posterior.e_value >= MIN_E_VALUE
    }

    pub fn get_runs(&self) -> &[Run] {
        &self.runs
    }

    pub fn get_bad_nodes(&self) -> &[(usize, f64)] {
        &self.bad_nodes
    }

    /// The conclusion with its probability, or `None` while more runs are needed.
    pub fn find_conclusion(&self) -> Option<(Conclusion, f64)> {
        if self.posterior.node_count < *self.run_sizes.start() {
            return Some((Conclusion::NoFault, 1.0));
        }
        let best = self.posterior.hypotheses.first()?;
        match best.hypothesis {
            Hypothesis::NoFault
                if best.probability + self.posterior.compute_untestable_probability()
                    >= NO_FAULT_PROBABILITY =>
            {
                Some((Conclusion::NoFault, best.probability))
            }
            Hypothesis::BadPair(_) => match self.find_candidate()?.0[..] {
                [first, second] if self.is_confirmed() => {
                    Some((Conclusion::BadPair(first, second), best.probability))
                }
                _ => None,
            },
            _ => self.find_size_conclusion(),
        }
    }

    fn find_size_conclusion(&self) -> Option<(Conclusion, f64)> {
        let mut intervals: Vec<_> = (self.posterior.hypotheses.iter())
            .filter_map(|scored| match scored.hypothesis {
                Hypothesis::SizeThreshold { min, max } => Some((min, max, scored.probability)),
                _ => None,
            })
            .collect();
        intervals.sort_by_key(|&(min, ..)| min);
        let total: f64 = intervals.iter().map(|&(.., probability)| probability).sum();
        let find_quantile = |quantile: f64| {
            let mut cumulative = 0.0;
            intervals.iter().find(|&&(.., probability)| {
                cumulative += probability;
                cumulative >= quantile * total
            })
        };
        let (low, high) = (find_quantile(0.05)?.0, find_quantile(0.95)?.1);
        let min_size = *self.run_sizes.start();
        let conclusion = if high == min_size {
            Conclusion::FailsEverywhere
        } else {
            Conclusion::SizeThreshold(low..=high)
        };
        let is_narrow =
            high as f64 <= MAX_SIZE_INTERVAL_RATIO * low as f64 && (low > min_size || high == low);
        (total >= CANDIDATE_PROBABILITY && is_narrow).then_some((conclusion, total))
    }

    /// `None` if no run on the free nodes has any information gain.
    pub fn select_next_run(&self, is_free: impl Fn(usize) -> bool) -> Option<Vec<usize>> {
        // Among several faults, small runs confirm one, and the search is simpler without it.
        let has_suspect = self.posterior.find_top_class().is_some_and(|(nodes, probability)| {
            nodes.len() == 1 && probability > ISOLATION_PROBABILITY
        });
        let has_several_faults =
            self.posterior.hypotheses.first().is_some_and(|best| match &best.hypothesis {
                Hypothesis::BadNodes(classes) => classes.len() > 1,
                hypothesis => matches!(hypothesis, Hypothesis::OneOfMany { .. }),
            });
        let (min_size, is_confirming) = (*self.run_sizes.start(), self.find_candidate().is_some());
        let select =
            |run_sizes: &_| select_run(&self.posterior, run_sizes, is_confirming, &is_free);
        let small_run = (has_suspect && has_several_faults).then(|| select(&(min_size..=min_size)));
        let run = small_run.flatten().or_else(|| select(&self.run_sizes));
        run.filter(|_| self.runs.len() < MAX_RUNS)
    }

    /// The smallest failed run that contains all `required_nodes`, with the fewest other bad nodes.
    pub fn find_smallest_failure(&self, required_nodes: &[usize]) -> Option<&Run> {
        let count_other_bad_nodes = |run: &Run| {
            let bad_nodes = self.bad_nodes.iter().map(|(node, _)| node);
            bad_nodes
                .filter(|node| !required_nodes.contains(node) && run.nodes.contains(node))
                .count()
        };
        let is_match =
            |run: &&Run| run.failed && required_nodes.iter().all(|node| run.nodes.contains(node));
        let matching_runs = self.runs.iter().filter(is_match);
        matching_runs.min_by_key(|run| (count_other_bad_nodes(run), run.nodes.len()))
    }
}
