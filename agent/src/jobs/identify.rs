//! Which job a process belongs to, from what any user may read of it.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use procfs::FromRead;
use procfs::process::Stat;

use crate::processes::Process;

const MOST_BYTES: u64 = 4096;

#[derive(Debug, PartialEq, Eq)]
pub enum JobId {
    /// From a place that only the scheduler writes.
    Certain(String),
    /// From a command line of the user's own, and perhaps cut short.
    Claimed(String),
}

pub fn job_of(process: &Process) -> Option<JobId> {
    let proc = process.folder.parent()?;
    let certain = from_shepherd(&start_of(&proc.join(process.ancestor.to_string()), "cmdline"))
        .or_else(|| from_cgroup(&start_of(&process.folder, "cgroup")));
    if let Some(id) = certain {
        return Some(JobId::Certain(id));
    }
    let mut folder = process.folder.clone();
    for depth in (1..=process.depth).rev() {
        let command = start_of(&folder, "cmdline");
        if let Some(id) = from_lsf_script(&command).filter(|_| depth == 1) {
            return Some(JobId::Certain(id));
        }
        if let Some((_, script)) = command.split_once("/mom_priv/jobs/") {
            return Some(JobId::Claimed(number(script)?.to_owned()));
        }
        folder = proc.join(Stat::from_file(folder.join("stat")).ok()?.ppid.to_string());
    }
    None
}

/// The path by which the process was started.
pub fn program_of(process: &Process) -> String {
    start_of(&process.folder, "cmdline").split('\0').next().unwrap_or_default().to_owned()
}

/// The digits that a job's id starts with, which all spellings of it share.
pub fn number(id: &str) -> Option<&str> {
    id.split(|next: char| !next.is_ascii_digit()).next().filter(|digits| !digits.is_empty())
}

fn start_of(folder: &Path, file: &str) -> String {
    let mut bytes = Vec::new();
    // A process that has gone, or is hidden, has no job.
    let _ = File::open(folder.join(file)).map(|file| file.take(MOST_BYTES).read_to_end(&mut bytes));
    String::from_utf8_lossy(&bytes).into_owned()
}

fn from_shepherd(title: &str) -> Option<String> {
    let rest = ["slurmstepd: [", "sge_shepherd-"].iter().find_map(|name| title.strip_prefix(name));
    Some(number(rest?)?.to_owned())
}

fn from_cgroup(groups: &str) -> Option<String> {
    let starts = [":/torque/", ":/pbs_jobs.service/jobid/", ":/pbspro.service/jobid/"];
    groups.lines().find_map(|line| {
        let path = &line[line.find(":/")?..];
        let id = starts.iter().find_map(|start| path.strip_prefix(start))?.split('/').next()?;
        number(id).map(|_| id.to_owned())
    })
}

/// LSF runs `SPOOL/TIME.JOB` or `SPOOL/TIME.JOB.INDEX`, as the last argument of `res`.
fn from_lsf_script(command: &str) -> Option<String> {
    let script = command.trim_end_matches('\0').rsplit('\0').next()?;
    let parts: Vec<_> = script.rsplit_once('/')?.1.split('.').collect();
    match parts[..] {
        _ if parts.iter().any(|&part| number(part) != Some(part)) => None,
        [_, job] => Some(job.to_owned()),
        [_, job, index] => Some(format!("{job}[{index}]")),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn each_scheduler_shows_the_id_somewhere() {
        assert_eq!(from_shepherd("slurmstepd: [71.batch]\0").unwrap(), "71");
        assert_eq!(from_shepherd("sge_shepherd-71\0-bg\0").unwrap(), "71");
        assert_eq!(from_shepherd("/usr/sbin/pbs_mom\0"), None);
        assert_eq!(from_cgroup("3:cpu:/\n2:cpuset:/torque/71.head\n").unwrap(), "71.head");
        assert_eq!(from_cgroup("0::/user.slice/mine:/torque/71.head\n"), None);
        assert_eq!(
            from_lsf_script("res\0-m\0head\0/h/.lsbatch/1700000000.71.4\0").unwrap(),
            "71[4]"
        );
        assert_eq!(from_lsf_script("/bin/sh\0/h/run.71\0"), None);
    }

    proptest! {
        #![proptest_config(crate::seeded(1024))]

        #[test]
        fn an_id_from_any_text_starts_with_a_number(
            text in r"(slurmstepd: \[|sge_shepherd-|0::/torque/|/)([0-9]{1,3}|[./\x00\n]|\PC){0,6}",
        ) {
            let ids = [from_shepherd(&text), from_cgroup(&text), from_lsf_script(&text)];
            prop_assert!(ids.iter().flatten().all(|id| number(id).is_some()));
        }
    }
}
