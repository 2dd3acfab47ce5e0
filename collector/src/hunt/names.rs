//! The nodes that a hunt's arguments stand for.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use nodesleuth_proto::host::short_name;
use nodesleuth_proto::hostlist;

use super::occupancy::ask;
use crate::api::job::{self, JobState};
use crate::client::Client;
use crate::data::DataDir;
use crate::follow::{LOCAL_CLUSTER_OPTION, Scheduler};

const MOST_NODES: usize = 100_000;

/// Each once, as it was spelled. No name holds anything that a shell would read.
pub fn name_nodes(
    arguments: &[String],
    data: &DataDir,
    scheduler: Scheduler,
) -> Result<Vec<String>> {
    let (mut nodes, mut seen) = (Vec::new(), HashSet::new());
    for argument in arguments.iter().map(|argument| argument.trim()) {
        let list = if is_job_id(argument) {
            nodes_of_job(argument, data, scheduler)?
        } else {
            argument.into()
        };
        for node in hostlist::expand(&list).with_context(|| format!("{list:?} is no host list"))? {
            let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
            ensure!(
                node.bytes().all(is_plain) && !node.starts_with('-'),
                "{node:?} is no host name"
            );
            if seen.insert(short_name(&node).into_owned()) {
                nodes.push(node);
            }
        }
        ensure!(nodes.len() <= MOST_NODES, "a hunt takes at most {MOST_NODES} nodes");
    }
    ensure!(!nodes.is_empty(), "name the nodes to hunt among");
    Ok(nodes)
}

/// As in `71`, `71_4`, `71[4]`, `71.4` and `71.head.example`, but not an address.
fn is_job_id(text: &str) -> bool {
    let rest = text.trim_start_matches(|digit: char| digit.is_ascii_digit());
    let is_number = |part: &str| part.parse::<u64>().is_ok();
    let server = |part: &str| part.starts_with(|first: char| first.is_ascii_alphabetic());
    rest.len() < text.len()
        && match rest.split_at_checked(1) {
            None => rest.is_empty(),
            Some(("_" | "+", task)) => is_number(task),
            Some(("[", task)) => task.split_once(']').is_some_and(|(task, _)| is_number(task)),
            Some((".", part)) => is_number(part) || server(part),
            Some(_) => false,
        }
}

fn nodes_of_job(id: &str, data: &DataDir, scheduler: Scheduler) -> Result<String> {
    let known =
        Client::reader(data).and_then(|client| client.get::<JobState>(job::PATH, &[("id", id)]));
    match known {
        Ok(mut job) => Ok(job.attempts.swap_remove(0).nodes),
        // A user can read Slurm's accounting, but not the collector's folder.
        Err(_) if scheduler == Scheduler::Slurm => {
            let lists = ask("sacct", &[LOCAL_CLUSTER_OPTION, "-XnP", "-o", "NodeList", "-j", id])?;
            let list = lists.lines().rfind(|list| !list.is_empty() && !list.starts_with("None"));
            list.map(str::to_owned).with_context(|| format!("Slurm knows no job {id} that ran"))
        }
        Err(error) => {
            Err(error.context(format!("cannot look up job {id}; name its nodes instead")))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn job_ids_are_told_from_hosts() {
        for id in ["71", "71_4", "71+1", "71[4]", "71[4].head", "71.4", "71.head.example"] {
            assert!(is_job_id(id), "{id}");
        }
        for list in ["n71", "10.0.0.7", "10.0.0.[1-9]", "10-0-0-7", "1[01-20]", "7é", ""] {
            assert!(!is_job_id(list), "{list}");
        }
    }
}
