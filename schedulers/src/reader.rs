//! Runs the parser that an input needs.

use std::io::Read;

use jiff::tz::TimeZone;
use nodesleuth_proto::Time;
use nodesleuth_proto::job::JobRecord;

use crate::clusters::Clusters;
use crate::format::{self, Format};
use crate::gridengine::GridEngine;
use crate::lsf::acct::Acct;
use crate::pbs::Pbs;
use crate::slurm::table::Table;
use crate::summary::{Output, Summary};
use crate::{DateOrder, ReadError, Stamps, flux, json, lines, lsf, running, slurm};

/// How much of an input is searched for its format.
const HEAD: u64 = 256 << 10;

#[derive(Debug, Clone)]
pub struct Options {
    /// For stamps that name no zone.
    pub zone: TimeZone,
    /// For `sacct` output without a header.
    pub columns: Vec<String>,
    pub date_order: Option<DateOrder>,
    /// For stamps that name no year.
    pub now: Time,
}

impl Default for Options {
    fn default() -> Self {
        let now = jiff::Timestamp::now().as_second();
        Self { zone: TimeZone::system(), columns: Vec::new(), date_order: None, now }
    }
}

/// An accounting log that a scheduler keeps adding to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Log {
    Pbs,
    Lsf,
    GridEngine,
}

/// Reads inputs one after another, oldest first: a job's records may span two of them.
pub struct Reader {
    options: Options,
    pbs: Pbs,
    lsf: Acct,
    grid_engine: GridEngine,
    clusters: Clusters,
    /// The running jobs that the inputs have listed.
    running_jobs: Vec<JobRecord<'static>>,
}

impl Reader {
    pub fn new(options: Options) -> Self {
        let (pbs, lsf, grid_engine, clusters) = Default::default();
        Self { options, pbs, lsf, grid_engine, clusters, running_jobs: Vec::new() }
    }

    /// Returns the jobs that were listed as running since the last call, and those that a PBS log
    /// has started and not ended. Each has the latest time in its input as its `end`.
    pub fn take_running_jobs(&mut self) -> Vec<JobRecord<'static>> {
        let mut jobs = std::mem::take(&mut self.running_jobs);
        jobs.extend(self.pbs.list_running_jobs());
        jobs
    }

    /// Gives `sink` each attempt that ran on a node and ended. Its host list has been checked.
    pub fn read(
        &mut self,
        input: impl Read,
        sink: &mut dyn FnMut(&JobRecord<'_>),
    ) -> Result<Summary, ReadError> {
        self.clusters.next_input();
        let mut text = lines::decoded(input)?;
        let mut head = Vec::new();
        text.by_ref().take(HEAD).read_to_end(&mut head)?;
        let mut text = head.as_slice().chain(text);
        let head = String::from_utf8_lossy(&head);
        if head.trim().is_empty() && (head.len() as u64) < HEAD {
            return Ok(Summary::default());
        }
        let format = format::of(&head, !self.options.columns.is_empty())?;
        let (mut clusters, mut admitted) = (std::mem::take(&mut self.clusters), Ok(()));
        let sink = &mut |job: &JobRecord<'_>| {
            if admitted.is_ok() && matches!(format, Format::LsfAcct | Format::GridEngine) {
                admitted = clusters.admit(job);
            }
            if admitted.is_ok() {
                sink(job);
            }
        };
        let mut out = Output::new(sink, Some(format));
        let read = self.parse(format, &head, &mut text, &mut out).map(|()| {
            let running_jobs = out.running_jobs.into_iter();
            self.running_jobs
                .extend(running_jobs.filter_map(|job| running::extend_to(job, out.latest_time)));
            out.summary
        });
        self.clusters = clusters;
        admitted.and(read)
    }

    /// Reads whole lines that were added to a log. Their numbers start at one.
    pub fn read_more(
        &mut self,
        log: Log,
        lines: &[u8],
        sink: &mut dyn FnMut(&JobRecord<'_>),
    ) -> Result<Summary, ReadError> {
        let mut out = Output::new(sink, None);
        // The limits on damage do not apply: an error would stop the follower at this offset.
        lines::try_for_each(lines::decoded(lines)?, |number, line| {
            if !is_blank_line(line) {
                self.parse_log_line(log, number, line, &mut out);
            }
            Ok(())
        })?;
        Ok(out.summary)
    }

    fn parse(
        &mut self,
        format: Format,
        head: &str,
        text: &mut dyn Read,
        out: &mut Output<'_>,
    ) -> Result<(), ReadError> {
        let mut stamps = Stamps::new(self.options.zone.clone(), self.options.date_order);
        match format {
            Format::Sacct => {
                let mut table = Table::new(head, &self.options.columns, stamps)?;
                try_parse_lines(text, out, |number, line, out| table.line(number, line, out))?;
                table.finish(out)
            }
            Format::Jobcomp => parse_lines(text, out, |number, line, out| {
                out.put(number, slurm::jobcomp::parse(line, &mut stamps));
            }),
            Format::SlurmJsonLines => parse_lines(text, out, |number, line, out| {
                out.put(number, slurm::json::parse(line))
            }),
            Format::FluxJsonLines => {
                parse_lines(text, out, |number, line, out| out.put(number, flux::parse_job(line)))
            }
            Format::FluxJson => json::for_each_job(text, out, &mut flux::parse_job),
            Format::SlurmJson => json::for_each_job(text, out, &mut slurm::json::parse),
            Format::Bjobs => json::for_each_job(text, out, &mut |job| {
                lsf::bjobs::parse(job, self.options.now, &mut stamps)
            }),
            Format::Pbs => self.parse_log(Log::Pbs, text, out),
            Format::GridEngine => self.parse_log(Log::GridEngine, text, out),
            Format::LsfAcct => self.parse_log(Log::Lsf, text, out).map(|()| self.lsf.finish(out)),
        }
    }

    fn parse_log(
        &mut self,
        log: Log,
        text: &mut dyn Read,
        out: &mut Output<'_>,
    ) -> Result<(), ReadError> {
        parse_lines(text, out, |number, line, out| self.parse_log_line(log, number, line, out))
    }

    fn parse_log_line(&mut self, log: Log, number: u64, line: &str, out: &mut Output<'_>) {
        match log {
            Log::Pbs => self.pbs.line(number, line, out),
            Log::Lsf => self.lsf.line(number, line, out),
            Log::GridEngine => self.grid_engine.line(number, line, out),
        }
    }
}

fn is_blank_line(line: &str) -> bool {
    line.trim_ascii_start().is_empty()
}

/// Calls `parse_line` for each line that is not blank, until [`Output::check_limits`] fails.
fn try_parse_lines(
    text: &mut dyn Read,
    out: &mut Output<'_>,
    mut parse_line: impl FnMut(u64, &str, &mut Output<'_>) -> Result<(), ReadError>,
) -> Result<(), ReadError> {
    lines::try_for_each(text, |number, line| {
        out.check_limits(number)?;
        if is_blank_line(line) { Ok(()) } else { parse_line(number, line, out) }
    })
}

fn parse_lines(
    text: &mut dyn Read,
    out: &mut Output<'_>,
    mut parse_line: impl FnMut(u64, &str, &mut Output<'_>),
) -> Result<(), ReadError> {
    try_parse_lines(text, out, |number, line, out| {
        parse_line(number, line, out);
        Ok(())
    })
}
