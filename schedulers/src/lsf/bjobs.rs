//! A job from `bjobs -json`, in which every value is text.

use jiff::tz::Offset;
use nodesleuth_proto::Time;
use nodesleuth_proto::job::{JobRecord, Outcome};
use serde::Deserialize;

use crate::duration::{parse_seconds, to_cpu_seconds, to_time_limit};
use crate::hosts::HostsBuffer;
use crate::stamp::Stamps;
use crate::summary::{Parsed, Rejection, Skip};

pub const EXPORT_COMMAND: &str = "bjobs -a -u all -X -json -o \"jobid jobindex user job_name stat \
    exit_code exit_reason exec_host start_time finish_time queue runtimelimit run_time cpu_used\" > jobs.json";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "UPPERCASE")]
struct Job {
    jobid: Option<String>,
    jobindex: Option<String>,
    user: Option<String>,
    job_name: Option<String>,
    stat: Option<String>,
    exit_code: Option<String>,
    exit_reason: Option<String>,
    exec_host: Option<String>,
    start_time: Option<String>,
    finish_time: Option<String>,
    queue: Option<String>,
    runtimelimit: Option<String>,
    run_time: Option<String>,
    cpu_used: Option<String>,
    interactive: Option<String>,
}

/// Parses `12.5 second(s)` or `00:00:12`.
fn parse_usage(text: &str) -> Option<Time> {
    parse_seconds(text.trim_end_matches("second(s)").trim())
}

/// Parses `00:10:00`, or minutes as in `10.0` and `10.0/host`.
fn parse_run_limit(text: &str) -> Option<u32> {
    let limit = text.split('/').next()?.trim();
    let from_minutes = limit.parse().ok().map(|minutes: f64| (minutes * 60.0) as Time);
    from_minutes.or_else(|| parse_seconds(limit)).and_then(to_time_limit)
}

/// A stamp such as `Dec 28 19:56 L` has no year: it gets the last one that puts it by `latest`.
fn time(stamp: &str, latest: Time, stamps: &mut Stamps) -> Result<Time, Rejection> {
    let bare = stamp.trim_end_matches([' ', 'L', 'E', 'X']);
    let this_year =
        jiff::Timestamp::from_second(latest).map(|at| Offset::UTC.to_datetime(at).year());
    let found = stamps.parse(bare).ok().or_else(|| {
        let years = (this_year.as_ref().ok()? - 4..=this_year.as_ref().ok()? + 1).rev();
        let times = years.map(|year| stamps.parse(&format!("{bare} {year}")));
        times.flatten().find(|&time| time <= latest)
    });
    found.ok_or_else(|| Rejection::unreadable("time", stamp))
}

pub fn parse(record: &str, now: Time, stamps: &mut Stamps) -> Parsed<'static> {
    let job: Job = crate::json::object(record)?;
    let needed = |name: &str, value: Option<String>| {
        let lacks = || Rejection::damaged(format!("it has no {name}; use {EXPORT_COMMAND}"));
        value.map(|value| value.trim().to_owned()).ok_or_else(lacks)
    };
    let (id, state) = (needed("JOBID", job.jobid)?, needed("STAT", job.stat)?);
    let (hosts, start) =
        (needed("EXEC_HOST", job.exec_host)?, needed("START_TIME", job.start_time)?);
    let finish = needed("FINISH_TIME", job.finish_time)?;
    let reason = job.exit_reason.unwrap_or_default();
    let outcome = match state.to_ascii_uppercase().as_str() {
        "DONE" => Outcome::Completed,
        "EXIT" => super::failure(|_, name| reason.starts_with(name)),
        "ZOMBI" => Outcome::NodeFailed,
        "RUN" => Outcome::Running,
        "PEND" | "PROV" | "PSUSP" | "USUSP" | "SSUSP" | "UNKWN" | "WAIT" => {
            return Err(Skip::NotEnded.into());
        }
        _ => return Err(Rejection::unreadable("state", &state)),
    };
    let blank = |value: &str| matches!(value, "" | "-");
    if blank(&hosts) || blank(&start) {
        return Err(Skip::NeverRan.into());
    }
    // The export may come from a zone that is a day ahead.
    let latest_time = now + 86_400;
    let (start, end) = if outcome == Outcome::Running {
        let start = time(&start, latest_time, stamps)?;
        (start, start.saturating_add(job.run_time.as_deref().and_then(parse_usage).unwrap_or(0)))
    } else if blank(&finish) {
        return Err(Skip::NotEnded.into());
    } else {
        let end = time(&finish, latest_time, stamps)?;
        (time(&start, end, stamps)?, end)
    };
    let name = job.job_name.unwrap_or_default();
    let in_name = name.strip_suffix(']').and_then(|name| name.rsplit_once('['));
    let in_name = in_name.map(|(_, index)| index).filter(|index| index.parse::<u32>().is_ok());
    Ok(JobRecord {
        cluster: "".into(),
        id: super::id(&id, job.jobindex.as_deref().or(in_name).unwrap_or("")).into_owned().into(),
        alias: "".into(),
        user: job.user.unwrap_or_default().into(),
        name: name.into(),
        start,
        end,
        outcome,
        exit_code: job.exit_code.and_then(|code| code.parse().ok()),
        signal: None,
        nodes: HostsBuffer::default().list(hosts.split(':').map(super::host))?.to_owned().into(),
        nodes_incomplete: false,
        failed_node: None,
        partition: job.queue.unwrap_or_default().into(),
        time_limit_seconds: job.runtimelimit.as_deref().and_then(parse_run_limit),
        is_interactive: job.interactive.is_some_and(|flag| flag == "Y"),
        cpu_seconds: job.cpu_used.as_deref().and_then(parse_usage).and_then(to_cpu_seconds),
    })
}
