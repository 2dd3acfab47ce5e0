//! What a reader made of its input.

use std::collections::BTreeMap;
use std::fmt;

use nodesleuth_proto::Time;
use nodesleuth_proto::hostlist::{self, HostlistError};
use nodesleuth_proto::job::{JobRecord, Outcome};
use serde::Serialize;

use crate::{Format, ReadError};

/// How many bad records of one input are listed. All are counted.
const LISTED: usize = 10;
/// The start of the year 2200. Later times come from damage.
pub(crate) const LATEST: i64 = 7_258_118_400;

/// An input is refused past this many damaged records, if they outnumber its other records.
pub(crate) const MAX_DAMAGED_RECORDS: u64 = 100_000;
/// An input may have this many lines, plus [`MAX_LINES_PER_RECORD`] for each undamaged record.
/// A spreadsheet can be padded with up to 1,048,576 empty rows.
pub(crate) const BASE_LINE_LIMIT: u64 = 2_000_000;
pub(crate) const MAX_LINES_PER_RECORD: u64 = 100;
/// The limits are checked once in this many lines or JSON records.
const LIMIT_CHECK_INTERVAL: u64 = 1024;

/// Why a record is no attempt.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Skip {
    /// A step or task of a job, or the parent of an array.
    Step,
    NotEnded,
    NeverRan,
    /// The job ran, and the log does not say where.
    NoHosts,
    /// A narrow column cut the node list or the id.
    CutShort,
    Damaged,
}

impl fmt::Display for Skip {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Step => "parts of other jobs",
            Self::NotEnded => "not ended",
            Self::NeverRan => "never ran",
            Self::NoHosts => "hosts not recorded",
            Self::CutShort => "cut short",
            Self::Damaged => "damaged",
        })
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Damage {
    pub line: u64,
    pub reason: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Summary {
    /// `None` for an empty input.
    pub format: Option<Format>,
    /// Attempts given to the sink, repeats included.
    pub attempts: u64,
    pub skipped: BTreeMap<Skip, u64>,
    /// The first few records that were damaged or cut short.
    pub damage: Vec<Damage>,
}

impl Summary {
    pub fn count(&self, skip: Skip) -> u64 {
        self.skipped.get(&skip).copied().unwrap_or(0)
    }
}

/// A record that yields no attempt.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Rejection {
    pub skip: Skip,
    pub reason: Option<String>,
}

impl Rejection {
    pub fn damaged(reason: impl Into<String>) -> Self {
        Self { skip: Skip::Damaged, reason: Some(reason.into()) }
    }

    pub fn cut(what: &str) -> Self {
        Self { skip: Skip::CutShort, reason: Some(format!("the {what} is cut short")) }
    }

    /// Quotes the start of the value, with control characters escaped.
    pub fn unreadable(what: &str, value: &str) -> Self {
        let shown: String = value.chars().take(40).collect();
        Self::damaged(format!("cannot read the {what} {shown:?}"))
    }
}

impl From<Skip> for Rejection {
    fn from(skip: Skip) -> Self {
        Self { skip, reason: None }
    }
}

pub(crate) type Parsed<'a> = Result<JobRecord<'a>, Rejection>;

pub(crate) fn number(what: &str, value: &str) -> Result<i64, Rejection> {
    value.parse().map_err(|_| Rejection::unreadable(what, value))
}

/// The checks that every format's records must pass.
pub(crate) fn checked(job: JobRecord<'_>) -> Parsed<'_> {
    match hostlist::count(&job.nodes) {
        Ok(0) => return Err(Skip::NoHosts.into()),
        Ok(_) => {}
        Err(HostlistError::Cut) => return Err(Rejection::cut("node list")),
        Err(HostlistError::Malformed) => return Err(Rejection::unreadable("hosts", &job.nodes)),
        Err(error) => return Err(Rejection::damaged(error.to_string())),
    }
    if job.start <= 0 || job.end > LATEST {
        return Err(Rejection::damaged("its times are out of range"));
    }
    if job.end < job.start {
        return Err(Rejection::damaged("it ends before it starts"));
    }
    Ok(job)
}

/// Where parsers put what they find.
pub(crate) struct Output<'a> {
    pub sink: &'a mut dyn FnMut(&JobRecord<'_>),
    pub summary: Summary,
    /// These wait for the final `latest_time`, and count as [`Skip::NotEnded`].
    pub running_jobs: Vec<JobRecord<'static>>,
    /// The latest start or end in the input so far.
    pub latest_time: Time,
}

impl<'a> Output<'a> {
    pub fn new(sink: &'a mut dyn FnMut(&JobRecord<'_>), format: Option<Format>) -> Self {
        let summary = Summary { format, ..Summary::default() };
        Self { sink, summary, running_jobs: Vec::new(), latest_time: 0 }
    }

    /// Refuses an input that is mostly damaged or empty, which gzip can compress 1,000-fold.
    /// Call it for each line or JSON record; `line_count` is the number of those so far.
    pub fn check_limits(&self, line_count: u64) -> Result<(), ReadError> {
        if !line_count.is_multiple_of(LIMIT_CHECK_INTERVAL) {
            return Ok(());
        }
        let Summary { attempts, skipped, damage, .. } = &self.summary;
        let damaged_count = self.summary.count(Skip::Damaged);
        let record_count = attempts + skipped.values().sum::<u64>() - damaged_count;
        if damaged_count > MAX_DAMAGED_RECORDS.max(record_count)
            && let Some(Damage { line, reason }) = damage.first().cloned()
        {
            return Err(ReadError::TooManyDamagedRecords { line, reason });
        }
        if line_count > BASE_LINE_LIMIT + MAX_LINES_PER_RECORD * record_count {
            return Err(ReadError::TooFewRecords { line_count, record_count });
        }
        Ok(())
    }

    /// Takes a record that is yet to be [`checked`].
    pub fn put(&mut self, line: u64, parsed: Parsed<'_>) {
        match parsed.and_then(checked) {
            Ok(job) if job.outcome == Outcome::Running => {
                self.latest_time = self.latest_time.max(job.end);
                self.running_jobs.push(job.to_running(job.end).into_owned());
                self.reject(line, Skip::NotEnded.into());
            }
            Ok(job) => {
                self.latest_time = self.latest_time.max(job.end);
                self.summary.attempts += 1;
                (self.sink)(&job);
            }
            Err(rejection) => self.reject(line, rejection),
        }
    }

    pub fn reject(&mut self, line: u64, Rejection { skip, reason }: Rejection) {
        *self.summary.skipped.entry(skip).or_default() += 1;
        if let Some(reason) = reason.filter(|_| self.summary.damage.len() < LISTED) {
            self.summary.damage.push(Damage { line, reason });
            self.summary.damage.sort_by_key(|damage| damage.line);
        }
    }
}
