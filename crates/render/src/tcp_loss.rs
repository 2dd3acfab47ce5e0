//! Sentences on TCP counters by peer.

use nodesleuth_proto::component::Component;
use nodesleuth_proto::evidence::Direction;
use nodesleuth_proto::evidence::tcp_loss::{TcpCounters, TcpLossEvidence, TcpLossPattern};
use nodesleuth_proto::text::{count, grouped};
use nodesleuth_proto::verdict::{Finding, FindingKind};

use crate::Renderer;
use crate::format::{format_component_name, format_hostlist, format_percent};

impl Renderer {
    pub(crate) fn render_tcp_loss_evidence(&self, evidence: &TcpLossEvidence) -> String {
        match evidence {
            TcpLossEvidence::TcpLoss {
                component,
                direction,
                senders,
                receivers,
                counters,
                since,
            } => {
                let location = format_location(component, *direction, senders, receivers);
                let (counters, since) = (format_counters(counters), self.format_time(*since));
                format!("{location}: {counters} since {since}.")
            }
            TcpLossEvidence::TcpFlowComparison {
                lossy_flow_count,
                flow_count,
                job_count,
                control_loss_rate,
            } => format!(
                "{lossy_flow_count} of its {} show this, in {}; other paths lost {} or less \
                 meanwhile.",
                count(*flow_count, "flow"),
                count(*job_count, "job"),
                format_percent(*control_loss_rate),
            ),
            TcpLossEvidence::TcpLossInterface { device, other_clean_flow_count: 0 } => {
                format!("All of this loss is on {device}.")
            }
            TcpLossEvidence::TcpLossInterface { device, other_clean_flow_count } => format!(
                "All of this loss is on {device}; its other interfaces had {} meanwhile.",
                count(*other_clean_flow_count, "clean flow"),
            ),
            TcpLossEvidence::TcpLossEpisodes { episode_count, last_observed_at, hold_seconds } => {
                format!(
                    "The loss is intermittent: {} with clean traffic between them, the last at {}. It \
                 clears after {} of clean traffic, or a repair.",
                    count(*episode_count, "episode"),
                    self.format_time(*last_observed_at),
                    count(hold_seconds.unsigned_abs().div_ceil(60), "minute"),
                )
            }
            TcpLossEvidence::TcpPeerNotReporting { node } => {
                format!("The agent on {node} has been silent since then.")
            }
            TcpLossEvidence::TcpTraffic { direction, peer_count, counters, lossy_peers } => {
                let preposition = if *direction == Direction::Inbound { "from" } else { "to" };
                let (peers, counters) = (count(*peer_count, "node"), format_counters(counters));
                let suffix = match lossy_peers.as_slice() {
                    [] => String::new(),
                    nodes => format!(", mostly with {}", format_hostlist(nodes)),
                };
                format!("Latest TCP traffic {preposition} {peers}: {counters}{suffix}.")
            }
        }
    }

    pub(crate) fn render_tcp_loss_pattern(&self, pattern: &TcpLossPattern) -> Finding {
        match pattern {
            TcpLossPattern::WidespreadLoss { senders, counters, last_observed_at } => Finding {
                kind: FindingKind::Network,
                summary: format!(
                    "Packets are lost among {} alike; none stands out.",
                    count(senders.len(), "node")
                ),
                evidence: vec![format!(
                    "{}: {}, last at {}.",
                    format_hostlist(senders),
                    format_counters(counters),
                    self.format_time(*last_observed_at)
                )],
                next_step: "Look at what they share: congestion, flow control and the switches' \
                            uplinks."
                    .into(),
            },
            TcpLossPattern::BlockedConnects { receivers, job_count, since } => Finding {
                kind: FindingKind::Network,
                summary:
                    "Jobs cannot connect between their nodes; a firewall may be on every node."
                        .into(),
                evidence: vec![format!(
                    "Connects to {} went unanswered in {} since {}, and no job has exchanged data \
                     over TCP since. A job connects to its first node before any other, so these \
                     jobs count against no node.",
                    format_hostlist(receivers),
                    count(*job_count, "job"),
                    self.format_time(*since)
                )],
                next_step: "Check the firewall rules or security groups of these nodes and of the \
                            others: MPI listens on arbitrary high ports."
                    .into(),
            },
            TcpLossPattern::LossyServer { server, sender_count, counters } => Finding {
                kind: FindingKind::Server,
                summary: format!(
                    "Traffic to {server}, which is not known as a compute node, is lossy."
                ),
                evidence: vec![format!(
                    "From {}: {}.",
                    count(*sender_count, "node"),
                    format_counters(counters)
                )],
                next_step: format!(
                    "Check the load and the link of {server}. If it is a compute node, start an \
                     agent on it."
                ),
            },
        }
    }
}

fn format_location(
    component: &Component,
    direction: Direction,
    senders: &[String],
    receivers: &[String],
) -> String {
    let name = format_component_name(component);
    match (component, direction) {
        (Component::Path { .. }, _) => {
            format!("Packets are lost between {name}, and on no other path of either")
        }
        (_, Direction::Inbound) => {
            format!("Packets towards {name} are lost, as {} saw", format_hostlist(senders))
        }
        (_, Direction::Outbound) => {
            format!("Packets from {name} are lost on their way to {}", format_hostlist(receivers))
        }
        (_, Direction::Both) => {
            format!("Packets to and from {name} are lost, as {} saw", format_hostlist(senders))
        }
    }
}

fn format_counters(counters: &TcpCounters) -> String {
    let mut phrases = vec![format!(
        "{} of {} retransmitted ({})",
        grouped(counters.retransmit_count),
        count(counters.segment_count, "segment"),
        format_percent(counters.retransmit_count as f64 / counters.segment_count.max(1) as f64)
    )];
    if counters.timeout_count > 0 {
        phrases.push(count(counters.timeout_count, "stalled connection"));
    }
    if counters.unanswered_connect_count > 0 {
        phrases.push(count(counters.unanswered_connect_count, "unanswered connect"));
    }
    phrases.join(", ")
}
