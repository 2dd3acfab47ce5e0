//! Dates and times, as schedulers print them and as spreadsheets save them.

use jiff::civil::{Date, DateTime, Time as TimeOfDay};
use jiff::tz::{Offset, TimeZone};
use nodesleuth_proto::Time;

const DAY: Time = 86_400;
/// Spreadsheets count days from the end of 1899.
const SERIAL_OF_1970: f64 = 25_569.0;
const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

/// Weekdays, and Slurm's relative days.
const DAY_NAMES: [&str; 9] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun", "ystday", "tomorr"];

/// How to read `03/04/2026`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StampError {
    Unreadable,
    /// Day and month could be either way round, and no other date has settled it.
    Ambiguous,
    /// The date is incomplete, as in `1 Sep 00:00`, `Ystday 12:00` or `12:00:00`.
    NoYear,
}

/// Reads the stamps of one input, and learns the order of day and month from them.
#[derive(Debug)]
pub struct Stamps {
    zone: TimeZone,
    pub(crate) order: Option<DateOrder>,
    /// The first stamp that failed with [`StampError::NoYear`], and the number of those.
    pub(crate) yearless: Option<(String, u64)>,
    /// Recent dates with their midnights, since a log repeats a few dates endlessly.
    midnights: [([u8; 10], Time); 64],
}

impl Stamps {
    pub fn new(zone: TimeZone, order: Option<DateOrder>) -> Self {
        Self { zone, order, yearless: None, midnights: [([b'?'; 10], 0); 64] }
    }

    /// A local time that occurs twice, as clocks go back, is taken for the earlier.
    pub fn parse(&mut self, text: &str) -> Result<Time, StampError> {
        self.parse_after(text, Time::MIN)
    }

    /// Takes the later of two readings if the earlier is before `earliest`.
    pub(crate) fn parse_after(&mut self, text: &str, earliest: Time) -> Result<Time, StampError> {
        if let Some(time) = self.iso(text.as_bytes()).or_else(|| text.parse().ok().map(from_epoch))
            && time > 1_000_000
        {
            return Ok(time);
        }
        if let Ok(number) = text.replacen(',', ".", 1).parse::<f64>() {
            return self.fractional(number).ok_or(StampError::Unreadable);
        }
        let words = Words::read(text).ok_or(StampError::Unreadable)?;
        let date = self.date(&words);
        if date == Err(StampError::NoYear) {
            self.yearless.get_or_insert_with(|| (text.to_owned(), 0)).1 += 1;
        }
        let civil = date?.to_datetime(words.time);
        let zone = words.offset.map(TimeZone::fixed);
        let readings = zone.as_ref().unwrap_or(&self.zone).to_ambiguous_timestamp(civil);
        let time = readings.compatible().map_err(|_| StampError::Unreadable)?.as_second();
        Ok(readings.later().ok().filter(|_| time < earliest).map_or(time, |at| at.as_second()))
    }

    /// Slurm's own spelling, on a day when the clocks do not change.
    fn iso(&mut self, text: &[u8]) -> Option<Time> {
        let (date, time) = text.split_first_chunk::<10>()?;
        let &[b'T' | b' ', h1, h2, b':', m1, m2, b':', s1, s2] = time else { return None };
        let two = |tens: u8, ones: u8, limit| {
            let digits = tens.is_ascii_digit() && ones.is_ascii_digit();
            let value = digits.then(|| Time::from(tens - b'0') * 10 + Time::from(ones - b'0'));
            value.filter(|&value| value < limit)
        };
        let seconds = two(h1, h2, 24)? * 3600 + two(m1, m2, 60)? * 60 + two(s1, s2, 60)?;
        let slot = (two(date[8], date[9], 32)? as usize) + 32 * usize::from(date[6] & 1);
        if self.midnights[slot].0 != *date {
            let day: Date = str::from_utf8(date).ok()?.parse().ok()?;
            let midnight = self.local(day.into())?;
            if self.local(day.tomorrow().ok()?.into())? - midnight != DAY {
                return None;
            }
            self.midnights[slot] = (*date, midnight);
        }
        Some(self.midnights[slot].1 + seconds)
    }

    fn local(&self, civil: DateTime) -> Option<Time> {
        Some(self.zone.to_timestamp(civil).ok()?.as_second())
    }

    /// A spreadsheet's day number, or epoch seconds with a fraction.
    fn fractional(&self, number: f64) -> Option<Time> {
        if (SERIAL_OF_1970..100_000.0).contains(&number) {
            let seconds = ((number - SERIAL_OF_1970) * DAY as f64).round() as Time;
            return self
                .local(Offset::UTC.to_datetime(jiff::Timestamp::from_second(seconds).ok()?));
        }
        (1e8..1e19).contains(&number).then(|| from_epoch(number as Time))
    }

