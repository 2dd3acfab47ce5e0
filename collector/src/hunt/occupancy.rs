//! Asks each scheduler where others' jobs run.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use anyhow::Result;
use nodesleuth_proto::host::short_name;
use nodesleuth_proto::hostlist;

use crate::follow::{LOCAL_CLUSTER_OPTION, Scheduler, program, run_sinfo};

const COMMAND_TIMEOUT: Duration = Duration::from_secs(60);

pub fn ask(name: &str, arguments: &[&str]) -> Result<String> {
    program::run(name, arguments, COMMAND_TIMEOUT)
}

/// By short name.
pub fn nodes_of_others(scheduler: Scheduler) -> Result<HashSet<String>> {
    let jobs = match scheduler {
        Scheduler::Slurm => {
            let arguments = [LOCAL_CLUSTER_OPTION, "-ah", "-t", "R,CF,CG,S", "-o", "%u %N"];
            slurm(&ask("squeue", &arguments)?)?
        }
        Scheduler::Torque | Scheduler::Pbs => pbs(&ask("qstat", &["-f", "-t"])?),
        Scheduler::Lsf => {
            lsf(&ask("bjobs", &["-u", "all", "-r", "-X", "-noheader", "-o", "user exec_host"])?)
        }
        Scheduler::GridEngine => {
            grid_engine(&ask("qstat", &["-u", "*", "-s", "r", "-g", "t", "-xml"])?)
        }
        Scheduler::Auto | Scheduler::None => return Ok(HashSet::new()),
    };
    let me = ask("id", &["-un"])?;
    let of_others = jobs.into_iter().filter(|(user, _)| user != me.trim());
    Ok(of_others.map(|(_, host)| short_name(&host).into_owned()).collect())
}

/// Slurm's word for each node's state, by short name.
pub fn slurm_states() -> Result<HashMap<String, String>> {
    let listed = run_sinfo(&["-N", "-o", "%N %T"], COMMAND_TIMEOUT)?;
    let nodes = listed.lines().filter_map(|line| line.split_once(' '));
    Ok(nodes
        .map(|(node, state)| (short_name(node).into_owned(), state.trim().to_owned()))
        .collect())
}

/// A user and a host.
type Placements = Vec<(String, String)>;

fn slurm(text: &str) -> Result<Placements> {
    let mut placements = Vec::new();
    for (user, list) in text.lines().filter_map(|line| line.trim().split_once(' ')) {
        hostlist::for_each(list, |host| placements.push((user.into(), host.into())))?;
    }
    Ok(placements)
}

fn pbs(text: &str) -> Placements {
    // Long values are wrapped.
    let text = text.replace("\n\t", "");
    let placements = text.split("Job Id: ").filter_map(|job| {
        let field = |key| job.lines().find_map(|line| line.trim().strip_prefix(key));
        let user = field("Job_Owner = ")?.split('@').next()?;
        let hosts = field("exec_host = ")
            .filter(|_| !matches!(field("job_state = "), Some("C" | "F" | "X")))?;
        Some(
            hosts
                .split('+')
                .filter_map(move |slot| Some((user.into(), slot.split('/').next()?.into()))),
        )
    });
    placements.flatten().collect()
}

fn lsf(text: &str) -> Placements {
    let jobs = text.lines().filter_map(|line| line.trim().split_once(' '));
    let placements = jobs.flat_map(|(user, hosts)| {
        hosts
            .trim()
            .split(':')
            .filter_map(move |slots| Some((user.into(), slots.rsplit('*').next()?.into())))
    });
    placements.collect()
}

/// The plain table cuts long names.
fn grid_engine(xml: &str) -> Placements {
    let placement = |task: &str| {
        let field = |tag| task.split_once(tag)?.1.split('<').next();
        Some((field("<JB_owner>")?.into(), field("<queue_name>")?.split_once('@')?.1.into()))
    };
    xml.split("<job_list").filter_map(placement).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_scheduler_lists_who_runs_where() {
        let expected: Placements =
            [("ana", "n1"), ("ana", "n2")].map(|(user, host)| (user.into(), host.into())).into();
        assert_eq!(slurm("ana n[1-2]\nbo \n").unwrap(), expected);
        assert_eq!(lsf("ana 8*n1:n2\n"), expected);
        let job = |state| {
            format!(
                "Job Id: 7.head\n    Job_Owner = ana@head\n    job_state = {state}\n    exec_host = n1/0-3+n\n\t2/0*4\n"
            )
        };
        assert_eq!(pbs(&(job("R") + &job("C"))), expected);
        let task = |host| {
            format!(
                "<job_list state=\"running\"><JB_owner>ana</JB_owner><queue_name>all.q@{host}</queue_name></job_list>"
            )
        };
        assert_eq!(grid_engine(&(task("n1") + &task("n2"))), expected);
    }
}
