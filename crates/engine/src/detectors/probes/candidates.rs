//! Which nodes to probe next, and which nodes can be their controls.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;
use nodesleuth_proto::Time;
use nodesleuth_proto::history::{AttemptId, NodeId};
use nodesleuth_proto::job::Outcome;
use nodesleuth_proto::probe::MAX_MEMBERS;
use nodesleuth_proto::verdict::{Assessment, Cause, Kind};

use crate::inventory::Inventory;
use crate::params::probes::PROBES;

const MAX_TARGETS: usize = MAX_MEMBERS - PROBES.min_control_node_count;
/// A switch is tested through a minority of the members, against controls elsewhere.
const MAX_SWITCH_TARGETS: usize = MAX_MEMBERS / 2 - 1;
/// More than one round needs, since some may be busy.
const MAX_CONTROL_NODES: usize = 2 * MAX_MEMBERS;
/// Multiplicative hashing by this maps consecutive seconds to distant node ids.
const HASH_MULTIPLIER: u64 = 0x9E37_79B9;

/// The most urgent first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// A job was lost, connections stalled, or an agent stopped reporting.
    Alarm,
    /// A suspect, which is probed repeatedly until it clears.
    Suspect,
    /// Retransmits, or a failure that looks like the program's own.
    Hint,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ProbeCandidate {
    /// Identifies the trigger across calls.
    pub key: String,
    pub urgency: Urgency,
    pub triggered_at: Time,
    pub targets: Vec<String>,
    /// In order of preference.
    pub control_nodes: Vec<String>,
}

/// TCP traffic with elevated retransmits.
pub struct LossyFlow {
    pub sender: NodeId,
    pub receiver: NodeId,
    pub last_observed_at: Time,
    /// It had time-outs or unanswered connects.
    pub has_stalled: bool,
}

/// A reason to probe `nodes`.
struct Trigger {
    key: String,
    urgency: Urgency,
    at: Time,
    nodes: Vec<NodeId>,
}

pub struct CandidateSearch<'a> {
    inventory: &'a Inventory,
    assessment: &'a Assessment,
    /// The nodes of all suspects, which are controls only if no others are left.
    suspect_nodes: HashSet<NodeId>,
    now: Time,
}

impl<'a> CandidateSearch<'a> {
    pub fn new(inventory: &'a Inventory, assessment: &'a Assessment, now: Time) -> Self {
        let names = assessment.suspects.iter().flat_map(|suspect| &suspect.nodes);
        let suspect_nodes = names.filter_map(|name| inventory.history.find_node(name)).collect();
        Self { inventory, assessment, suspect_nodes, now }
    }

    /// `silent_agents` stopped reporting without a shutdown, each at the given time.
    pub fn list_candidates(
        &self,
        lossy_flows: Vec<LossyFlow>,
        silent_agents: &[(String, Time)],
    ) -> Vec<ProbeCandidate> {
        let job_count = self.inventory.get_all_jobs().len() as AttemptId;
        let latest_jobs = (0..job_count).rev().take(PROBES.max_searched_count);
        let mut job_triggers: Vec<_> =
            latest_jobs.flat_map(|job| self.list_job_triggers(job)).collect();
        job_triggers.sort_by_key(|trigger| trigger.urgency);
        let silence_triggers = silent_agents.iter().filter_map(|(name, at)| {
            let nodes = vec![self.inventory.history.find_node(name)?];
            Some(Trigger { key: format!("silent {name}"), urgency: Urgency::Alarm, at: *at, nodes })
        });
        let triggers_by_kind = [
            job_triggers,
            self.list_flow_triggers(lossy_flows),
            silence_triggers.collect(),
            self.list_suspect_triggers(),
        ];
        let mut candidates: Vec<_> = (triggers_by_kind.into_iter())
            .flat_map(|triggers| triggers.into_iter().take(PROBES.max_candidates_per_trigger))
            .filter_map(|trigger| self.build_candidate(trigger))
            .collect();
        candidates.sort_by_key(|candidate| candidate.urgency);
        candidates
    }

    fn build_candidate(&self, mut trigger: Trigger) -> Option<ProbeCandidate> {
        trigger.nodes.retain(|&node| self.can_probe(node));
        (!trigger.nodes.is_empty()).then(|| ProbeCandidate {
            key: trigger.key,
            urgency: trigger.urgency,
            triggered_at: trigger.at,
            control_nodes: self.select_control_nodes(&trigger.nodes),
            targets: self.list_names(trigger.nodes),
        })
    }

