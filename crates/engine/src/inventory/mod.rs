//! What all detectors share: the nodes, their agents and switches, and which job ran where.

pub mod addresses;
mod components;
mod departures;
pub mod fabric;
pub mod graph;
mod host_resolver;
mod job_expiry;
mod jobs;
mod leases;
pub mod node_events;
mod notes;
mod reporters;
pub mod topology_match;

use foldhash::HashMap;
use nodesleuth_proto::history::{AttemptId, History, NodeId};
use nodesleuth_proto::report::Report;
use nodesleuth_proto::topology::{Topology, TopologyMismatch};
use nodesleuth_proto::{Time, TimeMap};
use serde::{Deserialize, Serialize};

use self::addresses::AddressMap;
use self::fabric::Fabric;
use self::graph::{Cables, ComponentGraph};
pub use self::jobs::compare_by_start;
use self::node_events::NodeEvents;
use self::notes::Notes;
use self::reporters::Reporters;
use self::topology_match::{NodeCoverage, TopologyHosts};
use crate::component::ComponentId;

#[derive(Default, Clone)]
struct NodeState {
    /// Sorted by start.
    jobs: Vec<AttemptId>,
    is_scheduled: bool,
    /// Whether the scheduler's latest node list has it.
    is_listed: bool,
    agent: Option<AgentState>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct AgentState {
    #[serde(rename = "started")]
    pub started_at: Time,
    /// The end of its newest report.
    #[serde(rename = "heard")]
    pub last_report_at: Time,
}

#[derive(Default)]
pub struct Inventory {
    pub history: History,
    pub addresses: AddressMap,
    pub reporters: Reporters,
    pub notes: Notes,
    /// Empty while `topology_mismatch` is set.
    pub fabric: Fabric,
    /// Increases whenever the switches in `fabric` are renumbered.
    pub fabric_version: u64,
    pub graph: ComponentGraph,
    pub topology_hosts: TopologyHosts,
    pub topology_mismatch: Option<TopologyMismatch>,
    /// The names of the MPI libraries, in order of arrival.
    pub libraries: Vec<String>,
    /// When each component last passed an active test that it had failed.
    pub recoveries: HashMap<ComponentId, Time>,
    node_events: NodeEvents,
    topology: Topology,
    /// By node id.
    nodes: Vec<NodeState>,
    /// Sorted by start, like each list in `switch_jobs`.
    all_jobs: Vec<AttemptId>,
    switch_jobs: Vec<Vec<AttemptId>>,
    /// The node lists that a hook's note completed.
    completed_node_lists: HashMap<AttemptId, Vec<NodeId>>,
    /// The latest repairs, by the name that was given and by the component that it resolves to.
    repairs_by_name: HashMap<String, Time>,
    repair_times: HashMap<ComponentId, Time>,
    has_compute_nodes: bool,
    have_addresses_changed: bool,
}

impl Inventory {
    pub fn new(history: History) -> Self {
        Self { history, ..Self::default() }
    }

    pub fn set_topology(&mut self, topology: &Topology) {
        (self.topology, self.topology_mismatch) = (topology.clone(), None);
        self.rebuild_fabric();
        self.topology_hosts = TopologyHosts::new(topology, &self.history);
    }

    /// Disables the topology while it does not match the known nodes, and enables it once it does.
    /// Returns whether `fabric` changed.
    pub fn update_topology_match(&mut self) -> bool {
        let mismatch = self.topology_hosts.check_match(self, NodeCoverage::Partial).err();
        let has_changed = mismatch.is_some() != self.topology_mismatch.is_some();
        self.topology_mismatch = mismatch;
        if has_changed {
            self.rebuild_fabric();
        }
        has_changed
    }

    fn rebuild_fabric(&mut self) {
        (self.fabric, self.graph.cables) = match self.topology_mismatch {
            Some(_) => Default::default(),
            None => (
                Fabric::new(&self.topology, &mut self.history),
                Cables::new(&self.topology, &mut self.history),
            ),
        };
        self.fabric_version += 1;
        self.switch_jobs = vec![Vec::new(); self.fabric.switches.len()];
        for attempt in self.all_jobs.clone() {
            self.index_by_switch(attempt);
        }
    }

    pub fn add_compute_nodes<'a>(&mut self, hosts: impl IntoIterator<Item = &'a str>) {
        self.nodes.iter_mut().for_each(|state| state.is_listed = false);
        for host in hosts {
            let node = self.history.add_node(host);
            let state = self.get_node_mut(node);
            (state.is_scheduled, state.is_listed) = (true, true);
            self.has_compute_nodes = true;
        }
    }

