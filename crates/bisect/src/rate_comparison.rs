//! Whether two commands fail at different rates.

use nodesleuth_proto::verdict::Tally;

/// The Bayes factor of two failure rates against one shared rate, each with a uniform prior. Unlike
/// a p-value, it stays valid under optional stopping.
pub fn compute_rate_bayes_factor(first: Tally, second: Tally) -> f64 {
    let pooled = Tally { failed: first.failed + second.failed, jobs: first.jobs + second.jobs };
    let [first, second, pooled] = [first, second, pooled].map(compute_log_marginal_likelihood);
    (first + second - pooled).exp()
}

fn compute_log_marginal_likelihood(Tally { failed, jobs }: Tally) -> f64 {
    let log_factorial =
        |number: usize| (2..=number).map(|factor| (factor as f64).ln()).sum::<f64>();
    log_factorial(failed) + log_factorial(jobs - failed) - log_factorial(jobs + 1)
}
