//! Accounting logs of Torque, PBS Pro and OpenPBS.

use foldhash::HashMap;
use jiff::tz::TimeZone;
use nodesleuth_proto::Time;
use nodesleuth_proto::host::short_name;
use nodesleuth_proto::job::{JobRecord, Outcome};

use crate::duration::{parse_seconds, to_cpu_seconds, to_time_limit};
use crate::hosts::HostsBuffer;
use crate::stamp::{self, DateOrder, Stamps};
use crate::summary::{self, Output, Parsed, Rejection, Skip};

struct Record<'a> {
    stamp: &'a str,
    kind: u8,
    id: &'a str,
    message: &'a str,
}

fn record(line: &str) -> Option<Record<'_>> {
    let mut parts = line.splitn(4, ';');
    let (stamp, kind, id) = (parts.next()?.trim_ascii(), parts.next()?, parts.next()?);
    let dated = stamp.starts_with(|c: char| c.is_ascii_digit()) && stamp.contains(':');
    match kind.as_bytes() {
        &[kind] if dated && kind.is_ascii_alphabetic() && !id.is_empty() => {
            Some(Record { stamp, kind, id, message: parts.next()? })
        }
        _ => None,
    }
}

pub fn recognises(line: &str) -> bool {
    record(line).is_some_and(|record| record.stamp.contains('/') || record.message.contains('='))
}

/// Returns the host in OpenPBS's `D` record for a job that cannot be rerun and lost its node. No
/// `E` record follows it. The host is empty if the node has come back meanwhile.
fn parse_down_node<'a>(record: &Record<'a>) -> Option<&'a str> {
    let message = (record.kind == b'D').then_some(record.message.trim_ascii())?;
    Some(message.strip_prefix("Job deleted, execution node")?.strip_suffix("down")?.trim_ascii())
}

/// A job that has started and not ended.
struct Running {
    /// Its `S` record, which is read only if a later one names no hosts.
    line: Box<str>,
    deleted: bool,
    /// The server has aborted it, and may write no end record.
    is_aborted: bool,
}

/// Lasts from one daily file to the next, since a job may start in one and be rerun in another.
#[derive(Default)]
pub struct Pbs {
    running: HashMap<Box<str>, Running>,
    hosts: HostsBuffer,
    /// The latest end of a job.
    latest_end: Time,
}

impl Pbs {
    pub fn line(&mut self, number: u64, line: &str, out: &mut Output<'_>) {
        let Some(record) = record(line) else {
            return out.reject(number, Rejection::damaged("it is no accounting record"));
        };
        match record.kind {
            b'S' => {
                let running = Running { line: line.into(), deleted: false, is_aborted: false };
                self.running.insert(record.id.into(), running);
            }
            b'D' if parse_down_node(&record).is_none() => {
                if let Some(running) = self.running.get_mut(record.id) {
                    running.deleted = true;
                }
            }
            b'A' => {
                if let Some(running) = self.running.get_mut(record.id) {
                    running.is_aborted = true;
                }
            }
            b'E' | b'R' | b'D' => {
                let running = self.running.remove(record.id);
                out.put(number, attempt(&record, running.as_ref(), &mut self.hosts));
                self.latest_end = self.latest_end.max(out.latest_time);
            }
            _ => {}
        }
    }

    /// Returns the jobs with an `S` record and no later one that ends them, in order of start.
    pub fn list_running_jobs(&mut self) -> Vec<JobRecord<'static>> {
        let started = self.running.values().filter(|job| !job.deleted && !job.is_aborted);
        let mut jobs: Vec<_> = started
            .filter_map(|job| {
                let parsed = attempt(&record(&job.line)?, None, &mut self.hosts);
                parsed.and_then(summary::checked).ok().map(JobRecord::into_owned)
            })
            .collect();
        jobs.sort_unstable_by(|left, right| (left.start, &left.id).cmp(&(right.start, &right.id)));
        let latest_time = self.latest_end.max(jobs.last().map_or(0, |job| job.start));
        jobs.into_iter().filter_map(|job| crate::running::extend_to(job, latest_time)).collect()
    }
}

