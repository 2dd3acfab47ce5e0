//! Typed evidence, patterns and remediations. The engine produces them, and `render` writes them.
//!
//! Each source of evidence has its own module. Names are those of nodes, switches and users.

pub mod guard;
pub mod health;
pub mod outcomes;
pub mod probes;
pub mod tcp_loss;

use serde::{Deserialize, Serialize};

/// One fact about a suspect or a node. In JSON it is an object with a `type`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(untagged)]
pub enum Evidence {
    Guard(guard::GuardEvidence),
    Outcome(outcomes::OutcomeEvidence),
    Probe(probes::ProbeEvidence),
    TcpLoss(tcp_loss::TcpLossEvidence),
    Health(health::HealthEvidence),
}

/// A pattern of failure that is no compute node's fault. It is rendered as a `Finding`.
#[derive(Debug, Clone, PartialEq)]
pub enum Pattern {
    Outcome(outcomes::OutcomePattern),
    Probe(probes::ProbePattern),
    TcpLoss(tcp_loss::TcpLossPattern),
    Health(health::HealthPattern),
}

/// What to do about a suspect.
#[derive(Debug, Clone, PartialEq)]
pub enum Remediation {
    Outcome(outcomes::OutcomeRemediation),
    /// For a fault that TCP counters or probes showed.
    Network {
        component: crate::component::Component,
        cause: crate::verdict::Cause,
        direction: Direction,
    },
    Health(health::HealthRemediation),
}

/// Which of the paths through a component are affected.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    Inbound,
    Outbound,
    Both,
}

/// What further data would settle an assessment in which nothing is `bad`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Advice {
    NoJobs,
    NoFailures,
    FewFailures {
        failure_count: usize,
    },
    MissingOutput,
    IncompleteNodeLists {
        job_count: usize,
    },
    MissingAgents,
    /// Also given when something is `bad`.
    MissingUsers {
        job_count: usize,
        sampled_job_count: usize,
    },
}
