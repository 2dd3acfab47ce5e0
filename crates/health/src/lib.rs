//! Judges one node by its counters, links, limits and settings, against its own history and its
//! peer group. It has no I/O, no clock and no sentences.
//!
//! `state` stores the agents' reports, and `peers` groups nodes of equal hardware. `rules` turn one
//! node's `context` into issues, with the thresholds in `params`. The engine turns issues into
//! fault signals, and the agent's `check` prints them.

mod check;
mod context;
mod issue;
mod observations;
mod params;
mod peers;
mod rules;
mod state;

pub use check::{CheckResult, check_node};
pub use context::NodeActivity;
pub use issue::HealthIssue;
pub use params::HEALTH;
pub use state::HealthState;
