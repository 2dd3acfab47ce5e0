//! Finds the link, adapter or GPU that a node's evidence names.

use nodesleuth_proto::component::Component;
use nodesleuth_proto::evidence::health::{EventSummary, HealthEvidence};
use nodesleuth_proto::history::NodeId;
use nodesleuth_proto::report::{EventKind, KERNEL_LOG_SUBJECT, split_link_name};

use crate::inventory::Inventory;
use crate::inventory::graph::devices::{find_pci_address, is_gpu_error};

pub fn find_device(
    inventory: &Inventory,
    node: NodeId,
    evidence: &HealthEvidence,
) -> Option<Component> {
    use HealthEvidence::{LinkDown, LinkMtu, LinkSlow, NodeEvents, PcieDegraded, PortMissing};
    match evidence {
        LinkDown { link, .. } | LinkSlow { link, .. } | LinkMtu { link, .. } => {
            Some(inventory.describe_link(node, link))
        }
        PortMissing { link: name, .. } | PcieDegraded { device: name, .. } => {
            Some(inventory.describe_adapter(node, split_link_name(name).0))
        }
        NodeEvents(summary) => find_event_device(inventory, node, summary),
        _ => None,
    }
}

fn find_event_device(
    inventory: &Inventory,
    node: NodeId,
    summary: &EventSummary,
) -> Option<Component> {
    match (summary.subject.as_str(), summary.kind) {
        (subject, _) if is_gpu_error(subject, &summary.counter) => Some(Component::Gpu {
            node: inventory.get_node_name(node).to_owned(),
            device: summary.example.as_deref().and_then(find_pci_address).map(str::to_owned),
        }),
        ("" | KERNEL_LOG_SUBJECT, _) => None,
        (link, EventKind::Cable | EventKind::Flap) => Some(inventory.describe_link(node, link)),
        (name, EventKind::Fatal | EventKind::DeviceError) => {
            Some(inventory.describe_adapter(node, split_link_name(name).0))
        }
        _ => None,
    }
}