#[derive(Default)]
struct Values<'a> {
    user: Option<&'a str>,
    name: Option<&'a str>,
    hosts: Option<&'a str>,
    start: Option<&'a str>,
    end: Option<&'a str>,
    status: Option<&'a str>,
    walltime: Option<&'a str>,
    walltime_limit: Option<&'a str>,
    queue: Option<&'a str>,
    cpu_time: Option<&'a str>,
    /// The record has a key that only PBS Pro writes.
    pro: bool,
}

fn values(mut message: &str) -> Result<Values<'_>, Rejection> {
    let mut values = Values::default();
    while let Some(equals) = memchr::memchr(b'=', message.as_bytes()) {
        let key = &message[..equals];
        let key = &key[memchr::memrchr(b' ', key.as_bytes()).map_or(0, |space| space + 1)..];
        let rest = &message[equals + 1..];
        let quoted = rest.strip_prefix('"').and_then(|rest| rest.split_once('"'));
        let value;
        (value, message) =
            quoted.filter(|(value, _)| !value.contains(" exec_host=")).unwrap_or_else(|| {
                rest.split_at(memchr::memchr(b' ', rest.as_bytes()).unwrap_or(rest.len()))
            });
        let slot = match key {
            "user" => &mut values.user,
            "jobname" => &mut values.name,
            "exec_host" => &mut values.hosts,
            "start" => &mut values.start,
            "end" => &mut values.end,
            "Exit_status" => &mut values.status,
            "resources_used.walltime" => &mut values.walltime,
            "Resource_List.walltime" => &mut values.walltime_limit,
            "queue" => &mut values.queue,
            "resources_used.cput" => &mut values.cpu_time,
            _ => {
                values.pro |= matches!(key, "exec_vnode" | "run_count" | "project");
                continue;
            }
        };
        // Two records run together, or a job's name poses as a key.
        if slot.replace(value).is_some_and(|earlier| earlier != value) {
            return Err(Rejection::damaged(format!("it gives {key} twice")));
        }
    }
    Ok(values)
}

fn number(what: &str, value: Option<&str>) -> Result<Time, Rejection> {
    summary::number(what, value.ok_or_else(|| Rejection::damaged(format!("it has no {what}")))?)
}

