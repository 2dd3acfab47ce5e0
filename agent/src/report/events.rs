//! Adds up events between reports, and counts the work that each link does without a fault.
//!
//! Times are seconds since boot, which setting the clock does not move.

use std::collections::BTreeMap;

use nodesleuth_proto::report::{Event, EventKind, MAX_EVENTS, clip};

use crate::counter::Watched;

/// Routine events wait for this long after the last of them were sent.
const ROUTINE_SECONDS: f64 = 300.0;
/// One counter triggers at most one immediate report in this many seconds. The engine counts the
/// reports that a fault spans, so a short burst must not span many. At the default `--interval`,
/// counters are read less often than this.
const MIN_URGENT_INTERVAL_SECONDS: f64 = 4.0;
const MAX_WAITING: usize = 4 * MAX_EVENTS;
/// Packets a second that make a link busy. Broadcasts alone stay below it.
const BUSY_PACKETS: f64 = 200.0;
/// Clean work is reported when it reaches the first, and each time it doubles up to the last.
const WORK_STEPS: std::ops::RangeInclusive<f64> = 1200.0..=38_400.0;
/// Sound cables have errors too. Work stays clean with a burst of this many, and one a minute.
const TOLERATED_BURST: f64 = 10.0;
const TOLERATED_A_SECOND: f64 = 1.0 / 60.0;

struct Waiting {
    count: u64,
    first: f64,
    last: f64,
    detail: String,
}

struct Run {
    began: f64,
    busy: f64,
    next_step: f64,
    /// Recent cable errors, and when the last was.
    errors: (f64, f64),
}

#[derive(Default)]
pub(super) struct Events {
    waiting: BTreeMap<Watched, Waiting>,
    runs: BTreeMap<String, Run>,
    routine_due: f64,
    /// When each counter last triggered an immediate report.
    urgent_times: BTreeMap<Watched, f64>,
    has_urgent_event: bool,
}

impl Events {
    /// Takes a counter's increase between two readings.
    pub fn add_increase(&mut self, watched: &Watched, count: u64, before: f64, now: f64) {
        if watched.kind != EventKind::CleanWork {
            self.add(watched, count, "", before, now);
        } else if count as f64 > BUSY_PACKETS * (now - before) {
            self.add_work(&watched.subject, before, now);
        }
    }

    pub fn add(&mut self, watched: &Watched, count: u64, detail: &str, first: f64, now: f64) {
        if count == 0 {
            return;
        }
        if watched.kind.is_fault() && !self.tolerates(watched, count, now) {
            self.runs.retain(|subject, _| !subject.is_empty() && *subject != watched.subject);
        }
        let room = if watched.kind.is_routine() { MAX_WAITING / 2 } else { MAX_WAITING };
        if self.waiting.len() < room || self.waiting.contains_key(watched) {
            let new = Waiting { count: 0, first, last: now, detail: String::new() };
            let waiting = self.waiting.entry(watched.clone()).or_insert(new);
            waiting.count = waiting.count.saturating_add(count);
            waiting.last = now;
            detail.clone_into(&mut waiting.detail);
        }
        if watched.kind.is_fault() {
            self.urgent_times.retain(|_, time| now - *time < MIN_URGENT_INTERVAL_SECONDS);
            if !self.urgent_times.contains_key(watched) {
                self.urgent_times.insert(watched.clone(), now);
                self.has_urgent_event = true;
            }
        }
    }

    /// Whether a fault event that must be reported immediately was added since the last call.
    pub fn take_urgent_flag(&mut self) -> bool {
        std::mem::take(&mut self.has_urgent_event)
    }

    fn tolerates(&mut self, watched: &Watched, count: u64, now: f64) -> bool {
        let run = self.runs.get_mut(&watched.subject).filter(|_| watched.kind == EventKind::Cable);
        run.is_some_and(|Run { errors: (level, at), .. }| {
            *level = (*level - (now - *at) * TOLERATED_A_SECOND).max(0.0) + count as f64;
            *at = now;
            *level <= TOLERATED_BURST
        })
    }

