//! Grid Engine's accounting file: fields apart by colons, or one JSON object a line.

use std::borrow::Cow;

use foldhash::HashMap;
use nodesleuth_proto::Time;
use nodesleuth_proto::job::{JobRecord, Outcome};
use serde::Deserialize;
use serde_json::Value;

use crate::duration::{to_cpu_seconds, to_time_limit};
use crate::hosts::HostsBuffer;
use crate::stamp::{self, from_epoch};
use crate::summary::{Output, Parsed, Rejection, Skip, number};

/// The oldest format has this many fields; later ones add theirs at the end.
const FIELDS: usize = 43;

#[derive(Deserialize)]
struct Row<'a> {
    hostname: Cow<'a, str>,
    #[serde(default)]
    owner: Cow<'a, str>,
    #[serde(default)]
    job_name: Cow<'a, str>,
    job_number: i64,
    #[serde(default)]
    task_number: i64,
    #[serde(default)]
    submission_time: Time,
    start_time: Time,
    end_time: Time,
    failed: i64,
    exit_status: i64,
    #[serde(default)]
    slots: i64,
    #[serde(default)]
    category: Cow<'a, str>,
    #[serde(default)]
    pe_taskid: Option<Cow<'a, str>>,
    #[serde(default)]
    qname: Cow<'a, str>,
    /// CPU seconds. The JSON format has them in `usage`.
    #[serde(default)]
    cpu: Option<f64>,
    #[serde(default)]
    usage: Value,
}

impl Row<'_> {
    fn get_cpu_time(&self) -> Option<f64> {
        let groups = [&self.usage["usage"], &self.usage["eusage"]];
        self.cpu.or_else(|| groups.iter().find_map(|group| group["cpu"].as_f64()))
    }

    /// The lower of the requested `h_rt` and `s_rt`, in seconds. A queue's limits are not recorded.
    fn get_time_limit(&self) -> Option<Time> {
        let requests =
            self.category.split([' ', ',']).filter_map(|request| request.split_once('='));
        let limits = requests.filter(|(name, _)| matches!(*name, "h_rt" | "s_rt"));
        limits.filter_map(|(_, limit)| stamp::duration(limit)).min()
    }

    /// `qlogin`, `qrsh` and `qsh` add `-I y` to the category, and have these default job names.
    fn is_interactive(&self) -> bool {
        let words = self.category.split(' ');
        words.clone().zip(words.skip(1)).any(|option| option == ("-I", "y"))
            || matches!(&*self.job_name, "QLOGIN" | "QRLOGIN" | "INTERACTIVE")
    }
}

fn row(line: &str) -> Result<Row<'_>, Rejection> {
    if line.starts_with('{') {
        return crate::json::object(line);
    }
    let all: Vec<&str> = line.trim_end().split(':').collect();
    let numeric = |field: &str| field.parse::<f64>().is_ok();
    let damaged = || Rejection::damaged("it is no whole accounting record");
    // Colons in the name or the category shift what follows, so the numbers after them are sought.
    let fits = |fields: &[&str]| numeric(fields[5]) && fields[7..13].iter().all(|f| numeric(f));
    let shift = all.windows(FIELDS).position(fits).ok_or_else(damaged)?;
    let fields = &all[shift..];
    let task = |field: &str| !numeric(field) && !field.contains([' ', '=']);
    let usage = |three: &[&str]| numeric(three[0]) && task(three[1]) && numeric(three[2]);
    let category_end = 40 + fields[40..].windows(3).position(usage).ok_or_else(damaged)?;
    let joined = |parts: &[&str]| Cow::Owned(parts.join(":"));
    Ok(Row {
        hostname: all[1].into(),
        owner: all[3].into(),
        job_name: if shift == 0 { all[4].into() } else { joined(&all[4..=4 + shift]) },
        job_number: number("job number", fields[5])?,
        task_number: number("task number", fields[35])?,
        submission_time: number("submission time", fields[8])?,
        start_time: number("start time", fields[9])?,
        end_time: number("end time", fields[10])?,
        failed: number("failure code", fields[11])?,
        exit_status: number("exit status", fields[12])?,
        slots: number("count of slots", fields[34])?,
        category: joined(&fields[39..category_end]),
        pe_taskid: Some(fields[category_end + 1].into()),
        qname: all[0].into(),
        cpu: fields[36].parse().ok(),
        usage: Value::Null,
    })
}