fn attempt<'a>(
    ended: &Record<'a>,
    running: Option<&'a Running>,
    hosts: &'a mut HostsBuffer,
) -> Parsed<'a> {
    let (sequence, server) = ended.id.split_once('.').unwrap_or((ended.id, ""));
    if sequence.ends_with("[]") {
        return Err(Skip::Step.into());
    }
    let rerun = ended.kind == b'R';
    let down_node = parse_down_node(ended);
    let is_running = ended.kind == b'S';
    let has_no_exit = rerun || is_running || down_node.is_some();
    let last = values(ended.message)?;
    // Torque's rerun record is empty, and leaves everything to the start record.
    let started = running.filter(|_| last.hosts.is_none()).and_then(|job| record(&job.line));
    let earlier = started.as_ref().map(|started| values(started.message)).transpose()?;
    let first = earlier.as_ref().unwrap_or(&last);
    let status = if has_no_exit && last.status.is_none() {
        None
    } else {
        Some(number("exit status", last.status)?)
    };
    let Some(slots) = first.hosts else {
        let ran = has_no_exit || first.start.is_some_and(|start| start != "0");
        return Err(if ran { Skip::NoHosts } else { Skip::NeverRan }.into());
    };
    let start = match number("start", first.start)? {
        0 => return Err(Skip::NeverRan.into()),
        start => start,
    };
    let end = match (last.end.filter(|&end| !rerun || end != "0"), &started) {
        _ if is_running => start,
        (None, Some(started)) if has_no_exit => start.saturating_add(between(started, ended)?),
        (None, None) if rerun => start.saturating_add(used_walltime(&last).unwrap_or(0)),
        (end, _) => number("end", end)?,
    };
    // A rerun by `qrerun`, preemption or a hook has a status from the job's first node. OpenPBS
    // leaves the status at 0 if it requeues the job because that node is down.
    let is_node_down_rerun = rerun && last.pro && status == Some(0);
    let status = status.filter(|_| !is_node_down_rerun);
    let outcome = match (status.map(|status| outcome(status, &last)), rerun) {
        _ if is_running => Outcome::Running,
        _ if is_node_down_rerun || down_node.is_some() => Outcome::NodeFailed,
        (Some(fault @ (Outcome::LaunchFailed | Outcome::NodeFailed)), _) => fault,
        (None, _) | (_, true) => Outcome::Requeued,
        (Some(Outcome::Failed), _) if running.is_some_and(|job| job.deleted) => Outcome::Cancelled,
        (Some(outcome), _) => outcome,
    };
    let names = slots.split('+').map(|slot| slot.split('/').next().unwrap_or(slot));
    let failed_node = match down_node {
        Some(down_node) => names.clone().find(|host| short_name(host) == short_name(down_node)),
        None if is_node_down_rerun || last.pro && status == Some(MOTHER_SUPERIOR_LOST) => {
            names.clone().next()
        }
        None => None,
    };
    Ok(JobRecord {
        cluster: server.split('.').next().unwrap_or(server).into(),
        id: ended.id.into(),
        alias: if server.is_empty() { "" } else { sequence }.into(),
        user: first.user.unwrap_or("").into(),
        name: first.name.unwrap_or("").into(),
        start,
        end,
        outcome,
        exit_code: status.filter(|&status| status <= 256).and_then(|code| code.try_into().ok()),
        signal: status.filter(|&status| status > 256).and_then(|code| (code - 256).try_into().ok()),
        nodes: hosts.list(names)?.into(),
        nodes_incomplete: false,
        failed_node: failed_node.map(Into::into),
        partition: first.queue.unwrap_or("").into(),
        time_limit_seconds: first.walltime_limit.and_then(parse_seconds).and_then(to_time_limit),
        // No accounting record shows `qsub -I`. A script on standard input is named STDIN too.
        is_interactive: false,
        cpu_seconds: last.cpu_time.and_then(parse_seconds).and_then(to_cpu_seconds),
    })
}

/// The seconds between two records. Their stamps are local, but the zone cancels out.
fn between(first: &Record<'_>, second: &Record<'_>) -> Result<Time, Rejection> {
    let mut stamps = Stamps::new(TimeZone::UTC, Some(DateOrder::MonthFirst));
    let mut time = |stamp| stamps.parse(stamp).map_err(|_| Rejection::unreadable("time", stamp));
    match time(second.stamp)? - time(first.stamp)? {
        // The clocks may have gone back.
        seconds @ -3600.. => Ok(seconds.max(0)),
        _ => Err(Skip::NoHosts.into()),
    }
}

fn used_walltime(values: &Values<'_>) -> Option<Time> {
    stamp::duration(values.walltime?)
}

const MOTHER_SUPERIOR_LOST: Time = -20;
const TERMINATED: Time = 256 + 15;

fn outcome(status: Time, values: &Values<'_>) -> Outcome {
    let out_of_time = || {
        let limit = values.walltime_limit.and_then(stamp::duration).filter(|&limit| limit > 0);
        limit.zip(used_walltime(values)).is_some_and(|(limit, used)| used >= limit)
    };
    match (status, values.pro) {
        (0, _) => Outcome::Completed,
        (-3..=-1, _) | (-8 | -13, false) | (-10 | -16 | -17 | -22 | -30, true) => {
            Outcome::LaunchFailed
        }
        (-6..=-4, _) | (-14 | MOTHER_SUPERIOR_LOST, true) => Outcome::NodeFailed,
        (-11, false) | (-29, true) => Outcome::TimedOut,
        (-11 | -12 | -15 | -18, true) => Outcome::Requeued,
        (-19, true) => Outcome::Cancelled,
        // Older servers have no code of their own for the wall time.
        _ if out_of_time() => Outcome::TimedOut,
        (-10 | -12, false) | (-28..=-24, true) => Outcome::OverLimit,
        (TERMINATED, _) => Outcome::Cancelled,
        _ => Outcome::Failed,
    }
}
