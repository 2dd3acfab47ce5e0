//! A job from `sacct --json` or slurmrestd, in the accounting or the controller's view.
//!
//! From 23.11 on, states are lists and numbers are objects, so each value is read in both shapes.

use nodesleuth_proto::job::{JobRecord, Outcome};
use serde::Deserialize;
use serde_json::Value;

use super::{alias, is_blank, outcome, usage};
use crate::duration::{to_cpu_seconds, to_time_limit};
use crate::summary::{Parsed, Rejection, Skip};

/// Slurm's mark for a number that is not set.
const NO_VALUE: i64 = 0xffff_fffe;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Job {
    job_id: Value,
    cluster: Value,
    #[serde(alias = "user_name")]
    user: Value,
    name: Value,
    #[serde(alias = "job_state")]
    state: Value,
    exit_code: Value,
    nodes: Value,
    failed_node: Value,
    time: Value,
    array: Value,
    het: Value,
    start_time: Value,
    end_time: Value,
    array_job_id: Value,
    array_task_id: Value,
    het_job_id: Value,
    het_job_offset: Value,
    partition: Value,
    time_limit: Value,
    submit_line: Value,
    steps: Option<Vec<Step>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Step {
    time: Value,
}

/// Slurm may leave the job's total at zero, and give only those of its steps.
fn get_cpu_seconds(job: &Job) -> Option<u32> {
    let get_total = |time: &Value| {
        let get_part = |unit| number(&time["total"][unit]).unwrap_or(0) as f64;
        get_part("seconds") + get_part("microseconds") / 1e6
    };
    let step_total: f64 = job.steps.iter().flatten().map(|step| get_total(&step.time)).sum();
    let total = get_total(&job.time).max(step_total);
    to_cpu_seconds(total as i64).filter(|_| total > 0.0)
}

fn number(value: &Value) -> Option<i64> {
    let number = match value {
        Value::Object(_) if value["set"] == false => None,
        Value::Object(_) => number(&value["number"]),
        Value::String(text) => text.parse().ok(),
        _ => value.as_f64().map(|number| number as i64),
    };
    number.filter(|&number| number != NO_VALUE)
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or("").trim().to_owned()
}

fn state(value: &Value) -> Result<Outcome, Rejection> {
    let words = match value.get("current").unwrap_or(value) {
        Value::Array(words) => words.iter().map(text).collect(),
        word => vec![text(word)],
    };
    let flag = |name: &str| words.iter().any(|word| word.eq_ignore_ascii_case(name));
    match outcome(words.first().map_or("", String::as_str)) {
        _ if flag("LAUNCH_FAILED") => Ok(Outcome::LaunchFailed),
        Err(_) if flag("REQUEUED") || flag("RESIZING") || flag("EXPEDITING") => {
            Ok(Outcome::Requeued)
        }
        outcome => outcome,
    }
}

pub fn parse(record: &str) -> Parsed<'static> {
    let job: Job = crate::json::object(record)?;
    let either = |accounting, controller| number(accounting).or(number(controller));
    let id = number(&job.job_id).ok_or_else(|| Rejection::damaged("it has no job_id"))?;
    let outcome = state(&job.state)?;
    let start = either(&job.time["start"], &job.start_time);
    let end = either(&job.time["end"], &job.end_time);
    let nodes = match &job.nodes {
        Value::Array(hosts) => hosts.iter().map(text).collect::<Vec<_>>().join(","),
        list => text(list),
    };
    let (start, end) = match (start, end) {
        (None, None) if job.time.is_null() => return Err(Rejection::damaged("it has no times")),
        _ if is_blank(&nodes) => return Err(Skip::NeverRan.into()),
        (None | Some(0), _) => return Err(Skip::NeverRan.into()),
        // The controller gives a running job's expected end.
        (Some(start), _) if outcome == Outcome::Running => {
            let start = crate::stamp::from_epoch(start);
            (start, start.saturating_add(number(&job.time["elapsed"]).unwrap_or(0)))
        }
        (_, None | Some(0)) => return Err(Skip::NotEnded.into()),
        (Some(start), Some(end)) => (start, end),
    };
    let array = either(&job.array["job_id"], &job.array_job_id)
        .zip(either(&job.array["task_id"], &job.array_task_id));
    let het = either(&job.het["job_id"], &job.het_job_id)
        .zip(either(&job.het["job_offset"], &job.het_job_offset));
    let signal = &job.exit_code["signal"];
    let (exit_code, signal) = match job.exit_code.as_i64() {
        Some(status) => crate::wait_status(status),
        None => (
            number(&job.exit_code["return_code"]).and_then(|code| code.try_into().ok()),
            either(&signal["id"], &signal["signal_id"]).and_then(|id| id.try_into().ok()),
        ),
    };
    Ok(JobRecord {
        cluster: text(&job.cluster).into(),
        id: id.to_string().into(),
        alias: alias(array, het).into(),
        user: text(&job.user).into(),
        name: text(&job.name).into(),
        start: crate::stamp::from_epoch(start),
        end: crate::stamp::from_epoch(end),
        outcome,
        exit_code,
        signal: signal.filter(|&signal| signal != 0),
        nodes: nodes.into(),
        nodes_incomplete: false,
        failed_node: Some(text(&job.failed_node)).filter(|node| !is_blank(node)).map(Into::into),
        partition: text(&job.partition).into(),
        time_limit_seconds: either(&job.time["limit"], &job.time_limit)
            .and_then(|minutes| to_time_limit(minutes.saturating_mul(60))),
        is_interactive: usage::is_interactive(&text(&job.name), &text(&job.submit_line)),
        cpu_seconds: get_cpu_seconds(&job),
    })
}
