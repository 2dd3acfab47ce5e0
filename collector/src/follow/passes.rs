//! Plans which span of end times to ask a scheduler's database for next.
//!
//! Records can reach the database late, and then carry their old times. So the recent past is read
//! again and again, further back the less often. Each pass walks backwards in slices, and passes
//! take turns, so that new jobs never wait for a long one.

use nodesleuth_proto::Time;
use serde::{Deserialize, Serialize};

use super::FIRST_START;

const MINUTE: Time = 60;
const HOUR: Time = 60 * MINUTE;
const DAY: Time = 24 * HOUR;

/// How often each pass begins, and how far back it reads. The last one reads that far back from
/// its own previous beginning, and so covers any time for which the collector was stopped.
const RHYTHMS: [(Time, Time); 4] =
    [(4, 5 * MINUTE), (MINUTE, 2 * HOUR), (HOUR, 2 * DAY), (DAY, 7 * DAY)];
const LIVE: usize = 0;
const DEEPEST: usize = RHYTHMS.len() - 1;
/// Allows for a scheduler whose clock is ahead.
const AHEAD: Time = 10 * MINUTE;
const LONGEST_SLICE: Time = 6 * HOUR;
const SHORTEST_SLICE: Time = 5 * MINUTE + AHEAD;

/// What is left to read lies between `from` and `to`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pass {
    began: Time,
    from: Time,
    to: Time,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Slice {
    pub from: Time,
    pub to: Time,
    pass: usize,
}

#[derive(Debug)]
pub struct Plan {
    passes: [Option<Pass>; RHYTHMS.len()],
    slice: Time,
    live_went_last: bool,
}

impl Default for Plan {
    fn default() -> Self {
        Self { passes: Default::default(), slice: LONGEST_SLICE, live_went_last: false }
    }
}

impl Plan {
    /// Only the deepest pass is stored. The others begin afresh at a start.
    pub fn resume(&mut self, cursor: Option<Pass>) {
        self.passes[DEEPEST] = cursor;
    }

    pub fn cursor(&self) -> Option<Pass> {
        self.passes[DEEPEST]
    }

    /// With nothing else to do, it is the latest minutes again.
    pub fn next(&mut self, now: Time) -> Slice {
        (0..RHYTHMS.len()).for_each(|index| self.begin_if_due(index, now));
        let first = usize::from(self.live_went_last);
        let index = (first..RHYTHMS.len()).find(|&index| self.is_open(index)).unwrap_or(LIVE);
        self.live_went_last = index == LIVE;
        let Pass { from, to, .. } = match self.passes[index] {
            Some(pass) if self.is_open(index) => pass,
            _ => self.begin(index, now),
        };
        Slice { from: from.max(to - self.slice), to, pass: index }
    }

    pub fn done(&mut self, slice: Slice) {
        if let Some(pass) = &mut self.passes[slice.pass] {
            pass.to = slice.from;
        }
        // A short slice that works says nothing of a longer one.
        if slice.to - slice.from >= self.slice {
            self.slice = (self.slice + SHORTEST_SLICE).min(LONGEST_SLICE);
        }
    }

    /// The slice may have been too much for the database.
    pub fn failed(&mut self, slice: Slice) {
        if slice.pass != LIVE {
            self.slice = (self.slice / 2).max(SHORTEST_SLICE);
        }
    }

    pub fn has_more(&self) -> bool {
        (0..RHYTHMS.len()).any(|index| self.is_open(index))
    }

    fn is_open(&self, index: usize) -> bool {
        self.passes[index].is_some_and(|pass| pass.from < pass.to)
    }

    fn begin_if_due(&mut self, index: usize, now: Time) {
        let every = RHYTHMS[index].0;
        let rested = self.passes[index].is_none_or(|pass| (now - pass.began).abs() >= every);
        if rested && !self.is_open(index) {
            self.begin(index, now);
        }
    }

    fn begin(&mut self, index: usize, now: Time) -> Pass {
        let depth = RHYTHMS[index].1;
        let from = match self.passes[index] {
            _ if index != DEEPEST => now - depth,
            Some(previous) => previous.began.min(now) - depth,
            None => now - FIRST_START,
        };
        *self.passes[index].insert(Pass { began: now, from, to: now + AHEAD })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const START: Time = 1000 * DAY;

    /// Reads until nothing is left, at a second a slice.
    fn catch_up(plan: &mut Plan, now: &mut Time) -> Vec<Slice> {
        let mut slices = Vec::new();
        while slices.is_empty() || plan.has_more() {
            let slice = plan.next(*now);
            plan.done(slice);
            slices.push(slice);
            *now += 1;
        }
        slices
    }

    fn covers(slices: &[Slice], time: Time) -> bool {
        slices.iter().any(|slice| (slice.from..=slice.to).contains(&time))
    }

    #[test]
    fn a_first_start_reads_a_month_in_slices_and_new_jobs_meanwhile() {
        let slices = catch_up(&mut Plan::default(), &mut START.clone());
        assert!((START - 30 * DAY..START).step_by(600).all(|time| covers(&slices, time)));
        assert!(slices.iter().all(|slice| slice.to - slice.from <= LONGEST_SLICE));
        assert!(slices.windows(5).all(|turns| turns.iter().any(|slice| slice.pass == LIVE)));
    }

    #[test]
    fn a_record_that_is_an_hour_late_is_read_within_a_minute() {
        let (mut plan, mut now) = (Plan::default(), START);
        catch_up(&mut plan, &mut now);
        now += MINUTE;
        assert!(covers(&catch_up(&mut plan, &mut now), START - HOUR));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn stops_and_failures_leave_no_gap(
            runs in prop::collection::vec((0..200usize, 2..9usize, 0..40 * DAY), 1..5)
        ) {
            let (mut cursor, mut now, mut slices) = (None, START, Vec::new());
            for (steps, fail_every, stopped_for) in runs {
                let mut plan = Plan::default();
                plan.resume(cursor);
                for step in 0..=steps {
                    let slice = plan.next(now);
                    if step % fail_every == 1 {
                        plan.failed(slice);
                        continue;
                    }
                    plan.done(slice);
                    cursor = plan.cursor();
                    slices.push(slice);
                }
                now += stopped_for;
            }
            let (mut plan, end) = (Plan::default(), now);
            plan.resume(cursor);
            slices.extend(catch_up(&mut plan, &mut now));
            slices.extend(catch_up(&mut plan, &mut now));
            slices.sort_by_key(|slice| slice.from);
            let reached = slices.iter().fold(START - FIRST_START, |reached, slice| {
                if slice.from <= reached { reached.max(slice.to) } else { reached }
            });
            prop_assert!(reached >= end);
        }
    }
}
