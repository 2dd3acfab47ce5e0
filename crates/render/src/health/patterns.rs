//! Findings on conditions that many nodes share, and on hosts that run no jobs.

use nodesleuth_proto::evidence::health::{HealthPattern, SharedCondition, Symptom};
use nodesleuth_proto::text::count;
use nodesleuth_proto::verdict::{Finding, FindingKind};

use super::events::get_table_name;
use super::{
    format_daemon_limit, format_hazard, format_job_memlock, format_rate, render_node_list,
};
use crate::Renderer;

impl Renderer {
    pub(crate) fn render_health_pattern(&self, pattern: &HealthPattern) -> Finding {
        match pattern {
            HealthPattern::SharedCondition { condition, remediation, nodes } => {
                let (kind, clause) = describe_condition(condition);
                Finding {
                    kind,
                    summary: format!("On {}, {clause}.", count(nodes.node_count, "node")),
                    evidence: vec![render_node_list(nodes)],
                    next_step: self.render_health_remediation("each", remediation),
                }
            }
            HealthPattern::CommonMode { symptom, since, nodes, example } => Finding {
                kind: match symptom {
                    Symptom::DeviceFailure | Symptom::PortMissing | Symptom::PcieDegraded => {
                        FindingKind::Config
                    }
                    _ => FindingKind::Network,
                },
                summary: format!(
                    "{}. So many at once are not at fault themselves.",
                    self.format_common_symptom(*symptom, nodes.node_count, *since)
                ),
                evidence: vec![render_node_list(nodes), self.render_health_evidence(example)],
                next_step: "Look at what they share: a switch, the subnet manager, a batch of parts, or a change made then.".into(),
            },
            HealthPattern::ServerFault { host, evidence, remediation } => Finding {
                kind: FindingKind::Server,
                summary: format!("{host}, which runs no jobs, has a fault."),
                evidence: vec![self.render_health_evidence(evidence)],
                next_step: self.render_health_remediation(host, remediation),
            },
            HealthPattern::SharedAddress { address, nodes } => Finding {
                kind: FindingKind::Config,
                summary: format!(
                    "{} hold the same address, {address}, so a rank that tries it reaches the wrong host.",
                    count(nodes.node_count, "node")
                ),
                evidence: vec![render_node_list(nodes)],
                next_step: "If it is a container bridge, keep MPI and NCCL off that interface; otherwise give each node its own address.".into(),
            },
        }
    }
}

/// Returns the finding's kind, and the clause that follows `On 12 nodes, `.
fn describe_condition(condition: &SharedCondition) -> (FindingKind, String) {
    use FindingKind::{Config, Limits};
    match condition {
        SharedCondition::DaemonLimitTooLow { program, resource, limit } => {
            let clause = format_daemon_limit(program, *resource, *limit);
            (Limits, format!("{clause}, which is too low for parallel jobs"))
        }
        SharedCondition::JobMemlockTooLow(memlock) => (Limits, format_job_memlock(*memlock)),
        SharedCondition::LimitReached { resource } => {
            (Limits, format!("jobs ran into their {resource} limit"))
        }
        SharedCondition::SlowLinks { link, megabits_per_second, expected_megabits_per_second } => {
            let [rate, expected] =
                [*megabits_per_second, *expected_megabits_per_second].map(format_rate);
            (Config, format!("{link} runs at {rate}, and on more nodes like them at {expected}"))
        }
        SharedCondition::ClockOffset { is_common: true } => {
            (Config, "the clock differs from the collector's, so that may be the wrong one".into())
        }
        SharedCondition::ClockOffset { is_common: false } => (
            Config,
            "the clock is minutes off, which makes MUNGE and Kerberos refuse credentials".into(),
        ),
        SharedCondition::Hazard { hazard, names } => (Config, format_hazard(*hazard, names)),
        SharedCondition::Overflow(table) => {
            (Config, format!("{} overflowed, which large jobs bring about", get_table_name(*table)))
        }
    }
}
