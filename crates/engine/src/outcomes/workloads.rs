//! Groups one user's jobs into workloads: jobs that run the same program in the same way.

use foldhash::HashMap;
use nodesleuth_proto::Time;
use nodesleuth_proto::history::{Attempt, AttemptId, NodeId, Symbol};

use super::job_kind::{JobKind, NameStem, NameStems};
use super::workload_state::{FailurePhase, JobResult};
use crate::params::OUTCOMES;

/// An ended or a running job.
#[derive(Clone, Copy, PartialEq)]
pub struct UserJob {
    /// `None` for a running job.
    pub attempt: Option<AttemptId>,
    pub start: Time,
    pub duration_seconds: Time,
    pub result: JobResult,
    pub name: Symbol,
    pub kind: JobKind,
    pub node_count: u32,
    pub first_node: NodeId,
}

impl UserJob {
    /// The job is censored, and has no attempt id, until the caller sets them.
    pub fn new(name_stems: &NameStems, job: &Attempt, nodes: &[NodeId]) -> Self {
        Self {
            attempt: None,
            start: job.start,
            duration_seconds: job.end - job.start,
            result: JobResult::Censored,
            name: job.name,
            kind: name_stems.get_job_kind(job, nodes.len()),
            node_count: nodes.len() as u32,
            first_node: nodes.first().copied().unwrap_or_default(),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum ProgramKey {
    Name(Symbol),
    Stem(NameStem),
    Unknown,
}

#[derive(Default)]
struct StemUsage {
    name_count: usize,
    job_count: usize,
}

/// Returns the workload id of each job. Ids count from zero in order of first use.
pub fn assign_workload_ids(jobs: &[UserJob]) -> Vec<u32> {
    let programs = identify_programs(jobs);
    let mut workload_ids = HashMap::default();
    let assign_id = |job: &UserJob| {
        let next_id = workload_ids.len() as u32;
        *workload_ids
            .entry((programs[&job.name], JobKind { name_stem: 0, ..job.kind }, job.node_count))
            .or_insert(next_id)
    };
    jobs.iter().map(assign_id).collect()
}

/// A name identifies a program if it is reused. Names that are generated for each input, as in
/// `sample12.sh`, are replaced by their stem.
fn identify_programs(jobs: &[UserJob]) -> HashMap<Symbol, ProgramKey> {
    let mut names: HashMap<Symbol, (NameStem, usize)> = HashMap::default();
    for job in jobs {
        names.entry(job.name).or_insert((job.kind.name_stem, 0)).1 += 1;
    }
    let mut stems: HashMap<NameStem, StemUsage> = HashMap::default();
    for &(stem, job_count) in names.values() {
        let usage = stems.entry(stem).or_default();
        usage.name_count += 1;
        usage.job_count += job_count;
    }
    let has_unique_stems = stems.len() as f64 >= OUTCOMES.unique_name_share * jobs.len() as f64;
    let identify_program = |(&name, &(stem, job_count)): (&Symbol, &(NameStem, usize))| {
        let usage = &stems[&stem];
        let is_generated = usage.name_count >= OUTCOMES.min_generated_names
            && usage.job_count < OUTCOMES.max_generated_name_uses * usage.name_count;
        let key = match () {
            _ if has_unique_stems || usage.job_count < OUTCOMES.min_name_uses => {
                ProgramKey::Unknown
            }
            _ if is_generated || job_count < OUTCOMES.min_name_uses => ProgramKey::Stem(stem),
            _ => ProgramKey::Name(name),
        };
        (name, key)
    };
    names.iter().map(identify_program).collect()
}

/// The run time within which nine in ten of the failures after launch occurred. A job that has
/// outlived it is a control for them, whether or not it has ended.
pub fn find_failure_horizon(jobs: impl Iterator<Item = (JobResult, Time)>) -> Time {
    let failures = jobs.filter(|&(result, _)| result == JobResult::Failure(FailurePhase::Running));
    let mut durations: Vec<_> = failures.map(|(_, duration_seconds)| duration_seconds).collect();
    if durations.is_empty() {
        return Time::MAX;
    }
    let index = durations.len() * 9 / 10;
    *durations.select_nth_unstable(index).1
}

/// The last phase that a censored job survived, if any.
pub fn find_survived_phase(duration_seconds: Time, horizon_seconds: Time) -> Option<FailurePhase> {
    match duration_seconds {
        _ if duration_seconds <= OUTCOMES.launch_seconds => None,
        _ if duration_seconds / 2 < horizon_seconds => Some(FailurePhase::Launch),
        _ => Some(FailurePhase::Running),
    }
}
