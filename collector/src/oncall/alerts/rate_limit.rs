//! Tracks a receiver's request to wait: HTTP 429 and `Retry-After`.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use reqwest::StatusCode;
use reqwest::header::{HeaderMap, RETRY_AFTER};

const MIN_DELAY: Duration = Duration::from_secs(1);
/// Bounds how long a wrong header can withhold alerts.
const MAX_DELAY: Duration = Duration::from_secs(3600);
/// For a 429 without a valid `Retry-After`.
const DEFAULT_DELAY: Duration = Duration::from_secs(10);

pub struct RateLimit {
    epoch: Instant,
    /// In milliseconds after `epoch`.
    blocked_until: AtomicU64,
}

impl RateLimit {
    pub fn new() -> Self {
        Self { epoch: Instant::now(), blocked_until: AtomicU64::new(0) }
    }

    /// `None` if a request may be sent now.
    pub fn get_remaining_delay(&self) -> Option<Duration> {
        Duration::from_millis(self.blocked_until.load(Ordering::Relaxed))
            .checked_sub(self.epoch.elapsed())
    }

    pub fn record_failure(&self, status: StatusCode, headers: &HeaderMap) {
        if let Some(delay) = compute_delay(status, headers, Timestamp::now()) {
            let deadline = (self.epoch.elapsed() + delay).as_millis() as u64 + 1;
            self.blocked_until.fetch_max(deadline, Ordering::Relaxed);
        }
    }
}

fn compute_delay(status: StatusCode, headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    let header = headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok());
    let requested = header.and_then(|value| parse_retry_after(value.trim(), now));
    let delay = requested.or((status == StatusCode::TOO_MANY_REQUESTS).then_some(DEFAULT_DELAY));
    delay.map(|delay| delay.clamp(MIN_DELAY, MAX_DELAY))
}

/// `value` is a number of seconds, or an HTTP date.
fn parse_retry_after(value: &str, now: Timestamp) -> Option<Duration> {
    if let Ok(seconds) = value.parse() {
        return Duration::try_from_secs_f64(seconds).ok();
    }
    let deadline = jiff::fmt::rfc2822::parse(value).ok()?.timestamp();
    Some(now.duration_until(deadline).try_into().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delay_follows_retry_after_within_bounds() {
        let now = "2026-05-20T04:10:00Z".parse().unwrap();
        for (status, header, expected_seconds) in [
            (429, Some("45"), Some(45)),
            (503, Some("45"), Some(45)),
            (429, Some("Wed, 20 May 2026 04:12:00 GMT"), Some(120)),
            (429, Some("Wed, 20 May 2026 04:00:00 GMT"), Some(1)),
            (429, Some("0"), Some(1)),
            (429, Some("99999999999"), Some(3600)),
            (429, Some("-5"), Some(10)),
            (429, Some("soon"), Some(10)),
            (429, None, Some(10)),
            (503, None, None),
        ] {
            let headers = header.iter().map(|value| (RETRY_AFTER, value.parse().unwrap()));
            let delay = compute_delay(status.try_into().unwrap(), &headers.collect(), now);
            assert_eq!(delay, expected_seconds.map(Duration::from_secs), "{status} {header:?}");
        }
    }
}