pub fn recognises(line: &str) -> bool {
    row(line).is_ok()
}

#[derive(Default)]
pub struct GridEngine {
    /// Where each running job's tasks ran, when they ended, and their CPU seconds on that host.
    /// Their rows come before the job's.
    tasks: HashMap<(i64, i64), HashMap<String, (Time, f64)>>,
    hosts: HostsBuffer,
}

impl GridEngine {
    pub fn line(&mut self, number: u64, line: &str, out: &mut Output<'_>) {
        if !line.starts_with('#') {
            out.put(number, row(line).and_then(|row| self.attempt(row)));
        }
    }

    fn attempt<'a>(&'a mut self, row: Row<'a>) -> Parsed<'a> {
        let key = (row.job_number, row.task_number);
        if row.pe_taskid.as_deref().is_some_and(|task| !matches!(task, "" | "NONE")) {
            let tasks = self.tasks.entry(key).or_default();
            let (end, cpu_time) = tasks.entry(row.hostname.to_string()).or_default();
            *end = from_epoch(row.end_time);
            *cpu_time += row.get_cpu_time().unwrap_or(0.0);
            return Err(Skip::Step.into());
        }
        let tasks = self.tasks.remove(&key).unwrap_or_default();
        let outcome = outcome(&row);
        let (start, end) = match (from_epoch(row.start_time), from_epoch(row.submission_time)) {
            // A host that cannot start a job is evidence, and this is the only time in its record.
            (0, submitted @ 1..) if outcome == Outcome::LaunchFailed => (submitted, submitted),
            (0, _) => return Err(Skip::NeverRan.into()),
            // The end is unknown when the host went down.
            (start, _) if row.end_time == 0 => (start, start),
            (start, _) => (start, from_epoch(row.end_time)),
        };
        let of_this_attempt = tasks.iter().filter(|&(_, &(ended, _))| ended >= start);
        let task_cpu_time: f64 = of_this_attempt.clone().map(|(_, (_, cpu_time))| cpu_time).sum();
        let cpu_seconds = row
            .get_cpu_time()
            .and_then(|cpu_time| to_cpu_seconds((cpu_time + task_cpu_time) as Time));
        let time_limit_seconds = row.get_time_limit().and_then(to_time_limit);
        let is_interactive = row.is_interactive();
        let mut others: Vec<&str> = of_this_attempt.map(|(host, _)| host.as_str()).collect();
        others.sort_unstable();
        let id = match row.task_number {
            task @ 1..0xffff_ffff => format!("{}.{task}", row.job_number),
            _ => row.job_number.to_string(),
        };
        Ok(JobRecord {
            cluster: "".into(),
            id: id.into(),
            alias: "".into(),
            start,
            end,
            outcome,
            exit_code: row.exit_status.try_into().ok(),
            signal: row
                .exit_status
                .saturating_sub(128)
                .try_into()
                .ok()
                .filter(|_| row.failed == KILLED),
            nodes_incomplete: row.slots > 1 && others.is_empty(),
            nodes: self.hosts.list(std::iter::once(&*row.hostname).chain(others))?.into(),
            user: row.owner,
            name: row.job_name,
            failed_node: None,
            partition: row.qname,
            time_limit_seconds,
            is_interactive,
            cpu_seconds,
        })
    }
}

const LIMIT: i64 = 37;
const KILLED: i64 = 100;

fn outcome(row: &Row<'_>) -> Outcome {
    let out_of_time = || {
        let ran = from_epoch(row.end_time).saturating_sub(from_epoch(row.start_time));
        row.get_time_limit().is_some_and(|limit| ran >= limit)
    };
    match (row.failed, row.exit_status) {
        (1 | 3..=11, _) => Outcome::LaunchFailed,
        (18 | 19, _) => Outcome::NodeFailed,
        (24 | 25, _) => Outcome::Requeued,
        (LIMIT | KILLED, _) if out_of_time() => Outcome::TimedOut,
        (LIMIT, _) | (KILLED, 152 | 153) => Outcome::OverLimit,
        // `qdel`, a queue's limits and a crash all end in these signals, and mostly it is `qdel`.
        (KILLED, 130 | 137 | 138 | 140 | 143) | (22, _) => Outcome::Cancelled,
        // 12 to 16 are faults in tidying up, after the job's own end.
        (0 | 12..=16, 0) => Outcome::Completed,
        _ => Outcome::Failed,
    }
}
