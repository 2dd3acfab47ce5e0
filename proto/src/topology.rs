//! Which hosts hang on which switch.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text::{count, grouped};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Topology {
    pub switches: Vec<Switch>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Switch {
    pub name: String,
    /// Hosts cabled to this switch. A host with several adapters may hang on several.
    pub nodes: Vec<String>,
    /// The switches one level below this one.
    pub switches: Vec<String>,
    #[serde(default, skip_serializing_if = "TopologyUnit::is_switch")]
    pub unit: TopologyUnit,
    /// The cables to `nodes`, if the topology's format has them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cables: Vec<HostCable>,
}

/// The cable from one port of a switch to a host's adapter.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct HostCable {
    pub port: u32,
    pub node: String,
    /// The kernel's name for the adapter, if its description has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub device: Option<String>,
    pub device_port: u32,
}

/// What a topology calls a set of nodes that share a part of the network.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum TopologyUnit {
    #[default]
    Switch,
    Block,
    Ring,
    Torus,
}

impl TopologyUnit {
    pub fn is_switch(&self) -> bool {
        *self == Self::Switch
    }

    pub fn get_plural_noun(self) -> &'static str {
        match self {
            Self::Switch => "switches",
            Self::Block => "blocks",
            Self::Ring => "rings",
            Self::Torus => "tori",
        }
    }
}

impl fmt::Display for TopologyUnit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Switch => "switch",
            Self::Block => "block",
            Self::Ring => "ring",
            Self::Torus => "torus",
        })
    }
}

/// A topology lists too few of the cluster's nodes to be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error(
    "the topology matches only {} of {}: it lists {listed_example}, for example, and not \
     {unlisted_example}",
    grouped(*matched_count as u64),
    count(*node_count, "node")
)]
pub struct TopologyMismatch {
    pub matched_count: usize,
    /// The number of known compute nodes.
    pub node_count: usize,
    pub listed_example: String,
    pub unlisted_example: String,
}

impl TopologyMismatch {
    pub const REMEDIATION: &str = "Give a topology that lists the nodes by the scheduler's names. \
        For ibnetdiscover, rdma-ndd must put each host's name into its adapters' descriptions.";
}
