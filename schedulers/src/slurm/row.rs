//! Makes an attempt of one job's values, whichever of Slurm's text formats they came from.

use nodesleuth_proto::Time;
use nodesleuth_proto::job::{JobRecord, Outcome};

use super::columns::{Column, Encoding};
use super::{decode_job_table_state, exit_and_signal, is_blank, node_list, outcome, usage};
use crate::stamp::{self, StampError, Stamps};
use crate::summary::{Parsed, Rejection, Skip};

/// Reads a row. `ambiguous` is given a date that cannot be read until the file's order is known.
pub fn parse<'a>(
    value: impl Fn(Column) -> Option<&'a str>,
    encoding: Encoding,
    stamps: &mut Stamps,
    ambiguous: &mut Option<String>,
) -> Parsed<'a> {
    let text = |column| value(column).unwrap_or("");
    let (id, alias) = ids(text(Column::JobIdRaw), text(Column::JobId), value(Column::User))?;
    let state = text(Column::State);
    let decoded_state = encoding.is_job_table.then(|| decode_job_table_state(state)).flatten();
    let outcome = outcome(decoded_state.unwrap_or(state))?;
    let nodes = text(Column::NodeList);
    if is_blank(nodes) || value(Column::Start).is_some_and(is_blank) {
        return Err(Skip::NeverRan.into());
    }
    let is_running = outcome == Outcome::Running;
    if !is_running && value(Column::End).is_some_and(is_blank) {
        return Err(Skip::NotEnded.into());
    }
    if encoding.may_have_node_counts && node_list::is_node_count(nodes) {
        return Err(Rejection::damaged("the node column holds a count, and NodeList is missing"));
    }
    let mut time = |stamp: &str, earliest| {
        stamps.parse_after(stamp, earliest).map_err(|error| match error {
            _ if stamp.ends_with('+') => Rejection::cut("time"),
            StampError::Unreadable => Rejection::unreadable("time", stamp),
            StampError::NoYear => {
                Rejection::damaged("its time has no year; unset SLURM_TIME_FORMAT")
            }
            StampError::Ambiguous => {
                Rejection::unreadable("time", ambiguous.insert(stamp.to_owned()))
            }
        })
    };
    let elapsed = || {
        let elapsed = text(Column::Elapsed);
        stamp::duration(elapsed).ok_or_else(|| Rejection::unreadable("elapsed time", elapsed))
    };
    let start = match value(Column::Start) {
        Some(start) => time(start, Time::MIN)?,
        None if is_running => return Err(Skip::NotEnded.into()),
        None => time(text(Column::End), Time::MIN)? - elapsed()?,
    };
    let end = match value(Column::End) {
        // The End of a running job is unknown, or a forecast.
        _ if is_running => start + elapsed().unwrap_or(0),
        Some(end) => time(end, start)?,
        None => start + elapsed()?,
    };
    let exit_text = text(Column::ExitCode);
    let wait_status = encoding.is_job_table.then(|| exit_text.parse().ok()).flatten();
    let (exit_code, signal) =
        wait_status.map_or_else(|| exit_and_signal(exit_text), crate::wait_status);
    let whole = |name: &&str| !is_blank(name) && !name.ends_with('+');
    Ok(JobRecord {
        cluster: text(Column::Cluster).into(),
        id: id.into(),
        alias: alias.into(),
        user: text(Column::User).into(),
        name: text(Column::JobName).into(),
        start,
        end,
        outcome,
        exit_code,
        signal,
        nodes: node_list::to_host_list(nodes)?,
        nodes_incomplete: false,
        failed_node: value(Column::FailedNode).filter(whole).map(Into::into),
        partition: value(Column::Partition).filter(|name| !is_blank(name)).unwrap_or("").into(),
        time_limit_seconds: value(Column::TimeLimit).and_then(usage::parse_time_limit),
        is_interactive: usage::is_interactive(text(Column::JobName), text(Column::SubmitLine)),
        cpu_seconds: value(Column::CpuTime).and_then(usage::parse_cpu_time),
    })
}

/// The id that hooks see, and the one that users see where it differs.
fn ids<'a>(
    raw: &'a str,
    shown: &'a str,
    user: Option<&str>,
) -> Result<(&'a str, &'a str), Rejection> {
    let mut whole = ["", ""];
    for (id, kept) in [raw, shown].into_iter().zip(&mut whole).filter(|(id, _)| !id.is_empty()) {
        let fits = |byte: u8| byte.is_ascii_digit() || b"_+[]-,%:".contains(&byte);
        match id.bytes().find(|&byte| !fits(byte)) {
            // A spreadsheet's 1.23457E+07 has lost its last digits.
            _ if !id.as_bytes()[0].is_ascii_digit() => return Err(Rejection::unreadable("id", id)),
            Some(b'.') if !id.contains("E+") => return Err(Skip::Step.into()),
            Some(_) => return Err(Rejection::unreadable("id", id)),
            None if id.ends_with('+') => {}
            None => *kept = id,
        }
    }
    match whole {
        ["", ""] if raw.is_empty() && shown.is_empty() => Err(Rejection::damaged("it has no id")),
        // A cut id may have lost the dot of a step, but a step has no user.
        ["", ""] if user == Some("") => Err(Skip::Step.into()),
        ["", ""] => Err(Rejection::cut("job id")),
        ["", id] => Ok((id, "")),
        [raw, shown] => Ok((raw, if shown == raw { "" } else { shown })),
    }
}
