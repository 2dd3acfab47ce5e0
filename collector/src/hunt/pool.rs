//! The nodes that a hunt may run its command on, which change as others' jobs come and go.

use std::collections::BTreeMap;
use std::net::ToSocketAddrs;
use std::thread::ScopedJoinHandle;

use anyhow::{Context, Result, ensure};
use nodesleuth_proto::host::short_name;
use nodesleuth_proto::hostlist;

use super::occupancy::{nodes_of_others, slurm_states};
use crate::follow::Scheduler;

const CANNOT_ASK: &str =
    "cannot ask the scheduler which nodes are free; --scheduler none skips that";
/// A name server can take a good part of a second for each name.
const LOOKUPS_AT_ONCE: usize = 32;

pub struct Pool {
    pub names: Vec<String>,
    scheduler: Scheduler,
    all_nodes: bool,
}

/// For each node, why it may not be used now.
pub struct Obstacles(Vec<Option<&'static str>>);

impl Pool {
    /// A command fails on a misspelled node, which would then be found guilty.
    pub fn new(names: Vec<String>, scheduler: Scheduler, all_nodes: bool) -> Result<Self> {
        let (unknown, authority): (Vec<_>, _) = if scheduler == Scheduler::Slurm {
            let states = slurm_states().context(CANNOT_ASK)?;
            (
                names.iter().filter(|name| !states.contains_key(&*short_name(name))).collect(),
                "Slurm",
            )
        } else {
            (unresolved(&names), "the resolver")
        };
        // Where none resolves, the names mean something to the command alone.
        let are_no_hosts = scheduler == Scheduler::None && unknown.len() == names.len();
        let listed = hostlist::collapse(unknown.iter().map(|name| name.as_str()));
        ensure!(
            unknown.is_empty() || are_no_hosts,
            "{listed} is unknown to {authority}; check the spelling"
        );
        Ok(Self { names, scheduler, all_nodes })
    }

    pub fn obstacles(&self) -> Result<Obstacles> {
        let scheduler = if self.all_nodes { Scheduler::None } else { self.scheduler };
        let taken = nodes_of_others(scheduler).context(CANNOT_ASK)?;
        let states = (self.scheduler == Scheduler::Slurm).then(slurm_states).transpose();
        let states = states.context(CANNOT_ASK)?.unwrap_or_default();
        let obstacle = |name: &String| {
            let state = states.get(&*short_name(name)).map_or("", String::as_str);
            let is = |words: &[&str]| words.iter().any(|word| state.starts_with(word));
            match () {
                () if is(&["down", "future", "unknown"]) || state.ends_with('*') => {
                    Some("it is down")
                }
                () if is(&["drain", "fail", "maint"]) && !self.all_nodes => {
                    Some("it is drained; see --all-nodes")
                }
                () => taken
                    .contains(&*short_name(name))
                    .then_some("it runs others' jobs; see --all-nodes"),
            }
        };
        Ok(Obstacles(self.names.iter().map(obstacle).collect()))
    }

    pub fn names_of(&self, nodes: &[usize]) -> Vec<&str> {
        nodes.iter().map(|&node| self.names[node].as_str()).collect()
    }
}

fn unresolved(names: &[String]) -> Vec<&String> {
    let is_unknown = |name: &&String| (name.as_str(), 0).to_socket_addrs().is_err();
    std::thread::scope(|scope| {
        let shares = names.chunks(names.len().div_ceil(LOOKUPS_AT_ONCE).max(1));
        let look_up = |share| scope.spawn(move || <[_]>::iter(share).filter(is_unknown).collect());
        let lookups: Vec<ScopedJoinHandle<'_, Vec<_>>> = shares.map(look_up).collect();
        lookups.into_iter().flat_map(|one| one.join().expect("a lookup does not panic")).collect()
    })
}

impl Obstacles {
    pub fn is_free(&self, node: usize) -> bool {
        self.0[node].is_none()
    }

    /// Refuses a hunt that has too few.
    pub fn free(&self, pool: &Pool, least: usize) -> Result<Vec<usize>> {
        let free: Vec<_> = (0..self.0.len()).filter(|&node| self.is_free(node)).collect();
        let reasons = self.left_out(pool).into_iter().map(|(reason, nodes)| {
            format!("\n  {}: {reason}", hostlist::collapse(nodes.iter().map(String::as_str)))
        });
        ensure!(
            free.len() >= least,
            "fewer than {least} of the nodes are free{}",
            reasons.collect::<String>()
        );
        Ok(free)
    }

    pub fn left_out(&self, pool: &Pool) -> BTreeMap<String, Vec<String>> {
        let mut left_out = BTreeMap::<String, Vec<String>>::new();
        for (name, reason) in pool.names.iter().zip(&self.0) {
            reason
                .iter()
                .for_each(|&reason| left_out.entry(reason.into()).or_default().push(name.clone()));
        }
        left_out
    }
}
