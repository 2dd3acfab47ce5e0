//! Every reader, on small logs in each scheduler's own layout.

mod any_input;
mod clusters;
mod events;
mod fixed_width;
mod flux;
mod gridengine;
mod job_details;
mod limits;
mod lsf;
mod pbs;
mod published;
mod running;
mod sacct;
mod sacct_saved;
mod slurm_other;
mod topology;

use jiff::tz::TimeZone;
use nodesleuth_proto::job::{JobRecord, Outcome};
use nodesleuth_schedulers::{Options, ReadError, Reader, Summary};

/// 2026-05-04T10:00:00Z.
const T0: i64 = 1_777_888_800;

struct Read {
    jobs: Vec<JobRecord<'static>>,
    summary: Summary,
}

impl Read {
    fn outcomes(&self) -> Vec<Outcome> {
        self.jobs.iter().map(|job| job.outcome).collect()
    }

    fn nodes(&self) -> Vec<&str> {
        self.jobs.iter().map(|job| &*job.nodes).collect()
    }

    fn damaged_lines(&self) -> Vec<u64> {
        self.summary.damage.iter().map(|damage| damage.line).collect()
    }
}

fn options() -> Options {
    Options { zone: TimeZone::UTC, now: T0 + 86_400, ..Options::default() }
}

fn try_read(input: impl AsRef<[u8]>, options: Options) -> Result<Read, ReadError> {
    let mut jobs = Vec::new();
    let mut keep = |job: &JobRecord<'_>| jobs.push(job.clone().into_owned());
    let summary = Reader::new(options).read(input.as_ref(), &mut keep)?;
    Ok(Read { jobs, summary })
}

fn read(input: impl AsRef<[u8]>) -> Read {
    try_read(input, options()).unwrap()
}

fn refusal(input: impl AsRef<[u8]>) -> String {
    try_read(input, options()).err().expect("a refusal").to_string()
}

/// The job that each format's first test spells in its own way.
fn failed_job(id: &'static str, nodes: &'static str) -> JobRecord<'static> {
    JobRecord {
        cluster: "".into(),
        id: id.into(),
        alias: "".into(),
        user: "ada".into(),
        name: "wave".into(),
        start: T0,
        end: T0 + 600,
        outcome: Outcome::Failed,
        exit_code: Some(3),
        signal: None,
        nodes: nodes.into(),
        nodes_incomplete: false,
        failed_node: None,
        partition: "".into(),
        time_limit_seconds: None,
        is_interactive: false,
        cpu_seconds: None,
    }
}
