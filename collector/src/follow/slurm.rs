//! Follows Slurm through `sacct`, and asks `sinfo` for its nodes and `scontrol` for its switches.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use nodesleuth_proto::job::JobRecord;
use nodesleuth_proto::topology::Topology;
use nodesleuth_proto::{Time, hostlist};
use nodesleuth_schedulers::topology::{self, TopologyError};
use nodesleuth_schedulers::{Options, Reader};

use super::passes::Plan;
use super::{Follower, LOCAL_CLUSTER_OPTION, Piece, program, run_sinfo};
use crate::crypto::random_secret;

const SACCT_TIMEOUT: Duration = Duration::from_secs(60);
/// Short, since jobs wait meanwhile.
const SINFO_TIMEOUT: Duration = Duration::from_secs(5);
const COLUMNS: &str = "JobIDRaw,JobID,User,State,ExitCode,Submit,Start,End,NodeList";
/// Requested if `sacct -e` lists them. `FailedNode` came with Slurm 23.02.
const OPTIONAL_COLUMNS: &str = "FailedNode,Partition,Timelimit,Elapsed";
const CPU_QUERY_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_CPU_QUERY_AGE_SECONDS: Time = 300;
const MAX_CPU_QUERY_JOBS: usize = 1000;
/// With these, sacct selects by end time, and leaves out the queue.
const ENDED: &str = "BF,CA,CD,DL,F,NF,OOM,PR,RQ,RS,TO";
const SEPARATOR: &str = "\x1f";

#[derive(Default)]
pub struct Slurm {
    plan: Plan,
    columns: Option<String>,
    /// The CPU seconds of the jobs that have just ended, by end time and id.
    cpu_times: HashMap<(Time, String), Option<u32>>,
}

impl Follower for Slurm {
    fn name(&self) -> &'static str {
        "slurm"
    }

    fn read(&mut self, cursor: Option<&str>, now: Time) -> Result<Piece> {
        self.plan.resume(serde_json::from_str(cursor.unwrap_or("null"))?);
        let slice = self.plan.next(now);
        let table = self
            .query_allocations(ENDED, slice.from, slice.to)
            .inspect_err(|_| self.plan.failed(slice))?;
        let mut jobs = Vec::new();
        let summary = Reader::new(Options::default())
            .read(table.as_bytes(), &mut |job: &JobRecord<'_>| jobs.push(job.clone().into_owned()))
            .context("sacct's output cannot be read")?;
        jobs.retain(|job| !is_placeholder(job, now));
        self.add_cpu_times(&mut jobs, now);
        self.plan.done(slice);
        Ok(Piece {
            jobs,
            skipped: summary.damage.into_iter().map(|damage| damage.reason).collect(),
            cursor: serde_json::to_string(&self.plan.cursor())?,
            more: self.plan.has_more(),
            is_up_to_date: true,
            read_error: None,
        })
    }

    fn list_running_jobs(&mut self, now: Time) -> Result<Vec<JobRecord<'static>>> {
        let table = self.query_allocations("R", now, now)?;
        let mut reader = Reader::new(Options::default());
        reader.read(table.as_bytes(), &mut |_| {}).context("sacct's output cannot be read")?;
        Ok(reader.take_running_jobs())
    }

    fn nodes(&mut self) -> Result<Option<Vec<String>>> {
        let lists = run_sinfo(&["-o", "%N"], SINFO_TIMEOUT)?;
        let mut hosts = Vec::new();
        for list in lists.split_whitespace() {
            hosts.extend(hostlist::expand(list)?);
        }
        Ok(Some(hosts))
    }

    fn topology(&mut self) -> Result<Option<Topology>> {
        if !program::is_on_path("scontrol") {
            return Ok(None);
        }
        let text = program::run("scontrol", &["show", "topology"], SINFO_TIMEOUT)?;
        match topology::read(text.as_bytes()) {
            Err(TopologyError::NoSwitches) => Ok(Some(Topology::default())),
            found => Ok(Some(found.context("`scontrol show topology` cannot be read")?)),
        }
    }
}

