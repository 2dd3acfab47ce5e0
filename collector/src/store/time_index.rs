//! Tracks the collector's timestamps in the journal, to correct them after a step of its clock.

use nodesleuth_proto::Time;
use serde::{Deserialize, Serialize};

/// The collector's clock was ahead, and went back from `from` to `to`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClockStep {
    pub from: Time,
    pub to: Time,
    /// Timestamps up to this one predate the clock's error, and are correct.
    pub valid_until: Time,
}

impl ClockStep {
    /// Moves a timestamp from before the step to the corrected clock. Never inverts an order.
    pub fn map_time(&self, time: Time) -> Time {
        time.saturating_sub(self.from - self.to).max(time.min(self.valid_until))
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct TimeIndex {
    latest: Time,
    /// Intervals with no timestamp, oldest first, each longer than all later ones.
    gaps: Vec<(Time, Time)>,
}

impl TimeIndex {
    /// The latest timestamp of a report or a repair, or 0.
    pub fn get_latest_time(&self) -> Time {
        self.latest
    }

    pub(super) fn add_time(&mut self, time: Time) {
        if time > self.latest {
            let length = time - self.latest;
            self.gaps.retain(|(start, end)| end - start > length);
            self.gaps.push((self.latest, time));
            self.latest = time;
        }
    }

    /// A forward step leaves a gap at least as long as itself, so the error began at the latest
    /// gap of that length. 10% of the error may be drift since.
    pub fn build_step(&self, from: Time, to: Time) -> ClockStep {
        let min_length = (from - to) * 9 / 10;
        let mut gaps = self.gaps.iter().copied().chain([(self.latest, from)]);
        let gap = gaps.rfind(|&(start, end)| start <= to && end - start >= min_length);
        ClockStep { from, to, valid_until: gap.map_or(0, |(start, _)| start) }
    }

    pub(super) fn apply_step(&mut self, step: &ClockStep) {
        self.latest = step.map_time(self.latest);
        for (start, end) in &mut self.gaps {
            (*start, *end) = (step.map_time(*start), step.map_time(*end));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Time = 1_000_000;

    fn correct_times(times: &[Time], from: Time, to: Time) -> Vec<Time> {
        let mut index = TimeIndex::default();
        times.iter().for_each(|time| index.add_time(START + time));
        let step = index.build_step(START + from, START + to);
        index.apply_step(&step);
        assert!(index.get_latest_time() <= START + to);
        times.iter().map(|time| step.map_time(START + time) - START).collect()
    }

    #[test]
    fn only_timestamps_since_the_forward_step_are_corrected() {
        assert_eq!(correct_times(&[0, 10, 5020, 5030], 5040, 40), [0, 10, 20, 30]);
        assert_eq!(correct_times(&[0, 10], 5040, 40), [0, 10]);
        // The error lasted for longer than its size.
        let times = [0, 210, 300, 400, 500, 600];
        assert_eq!(correct_times(&times, 610, 410), [0, 10, 100, 200, 300, 400]);
    }

    #[test]
    fn all_timestamps_are_corrected_if_the_clock_was_always_ahead() {
        assert_eq!(correct_times(&[5000, 5010, 5020], 5030, 30), [0, 10, 20]);
    }
}
