//! Finds few components that explain the failed paths of one test: a greedy set cover, which tries
//! nodes, then switches, then nodes that fail on most paths, and then pairs.

use std::collections::BTreeSet;

use nodesleuth_proto::evidence::Direction;
use nodesleuth_proto::evidence::probes::ProbeAlternative;
use nodesleuth_proto::history::NodeId;
use nodesleuth_proto::verdict::Cause;

use super::confidence::Confidence;
use super::round::{Edge, ProbeTest, Round, TestGraph};
use crate::component::ComponentId;
use crate::fusion::common_mode::is_common_share;
use crate::fusion::explaining_away::{contains_node, find_crossing_direction};
use crate::inventory::Inventory;
use crate::params::probes::PROBES;

pub struct LocatedFault<'a> {
    pub component: ComponentId,
    pub test: ProbeTest,
    pub cause: Cause,
    pub direction: Direction,
    pub confidence: Confidence,
    /// Never empty.
    pub failed_edges: Vec<Edge<'a>>,
    /// The clean paths that do not pass through the component.
    pub control_count: usize,
}

/// Returns the faults, and removes the failed edges that they explain from `graph`.
pub fn locate_faults<'a>(
    inventory: &Inventory,
    round: &Round,
    graph: &mut TestGraph<'a>,
) -> Vec<LocatedFault<'a>> {
    let failed_edges = graph.edges.iter().filter(|edge| edge.has_failed);
    let mut nodes: Vec<_> = failed_edges.flat_map(|edge| [edge.from, edge.to]).collect();
    nodes.sort_unstable_by_key(|&node| inventory.get_node_name(node));
    nodes.dedup();
    let mut search = FaultSearch { inventory, round, graph, faults: Vec::new() };
    if search.graph.test == ProbeTest::Liveness {
        search.accept_faults(nodes.iter().filter_map(|&node| search.test_liveness(node)).collect());
        return search.faults;
    }
    let test_nodes = |search: &FaultSearch<'_, 'a>, max_clean_share| -> Vec<_> {
        let components = nodes.iter().map(|&node| ComponentId::Node(node));
        components.filter_map(|node| search.test_component(node, max_clean_share)).collect()
    };
    search.accept_faults(test_nodes(&search, 0.0));

    let switches: BTreeSet<_> =
        nodes.iter().flat_map(|&node| inventory.fabric.get_ancestors(node)).collect();
    let mut switch_faults: Vec<_> = (switches.into_iter())
        .filter_map(|&switch| search.test_component(ComponentId::Switch(switch), 0.0))
        .collect();
    // The two sides of one cut, or a switch and its parent, give the same results.
    if switch_faults.len() > 1 {
        for fault in &mut switch_faults {
            fault.confidence.add_alternative(ProbeAlternative::OtherSwitch);
        }
    }
    search.accept_faults(switch_faults);
    search.accept_faults(test_nodes(&search, PROBES.max_partial_clean_share));

    let pairs = nodes
        .iter()
        .enumerate()
        .flat_map(|(index, &first)| nodes[index + 1..].iter().map(move |&second| (first, second)));
    let pair_faults = pairs.filter_map(|(first, second)| search.test_pair(first, second));
    search.accept_faults(pair_faults.collect());
    search.faults
}

