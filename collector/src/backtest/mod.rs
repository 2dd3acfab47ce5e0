//! Replays a history through one engine, and compares its verdicts with the site's node events.
//!
//! `timeline` orders the evidence, `replay` feeds it to the engine when `schedule` allows and
//! records the `verdicts`, and `scoring` turns those into a `report`.

mod replay;
mod report;
mod schedule;
mod scoring;
mod timeline;
mod verdicts;

use anyhow::Result;
use nodesleuth_proto::job::Outcome;
use nodesleuth_proto::topology::Topology;

pub use self::report::*;
pub use self::scoring::LOOKBACK_SECONDS;
pub use self::timeline::Timeline;

pub fn run_backtest(
    timeline: &Timeline<'_>,
    topology: Option<&Topology>,
) -> Result<BacktestReport> {
    Ok(scoring::score_replay(&replay::replay_timeline(timeline, topology)?))
}

/// Whether a node's fault could have caused this outcome.
fn is_failure(outcome: Outcome) -> bool {
    use Outcome::{Failed, LaunchFailed, NodeFailed, TimedOut};
    matches!(outcome, Failed | TimedOut | LaunchFailed | NodeFailed)
}
