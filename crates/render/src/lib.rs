//! Writes typed evidence as sentences, once for the terminal, the pages, the API and alerts.
//!
//! The result is plain text that may contain users' text. Whoever displays it escapes it.

mod advice;
mod format;
mod guard;
mod health;
pub mod network;
mod outcome_patterns;
mod outcomes;
mod probes;
mod tcp_loss;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use nodesleuth_proto::analysis::{Analysis, SuspectAnalysis};
use nodesleuth_proto::evidence::{Evidence, Pattern, Remediation};
use nodesleuth_proto::verdict::{Assessment, Finding, Suspect};

#[derive(Debug, Clone)]
pub struct Renderer {
    time_zone: TimeZone,
}

impl Renderer {
    pub fn new(time_zone: TimeZone) -> Self {
        Self { time_zone }
    }

    /// Uses this host's time zone, as do the headings of commands and pages.
    pub fn for_host() -> Self {
        Self::new(TimeZone::system())
    }

    pub fn render_assessment(&self, analysis: Analysis) -> Assessment {
        Assessment {
            jobs: analysis.job_count,
            nodes: analysis.node_count,
            suspects: analysis
                .suspects
                .into_iter()
                .map(|suspect| self.render_suspect(suspect))
                .collect(),
            findings: analysis
                .patterns
                .iter()
                .map(|pattern| self.render_pattern(pattern))
                .collect(),
            advice: analysis.advice.iter().map(advice::render_advice).collect(),
        }
    }

    fn render_suspect(&self, suspect: SuspectAnalysis) -> Suspect {
        Suspect {
            next_step: self.render_remediation(&suspect),
            evidence: self.render_evidence_list(&suspect.evidence),
            details: suspect.evidence,
            kind: suspect.kind,
            topology_unit: suspect.topology_unit,
            name: suspect.name,
            nodes: suspect.nodes,
            components: suspect.components,
            verdict: suspect.verdict,
            probability: suspect.probability,
            cause: suspect.cause,
            since: suspect.since,
            last_evidence_at: suspect.last_evidence_at,
            jobs: suspect.jobs,
            job_probabilities: suspect.job_probabilities,
            one_user: suspect.one_user,
            comparison: suspect.comparison,
        }
    }

    pub fn render_evidence_list(&self, evidence: &[Evidence]) -> Vec<String> {
        evidence.iter().map(|item| self.render_evidence(item)).collect()
    }

    pub fn render_evidence(&self, evidence: &Evidence) -> String {
        match evidence {
            Evidence::Guard(evidence) => guard::render_guard(evidence),
            Evidence::Outcome(evidence) => self.render_outcome_evidence(evidence),
            Evidence::Probe(evidence) => self.render_probe_evidence(evidence),
            Evidence::TcpLoss(evidence) => self.render_tcp_loss_evidence(evidence),
            Evidence::Health(evidence) => self.render_health_evidence(evidence),
        }
    }

    pub fn render_pattern(&self, pattern: &Pattern) -> Finding {
        match pattern {
            Pattern::Outcome(pattern) => self.render_outcome_pattern(pattern),
            Pattern::Probe(pattern) => self.render_probe_pattern(pattern),
            Pattern::TcpLoss(pattern) => self.render_tcp_loss_pattern(pattern),
            Pattern::Health(pattern) => self.render_health_pattern(pattern),
        }
    }

    fn render_remediation(&self, suspect: &SuspectAnalysis) -> String {
        match &suspect.remediation {
            Remediation::Outcome(remediation) => outcomes::render_remediation(suspect, remediation),
            Remediation::Network { component, cause, direction } => {
                network::render_remediation(component, *cause, *direction)
            }
            Remediation::Health(remediation) => {
                self.render_health_remediation(&suspect.name, remediation)
            }
        }
    }

    /// To the minute.
    pub fn format_time(&self, time: Timestamp) -> String {
        time.to_zoned_datetime(self.time_zone.clone()).strftime("%a %Y-%m-%d %H:%M %Z").to_string()
    }
}
