//! The collector's time: the system clock, without the steps that the agents have not confirmed.
//!
//! The engine orders evidence by time, so a report that is stamped before an older one is ignored.

use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use nodesleuth_proto::Time;

/// A difference from the system clock up to this many seconds needs no confirmation.
pub const MAX_SLEW_SECONDS: Time = 60;

/// The last reading, and when it was taken.
static STATE: LazyLock<Mutex<(Timestamp, Instant)>> =
    LazyLock::new(|| Mutex::new((Timestamp::now(), Instant::now())));

/// Never decreases, except by a [`ClockStep`](crate::store::ClockStep) in the journal.
pub fn get_timestamp() -> Timestamp {
    update_time(|time| time)
}

pub fn shift_time(seconds: Time) {
    update_time(|time| add_seconds(time, seconds));
}

pub fn advance_to(min_time: Time) {
    update_time(|time| add_seconds(time, (min_time - time.as_second()).max(0)));
}

fn add_seconds(time: Timestamp, seconds: Time) -> Timestamp {
    time.checked_add(SignedDuration::from_secs(seconds)).unwrap_or(time)
}

fn update_time(adjust: impl FnOnce(Timestamp) -> Timestamp) -> Timestamp {
    let mut state = STATE.lock().unwrap_or_else(PoisonError::into_inner);
    let ((previous, read_at), instant) = (*state, Instant::now());
    *state = (adjust(compute_time(previous, instant - read_at, Timestamp::now())), instant);
    state.0
}

/// After a small step back, runs at half speed until the system clock has caught up.
fn compute_time(previous: Timestamp, elapsed: Duration, system_time: Timestamp) -> Timestamp {
    let extrapolated = previous + elapsed;
    if system_time.duration_since(extrapolated).as_secs().abs() > MAX_SLEW_SECONDS {
        extrapolated
    } else {
        system_time.max(previous + elapsed / 2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_steps_are_ignored_and_a_small_step_back_is_slewed() {
        let to_timestamp = |seconds| Timestamp::from_second(seconds).unwrap();
        for (system_time, expected) in
            [(1010, 1010), (1040, 1040), (1007, 1007), (980, 1005), (100, 1010), (9000, 1010)]
        {
            let time = compute_time(
                to_timestamp(1000),
                Duration::from_secs(10),
                to_timestamp(system_time),
            );
            assert_eq!(time.as_second(), expected, "system time {system_time}");
        }
    }
}