    /// The link was busy, or with no subject the node ran a job.
    pub fn add_work(&mut self, subject: &str, before: f64, now: f64) {
        let new = Run { began: now, busy: 0.0, next_step: *WORK_STEPS.start(), errors: (0.0, now) };
        let run = self.runs.entry(subject.to_owned()).or_insert(new);
        run.busy += now - before.max(run.began);
        if run.busy >= run.next_step && WORK_STEPS.contains(&run.next_step) {
            let (kind, subject) = (EventKind::CleanWork, subject.to_owned());
            let (count, first) = (run.next_step as u64, run.began);
            let waiting = Waiting { count, first, last: now, detail: String::new() };
            self.waiting.insert(Watched { kind, subject, counter: String::new() }, waiting);
            run.next_step *= 2.0;
        }
    }

    pub fn has_news(&self, now: f64) -> bool {
        self.waiting.keys().next().is_some_and(|first| self.is_due(first, now))
    }

    fn is_due(&self, watched: &Watched, now: f64) -> bool {
        !watched.kind.is_routine() || now >= self.routine_due
    }

    /// Takes what is due and fits in one report, the gravest first.
    pub fn take(&mut self, now: f64) -> Vec<Event> {
        let mut events = Vec::new();
        while events.len() < MAX_EVENTS
            && self.has_news(now)
            && let Some((Watched { kind, subject, counter }, waiting)) = self.waiting.pop_first()
        {
            let ago = ((now - waiting.first).round() as u32, (now - waiting.last).round() as u32);
            let (subject, counter, detail) =
                (clip(&subject), clip(&counter), clip(&waiting.detail));
            events.push(Event { kind, subject, counter, count: waiting.count, ago, detail });
        }
        if events.last().is_some_and(|event| event.kind.is_routine()) {
            self.routine_due = now + ROUTINE_SECONDS;
        }
        events
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on_link(kind: EventKind) -> Watched {
        Watched { kind, subject: "mlx5_0/1".into(), counter: "some".into() }
    }

    /// The clean work reported in an hour of `packets` a second, with `errors` in each minute.
    fn work_with(packets: u64, errors: impl Fn(u32) -> u64) -> Vec<u64> {
        let mut events = Events::default();
        let mut work = Vec::new();
        for minute in 0..60 {
            let (before, now) = (f64::from(minute) * 60.0, f64::from(minute + 1) * 60.0);
            events.add_increase(&on_link(EventKind::CleanWork), packets * 60, before, now);
            events.add_increase(&on_link(EventKind::Cable), errors(minute), before, now);
            let clean = events.take(now).into_iter().filter(|one| one.kind == EventKind::CleanWork);
            work.extend(clean.map(|event| event.count));
        }
        work
    }

    #[test]
    fn only_traffic_without_faults_is_clean_work() {
        assert_eq!(work_with(1000, |_| 0), [1200, 2400]);
        assert_eq!(work_with(1000, |minute| u64::from(minute % 5 == 0)), [1200, 2400]);
        assert_eq!(work_with(1000, |minute| if minute == 30 { 50 } else { 0 }), [1200, 1200]);
        assert_eq!(work_with(1000, |_| 3), [0; 0]);
        assert_eq!(work_with(10, |_| 0), [0; 0]);
    }

    #[test]
    fn a_fault_is_urgent_unless_its_counter_just_was() {
        let mut events = Events::default();
        for (kind, now, expected) in [
            (EventKind::Congestion, 1.0, false),
            (EventKind::Cable, 2.0, true),
            (EventKind::Cable, 3.0, false),
            (EventKind::Fatal, 3.0, true),
            (EventKind::Cable, 7.0, true),
        ] {
            events.add_increase(&on_link(kind), 1, now - 1.0, now);
            assert_eq!(events.take_urgent_flag(), expected, "{kind:?} at {now}");
        }
    }

    #[test]
    fn routine_events_wait_and_add_up() {
        let mut events = Events::default();
        let mut sent = Vec::new();
        for turn in 1..=70 {
            let now = f64::from(turn) * 5.0;
            events.add_increase(&on_link(EventKind::Congestion), 1, now - 5.0, now);
            sent.extend(events.take(now).into_iter().map(|event| (event.count, event.ago)));
        }
        assert_eq!(sent, [(1, (5, 0)), (60, (300, 0))]);
    }
}
