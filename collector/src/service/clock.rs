//! Puts an agent's times on the collector's clock.

use nodesleuth_proto::Time;
use nodesleuth_proto::report::Report;

use crate::store::{Change, Evidence};

/// No request is this long on its way, so a larger change means that a clock was set.
const LONGEST_DELAY: Time = 60;

/// What to add to an agent's times. Each reading is too large by its report's time on the way,
/// which is long just when the node is faulty, so the least of the last few counts.
#[derive(Debug, Clone, Copy, Default)]
pub struct Offset {
    readings: Option<[Time; 4]>,
}

impl Offset {
    pub fn measure(&mut self, sent: Time, received: Time) -> Time {
        let reading = received - sent;
        let readings = self.readings.get_or_insert([reading; 4]);
        readings.rotate_left(1);
        readings[3] = reading;
        let alike = readings.iter().filter(|&&other| reading - other <= LONGEST_DELAY);
        alike.fold(reading, |least, &other| least.min(other))
    }

    pub fn get_latest_reading(&self) -> Option<Time> {
        self.readings.map(|[.., latest]| latest)
    }
}

/// No report ends in the future, even if the agent's clock was set back before it was sent.
pub fn correct(report: &mut Report, offset: Time, now: Time) {
    let offset = offset.min(now - report.to);
    report.from = report.from.min(report.to);
    for time in [&mut report.from, &mut report.to, &mut report.sent] {
        *time += offset;
    }
    for at in report.notes.iter_mut().filter_map(|note| note.at.as_mut()) {
        *at = at.saturating_add(offset);
    }
}

/// Caps the times of a change that was queued before the collector's clock went back to `now`.
pub(super) fn cap_times(change: &mut Change, now: Time) {
    for event in &mut change.evidence {
        match event {
            Evidence::Report(report) => correct(report, (now - report.sent).min(0), now),
            Evidence::Repair(repair) => repair.at = repair.at.min(now),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_report_is_not_taken_for_a_wrong_clock() {
        let mut offset = Offset::default();
        assert_eq!(offset.measure(1000, 1500), 500);
        assert_eq!(offset.measure(1010, 1530), 500);
    }

    #[test]
    fn a_clock_that_is_set_is_followed_at_once() {
        let mut offset = Offset::default();
        offset.measure(1000, 1000);
        assert_eq!(offset.measure(10, 1010), 1000);
        assert_eq!(offset.measure(5020, 1020), -4000);
    }

    #[test]
    fn no_report_ends_in_the_future() {
        let mut report = Report { from: 9000, to: 9010, sent: 1000, ..Report::default() };
        correct(&mut report, 0, 1000);
        assert_eq!((report.from, report.to), (990, 1000));
    }
}
