//! Recognizes when connects may be blocked on every node.
//!
//! A job starts with its nodes connecting to the first, so a firewall on all nodes appears as one
//! on that node. The batch daemons' own ports are usually open, so their short flows are no controls.

use foldhash::HashSet;
use nodesleuth_proto::evidence::tcp_loss::TcpLossPattern;
use nodesleuth_proto::history::{AttemptId, NodeId};
use nodesleuth_proto::text::timestamp;

use super::observation::{FlowObservation, LossIndex, get_total_span};
use super::scorer::LossScorer;
use crate::component::ComponentId;
use crate::inventory::Inventory;

/// How many of the cluster's latest jobs are examined.
const MAX_SEARCHED_JOBS: usize = 1000;

/// The jobs with unanswered connects since the last job whose nodes exchanged data.
#[derive(Default)]
pub struct BlockedJobs {
    pub jobs: Vec<AttemptId>,
    flows: Vec<FlowObservation>,
}

impl BlockedJobs {
    pub fn build_pattern(&self, inventory: &Inventory) -> TcpLossPattern {
        TcpLossPattern::BlockedConnects {
            receivers: inventory.list_owned_node_names(self.flows.iter().map(|flow| flow.receiver)),
            job_count: self.jobs.len(),
            since: timestamp(*get_total_span(&self.flows).start()),
        }
    }

    /// Whether the failures are confined to one pair, or to one node that a firewall on all nodes
    /// would not single out.
    fn is_localized(&self, inventory: &Inventory) -> bool {
        let receivers: HashSet<_> = self.flows.iter().map(|flow| flow.receiver).collect();
        let pairs: HashSet<_> = self
            .flows
            .iter()
            .map(|flow| ComponentId::from_pair(flow.sender, flow.receiver))
            .collect();
        let is_always_first =
            |&node: &NodeId| self.jobs.iter().all(|&job| is_first_node(inventory, job, node));
        let is_pair_cut = pairs.len() == 1 && receivers.len() == 2;
        is_pair_cut || receivers.len() == 1 && !receivers.iter().all(is_always_first)
    }
}

impl LossScorer<'_> {
    /// Returns no jobs if the latest jobs rule out a firewall on every node.
    pub fn find_blocked_jobs(&self, history: &LossIndex<'_>) -> BlockedJobs {
        let inventory = self.inventory;
        // A receiver that has not reported since may be down.
        let is_blocked = |flow: &FlowObservation| {
            let end = flow.interval.end;
            flow.interval.counts.is_connect_failure()
                && inventory
                    .get_agent(flow.receiver)
                    .is_some_and(|agent| agent.last_report_at >= end)
                && inventory.get_recovery_time(ComponentId::Node(flow.receiver)) < end
        };
        let mut blocked = BlockedJobs::default();
        if !history.flows.iter().any(is_blocked) {
            return blocked;
        }
        let jobs = inventory.get_all_jobs().iter().rev().take(MAX_SEARCHED_JOBS).copied();
        let jobs = jobs.filter(|&job| inventory.get_job_nodes(job).len() > 1);
        for job in jobs.take_while(|&job| !self.sample_job_traffic(job).has_clean_flow) {
            let (attempt, flow_count) = (inventory.history.attempt(job), blocked.flows.len());
            for &node in inventory.get_job_nodes(job) {
                let flows = history.get_flows(ComponentId::Node(node)).iter().copied();
                blocked.flows.extend(flows.filter(|flow| {
                    flow.receiver == node
                        && flow.interval.start < attempt.end
                        && flow.interval.end > attempt.start
                        && inventory.ran_on(job, flow.sender)
                        && is_blocked(flow)
                }));
            }
            blocked.jobs.extend((blocked.flows.len() > flow_count).then_some(job));
        }
        if blocked.is_localized(inventory) { BlockedJobs::default() } else { blocked }
    }
}

/// Job records do not name the launch node. Schedulers take the first by name, in lexicographic or
/// in numeric order.
fn is_first_node(inventory: &Inventory, job: AttemptId, node: NodeId) -> bool {
    let name = inventory.get_node_name(node);
    let mut names = inventory.get_job_nodes(job).iter().map(|&node| inventory.get_node_name(node));
    names.clone().all(|other| name <= other)
        || names.all(|other| (name.len(), name) <= (other.len(), other))
}
