//! Where evidence is missing: what `doctor` needs to know of the engine.

use std::collections::BTreeMap;

use nodesleuth_proto::Time;
use nodesleuth_proto::history::{AttemptId, NodeId};
use nodesleuth_proto::job::Outcome;
use nodesleuth_proto::topology::{TopologyMismatch, TopologyUnit};

use crate::Engine;

/// Where the scheduler lists no nodes, one that ran no job for this long may be gone.
const MAX_IDLE_SECONDS: Time = 7 * 86_400;
const MAX_SAMPLED_JOBS: usize = 2000;
/// A hook's note has arrived by then.
const MAX_NOTE_DELAY_SECONDS: Time = 30;

/// Each list holds names of nodes.
#[derive(Debug, Default)]
pub struct Coverage {
    pub newest_job: Option<Time>,
    pub switches: usize,
    pub topology_unit: TopologyUnit,
    pub topology_mismatch: Option<TopologyMismatch>,
    pub without_agent: Vec<String>,
    /// They have an agent, under a name that the scheduler does not know.
    pub strangers: Vec<String>,
    /// Their agents share a source address that is no NAT gateway's.
    pub shared_source_nodes: Vec<String>,
    /// With the seconds by which each is ahead of the collector.
    pub wrong_clocks: Vec<(String, Time)>,
    /// By source.
    pub denied: BTreeMap<String, Vec<String>>,
    pub unread: BTreeMap<String, Vec<String>>,
    /// Of the latest jobs that ran wholly on nodes with agents.
    pub jobs_with_output: usize,
    pub failures_without_output: usize,
}

impl Engine {
    pub fn compute_coverage(&self, now: Time) -> Coverage {
        let inventory = &self.inventory;
        let end = |&job: &AttemptId| inventory.history.attempt(job).end;
        let latest = || inventory.get_all_jobs().iter().rev().take(MAX_SAMPLED_JOBS);
        let mut coverage = Coverage {
            newest_job: latest().map(end).max(),
            switches: inventory.fabric.switches.len(),
            topology_unit: inventory.fabric.get_unit(),
            topology_mismatch: inventory.topology_mismatch.clone(),
            shared_source_nodes: inventory
                .list_owned_node_names(inventory.reporters.list_shared_source_nodes()),
            ..Coverage::default()
        };
        for node in 0..inventory.history.node_count() as NodeId {
            let name = || inventory.get_node_name(node).to_owned();
            if inventory.get_agent(node).is_none() {
                let is_busy = inventory
                    .get_node_jobs(node)
                    .last()
                    .is_some_and(|job| now - end(job) < MAX_IDLE_SECONDS);
                coverage.without_agent.extend((inventory.is_scheduled(node) || is_busy).then(name));
                continue;
            }
            coverage.strangers.extend((!inventory.is_compute_node(node)).then(name));
            let Some(facts) = self.detectors.health.get_latest_facts(node) else { continue };
            coverage.wrong_clocks.extend(facts.clock_offset.map(|offset| (name(), offset)));
            for (sources, nodes) in
                [(&facts.denied, &mut coverage.denied), (&facts.unread, &mut coverage.unread)]
            {
                sources.iter().for_each(|one| nodes.entry(one.clone()).or_default().push(name()));
            }
        }
        for &job in latest() {
            let attempt = inventory.history.attempt(job);
            let was_watched = |&node: &NodeId| {
                inventory.get_agent(node).is_some_and(|it| it.started_at <= attempt.start)
            };
            if !inventory.get_job_nodes(job).iter().all(was_watched) {
                continue;
            }
            if inventory.notes.get_note(job).is_some_and(|note| note.output.is_some()) {
                coverage.jobs_with_output += 1;
            } else if attempt.outcome == Outcome::Failed
                && now - attempt.end > MAX_NOTE_DELAY_SECONDS
            {
                coverage.failures_without_output += 1;
            }
        }
        coverage
    }
}