/// Returns `None` if `edges` are too few to represent the network.
pub fn is_common_mode(edges: &[Edge<'_>]) -> Option<bool> {
    let failure_count = edges.len() - count_clean(edges);
    (edges.len() >= PROBES.min_common_mode_path_count)
        .then(|| is_common_share(failure_count, edges.len(), PROBES.min_common_mode_failure_share))
}

/// Whether `component` passed the test on all its `edges`, and on enough in both directions.
pub fn has_passed(
    inventory: &Inventory,
    component: ComponentId,
    test: ProbeTest,
    edges: &[Edge<'_>],
) -> bool {
    let passes_on = |direction, min_count| {
        let own =
            || edges.iter().filter(|edge| get_direction(inventory, component, edge) == direction);
        own().all(|edge| !edge.has_failed) && own().count() >= min_count
    };
    let min_count = match (component, test) {
        (_, ProbeTest::Liveness) => return passes_on(Some(Direction::Inbound), 1),
        (ComponentId::Pair(..), _) => 1,
        _ => PROBES.min_peer_count,
    };
    passes_on(Some(Direction::Inbound), min_count)
        && passes_on(Some(Direction::Outbound), min_count)
}

fn count_clean(edges: &[Edge<'_>]) -> usize {
    edges.iter().filter(|edge| !edge.has_failed).count()
}

fn get_direction(
    inventory: &Inventory,
    component: ComponentId,
    edge: &Edge<'_>,
) -> Option<Direction> {
    find_crossing_direction(inventory, component, (edge.from, edge.to))
}

struct FaultSearch<'s, 'a> {
    inventory: &'s Inventory,
    round: &'s Round,
    graph: &'s mut TestGraph<'a>,
    faults: Vec<LocatedFault<'a>>,
}

impl<'a> FaultSearch<'_, 'a> {
    fn accept_faults(&mut self, faults: Vec<LocatedFault<'a>>) {
        let is_explained = |edge: &Edge<'_>| {
            faults
                .iter()
                .any(|fault| get_direction(self.inventory, fault.component, edge).is_some())
        };
        self.graph.edges.retain(|edge| !edge.has_failed || !is_explained(edge));
        self.faults.extend(faults);
    }

    fn filter_edges(&self, predicate: impl Fn(&Edge<'a>) -> bool) -> Vec<Edge<'a>> {
        self.graph.edges.iter().copied().filter(predicate).collect()
    }

    /// A node is down if its agent is silent, and senders that reach other nodes get no answer.
    fn test_liveness(&self, node: NodeId) -> Option<LocatedFault<'a>> {
        let inbound = self.filter_edges(|edge| edge.to == node && !edge.path.listened);
        let reaches_others =
            |sender| self.graph.edges.iter().any(|edge| edge.from == sender && !edge.has_failed);
        let failed_edges = self.filter_edges(|edge| edge.to == node && reaches_others(edge.from));
        let is_down = failed_edges.len() >= PROBES.min_peer_count
            && !inbound.is_empty()
            && count_clean(&inbound) == 0;
        is_down.then(|| {
            let control_count = count_clean(&self.graph.edges);
            self.build_fault(
                ComponentId::Node(node),
                Direction::Inbound,
                failed_edges,
                control_count,
            )
        })
    }

    /// Tests a node or a switch. In a failing direction, `max_clean_share` of its paths may pass.
    fn test_component(
        &self,
        component: ComponentId,
        max_clean_share: f64,
    ) -> Option<LocatedFault<'a>> {
        let is_inside = |node| contains_node(self.inventory, component, node);
        let outer_edges = self.filter_edges(|edge| !is_inside(edge.from) && !is_inside(edge.to));
        let control_count = count_clean(&outer_edges);
        if control_count < PROBES.min_control_path_count || 2 * control_count <= outer_edges.len() {
            return None;
        }
        let [inbound, outbound] = [Direction::Inbound, Direction::Outbound].map(|direction| {
            let mut edges = self.filter_edges(|edge| {
                get_direction(self.inventory, component, edge) == Some(direction)
            });
            let is_mostly_failed =
                count_clean(&edges) as f64 <= max_clean_share * edges.len() as f64;
            edges.retain(|edge| edge.has_failed);
            let get_peer = |edge: &Edge<'_>| if is_inside(edge.to) { edge.from } else { edge.to };
            let peer_count = edges.iter().map(get_peer).collect::<BTreeSet<_>>().len();
            if is_mostly_failed && peer_count >= PROBES.min_peer_count { edges } else { Vec::new() }
        });
        let direction = match (inbound.is_empty(), outbound.is_empty()) {
            (true, true) => return None,
            (false, true) => Direction::Inbound,
            (true, false) => Direction::Outbound,
            (false, false) => Direction::Both,
        };
        let inner_edges = self.filter_edges(|edge| is_inside(edge.from) && is_inside(edge.to));
        let passes_inside =
            !inner_edges.is_empty() && count_clean(&inner_edges) == inner_edges.len();
        let alternative = match component {
            ComponentId::Switch(_) if !passes_inside => return None,
            _ if max_clean_share > 0.0 => Some(ProbeAlternative::IndividualPaths),
            ComponentId::Node(node) if self.is_alone_on_switch(node) => {
                Some(ProbeAlternative::Uplink)
            }
            _ => None,
        };
        let mut fault =
            self.build_fault(component, direction, [inbound, outbound].concat(), control_count);
        alternative
            .into_iter()
            .for_each(|alternative| fault.confidence.add_alternative(alternative));
        Some(fault)
    }

    /// With no neighbour in the round, a node cannot be distinguished from its switch's uplink.
    fn is_alone_on_switch(&self, node: NodeId) -> bool {
        let fabric = &self.inventory.fabric;
        fabric.get_ancestors(node).iter().any(|&switch| {
            let mut members = self.round.members.keys();
            members.all(|&member| member == node || !fabric.contains_node(switch, member))
        })
    }

    /// A pair is faulty if its nodes fail with each other, and pass with all others.
    fn test_pair(&self, first: NodeId, second: NodeId) -> Option<LocatedFault<'a>> {
        let pair = ComponentId::from_pair(first, second);
        let is_on_pair = |edge: &Edge<'_>| ComponentId::from_pair(edge.from, edge.to) == pair;
        let failed_edges = self.filter_edges(|edge| edge.has_failed && is_on_pair(edge));
        let direction = match failed_edges.len() {
            0 => return None,
            1 => Direction::Inbound,
            _ => Direction::Both,
        };
        let other_edges = self.filter_edges(|edge| !is_on_pair(edge));
        let passes_with_others = |node| {
            has_passed(self.inventory, ComponentId::Node(node), self.graph.test, &other_edges)
        };
        (passes_with_others(first) && passes_with_others(second))
            .then(|| self.build_fault(pair, direction, failed_edges, count_clean(&other_edges)))
    }

    fn build_fault(
        &self,
        component: ComponentId,
        direction: Direction,
        failed_edges: Vec<Edge<'a>>,
        control_count: usize,
    ) -> LocatedFault<'a> {
        let test = self.graph.test;
        let is_disconnected = direction == Direction::Both
            && failed_edges.iter().all(|edge| edge.path.burst.sent == 0);
        let cause = match (test, component) {
            (ProbeTest::Liveness, _) => Cause::Down,
            (ProbeTest::Connect, ComponentId::Pair(..)) if is_disconnected => Cause::Loss,
            (ProbeTest::Connect, _) if is_disconnected => Cause::Link,
            (ProbeTest::Connect, _) => Cause::Firewall,
            (ProbeTest::FullSize, _) => Cause::Mtu,
            (ProbeTest::Burst, _) => Cause::Loss,
        };
        let mut confidence = Confidence {
            alternative: None,
            may_be_maintenance: cause == Cause::Down,
            has_single_reporter: self.has_single_reporter(component, &failed_edges),
        };
        if self.may_be_congested(component, direction, &failed_edges) {
            confidence.add_alternative(ProbeAlternative::Congestion);
        }
        if !self.graph.network.is_empty() && cause != Cause::Down {
            confidence.add_alternative(ProbeAlternative::UnusedNetwork);
        }
        LocatedFault { component, test, cause, direction, confidence, failed_edges, control_count }
    }

    /// Each path is reported by its sender. A node's report on itself accuses no other node.
    fn has_single_reporter(&self, component: ComponentId, failed_edges: &[Edge<'_>]) -> bool {
        let senders = || failed_edges.iter().map(|edge| edge.from);
        !senders().any(|sender| component == ComponentId::Node(sender))
            && self.inventory.count_reporters(senders()) < PROBES.min_reporter_count
    }

    fn may_be_congested(
        &self,
        component: ComponentId,
        direction: Direction,
        failed_edges: &[Edge<'_>],
    ) -> bool {
        let may_carry_job_traffic = match component {
            ComponentId::Node(node) => {
                direction != Direction::Outbound
                    && self.round.members.get(&node).is_some_and(|member| member.is_busy)
            }
            // Any job can saturate a link between switches.
            _ => true,
        };
        self.graph.test == ProbeTest::Burst
            && may_carry_job_traffic
            && failed_edges
                .iter()
                .any(|edge| edge.path.burst.loss() < PROBES.max_congestion_loss_rate)
    }
}