    fn date(&mut self, words: &Words) -> Result<Date, StampError> {
        let mut shown = None;
        let (year, month, day) = match (words.month, words.numbers.as_slice()) {
            (Some(month), &[year @ (100..), day] | &[day, year]) => (year, month, day),
            (None, &[year @ (100..), month, day]) => (year, month, day),
            (None, &[day, month, year]) if words.dotted || day == month => (year, month, day),
            (None, &[first, second, year]) => {
                shown = match (first, second) {
                    (13.., _) => Some(DateOrder::DayFirst),
                    (_, 13..) => Some(DateOrder::MonthFirst),
                    _ => None,
                };
                match self.order.or(shown).ok_or(StampError::Ambiguous)? {
                    DateOrder::DayFirst => (year, second, first),
                    DateOrder::MonthFirst => (year, first, second),
                }
            }
            (Some(_), [_]) | (None, [] | [_, _]) => return Err(StampError::NoYear),
            _ => return Err(StampError::Unreadable),
        };
        let year = if year < 100 { year + 2000 } else { year };
        let small = |number: i16| i8::try_from(number).unwrap_or(0);
        let date = Date::new(year, small(month), small(day)).map_err(|_| StampError::Unreadable)?;
        self.order = self.order.or(shown);
        Ok(date)
    }
}

/// Epoch times come in seconds, milliseconds or microseconds; their size tells which.
pub(crate) fn from_epoch(mut time: Time) -> Time {
    while time >= 100_000_000_000 {
        time /= 1000;
    }
    time
}

/// `[days-]hours:minutes:seconds`, `minutes:seconds` or seconds.
pub(crate) fn duration(text: &str) -> Option<Time> {
    let (days, clock) = text.split_once('-').unwrap_or(("0", text));
    let number = |part: &str| part.parse::<u32>().ok().map(Time::from);
    let seconds = clock.splitn(3, ':').try_fold(0, |sum, part| Some(sum * 60 + number(part)?))?;
    Some(number(days)? * DAY + seconds)
}

/// The parts of a stamp, before it is known which number is the day.
#[derive(Default)]
struct Words {
    numbers: Vec<i16>,
    month: Option<i16>,
    /// Dates with dots always put the day before the month.
    dotted: bool,
    time: TimeOfDay,
    offset: Option<Offset>,
}

impl Words {
    fn read(text: &str) -> Option<Self> {
        let text = text.get(..text.len().min(64))?.to_ascii_lowercase();
        let mut words = Self::default();
        let (before, after) = match text.find(':') {
            Some(colon) => {
                let start = text[..colon].trim_end_matches(|c: char| c.is_ascii_digit()).len();
                (&text[..start], words.read_time(&text[start..])?)
            }
            None => (text.as_str(), String::new()),
        };
        words.dotted = before.contains('.');
        let date = format!("{} {after}", before.strip_suffix('t').unwrap_or(before));
        for word in date.split([' ', '/', '-', '.', ',']).filter(|word| !word.is_empty()) {
            let named = |names: &[&str]| names.iter().position(|name| word.starts_with(name));
            match (word.parse(), named(&MONTHS)) {
                (Ok(number), _) => words.numbers.push(number),
                (_, Some(month)) => words.month = Some(month as i16 + 1),
                _ => drop(named(&DAY_NAMES)?),
            }
        }
        Some(words)
    }

    /// Reads the time of day and the offset, and returns what else follows them.
    fn read_time(&mut self, text: &str) -> Option<String> {
        let end = text.find(|c: char| !c.is_ascii_digit() && !":.,".contains(c));
        let (clock, rest) = text.split_at(end.unwrap_or(text.len()));
        let mut parts = clock.split(['.', ',']).next()?.split(':').map(str::parse::<i8>);
        let (mut hour, minute) = (parts.next()?.ok()?, parts.next()?.ok()?);
        let mut others = String::new();
        for word in rest.split_whitespace() {
            match word {
                "am" => hour %= 12,
                "pm" => hour = hour % 12 + 12,
                "z" | "utc" | "gmt" => self.offset = Some(Offset::UTC),
                _ if word.starts_with(['+', '-']) => self.offset = Some(offset(word)?),
                _ => others = format!("{others} {word}"),
            }
        }
        self.time = TimeOfDay::new(hour, minute, parts.next().unwrap_or(Ok(0)).ok()?, 0).ok()?;
        Some(others)
    }
}

fn offset(text: &str) -> Option<Offset> {
    let zone = jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(text).ok()?;
    zone.to_fixed_offset().ok()
}
