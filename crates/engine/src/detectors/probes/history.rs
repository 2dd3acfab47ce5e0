//! Tracks each fault from the first round that shows it to the first round that it passes.
//!
//! The history refers to no round, so a fault stays open after its rounds are evicted.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use foldhash::{HashMap, HashSet};
use nodesleuth_proto::evidence::Direction;
use nodesleuth_proto::evidence::probes::{ProbeEvidence, ProbePattern};
use nodesleuth_proto::history::NodeId;
use nodesleuth_proto::verdict::Cause;
use nodesleuth_proto::{Time, TimeMap};
use serde::{Deserialize, Serialize};

use super::confidence::Confidence;
use super::evidence::{describe_fault, find_pattern};
use super::locate::{LocatedFault, has_passed, is_common_mode, locate_faults};
use super::round::{ProbeTest, Round, TestGraph};
use crate::component::ComponentId;
use crate::inventory::Inventory;
use crate::params::probes::PROBES;

/// A [`ComponentId`] that stays valid when a new topology renumbers the switches.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ComponentKey {
    Node(NodeId),
    Pair(NodeId, NodeId),
    Switch(String),
}

impl ComponentKey {
    fn new(inventory: &Inventory, component: ComponentId) -> Self {
        match component {
            ComponentId::Node(node) => Self::Node(node),
            ComponentId::Pair(first, second) => Self::Pair(first, second),
            _ => Self::Switch(inventory.format_component_name(component)),
        }
    }

    /// Returns `None` for a switch that is not in the current topology.
    pub fn find_component(&self, inventory: &Inventory) -> Option<ComponentId> {
        match self {
            Self::Node(node) => Some(ComponentId::Node(*node)),
            Self::Pair(first, second) => Some(ComponentId::Pair(*first, *second)),
            Self::Switch(name) => {
                let mut switches = inventory.fabric.switches.iter();
                switches.position(|switch| switch.name == *name).map(ComponentId::Switch)
            }
        }
    }

    fn includes_any(&self, nodes: &HashSet<NodeId>) -> bool {
        match self {
            Self::Node(node) => nodes.contains(node),
            Self::Pair(first, second) => nodes.contains(first) || nodes.contains(second),
            Self::Switch(_) => false,
        }
    }
}

/// Consecutive rounds in which a component failed one test.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Episode {
    pub test: ProbeTest,
    /// The last earlier time at which a failed path was clean, or `Time::MIN`.
    pub last_clean_at: Time,
    pub first_failed_at: Time,
    pub last_failed_at: Time,
    /// The highest of its rounds.
    pub confidence: Confidence,
}

