//! Decides when the next assessment is due, and its scope. It has no clock.

use std::time::{Duration, Instant};

use nodesleuth_engine::AssessmentScope;

const MIN_INTERVAL: Duration = Duration::from_millis(500);
/// Applies while all events are [`EventScope::Quiet`].
const QUIET_INTERVAL: Duration = Duration::from_secs(10);
/// Assessments are this many times their duration apart, up to `MAX_THROTTLED_INTERVAL`.
const THROTTLE_FACTOR: u32 = 20;
const MAX_THROTTLED_INTERVAL: Duration = Duration::from_secs(3);
/// They are always this many times their duration apart, so that the backlog empties.
const MIN_THROTTLE_FACTOR: u32 = 3;
/// Partial assessments run between full ones that take longer than this.
const SLOW_DURATION: Duration = Duration::from_millis(700);
/// The time between partial assessments.
const PARTIAL_INTERVAL: Duration = Duration::from_secs(1);

/// What a batch of events can change, in ascending order of urgency.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum EventScope {
    /// Quiet reports show only that time has passed.
    Quiet,
    /// Only TCP counters, which a partial assessment does not score.
    PacketLoss,
    Other,
}

pub struct AssessmentSchedule {
    full: LastRun,
    partial: LastRun,
    /// What the most urgent event since the last full assessment requires.
    full_interval: Option<Duration>,
    needs_partial: bool,
}

#[derive(Clone, Copy)]
struct LastRun {
    ended_at: Instant,
    duration: Duration,
}

impl AssessmentSchedule {
    pub fn new(now: Instant) -> Self {
        let run = LastRun { ended_at: now, duration: Duration::ZERO };
        Self { full: run, partial: run, full_interval: None, needs_partial: false }
    }

    pub fn record_events(&mut self, scope: EventScope) {
        let interval = if scope == EventScope::Quiet { QUIET_INTERVAL } else { MIN_INTERVAL };
        self.full_interval = Some(self.full_interval.unwrap_or(interval).min(interval));
        self.needs_partial |= scope == EventScope::Other;
    }

    pub fn record_assessment(
        &mut self,
        scope: AssessmentScope,
        duration: Duration,
        ended_at: Instant,
    ) {
        let run = LastRun { ended_at, duration };
        self.needs_partial = false;
        match scope {
            AssessmentScope::Full => {
                (self.full, self.full_interval) = (run, None);
                self.partial = LastRun { duration: duration.min(self.partial.duration), ..run };
            }
            AssessmentScope::ExceptPacketLoss => self.partial = run,
        }
    }

    /// Returns `None` if all events have been fully assessed.
    pub fn get_next_assessment(&self) -> Option<(Instant, AssessmentScope)> {
        let min_interval = MIN_THROTTLE_FACTOR * self.full.duration;
        let throttled = (THROTTLE_FACTOR * self.full.duration).min(MAX_THROTTLED_INTERVAL);
        let full_due_at = self.full.ended_at + self.full_interval?.max(throttled).max(min_interval);
        let partial_interval = PARTIAL_INTERVAL.max(MIN_THROTTLE_FACTOR * self.partial.duration);
        let partial_due_at = self.partial.ended_at + partial_interval;
        if self.needs_partial && self.full.duration > SLOW_DURATION && partial_due_at < full_due_at
        {
            return Some((partial_due_at, AssessmentScope::ExceptPacketLoss));
        }
        Some((full_due_at, AssessmentScope::Full))
    }
}

#[cfg(test)]
mod tests {
    use AssessmentScope::{ExceptPacketLoss, Full};

    use super::*;

    #[test]
    fn partial_assessments_run_only_between_slow_full_ones() {
        let start = Instant::now();
        let get_instant = |milliseconds| start + Duration::from_millis(milliseconds);
        let mut schedule = AssessmentSchedule::new(start);
        for (duration_ms, event_scope, expected_ms, expected_scope) in [
            (1, EventScope::Quiet, 10_000, Full),
            (1, EventScope::Other, 500, Full),
            (50, EventScope::Other, 1000, Full),
            (600, EventScope::Other, 3000, Full),
            (3000, EventScope::PacketLoss, 9000, Full),
            (3000, EventScope::Other, 1000, ExceptPacketLoss),
        ] {
            schedule.record_assessment(Full, Duration::from_millis(duration_ms), start);
            assert_eq!(schedule.get_next_assessment(), None);
            schedule.record_events(event_scope);
            assert_eq!(
                schedule.get_next_assessment(),
                Some((get_instant(expected_ms), expected_scope))
            );
        }
        // The full assessment follows even without further events.
        schedule.record_assessment(ExceptPacketLoss, Duration::ZERO, get_instant(1000));
        assert_eq!(schedule.get_next_assessment(), Some((get_instant(9000), Full)));
    }
}
