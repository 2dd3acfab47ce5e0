//! The engine's result, before it is rendered as an [`Assessment`](crate::verdict::Assessment).

use jiff::Timestamp;

use crate::component::Component;
use crate::evidence::{Advice, Evidence, Pattern, Remediation};
use crate::topology::TopologyUnit;
use crate::verdict::{Cause, Comparison, Kind, Verdict};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Analysis {
    /// Attempts that ran on a node and ended, each once.
    pub job_count: usize,
    pub node_count: usize,
    /// The most probable first.
    pub suspects: Vec<SuspectAnalysis>,
    pub patterns: Vec<Pattern>,
    /// At most `MissingUsers` if a suspect is `bad`.
    pub advice: Vec<Advice>,
}

/// See [`Suspect`](crate::verdict::Suspect) for the fields.
#[derive(Debug, Clone, PartialEq)]
pub struct SuspectAnalysis {
    pub kind: Kind,
    pub topology_unit: TopologyUnit,
    pub name: String,
    pub nodes: Vec<String>,
    pub components: Vec<Component>,
    pub verdict: Verdict,
    pub probability: f64,
    pub cause: Cause,
    pub since: Timestamp,
    pub last_evidence_at: Timestamp,
    pub jobs: Vec<String>,
    pub job_probabilities: Vec<f64>,
    pub one_user: bool,
    pub evidence: Vec<Evidence>,
    pub comparison: Option<Comparison>,
    pub remediation: Remediation,
}
