//! Arithmetic on natural logarithms of odds and likelihoods.

/// The logarithm of the sum of two values that are given as logarithms.
pub fn log_sum_exp(left: f64, right: f64) -> f64 {
    let max = left.max(right);
    if max == f64::NEG_INFINITY { max } else { max + (left.min(right) - max).exp().ln_1p() }
}
