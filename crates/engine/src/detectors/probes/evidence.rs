//! Converts a round's results to typed evidence.

use nodesleuth_proto::evidence::probes::{PeerFailure, ProbeEvidence, ProbeFailure, ProbePattern};
use nodesleuth_proto::evidence::{Direction, Evidence};
use nodesleuth_proto::history::NodeId;
use nodesleuth_proto::probe::Path;
use nodesleuth_proto::text::timestamp;
use nodesleuth_proto::verdict::Cause;

use super::confidence::Confidence;
use super::locate::{LocatedFault, is_common_mode};
use super::round::{Edge, ProbeTest, Round, TestGraph};
use crate::component::ComponentId;
use crate::inventory::Inventory;

pub fn describe_fault(
    inventory: &Inventory,
    round: &Round,
    fault: &LocatedFault<'_>,
) -> Vec<ProbeEvidence> {
    let first_edge = fault.failed_edges[0];
    let network = &first_edge.path.network;
    let peers = match (fault.component, fault.direction) {
        (ComponentId::Pair(..), Direction::Inbound) => vec![first_edge.from],
        _ => {
            let members = inventory.list_members(fault.component);
            let endpoints = fault.failed_edges.iter().flat_map(|edge| [edge.from, edge.to]);
            endpoints.filter(|node| members.binary_search(node).is_err()).collect()
        }
    };
    let interface = match fault.component {
        ComponentId::Node(node) => find_interface(round, node, network),
        _ => None,
    };
    let mut evidence = vec![ProbeEvidence::ProbeFault {
        component: inventory.describe_component(fault.component),
        interface: interface.map(str::to_owned),
        network: network.clone(),
        direction: fault.direction,
        peers: inventory.list_owned_node_names(peers),
        at: timestamp(round.at),
        failure: sum_failures(fault.test, &fault.failed_edges),
        control_path_count: fault.control_count,
    }];
    if fault.cause == Cause::Down {
        let node = inventory.format_component_name(fault.component);
        evidence.push(ProbeEvidence::SilentAgent { node });
    }
    evidence
}

/// Appends the alternative that limits `confidence`, if there is one.
pub fn list_evidence(fault_evidence: Vec<ProbeEvidence>, confidence: Confidence) -> Vec<Evidence> {
    let ambiguity =
        confidence.alternative.map(|alternative| ProbeEvidence::ProbeAmbiguity { alternative });
    fault_evidence.into_iter().chain(ambiguity).map(Evidence::Probe).collect()
}

/// The interface by which `node` reaches `network`.
fn find_interface<'a>(round: &'a Round, node: NodeId, network: &str) -> Option<&'a str> {
    let paths = round.members.get(&node)?.paths.iter().filter(|(_, path)| path.network == network);
    paths.map(|(_, path)| path.interface.as_str()).filter(|name| !name.is_empty()).min()
}

fn sum_failures(test: ProbeTest, failed_edges: &[Edge<'_>]) -> ProbeFailure {
    let sum = |get_count: fn(&Path) -> u16| {
        failed_edges.iter().map(|edge| u32::from(get_count(edge.path))).sum()
    };
    match test {
        ProbeTest::Liveness => {
            ProbeFailure::Liveness { connect_count: sum(|path| path.connects.sent) }
        }
        ProbeTest::Connect => ProbeFailure::Connect {
            connect_count: sum(|path| path.connects.sent),
            received_datagram_count: sum(|path| path.burst.arrived),
        },
        ProbeTest::FullSize => ProbeFailure::FullSize {
            segment_count: sum(|path| path.full.sent),
            segment_bytes: (failed_edges.iter().map(|edge| edge.path.segment_bytes).min())
                .unwrap_or(0),
            received_small_segment_count: sum(|path| path.small.arrived),
        },
        ProbeTest::Burst => ProbeFailure::Burst {
            datagram_count: sum(|path| path.burst.sent),
            lost_datagram_count: sum(|path| path.burst.lost()),
        },
    }
}

/// Returns a pattern if most paths of `graph` failed, after the located faults were removed.
pub fn find_pattern(
    inventory: &Inventory,
    round: &Round,
    graph: &TestGraph<'_>,
) -> Option<ProbePattern> {
    if graph.test == ProbeTest::Liveness || !is_common_mode(&graph.edges)? {
        return None;
    }
    let failed_edges: Vec<_> = graph.edges.iter().copied().filter(|edge| edge.has_failed).collect();
    Some(ProbePattern {
        network: graph.network.to_owned(),
        nodes: inventory.list_owned_node_names(round.members.keys().copied()),
        at: timestamp(round.at),
        path_count: graph.edges.len(),
        failed_path_count: failed_edges.len(),
        failure: sum_failures(graph.test, &failed_edges),
    })
}

/// The results of `node` in `round`, whether or not it failed.
pub fn describe_round(inventory: &Inventory, round: &Round, node: NodeId) -> Evidence {
    let get_peer = |edge: &Edge<'_>| if edge.from == node { edge.to } else { edge.from };
    let (mut peers, mut failures) = (Vec::new(), Vec::new());
    for graph in round.build_test_graphs(inventory) {
        let mut edges: Vec<_> =
            graph.iter_tested_edges().filter(|edge| edge.from == node || edge.to == node).collect();
        peers.extend(edges.iter().map(get_peer));
        edges.retain(|edge| edge.has_failed);
        if !edges.is_empty() {
            failures.push(PeerFailure {
                peers: inventory.list_owned_node_names(edges.iter().map(get_peer)),
                failure: sum_failures(graph.test, &edges),
            });
        }
    }
    let peers = inventory.list_owned_node_names(peers);
    Evidence::Probe(ProbeEvidence::ProbeRound { peers, at: timestamp(round.at), failures })
}
