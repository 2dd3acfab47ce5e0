//! The options that say how to read stamps, and which period to keep.

use std::ops::Range;

use anyhow::{Result, anyhow, ensure};
use jiff::tz::TimeZone;
use jiff::{Span, ZonedDateTime};
use nodesleuth_proto::Time;
use nodesleuth_schedulers::{DateOrder, Stamps};

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Order {
    DayFirst,
    MonthFirst,
}

#[derive(Debug, clap::Args)]
pub struct TimeArgs {
    /// Keep jobs that ended at or after this time, such as 2026-05-04, 2026-05-04T12:00 or 7d
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Keep jobs that ended before this time
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// The zone of stamps that name none, such as Europe/Oslo or +02:00 [default: this host's]
    #[arg(long, alias = "timezone", value_name = "ZONE", value_parser = zone, allow_hyphen_values = true)]
    time_zone: Option<TimeZone>,
    /// How to read dates such as 03/04/2026, where no other date in the file settles it
    #[arg(long, value_enum, value_name = "ORDER")]
    date_order: Option<Order>,
}

fn zone(name: &str) -> Result<TimeZone, jiff::Error> {
    jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(name)
}

impl TimeArgs {
    pub fn zone(&self) -> TimeZone {
        self.time_zone.clone().unwrap_or_else(TimeZone::system)
    }

    pub fn date_order(&self) -> Option<DateOrder> {
        self.date_order.map(|order| match order {
            Order::DayFirst => DateOrder::DayFirst,
            Order::MonthFirst => DateOrder::MonthFirst,
        })
    }

    pub fn period(&self) -> Result<Range<Time>> {
        let since = self.since.as_deref().map_or(Ok(Time::MIN), |text| self.time("since", text))?;
        let until = self.until.as_deref().map_or(Ok(Time::MAX), |text| self.time("until", text))?;
        ensure!(since < until, "--since must be earlier than --until");
        Ok(since..until)
    }

    fn time(&self, option: &str, text: &str) -> Result<Time> {
        if let Ok(span) = text.parse::<Span>() {
            return Ok(ZonedDateTime::now().checked_sub(span.abs())?.timestamp().as_second());
        }
        Stamps::new(self.zone(), self.date_order()).parse(text).map_err(|_| {
            anyhow!("cannot read --{option} {text:?}. Write 2026-05-04, 2026-05-04T12:00 or 7d")
        })
    }
}
