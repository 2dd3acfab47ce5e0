//! Numbers, times and users' words, as people read and write them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, Timestamp, civil};
use nodesleuth_proto::Time;
pub use nodesleuth_proto::text::{Plain, count, timestamp};

/// Writes lines in a column, the first beside its label. Without lines, it writes nothing.
pub fn write_field(
    out: &mut fmt::Formatter<'_>,
    mut label: &str,
    lines: impl IntoIterator<Item = impl AsRef<str>>,
) -> fmt::Result {
    for line in lines {
        writeln!(out, "  {label:<10} {}", Plain(line.as_ref()))?;
        label = "";
    }
    Ok(())
}

/// Never rounds up to certainty.
pub fn percent(probability: f64) -> String {
    match probability * 100.0 {
        share if share > 99.9 => "over 99.9%".into(),
        share if share > 99.0 => format!("{share:.1}%"),
        share => format!("{share:.0}%"),
    }
}

pub fn moment_at(time: Time) -> String {
    moment(timestamp(time))
}

/// To the minute, in the reader's time zone.
pub fn moment(time: Timestamp) -> String {
    time.to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%d %H:%M %Z").to_string()
}

/// To the minute, once it is long.
pub fn duration(seconds: Time) -> String {
    let rounded = if seconds > 600 { seconds / 60 * 60 } else { seconds };
    format!("{:#}", SignedDuration::from_secs(rounded))
}

/// A length of time, written like `90s`, `4h` or `2d`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Seconds(pub Time);

impl FromStr for Seconds {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let span = text.trim().to_lowercase().parse::<Span>();
        // Months and years have a length only from some date on.
        match span.and_then(|span| span.to_duration(civil::date(2024, 1, 1))) {
            Ok(length) if !length.is_negative() => Ok(Self(length.as_secs())),
            _ => Err("give a length of time, such as 90s, 30m, 4h or 2d"),
        }
    }
}

impl Seconds {
    pub fn above_zero(text: &str) -> Result<Self, &'static str> {
        Some(text.parse()?).filter(|&length| length != Self(0)).ok_or("give a second or more")
    }
}

impl From<Seconds> for Duration {
    fn from(Seconds(length): Seconds) -> Self {
        Self::from_secs(length.unsigned_abs())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_length_of_time_needs_its_unit() {
        for (text, seconds) in [("0s", 0), (" 5M", 300), ("2d", 172_800), ("1y", 366 * 86_400)] {
            assert_eq!(text.parse(), Ok(Seconds(seconds)));
        }
        assert!(["30", "-1h", "0s", "1ms"].iter().all(|text| Seconds::above_zero(text).is_err()));
    }
}
