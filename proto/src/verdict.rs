//! The answer: who is to blame, why, and how sure we are.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::component::Component;
use crate::evidence::Evidence;
use crate::topology::TopologyUnit;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Assessment {
    /// Attempts that ran on a node and ended, each once.
    pub jobs: usize,
    pub nodes: usize,
    /// The likeliest first.
    pub suspects: Vec<Suspect>,
    pub findings: Vec<Finding>,
    /// What further data would improve the assessment.
    pub advice: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Suspect {
    pub kind: Kind,
    /// Present if a suspect of kind `switch` is a block, ring or torus of Slurm's topology.
    #[serde(default, skip_serializing_if = "TopologyUnit::is_switch")]
    pub topology_unit: TopologyUnit,
    pub name: String,
    pub nodes: Vec<String>,
    /// The faulty hardware, as precisely as the evidence locates it. For a group, one of these.
    pub components: Vec<Component>,
    pub verdict: Verdict,
    pub probability: f64,
    pub cause: Cause,
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub since: Timestamp,
    /// The end of its last lost job, or the last report or probe that showed the fault.
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub last_evidence_at: Timestamp,
    /// The failures put down to it, oldest first.
    pub jobs: Vec<String>,
    /// For each of `jobs`, the probability that this fault ended it, if the fault is real.
    pub job_probabilities: Vec<f64>,
    /// The verdict rests on one user's jobs alone, and a user can make jobs fail at will.
    pub one_user: bool,
    pub evidence: Vec<String>,
    /// The same evidence as objects, in the same order.
    pub details: Vec<Evidence>,
    pub comparison: Option<Comparison>,
    pub next_step: String,
}

impl Suspect {
    /// Returns the noun for the suspect in text: its `kind`, or else `block`, `ring` or `torus`.
    pub fn format_kind(&self) -> String {
        match self.kind {
            Kind::Switch => self.topology_unit.to_string(),
            kind => kind.to_string(),
        }
    }
}

/// Jobs on a suspect since its fault began, beside matched controls on its peers.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Comparison {
    pub here: Tally,
    pub elsewhere: Tally,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Tally {
    pub failed: usize,
    pub jobs: usize,
}

/// A pattern that is no compute node's fault.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Finding {
    pub kind: FindingKind,
    pub summary: String,
    pub evidence: Vec<String>,
    pub next_step: String,
}

/// An enum that people and JSON know by the same word.
macro_rules! words {
    ($name:ident { $($(#[$doc:meta])* $variant:ident = $word:literal,)* }) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
        pub enum $name {
            $($(#[$doc])* #[serde(rename = $word)] $variant,)*
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.pad(match self { $(Self::$variant => $word,)* })
            }
        }
    };
}

words!(Kind {
    Node = "node",
    Pair = "pair",
    Switch = "switch",
    /// One of these nodes; the evidence cannot say which.
    Group = "group",
});

words!(Verdict {
    /// Sure enough to wake someone.
    Bad = "bad",
    Suspect = "suspect",
});

words!(Cause {
    Loss = "loss",
    Firewall = "firewall",
    Mtu = "mtu",
    Limits = "limits",
    Link = "link",
    Down = "down",
    Hang = "hang",
    Launch = "launch",
    Hardware = "hardware",
    Config = "config",
    Unknown = "unknown",
});

words!(FindingKind {
    Program = "program",
    Outage = "outage",
    Library = "library",
    JobSize = "job_size",
    /// Packets are lost all over the network.
    Network = "network",
    /// A host that runs no jobs, such as a head or storage server, loses packets.
    Server = "server",
    Limits = "limits",
    Config = "config",
});
