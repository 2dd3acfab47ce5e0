//! Tells the formats apart by their content.

use std::fmt;

use serde::Serialize;

use crate::slurm::{fixed_width, jobcomp, shape};
use crate::{ReadError, flux, gridengine, json, lines, lsf, pbs};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    Sacct,
    SlurmJson,
    SlurmJsonLines,
    Jobcomp,
    Pbs,
    LsfAcct,
    Bjobs,
    GridEngine,
    FluxJson,
    FluxJsonLines,
}

impl fmt::Display for Format {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Sacct => "Slurm sacct",
            Self::SlurmJson | Self::SlurmJsonLines => "Slurm JSON",
            Self::Jobcomp => "Slurm jobcomp",
            Self::Pbs => "Torque or PBS Pro accounting",
            Self::LsfAcct => "LSF accounting",
            Self::Bjobs => "LSF bjobs",
            Self::GridEngine => "Grid Engine accounting",
            Self::FluxJson | Self::FluxJsonLines => "Flux JSON",
        })
    }
}

type Recogniser = fn(&str) -> bool;

/// The formats that show in any one of their records.
const BY_LINE: [(Format, Recogniser); 4] = [
    (Format::Jobcomp, jobcomp::recognises),
    (Format::LsfAcct, lsf::acct::starts_record),
    (Format::Pbs, pbs::recognises),
    (Format::GridEngine, gridengine::recognises),
];

/// Detects one job on a line, as `jq -c '.jobs[]'` prints.
fn detect_json_line(line: &str) -> Option<Format> {
    let job: serde_json::Value = line.starts_with('{').then(|| serde_json::from_str(line))?.ok()?;
    if flux::IDENTIFYING_KEYS.iter().any(|key| job.get(key).is_some()) {
        return Some(Format::FluxJsonLines);
    }
    (!job["job_id"].is_null()).then_some(Format::SlurmJsonLines)
}

fn detect_json_document(head: &str) -> Option<Result<Format, ReadError>> {
    let has_key = |key: &str| head.contains(&format!("\"{key}\""));
    if flux::IDENTIFYING_KEYS.iter().any(|key| head.contains(&format!("\"{key}\":"))) {
        Some(Ok(Format::FluxJson))
    } else if has_key("RECORDS") || has_key("JOBID") {
        Some(Ok(Format::Bjobs))
    } else if has_key("jobs") || has_key("job_id") {
        Some(Ok(Format::SlurmJson))
    } else {
        has_key("pbs_version").then_some(Err(ReadError::Qstat))
    }
}

/// Matches the first line of a record of `scontrol show job`. In jobcomp, the second key is `UserId`.
fn is_scontrol_record(line: &str) -> bool {
    let second_key = line.strip_prefix("JobId=").and_then(|rest| rest.split([' ', '=']).nth(1));
    matches!(second_key, Some("JobName" | "Name" | "ArrayJobId" | "HetJobId"))
}

/// Returns the index of the first line of `head` that identifies a format other than a table.
fn detect_record_format(head: &str) -> Option<(usize, Result<Format, ReadError>)> {
    let mut is_json_checked = false;
    lines::split(head).enumerate().find_map(|(index, line)| {
        if is_scontrol_record(line) {
            return Some((index, Err(ReadError::Scontrol)));
        }
        let format = BY_LINE.iter().find(|(_, is_match)| is_match(line)).map(|(format, _)| *format);
        if let Some(format) = format.or_else(|| detect_json_line(line)) {
            return Some((index, Ok(format)));
        }
        if json::starts_document(line.as_bytes()) && !std::mem::replace(&mut is_json_checked, true)
        {
            return Some((index, detect_json_document(head)?));
        }
        None
    })
}

/// The first line that shows a format decides, so that a job's name cannot pose as another.
pub(crate) fn of(head: &str, columns_given: bool) -> Result<Format, ReadError> {
    let record_format = detect_record_format(head);
    let line_count = record_format.as_ref().map_or(usize::MAX, |(index, _)| *index);
    if shape::find_header(lines::split(head).take(line_count)).is_some() {
        Ok(Format::Sacct)
    } else if let Some((_, format)) = record_format {
        format
    } else if columns_given {
        Ok(Format::Sacct)
    } else if head.starts_with("# Version: ") && head.lines().all(|line| line.starts_with('#')) {
        Ok(Format::GridEngine)
    } else if ["COMPLETED", "FAILED", "CANCELLED", "TIMEOUT"].iter().any(|state| {
        ["|", ",", ";", "\t"].iter().any(|separator| head.contains(&format!("{separator}{state}")))
    }) || lines::split(head).any(fixed_width::is_job_row)
    {
        Err(ReadError::NoHeader)
    } else {
        Err(ReadError::Unrecognised)
    }
}