impl Episode {
    fn get_times_mut(&mut self) -> [&mut Time; 3] {
        [&mut self.last_clean_at, &mut self.first_failed_at, &mut self.last_failed_at]
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct OpenFault {
    pub episode: Episode,
    pub network: String,
    /// This and the following fields are those of the latest round.
    pub cause: Cause,
    pub direction: Direction,
    pub evidence: Vec<ProbeEvidence>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ClosedFault {
    pub component: ComponentKey,
    pub episode: Episode,
    pub ended_at: Time,
}

#[derive(Default, Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct FaultHistory {
    /// At most one for each test and network. No list is empty.
    pub open_faults: BTreeMap<ComponentKey, Vec<OpenFault>>,
    /// Oldest first.
    pub closed_faults: VecDeque<ClosedFault>,
    /// Until when each test failed among most nodes on the primary network.
    pub common_mode_ends: BTreeMap<ProbeTest, Time>,
    /// By test and network.
    pub patterns: BTreeMap<(ProbeTest, String), ProbePattern>,
    /// Each node's latest round in which no path failed.
    last_clean_times: HashMap<NodeId, Time>,
}

impl FaultHistory {
    pub fn apply_round(&mut self, inventory: &Inventory, round: &Round) {
        let open_components = self.list_open_components(inventory, round);
        let mut is_clean = true;
        for mut graph in round.build_test_graphs(inventory) {
            is_clean &= graph.edges.iter().all(|edge| !edge.has_failed);
            let faults = locate_faults(inventory, round, &mut graph);
            for (key, component) in &open_components {
                if faults.iter().all(|fault| fault.component != *component)
                    && has_passed(inventory, *component, graph.test, &graph.edges)
                {
                    self.close_fault(key, &graph, round.at);
                }
            }
            self.update_common_mode(inventory, round, &graph);
            for fault in &faults {
                if round.at >= inventory.get_repair_time(fault.component) {
                    self.record_fault(inventory, round, graph.network, fault);
                }
            }
        }
        if is_clean {
            self.last_clean_times.extend(round.members.keys().map(|&node| (node, round.at)));
        }
    }

    pub fn remap_times(&mut self, map_time: TimeMap<'_>) {
        let open_episodes = self.open_faults.values_mut().flatten().map(|fault| &mut fault.episode);
        let mut times: Vec<&mut Time> = open_episodes.flat_map(Episode::get_times_mut).collect();
        for ClosedFault { episode, ended_at, .. } in &mut self.closed_faults {
            times.extend(episode.get_times_mut().into_iter().chain([ended_at]));
        }
        times.extend(self.common_mode_ends.values_mut().chain(self.last_clean_times.values_mut()));
        times.into_iter().for_each(|time| *time = map_time(*time));
    }

    /// The components with an open fault that `round` may have tested.
    fn list_open_components(
        &self,
        inventory: &Inventory,
        round: &Round,
    ) -> Vec<(ComponentKey, ComponentId)> {
        if self.open_faults.is_empty() {
            return Vec::new();
        }
        let nodes: BTreeSet<_> = round.iter_nodes().collect();
        let switches: BTreeSet<_> =
            nodes.iter().flat_map(|&node| inventory.fabric.get_ancestors(node)).collect();
        let pairs = nodes.iter().flat_map(|&first| {
            nodes.range(first + 1..).map(move |&second| ComponentId::Pair(first, second))
        });
        (nodes.iter().map(|&node| ComponentId::Node(node)))
            .chain(pairs)
            .chain(switches.into_iter().map(|&switch| ComponentId::Switch(switch)))
            .map(|component| (ComponentKey::new(inventory, component), component))
            .filter(|(key, _)| self.open_faults.contains_key(key))
            .collect()
    }

    /// Removes and returns the component's open fault, unless a round after `at` has shown it.
    fn take_open_fault(
        &mut self,
        key: &ComponentKey,
        (test, network): (ProbeTest, &str),
        at: Time,
    ) -> Option<OpenFault> {
        let faults = self.open_faults.get_mut(key)?;
        let index = faults.iter().position(|fault| {
            (fault.episode.test, fault.network.as_str()) == (test, network)
                && fault.episode.last_failed_at <= at
        })?;
        let fault = faults.remove(index);
        if faults.is_empty() {
            self.open_faults.remove(key);
        }
        Some(fault)
    }

    fn close_fault(&mut self, key: &ComponentKey, graph: &TestGraph<'_>, at: Time) {
        if let Some(fault) = self.take_open_fault(key, (graph.test, graph.network), at) {
            self.add_closed_fault(key, fault.episode, at);
        }
    }

    /// A weak fault, such as loss that a job's own traffic may have caused, explains no failure.
    pub fn add_closed_fault(&mut self, key: &ComponentKey, episode: Episode, ended_at: Time) {
        if episode.confidence.get_odds() >= PROBES.min_explaining_odds {
            self.closed_faults.push_back(ClosedFault { component: key.clone(), episode, ended_at });
        }
    }

    fn record_fault(
        &mut self,
        inventory: &Inventory,
        round: &Round,
        network: &str,
        fault: &LocatedFault<'_>,
    ) {
        let key = ComponentKey::new(inventory, fault.component);
        let mut episode = Episode {
            test: fault.test,
            last_clean_at: self.find_last_clean_time(fault),
            first_failed_at: round.at,
            last_failed_at: round.at,
            confidence: fault.confidence,
        };
        let previous = (self.take_open_fault(&key, (fault.test, network), round.at))
            .map(|previous| previous.episode)
            .filter(|previous| {
                previous.last_failed_at >= inventory.get_repair_time(fault.component)
            });
        if let Some(previous) = previous {
            let is_new_crash = has_node_returned(inventory, &key, &previous)
                && round.at - previous.last_failed_at > PROBES.max_crash_probe_gap_seconds;
            if is_new_crash {
                self.add_closed_fault(&key, previous, previous.last_failed_at);
            } else {
                episode = Episode { last_failed_at: round.at, ..previous };
                if fault.confidence.get_odds() >= previous.confidence.get_odds() {
                    episode.confidence = fault.confidence;
                }
            }
        }
        let faults = self.open_faults.entry(key).or_default();
        // What is left under this test and network is from a later round, which takes precedence.
        if faults.iter().all(|open| open.episode.test != fault.test || open.network != network) {
            faults.push(OpenFault {
                episode,
                network: network.to_owned(),
                cause: fault.cause,
                direction: fault.direction,
                evidence: describe_fault(inventory, round, fault),
            });
        }
        if faults.len() > PROBES.max_open_faults_per_component {
            faults.remove(0);
        }
    }

    /// The latest time by which both ends of a failed path had been in a clean round.
    fn find_last_clean_time(&self, fault: &LocatedFault<'_>) -> Time {
        let get_time = |node| self.last_clean_times.get(&node).copied().unwrap_or(Time::MIN);
        let times =
            fault.failed_edges.iter().map(|edge| get_time(edge.from).min(get_time(edge.to)));
        times.max().unwrap_or(Time::MIN)
    }

    fn update_common_mode(&mut self, inventory: &Inventory, round: &Round, graph: &TestGraph<'_>) {
        let Some(is_common_mode) = is_common_mode(&graph.edges) else { return };
        let key = (graph.test, graph.network.to_owned());
        match find_pattern(inventory, round, graph) {
            Some(pattern) => self.patterns.insert(key, pattern),
            None => self.patterns.remove(&key),
        };
        if !graph.network.is_empty() {
            return;
        }
        if is_common_mode {
            self.common_mode_ends.insert(graph.test, Time::MAX);
        } else {
            self.common_mode_ends.entry(graph.test).and_modify(|end| *end = round.at.min(*end));
        }
    }

    /// Drops the patterns up to `until`. Otherwise one on a network that was removed would stay.
    pub fn expire_patterns(&mut self, until: Time) {
        self.patterns.retain(|_, pattern| pattern.at.as_second() > until);
    }

    /// Nodes and switches are bounded by the cluster's size, but pairs by its square.
    pub fn enforce_limits(&mut self) {
        let excess_count = self.closed_faults.len().saturating_sub(PROBES.max_closed_fault_count);
        self.closed_faults.drain(..excess_count);
        let mut pairs: Vec<_> = (self.open_faults.iter())
            .filter(|(key, _)| matches!(key, ComponentKey::Pair(..)))
            .map(|(key, faults)| {
                (faults.iter().map(|fault| fault.episode.last_failed_at).max(), key.clone())
            })
            .collect();
        pairs.sort_unstable();
        for (_, key) in pairs.iter().rev().skip(PROBES.max_open_pair_count) {
            self.open_faults.remove(key);
        }
    }

    pub fn remove_nodes(&mut self, nodes: &HashSet<NodeId>) {
        self.open_faults.retain(|key, _| !key.includes_any(nodes));
        self.closed_faults.retain(|fault| !fault.component.includes_any(nodes));
        self.last_clean_times.retain(|node, _| !nodes.contains(node));
    }
}

/// Whether `episode` is of a node that was down, and whose agent has reported since.
pub fn has_node_returned(inventory: &Inventory, key: &ComponentKey, episode: &Episode) -> bool {
    let (ProbeTest::Liveness, &ComponentKey::Node(node)) = (episode.test, key) else {
        return false;
    };
    inventory.get_agent(node).is_some_and(|agent| agent.last_report_at > episode.last_failed_at)
}
