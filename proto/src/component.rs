//! The hardware that a verdict can name.

use serde::{Deserialize, Serialize};

use crate::topology::TopologyUnit;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Component {
    Node {
        node: String,
    },
    /// The cable of one interface or RDMA port, with its two ends.
    Link {
        node: String,
        device: String,
        /// The adapter's port, for an RDMA device.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        device_port: Option<u32>,
        /// The switch at the other end and its port, if the topology has the cable.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        switch: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        port: Option<u32>,
    },
    Adapter {
        node: String,
        device: String,
    },
    Gpu {
        node: String,
        /// The PCI address, if the kernel's log gave it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        device: Option<String>,
    },
    SwitchPort {
        switch: String,
        port: u32,
    },
    Switch {
        switch: String,
        #[serde(default, skip_serializing_if = "TopologyUnit::is_switch")]
        unit: TopologyUnit,
    },
    /// The route between two nodes, which are in alphabetical order.
    Path {
        nodes: [String; 2],
    },
}
