//! Why a whole input cannot be read.

use crate::lines::MAX_LINE;
use crate::slurm::EXPORT_COMMAND;
use crate::summary::{BASE_LINE_LIMIT, MAX_DAMAGED_RECORDS, MAX_LINES_PER_RECORD};

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("line {0} is longer than the limit of {limit} MiB", limit = MAX_LINE >> 20)]
    LongLine(u64),
    #[error(
        "this is no job history that nodesleuth knows. It reads Slurm's sacct output and jobcomp \
         log, Torque and PBS Pro accounting logs, LSF's lsb.acct and `bjobs -json`, Grid \
         Engine's accounting file, and `flux jobs --json`. On Slurm, export one with:\n  {EXPORT_COMMAND}"
    )]
    Unrecognised,
    #[error(
        "this looks like sacct output without a header. Name its columns in order, as in \
         --columns JobID,User,State,Start,End,NodeList, or export again with:\n  {EXPORT_COMMAND}"
    )]
    NoHeader,
    #[error("qstat's JSON leaves out reruns. Give the logs in server_priv/accounting instead")]
    Qstat,
    #[error(
        "`scontrol show job` lists only recent jobs, and only their last attempts. Export the \
         history with:\n  {EXPORT_COMMAND}"
    )]
    Scontrol,
    #[error(
        "--columns matches the fixed-width rows in more than one way. Export again with:\n  \
         {EXPORT_COMMAND}"
    )]
    AmbiguousColumns,
    #[error(
        "times such as {0:?} have no year, as with SLURM_TIME_FORMAT=relative. Unset \
         SLURM_TIME_FORMAT, and export again with:\n  {EXPORT_COMMAND}"
    )]
    TimesWithoutYear(String),
    #[error(
        "more than {MAX_DAMAGED_RECORDS} records, and over half of those read, are damaged. The \
         first is on line {line}: {reason}"
    )]
    TooManyDamagedRecords { line: u64, reason: String },
    #[error(
        "its first {line_count} lines hold only {record_count} job records. The limit is \
         {BASE_LINE_LIMIT} lines plus {MAX_LINES_PER_RECORD} for each record"
    )]
    TooFewRecords { line_count: u64, record_count: u64 },
    #[error("line {line}: the JSON is broken ({problem}). Export it again")]
    Json { line: u64, problem: String },
    #[error("--columns names {named} columns, but the first line has {found} fields")]
    ColumnCount { named: usize, found: usize },
    #[error("it lacks these columns: {0}. Export a usable file with:\n  {EXPORT_COMMAND}")]
    Lacks(String),
    #[error(
        "line {line}: the date in {stamp:?} could have its day or its month first, and no other \
         date settles it. Add --date-order day-first or --date-order month-first"
    )]
    AmbiguousDate { line: u64, stamp: String },
    /// `earlier` counts the reader's inputs from zero.
    #[error(
        "they tell of different jobs in the same hours on hosts such as {host:?}, so they seem to \
         be of two clusters whose hosts have the same names. Give one cluster's logs at a time. If \
         they are parts of one log, join them with cat"
    )]
    TwoClusters { earlier: usize, host: String },
}

impl ReadError {
    /// The input is whole, but holds no job history that can be used.
    pub fn is_other_content(&self) -> bool {
        matches!(
            self,
            Self::Unrecognised
                | Self::NoHeader
                | Self::Qstat
                | Self::Scontrol
                | Self::AmbiguousColumns
                | Self::ColumnCount { .. }
                | Self::Lacks(_)
        )
    }
}