    pub fn mark_repaired(&mut self, name: &str, at: Time) {
        let latest = self.repairs_by_name.entry(name.to_owned()).or_insert(at);
        *latest = at.max(*latest);
    }

    /// Resolves the repairs' names. Returns the components whose repair time changed.
    pub fn resolve_repairs(&mut self) -> Vec<ComponentId> {
        let previous_times = std::mem::take(&mut self.repair_times);
        for (name, &at) in &self.repairs_by_name {
            let switch = self.fabric.switches.iter().position(|switch| switch.name == *name);
            let find_node = || self.history.find_node(name).map(ComponentId::Node);
            if let Some(component) = switch.map(ComponentId::Switch).or_else(find_node) {
                let latest = self.repair_times.entry(component).or_insert(at);
                *latest = at.max(*latest);
            }
        }
        let changed = self
            .repair_times
            .iter()
            .filter(|&(component, at)| previous_times.get(component) != Some(at));
        changed.map(|(&component, _)| component).collect()
    }

    /// Evidence from before this time does not apply to the component. `Time::MIN` means no repair.
    pub fn get_repair_time(&self, component: ComponentId) -> Time {
        match component {
            ComponentId::Pair(first, second) => self
                .get_repair_time(ComponentId::Node(first))
                .max(self.get_repair_time(ComponentId::Node(second))),
            _ => self.repair_times.get(&component).copied().unwrap_or(Time::MIN),
        }
    }

    /// The later of the component's repair and its last recovery in an active test.
    pub fn get_recovery_time(&self, component: ComponentId) -> Time {
        let components = match component {
            ComponentId::Pair(first, second) => {
                [component, ComponentId::Node(first), ComponentId::Node(second)]
            }
            _ => [component; 3],
        };
        let recoveries = components.iter().filter_map(|component| self.recoveries.get(component));
        recoveries.copied().fold(self.get_repair_time(component), Time::max)
    }

    pub fn remap_times(&mut self, map_time: TimeMap<'_>) {
        self.addresses.remap_times(map_time);
        self.graph.devices.values_mut().for_each(|devices| devices.remap_times(map_time));
        self.have_addresses_changed = true;
        self.repairs_by_name.values_mut().for_each(|time| *time = map_time(*time));
        for agent in self.nodes.iter_mut().filter_map(|node| node.agent.as_mut()) {
            agent.started_at = map_time(agent.started_at);
            agent.last_report_at = map_time(agent.last_report_at);
        }
    }

    pub fn restore_agent(&mut self, node: NodeId, agent: AgentState) {
        self.get_node_mut(node).agent = Some(agent);
        self.addresses.restore_leases(node, agent.last_report_at);
    }

    /// Records the report's time, identity and notes. Returns the reporting node.
    pub fn ingest_report(&mut self, report: &Report) -> NodeId {
        let node = self.history.add_node(&report.node);
        let new_agent = AgentState { started_at: Time::MIN, last_report_at: report.to };
        let agent = self.get_node_mut(node).agent.get_or_insert(new_agent);
        agent.last_report_at = agent.last_report_at.max(report.to);
        if report.sequence <= 1 {
            agent.started_at = agent.started_at.max(report.from);
        }
        self.have_addresses_changed |= self.addresses.ingest_report(node, report);
        self.graph.ingest_report(node, report);
        for note in &report.notes {
            self.notes.add_note(note.clone());
        }
        node
    }

    fn get_node_mut(&mut self, node: NodeId) -> &mut NodeState {
        self.nodes.resize(self.history.node_count(), NodeState::default());
        &mut self.nodes[node as usize]
    }

    pub fn get_agent(&self, node: NodeId) -> Option<AgentState> {
        self.nodes.get(node as usize)?.agent
    }

    /// Whether the scheduler's node list has contained the node.
    pub fn is_scheduled(&self, node: NodeId) -> bool {
        self.nodes.get(node as usize).is_some_and(|state| state.is_scheduled)
    }

    /// Whether the scheduler knows the node. Until it has named any, every agent's host counts.
    pub fn is_compute_node(&self, node: NodeId) -> bool {
        let is_known = |state: &NodeState| state.is_scheduled || !state.jobs.is_empty();
        !self.has_compute_nodes || self.nodes.get(node as usize).is_some_and(is_known)
    }

    /// The nodes that ran a job or have an agent.
    pub fn count_active_nodes(&self) -> usize {
        self.nodes.iter().filter(|state| state.agent.is_some() || !state.jobs.is_empty()).count()
    }
}
