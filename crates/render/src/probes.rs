//! Sentences on rounds of probes.

use nodesleuth_proto::component::Component;
use nodesleuth_proto::evidence::Direction;
use nodesleuth_proto::evidence::probes::{
    PeerFailure, ProbeAlternative, ProbeEvidence, ProbeFailure, ProbePattern,
};
use nodesleuth_proto::text::count;
use nodesleuth_proto::verdict::{Finding, FindingKind};

use crate::Renderer;
use crate::format::{format_component_name, format_hostlist, format_percent};

impl Renderer {
    pub(crate) fn render_probe_evidence(&self, evidence: &ProbeEvidence) -> String {
        match evidence {
            ProbeEvidence::ProbeFault {
                component,
                interface,
                network,
                direction,
                peers,
                at,
                failure,
                control_path_count,
            } => format!(
                "Probes {}{}, at {}: {}. {} among the same nodes passed.",
                format_endpoints(component, interface.as_deref(), *direction, peers),
                format_network(network),
                self.format_time(*at),
                format_failure(*failure),
                count(*control_path_count, "other path"),
            ),
            ProbeEvidence::ProbeAmbiguity { alternative } => {
                render_alternative(*alternative).into()
            }
            ProbeEvidence::SilentAgent { node } => {
                format!("The agent on {node} fell silent without being stopped.")
            }
            ProbeEvidence::ProbeRound { peers, at, failures } => format!(
                "Probed with {} at {}: {}.",
                format_hostlist(peers),
                self.format_time(*at),
                format_peer_failures(failures),
            ),
        }
    }

    pub(crate) fn render_probe_pattern(&self, pattern: &ProbePattern) -> Finding {
        let (kind, symptom, next_step) = match pattern.failure {
            ProbeFailure::Liveness { .. } | ProbeFailure::Connect { .. } => (
                FindingKind::Config,
                "Connects to high ports fail",
                "If MPI uses this network, open its ports on every node. If it keeps to a range of \
                 ports, give the agents that range with --probe-ports.",
            ),
            ProbeFailure::FullSize { .. } => (
                FindingKind::Config,
                "Full-size frames are dropped",
                "Raise the switches' MTU, or lower that of the nodes.",
            ),
            ProbeFailure::Burst { .. } => (
                FindingKind::Network,
                "Probes are lost",
                "Look at what the nodes share: congestion, flow control and the switches' uplinks.",
            ),
        };
        Finding {
            kind,
            summary: format!(
                "{symptom} among most nodes tested{}; none stands out.",
                format_network(&pattern.network)
            ),
            evidence: vec![format!(
                "On {} of {} among {}, at {}: {}.",
                pattern.failed_path_count,
                count(pattern.path_count, "path"),
                format_hostlist(&pattern.nodes),
                self.format_time(pattern.at),
                format_failure(pattern.failure),
            )],
            next_step: next_step.into(),
        }
    }
}

/// As in `from n[1-3] to n4 (eth0)`.
fn format_endpoints(
    component: &Component,
    interface: Option<&str>,
    direction: Direction,
    peers: &[String],
) -> String {
    let suffix = interface.map(|interface| format!(" ({interface})")).unwrap_or_default();
    let name = format_component_name(component) + &suffix;
    let peer_list = format_hostlist(peers);
    match (component, direction) {
        (Component::Path { .. }, Direction::Both) => format!("between {name}, both ways"),
        (Component::Path { nodes: [first, second] }, _) => {
            format!("from {peer_list} to {}", if peers.contains(first) { second } else { first })
        }
        (_, Direction::Inbound) => format!("from {peer_list} to {name}"),
        (_, Direction::Outbound) => format!("from {name} to {peer_list}"),
        (_, Direction::Both) => format!("between {name} and {peer_list}, both ways"),
    }
}

/// Returns ` on SUBNET`, or an empty string for the network that the agents report on.
fn format_network(network: &str) -> String {
    if network.is_empty() { String::new() } else { format!(" on {network}") }
}

fn format_failure(failure: ProbeFailure) -> String {
    match failure {
        ProbeFailure::Liveness { connect_count } => {
            format!("none of {} got any answer", count(connect_count, "connect"))
        }
        ProbeFailure::Connect { connect_count, received_datagram_count } => format!(
            "none of {} to an open high port got through, and {}",
            count(connect_count, "connect"),
            if received_datagram_count > 0 { "yet datagrams did" } else { "nor did datagrams" },
        ),
        ProbeFailure::FullSize { segment_count, segment_bytes, received_small_segment_count } => {
            format!(
                "none of {} of {segment_bytes} bytes arrived, while {} did",
                count(segment_count, "segment"),
                count(received_small_segment_count, "small one"),
            )
        }
        ProbeFailure::Burst { datagram_count, lost_datagram_count } => format!(
            "{lost_datagram_count} of {datagram_count} datagrams were lost ({})",
            format_percent(f64::from(lost_datagram_count) / f64::from(datagram_count))
        ),
    }
}

fn format_peer_failures(failures: &[PeerFailure]) -> String {
    if failures.is_empty() {
        return "no path failed".into();
    }
    let clauses = failures.iter().map(|PeerFailure { peers, failure }| {
        format!("with {}, {}", format_hostlist(peers), format_failure(*failure))
    });
    clauses.collect::<Vec<_>>().join("; ")
}

fn render_alternative(alternative: ProbeAlternative) -> &'static str {
    match alternative {
        ProbeAlternative::Congestion => {
            "A job that saturates a healthy link can cause this much loss."
        }
        ProbeAlternative::IndividualPaths => {
            "Some of its paths passed, so the fault may be on the routes and not on the node."
        }
        ProbeAlternative::OtherSwitch => {
            "Another entry of the topology explains the same failed paths."
        }
        ProbeAlternative::Uplink => {
            "None of its neighbours in the topology took part, so the fault may be on their uplink."
        }
        ProbeAlternative::UnusedNetwork => {
            "This is a secondary network that jobs may not use, so a verdict of bad needs a lost job."
        }
    }
}