impl Slurm {
    /// Returns the allocations that were in one of `states` between `from` and `to`.
    fn query_allocations(&mut self, states: &str, from: Time, to: Time) -> Result<String> {
        let format_time =
            |time| Timestamp::from_second(time).map(|time| time.strftime("%FT%T").to_string());
        let (from, to) = (format_time(from)?, format_time(to)?);
        let selection = ["-X", "-s", states, "-S", &from, "-E", &to];
        run_sacct(&selection, self.get_columns()?, SACCT_TIMEOUT)
    }

    /// The job's name, which is free text, goes last.
    fn get_columns(&mut self) -> Result<&str> {
        let columns = match self.columns.take() {
            Some(columns) => columns,
            None => {
                let known = program::run("sacct", &["-e"], SACCT_TIMEOUT)?;
                let optional = OPTIONAL_COLUMNS.split(',').filter(|name| known.contains(name));
                Vec::from_iter([COLUMNS].into_iter().chain(optional).chain(["JobName"])).join(",")
            }
        };
        Ok(self.columns.insert(columns))
    }

    /// `sacct -X` reports no CPU time, and a query with steps is expensive. So it is made once for
    /// each job that has just ended. If it fails, those jobs are stored without a CPU time.
    fn add_cpu_times(&mut self, jobs: &mut [JobRecord<'_>], now: Time) {
        let get_key = |job: &JobRecord<'_>| (job.end, job.id.to_string());
        let oldest_end = now - MAX_CPU_QUERY_AGE_SECONDS;
        self.cpu_times.retain(|(end, _), _| *end >= oldest_end);
        let new_jobs: Vec<_> = (jobs.iter())
            .filter(|job| job.end >= oldest_end && !self.cpu_times.contains_key(&get_key(job)))
            .take(MAX_CPU_QUERY_JOBS)
            .collect();
        if !new_jobs.is_empty() {
            self.cpu_times.extend(new_jobs.iter().map(|job| (get_key(job), None)));
            let ids = Vec::from_iter(new_jobs.iter().map(|job| &*job.id)).join(",");
            let columns = format!("{COLUMNS},TotalCPU");
            let result = run_sacct(&["-j", &ids], &columns, CPU_QUERY_TIMEOUT).and_then(|table| {
                let mut record_cpu_time =
                    |job: &JobRecord<'_>| _ = self.cpu_times.insert(get_key(job), job.cpu_seconds);
                Ok(Reader::new(Options::default()).read(table.as_bytes(), &mut record_cpu_time)?)
            });
            if let Err(error) = result {
                tracing::debug!("cannot read TotalCPU of {} jobs: {error:#}", new_jobs.len());
            }
        }
        for job in jobs {
            job.cpu_seconds = self.cpu_times.get(&get_key(job)).copied().flatten();
        }
    }
}

/// Returns a table with [`SEPARATOR`] between its `columns`.
fn run_sacct(selection: &[&str], columns: &str, timeout: Duration) -> Result<String> {
    // sacct escapes nothing, so only a separator that no user could foresee marks true rows.
    let delimiter = format!("|{}|", &random_secret()?[..16]);
    let format = ["-P", "-o", columns, &format!("--delimiter={delimiter}")];
    let arguments = [&[LOCAL_CLUSTER_OPTION, "-a", "-D"], selection, &format].concat();
    Ok(true_rows(&program::run("sacct", &arguments, timeout)?, &delimiter))
}

/// The end of a very short job can reach slurmdbd before its start, and is then filed under root
/// with no name and no array. A later pass reads the true record.
fn is_placeholder(job: &JobRecord<'_>, now: Time) -> bool {
    const FILLED_IN_WITHIN: Time = 120;
    job.user == "root" && job.name == "allocation" && now - job.end < FILLED_IN_WITHIN
}

/// Keeps the first line of each job's name, and no control character.
fn true_rows(output: &str, delimiter: &str) -> String {
    let rows = output.lines().filter(|line| line.contains(delimiter));
    rows.map(|row| row.replace(char::is_control, " ").replace(delimiter, SEPARATOR) + "\n")
        .collect()
}
