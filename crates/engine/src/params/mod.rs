//! The model's tunables, with their units. docs/blame.md explains the equations that use them.
//!
//! Log odds and log ratios are natural logarithms. The tables of hidden workload states and of
//! failure modes are in `outcomes/workload_state.rs` and `fusion/modes.rs`.

pub mod contrast;
mod fusion;
mod outcomes;
pub mod probes;
pub mod tcp_loss;
mod verdict;

pub use contrast::CONTRAST;
pub use fusion::FUSION;
pub use outcomes::{OUTCOMES, PATTERNS};
pub use verdict::VERDICT;

pub const SECONDS_PER_DAY: nodesleuth_proto::Time = 86_400;
