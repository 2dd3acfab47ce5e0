//! Adaptive Bayesian group testing: finds what makes a command fail, by selecting the nodes of each
//! run. Nodes are indexes from zero.
//!
//! `posterior` scores every `hypothesis` against the runs so far, and `selection` picks the run with
//! the highest expected information gain. A result is then confirmed against the `null_model`.

mod hypothesis;
mod null_model;
mod posterior;
mod rate_comparison;
mod run;
mod scorer;
mod search;
mod selection;

pub use rate_comparison::compute_rate_bayes_factor;
pub use run::{MAX_RUNS, Run};
pub use search::{Conclusion, Search};
