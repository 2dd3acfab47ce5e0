//! Time limits and CPU times. An unreadable one is `None`, and does not reject its record.

use nodesleuth_proto::Time;

use crate::stamp;

/// Saturates at `u32::MAX`. A negative value is `None`.
pub(crate) fn to_cpu_seconds(seconds: Time) -> Option<u32> {
    (seconds >= 0).then(|| seconds.try_into().unwrap_or(u32::MAX))
}

/// Schedulers store "no limit" as zero, a negative value or a maximum of an integer type.
pub(crate) fn to_time_limit(seconds: Time) -> Option<u32> {
    (1..Time::from(i32::MAX)).contains(&seconds).then_some(seconds as u32)
}

/// Parses `[days-][[hours:]minutes:]seconds[.fraction]`, and pandas' `2 days 03:00:00`.
pub(crate) fn parse_seconds(text: &str) -> Option<Time> {
    let (text, fraction) = text.split_once('.').unwrap_or((text, ""));
    if !fraction.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    match text.split_once(" day") {
        Some((days, clock)) => {
            let clock = clock.trim_start_matches(['s', ',', ' ']);
            let seconds = if clock.is_empty() { 0 } else { stamp::duration(clock)? };
            Some(Time::from(days.parse::<u32>().ok()?) * 86_400 + seconds)
        }
        None => stamp::duration(text),
    }
}
