//! Decides whether the collector's time follows a step of the system clock.
//!
//! Compute nodes share the scheduler's time, so the agents' majority tells an error from a
//! correction. Agents only select one of the two clocks, and cannot supply a time of their own.

use anyhow::Result;
use jiff::Timestamp;
use nodesleuth_proto::Time;

use super::audience::Audience;
use super::roster::ClockVotes;
use super::steady_clock::{self, MAX_SLEW_SECONDS};
use super::{Roster, Topic, now, record_times};
use crate::store::{Change, Evidence, Store, TimeIndex};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum StepDecision {
    Ignore,
    Follow,
    /// Follow a step back, and move the stored timestamps with it.
    Rewind,
}

#[derive(Default)]
pub struct ClockMonitor {
    /// The sum of the steps that were followed while no agent was live.
    unconfirmed_seconds: Time,
}

impl ClockMonitor {
    pub fn reconcile_clocks(&mut self, store: &mut Store, dispatcher: &Audience) -> Result<()> {
        let Some((from, to)) = detect_step() else {
            dispatcher.warnings.clear(&Topic::Clock);
            return Ok(());
        };
        let (seconds, votes) = (to - from, dispatcher.roster.count_clock_votes(from, to));
        match self.decide_step(seconds, votes) {
            StepDecision::Ignore => {
                let direction = if seconds < 0 { "behind" } else { "ahead of" };
                let message = format!(
                    "the system clock is {} s {direction} the collector's time, and only {} of {} \
                     agents agree with it; the collector ignores the step",
                    seconds.abs(),
                    votes.system_vote_count,
                    votes.voter_count,
                );
                dispatcher.warnings.raise(Topic::Clock, message);
                return Ok(());
            }
            StepDecision::Follow => shift_clock(seconds, &dispatcher.roster),
            StepDecision::Rewind => commit_step(store, dispatcher)?,
        }
        self.unconfirmed_seconds = match votes.live_count {
            0 => (self.unconfirmed_seconds + seconds).max(0),
            _ => 0,
        };
        Ok(())
    }

    fn decide_step(&self, seconds: Time, votes: ClockVotes) -> StepDecision {
        let is_confirmed = 2 * votes.system_vote_count > votes.voter_count;
        let has_no_live_agent = votes.live_count == 0;
        if seconds > 0 {
            let follows = is_confirmed || has_no_live_agent;
            return if follows { StepDecision::Follow } else { StepDecision::Ignore };
        }
        let reverts_unconfirmed_step =
            (self.unconfirmed_seconds + seconds).abs() <= MAX_SLEW_SECONDS;
        if is_confirmed || (has_no_live_agent && reverts_unconfirmed_step) {
            StepDecision::Rewind
        } else if votes.known_count == 0 {
            // A rewind in error would date repairs before the failures that they ended.
            StepDecision::Follow
        } else {
            StepDecision::Ignore
        }
    }
}

/// Returns the collector's time and the system time, if they differ by more than is slewed.
fn detect_step() -> Option<(Time, Time)> {
    let (time, system_time) = (steady_clock::get_timestamp(), Timestamp::now());
    let seconds = system_time.duration_since(time).as_secs();
    (seconds.abs() > MAX_SLEW_SECONDS).then(|| (time.as_second(), time.as_second() + seconds))
}

fn commit_step(store: &mut Store, dispatcher: &Audience) -> Result<()> {
    let build_changes = |time_index: &TimeIndex| {
        // Another collector may have committed the same step meanwhile.
        let Some((from, to)) = detect_step().filter(|(from, to)| to < from) else {
            return Vec::new();
        };
        let step = time_index.build_step(from, to);
        let mut evidence = vec![Evidence::ClockStep(step)];
        evidence.extend(record_times::rewind_records(&dispatcher.ledger.books(), &step));
        vec![Change { evidence, ..Change::default() }]
    };
    for events in store.commit_with(build_changes, &mut |events| dispatcher.overhear(events))? {
        apply_committed_steps(&events, &dispatcher.roster);
        dispatcher.hear(events);
    }
    Ok(())
}

/// Sets this collector's time back by each step in `events`, unless it was never ahead.
pub fn apply_committed_steps(events: &[Evidence], registry: &Roster) {
    for event in events {
        if let Evidence::ClockStep(step) = event
            && now() > step.from.midpoint(step.to)
        {
            shift_clock(step.to - step.from, registry);
        }
    }
}

fn shift_clock(seconds: Time, registry: &Roster) {
    tracing::warn!("the collector's time follows a step of the system clock by {seconds} s");
    steady_clock::shift_time(seconds);
    registry.shift_times(seconds);
}

#[cfg(test)]
mod tests {
    use super::StepDecision::{Follow, Ignore, Rewind};
    use super::*;

    #[test]
    fn a_step_needs_the_majority_of_the_agents_if_any_is_live() {
        // Known, live, voting and agreeing agents; the decisions for a step forward and back.
        for ([known_count, live_count, voter_count, system_vote_count], expected) in [
            ([8, 8, 8, 5], [Follow, Rewind]),
            ([8, 8, 8, 4], [Ignore, Ignore]),
            ([8, 8, 0, 0], [Ignore, Ignore]),
            ([8, 0, 0, 0], [Follow, Ignore]),
            ([0, 0, 0, 0], [Follow, Follow]),
        ] {
            let votes = ClockVotes { known_count, live_count, voter_count, system_vote_count };
            let decisions =
                [900, -900].map(|step| ClockMonitor::default().decide_step(step, votes));
            assert_eq!(decisions, expected, "{votes:?}");
        }
    }

    #[test]
    fn the_correction_of_an_unconfirmed_step_needs_no_agent() {
        let monitor = ClockMonitor { unconfirmed_seconds: 900 };
        assert_eq!(monitor.decide_step(-901, ClockVotes::default()), Rewind);
    }
}