    fn list_job_triggers(&self, job: AttemptId) -> Vec<Trigger> {
        use Outcome::{Failed, LaunchFailed, NodeFailed, Requeued, TimedOut};
        let inventory = self.inventory;
        let (attempt, job_nodes) = (inventory.history.attempt(job), inventory.get_job_nodes(job));
        let is_lost =
            matches!(attempt.outcome, Failed | TimedOut | LaunchFailed | NodeFailed | Requeued);
        if !is_lost || !self.is_recent(attempt.end) || job_nodes.len() < 2 {
            return Vec::new();
        }
        let output = inventory.notes.get_note(job).and_then(|note| note.output.as_ref());
        // Such a job is probed too, since a firewall can make healthy ranks crash.
        let is_program_error = attempt.outcome == Failed
            && output.is_some_and(|output| {
                !output.weak
                    && !output.class.is_the_clusters()
                    && output.class != Default::default()
            });
        let (urgency, max_round_count) = if is_program_error {
            (Urgency::Hint, 1)
        } else {
            (Urgency::Alarm, PROBES.max_rounds_per_job)
        };
        let named_nodes = (output.iter())
            .flat_map(|output| output.suspects.iter().chain(&output.reporters))
            .filter_map(|host| inventory.resolve_job_host(job, host));
        let mut seen = HashSet::default();
        let nodes: Vec<_> = (attempt.failed_node.into_iter())
            .chain(named_nodes)
            .chain(job_nodes.iter().copied())
            .filter(|&node| seen.insert(node))
            .take(max_round_count * MAX_TARGETS)
            .collect();
        let job_id = inventory.history.job_id(job);
        let triggers = nodes.chunks(MAX_TARGETS).enumerate().map(|(index, nodes)| Trigger {
            key: format!("job {job_id} {index}"),
            urgency,
            at: attempt.end,
            nodes: nodes.to_vec(),
        });
        triggers.collect()
    }

    /// Groups each flow under the endpoint with the higher degree in the graph of lossy flows.
    fn list_flow_triggers(&self, mut flows: Vec<LossyFlow>) -> Vec<Trigger> {
        flows.retain(|flow| self.is_recent(flow.last_observed_at));
        let mut degrees = vec![0_u32; self.inventory.history.node_count()];
        for node in flows.iter().flat_map(|flow| [flow.sender, flow.receiver]) {
            degrees[node as usize] += 1;
        }
        let mut groups = BTreeMap::<_, (Time, BTreeSet<NodeId>)>::new();
        for LossyFlow { sender, receiver, last_observed_at, has_stalled } in flows {
            let (center, peer) = if degrees[sender as usize] > degrees[receiver as usize] {
                (sender, receiver)
            } else {
                (receiver, sender)
            };
            let urgency = if has_stalled { Urgency::Alarm } else { Urgency::Hint };
            let (at, peers) =
                groups.entry((urgency, Reverse(degrees[center as usize]), center)).or_default();
            *at = last_observed_at.max(*at);
            peers.insert(peer);
            // Only the first groups become candidates, and a removed one can never be among them.
            if groups.len() > PROBES.max_candidates_per_trigger {
                groups.pop_last();
            }
        }
        let triggers = groups.into_iter().map(|((urgency, _, center), (at, peers))| Trigger {
            key: format!("traffic {} {urgency:?}", self.inventory.get_node_name(center)),
            urgency,
            at,
            nodes: [center].into_iter().chain(peers).take(MAX_TARGETS).collect(),
        });
        triggers.collect()
    }

    fn list_suspect_triggers(&self) -> Vec<Trigger> {
        let testable = self.assessment.suspects.iter().filter(|suspect| {
            !matches!(suspect.cause, Cause::Limits | Cause::Hardware | Cause::Config)
        });
        let triggers = testable.map(|suspect| {
            let max_count =
                if suspect.kind == Kind::Switch { MAX_SWITCH_TARGETS } else { MAX_TARGETS };
            let nodes =
                suspect.nodes.iter().filter_map(|name| self.inventory.history.find_node(name));
            Trigger {
                key: format!("suspect {}", suspect.name),
                urgency: Urgency::Suspect,
                at: self.now,
                nodes: nodes.filter(|&node| self.can_probe(node)).take(max_count).collect(),
            }
        });
        triggers.collect()
    }

    /// The first is a neighbour, which distinguishes a node from its switch. The rest vary with time.
    pub fn select_control_nodes(&self, targets: &[NodeId]) -> Vec<String> {
        let Some(&first) = targets.first() else { return Vec::new() };
        let is_eligible = |node: &NodeId| self.can_probe(*node) && !targets.contains(node);
        let is_healthy = |node: &NodeId| !self.suspect_nodes.contains(node);
        let adjacent = vec![first + 1, first.saturating_sub(1)];
        let neighbours =
            self.inventory.fabric.find_leaf(first).map_or(&adjacent, |leaf| &leaf.nodes);
        let node_count = self.inventory.history.node_count() as u64;
        let start = (self.now as u64).wrapping_mul(HASH_MULTIPLIER) % node_count;
        let iter_sample = || {
            let offsets = 0..node_count.min(PROBES.max_searched_count as u64);
            offsets.map(|offset| ((start + offset) % node_count) as NodeId).filter(is_eligible)
        };
        let mut seen = HashSet::default();
        let selected = (neighbours.iter().copied().filter(is_eligible).filter(is_healthy).take(1))
            .chain(iter_sample().filter(is_healthy))
            .chain(iter_sample())
            .filter(|&node| seen.insert(node));
        self.list_names(selected.take(MAX_CONTROL_NODES))
    }

    fn is_recent(&self, time: Time) -> bool {
        self.now - time <= PROBES.max_trigger_age_seconds
    }

    /// An agent under a name that the scheduler does not know takes no part in probes.
    fn can_probe(&self, node: NodeId) -> bool {
        self.inventory.get_agent(node).is_some() && self.inventory.is_compute_node(node)
    }

    /// In the order given.
    fn list_names(&self, nodes: impl IntoIterator<Item = NodeId>) -> Vec<String> {
        nodes.into_iter().map(|node| self.inventory.get_node_name(node).to_owned()).collect()
    }
}
