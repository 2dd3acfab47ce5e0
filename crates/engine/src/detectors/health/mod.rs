//! Turns the issues that `nodesleuth_health` finds on each node into signals and patterns.
//!
//! An issue accuses its node, unless `common_mode` finds that many nodes have it at once.

mod common_mode;
mod devices;
mod signals;

use std::net::IpAddr;
use std::ops::RangeInclusive;

use foldhash::HashSet;
use nodesleuth_health::{HEALTH, HealthIssue, HealthState, NodeActivity};
use nodesleuth_proto::evidence::guard::Guard;
use nodesleuth_proto::evidence::health::{HealthEvidence, HealthPattern, NodeList};
use nodesleuth_proto::evidence::{Evidence, Pattern};
use nodesleuth_proto::history::NodeId;
use nodesleuth_proto::hostlist;
use nodesleuth_proto::report::{Facts, Report};
use nodesleuth_proto::{Time, TimeMap};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::component::ComponentId;
use crate::detectors::Detector;
use crate::guards::build_guard_evidence;
use crate::inventory::Inventory;
use crate::signal::DetectorOutput;

const MAX_SHARED_ADDRESS_PATTERNS: usize = 5;

type NodeIssue = (NodeId, HealthIssue);

#[derive(Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct HealthDetector {
    state: HealthState,
    /// The nodes that [`Guard::CommonMode`] kept from being accused in the last assessment.
    #[serde(skip)]
    common_mode_nodes: Mutex<HashSet<NodeId>>,
}

impl Detector for HealthDetector {
    fn ingest_report(&mut self, _: &mut Inventory, node: NodeId, report: &Report) {
        self.state.ingest_report(node, report);
    }

    fn update_indexes(&mut self) {
        self.state.update_indexes();
    }

    fn detect_faults(&self, inventory: &Inventory) -> DetectorOutput {
        let mut issues = self.state.find_signal_issues(|node| get_activity(inventory, node));
        let groups = common_mode::extract_groups(inventory, &mut issues, self.state.count_nodes());
        *self.common_mode_nodes.lock() =
            groups.iter().flat_map(|group| &group.nodes).copied().collect();
        let mut output = DetectorOutput::default();
        let mut patterns = Vec::new();
        for group in &groups {
            output.signals.extend(signals::build_switch_signal(inventory, group));
            patterns.extend(group.build_pattern(inventory, self.state.get_last_report_time()));
        }
        for (node, issue) in issues {
            if inventory.is_compute_node(node) {
                output.signals.extend(signals::build_node_signal(inventory, node, issue));
            } else if issue.get_capped_odds() >= HEALTH.suspect_odds {
                patterns.extend(issue.remediation.map(|remediation| HealthPattern::ServerFault {
                    host: inventory.get_node_name(node).to_owned(),
                    evidence: issue.evidence,
                    remediation,
                }));
            }
        }
        signals::resolve_ties(&mut output.signals);
        for ((condition, remediation), nodes) in self.state.find_shared_conditions() {
            let nodes = build_node_list(inventory, &nodes);
            patterns.push(HealthPattern::SharedCondition { condition, remediation, nodes });
        }
        for (address, nodes) in
            self.list_shared_addresses(inventory).take(MAX_SHARED_ADDRESS_PATTERNS)
        {
            let nodes = build_node_list(inventory, &nodes);
            patterns.push(HealthPattern::SharedAddress { address, nodes });
        }
        output.patterns = patterns.into_iter().map(Pattern::Health).collect();
        output
    }

    fn remap_times(&mut self, map_time: TimeMap<'_>) {
        self.state.remap_times(map_time);
    }

    fn remove_nodes(&mut self, _: &Inventory, nodes: &HashSet<NodeId>) {
        nodes.iter().for_each(|&node| self.state.remove_node(node));
    }

    fn list_observations(
        &self,
        inventory: &Inventory,
        node: NodeId,
        during: Option<RangeInclusive<Time>>,
    ) -> Vec<Evidence> {
        let span = during.clone().unwrap_or(Time::MIN..=Time::MAX);
        let mut observations =
            self.state.list_observations(node, get_activity(inventory, node), span);
        if during.is_none() {
            let addresses =
                self.list_shared_addresses(inventory).filter(|(_, nodes)| nodes.contains(&node));
            observations
                .extend(addresses.map(|(address, _)| HealthEvidence::SharedAddress { address }));
            observations.extend(self.state.list_configuration(node));
        }
        let is_guarded = during.is_none() && self.common_mode_nodes.lock().contains(&node);
        let guard = is_guarded.then(|| build_guard_evidence(Guard::CommonMode, None));
        observations.into_iter().map(Evidence::Health).chain(guard).collect()
    }
}

impl HealthDetector {
    pub fn get_latest_facts(&self, node: NodeId) -> Option<&Facts> {
        self.state.get_latest_facts(node)
    }

    /// Each routable address that several live nodes hold, with those nodes.
    fn list_shared_addresses(
        &self,
        inventory: &Inventory,
    ) -> impl Iterator<Item = (IpAddr, Vec<NodeId>)> {
        let is_link_local = |address: &IpAddr| match address {
            IpAddr::V4(address) => address.is_link_local(),
            IpAddr::V6(address) => address.is_unicast_link_local(),
        };
        let cutoff = self
            .state
            .get_last_report_time()
            .saturating_sub(HEALTH.common_mode.address_expiry_seconds);
        let is_live = move |&node: &NodeId| get_last_report_time(inventory, node) > cutoff;
        (inventory.addresses.iter_shared_addresses())
            .filter(move |(address, _)| !is_link_local(address))
            .map(move |(address, nodes)| {
                (address, nodes.iter().copied().filter(is_live).collect::<Vec<_>>())
            })
            .filter(|(_, nodes)| nodes.len() > 1)
    }
}

fn get_last_report_time(inventory: &Inventory, node: NodeId) -> Time {
    inventory.get_agent(node).map_or(Time::MIN, |agent| agent.last_report_at)
}

fn get_activity(inventory: &Inventory, node: NodeId) -> NodeActivity<'_> {
    NodeActivity {
        last_report_at: get_last_report_time(inventory, node),
        repaired_at: inventory.get_repair_time(ComponentId::Node(node)),
        jobs: Some((&inventory.history, inventory.get_node_jobs(node))),
    }
}

fn build_node_list(inventory: &Inventory, nodes: &[NodeId]) -> NodeList {
    let hostlist = (nodes.len() <= NodeList::MAX_NAMED_NODES)
        .then(|| hostlist::collapse(inventory.list_node_names(nodes.iter().copied())));
    NodeList { node_count: nodes.len(), hostlist }
}
