//! One round's results as sentences, in the form that `hunt` receives.

use nodesleuth_engine::{PathSummary, RoundAnalysis, RoundFault};
use nodesleuth_proto::verdict::{Cause, Finding, Kind, Verdict};
use nodesleuth_render::Renderer;
use nodesleuth_render::network::render_remediation;
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub struct RoundSummary {
    pub paths: Vec<PathSummary>,
    pub faults: Vec<ProbedFault>,
    pub findings: Vec<Finding>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ProbedFault {
    pub kind: Kind,
    pub name: String,
    pub nodes: Vec<String>,
    pub verdict: Verdict,
    pub cause: Cause,
    pub evidence: Vec<String>,
    pub next_step: String,
}

pub fn render_round(renderer: &Renderer, round: RoundAnalysis) -> RoundSummary {
    let render_fault = |fault: RoundFault| ProbedFault {
        kind: fault.kind,
        name: fault.name,
        nodes: fault.nodes,
        verdict: fault.verdict,
        cause: fault.cause,
        evidence: renderer.render_evidence_list(&fault.evidence),
        next_step: render_remediation(&fault.component, fault.cause, fault.direction),
    };
    RoundSummary {
        paths: round.paths,
        faults: round.faults.into_iter().map(render_fault).collect(),
        findings: round.patterns.iter().map(|pattern| renderer.render_pattern(pattern)).collect(),
    }
}
