//! The null model: the failure rate may rise with a run's size, but does not depend on its nodes.
//!
//! Random failures lead a bisection to some node too. So a node is confirmed only by an e-value: the
//! marginal likelihood of the hypotheses that name nodes, over the null model's maximum likelihood.
//! By Ville's inequality, it reaches N under the null model in at most one search of N, however
//! long the search goes on.

use std::collections::BTreeMap;

use crate::run::Run;

#[derive(Clone, Default)]
pub struct NullModel {
    /// The failure count and the run count, by run size.
    counts_by_size: BTreeMap<usize, (f64, f64)>,
}

/// In bits.
pub fn compute_binary_entropy(probability: f64) -> f64 {
    -[probability, 1.0 - probability]
        .map(|share| if share > 0.0 { share * share.log2() } else { 0.0 })
        .iter()
        .sum::<f64>()
}

impl NullModel {
    pub fn from_runs(runs: &[&Run]) -> Self {
        runs.iter().fold(Self::default(), |model, run| model.with_run(run.nodes.len(), run.failed))
    }

    fn with_run(mut self, run_size: usize, has_failed: bool) -> Self {
        let (failure_count, run_count) = self.counts_by_size.entry(run_size).or_default();
        *failure_count += f64::from(has_failed);
        *run_count += 1.0;
        self
    }

    /// In bits, at the failure rates of an isotonic regression on size (pool adjacent violators).
    pub fn compute_negative_log_likelihood(&self) -> f64 {
        let mut pools: Vec<(f64, f64)> = Vec::new();
        for (mut failure_count, mut run_count) in self.counts_by_size.values().copied() {
            while let Some(smaller) =
                pools.pop_if(|smaller| smaller.0 / smaller.1 >= failure_count / run_count)
            {
                (failure_count, run_count) = (failure_count + smaller.0, run_count + smaller.1);
            }
            pools.push((failure_count, run_count));
        }
        pools.iter().map(|(failures, runs)| runs * compute_binary_entropy(failures / runs)).sum()
    }

    /// The bits that one more run is expected to add to the logarithm of the e-value.
    pub fn predict_evidence_bits(&self, run_size: usize, failure_probability: f64) -> f64 {
        let [if_failed, if_passed] = [true, false].map(|has_failed| {
            self.clone().with_run(run_size, has_failed).compute_negative_log_likelihood()
        });
        failure_probability * if_failed + (1.0 - failure_probability) * if_passed
            - self.compute_negative_log_likelihood()
            - compute_binary_entropy(failure_probability)
    }
}
