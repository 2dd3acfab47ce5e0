//! A job from `flux jobs --json`.

use nodesleuth_proto::Time;
use nodesleuth_proto::job::{JobRecord, Outcome};
use serde::Deserialize;
use serde_json::Value;

use crate::duration::to_time_limit;
use crate::summary::{Parsed, Rejection, Skip};

/// Keys that only Flux's job records have.
pub const IDENTIFYING_KEYS: [&str; 3] = ["t_submit", "t_run", "t_inactive"];

/// Flux omits an unset field, or writes an empty string whatever the field's type.
#[derive(Default, Deserialize)]
#[serde(default)]
struct FluxJob {
    id: Value,
    jobid: Value,
    username: Value,
    userid: Value,
    name: Value,
    state: Value,
    result: Value,
    t_run: Value,
    t_cleanup: Value,
    t_inactive: Value,
    nodelist: Value,
    returncode: Value,
    exception: Value,
    queue: Value,
    duration: Value,
    runtime: Value,
}

/// Returns a string or a number as text, and `None` for an unset field.
fn get_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) if !text.is_empty() => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

/// Returns `None` for a time that is unset or 0.
fn parse_time(value: &Value) -> Result<Option<Time>, Rejection> {
    let Some(text) = get_text(value) else { return Ok(None) };
    let seconds: f64 = text.parse().map_err(|_| Rejection::unreadable("time", &text))?;
    Ok(Some(seconds as Time).filter(|&seconds| seconds != 0))
}

fn parse_outcome(job: &FluxJob) -> Result<Outcome, Rejection> {
    if job.state == "RUN" {
        return Ok(Outcome::Running);
    }
    let Some(result) = get_text(&job.result) else {
        let is_active = job.state.is_string() && job.state != "INACTIVE";
        return Err(if is_active {
            Skip::NotEnded.into()
        } else {
            Rejection::damaged("it has no result")
        });
    };
    Ok(match (result.as_str(), job.exception["type"].as_str()) {
        ("COMPLETED", _) => Outcome::Completed,
        ("CANCELED", _) | ("FAILED", Some("preempt")) => Outcome::Cancelled,
        ("TIMEOUT", _) => Outcome::TimedOut,
        ("FAILED", Some("node-failure")) => Outcome::NodeFailed,
        ("FAILED", Some("prolog")) => Outcome::LaunchFailed,
        ("FAILED", _) => Outcome::Failed,
        _ => return Err(Rejection::unreadable("result", &result)),
    })
}

/// Returns the host in `nodes` that `note` names, as in `node failure on cn07 (shell rank 2)`.
fn find_failed_node(note: &str, nodes: &str) -> Option<String> {
    let named_host = note.split_once(" (")?.0.rsplit(' ').next()?;
    crate::hosts::list_contains(nodes, named_host).then(|| named_host.to_owned())
}

pub fn parse_job(record: &str) -> Parsed<'static> {
    let job: FluxJob = crate::json::object(record)?;
    let f58_id = get_text(&job.jobid);
    let id = get_text(&job.id).or_else(|| f58_id.clone());
    let id = id.ok_or_else(|| Rejection::damaged("it has no id"))?;
    let outcome = parse_outcome(&job)?;
    let start = parse_time(&job.t_run)?.ok_or(Skip::NeverRan)?;
    let nodes = get_text(&job.nodelist).ok_or(Skip::NoHosts)?;
    let end = match outcome {
        Outcome::Running => Some(start.saturating_add(parse_time(&job.runtime)?.unwrap_or(0))),
        _ => parse_time(&job.t_cleanup)?.or(parse_time(&job.t_inactive)?),
    };
    let end = end.ok_or_else(|| Rejection::damaged("it has no t_cleanup or t_inactive"))?;
    let note = job.exception["note"].as_str().filter(|_| outcome == Outcome::NodeFailed);
    // A negative `returncode` is a signal number, and -128 stands for a job with no wait status.
    let return_code = job.returncode.as_i64().filter(|&code| code > -128);
    Ok(JobRecord {
        cluster: "".into(),
        alias: f58_id.filter(|f58_id| *f58_id != id).unwrap_or_default().into(),
        id: id.into(),
        user: get_text(&job.username).or_else(|| get_text(&job.userid)).unwrap_or_default().into(),
        name: get_text(&job.name).unwrap_or_default().into(),
        start,
        end,
        outcome,
        exit_code: return_code.filter(|&code| code >= 0).and_then(|code| code.try_into().ok()),
        signal: return_code.filter(|&code| code < 0).and_then(|code| (-code).try_into().ok()),
        failed_node: note.and_then(|note| find_failed_node(note, &nodes)).map(Into::into),
        partition: get_text(&job.queue).unwrap_or_default().into(),
        time_limit_seconds: parse_time(&job.duration).ok().flatten().and_then(to_time_limit),
        is_interactive: false,
        cpu_seconds: None,
        nodes: nodes.into(),
        nodes_incomplete: false,
    })
}
