//! Explaining away: which paths a fault accounts for, and which other signals it replaces.

use nodesleuth_proto::evidence::Direction;
use nodesleuth_proto::history::NodeId;
use nodesleuth_proto::verdict::Cause;

use crate::component::ComponentId;
use crate::inventory::Inventory;
use crate::signal::FaultSignal;

/// Whether `node` is the node `component`, or is below the switch `component`.
pub fn contains_node(inventory: &Inventory, component: ComponentId, node: NodeId) -> bool {
    match component {
        ComponentId::Switch(switch) => inventory.fabric.contains_node(switch, node),
        _ => component == ComponentId::Node(node),
    }
}

/// Returns `None` unless the path crosses `component`, so that its fault can explain loss on the
/// path. On a pair, inbound is towards its first node.
pub fn find_crossing_direction(
    inventory: &Inventory,
    component: ComponentId,
    (sender, receiver): (NodeId, NodeId),
) -> Option<Direction> {
    let inner = match component {
        ComponentId::Pair(..) if component != ComponentId::from_pair(sender, receiver) => {
            return None;
        }
        ComponentId::Pair(first, _) => ComponentId::Node(first),
        _ => component,
    };
    match [sender, receiver].map(|node| contains_node(inventory, inner, node)) {
        [false, true] => Some(Direction::Inbound),
        [true, false] => Some(Direction::Outbound),
        _ => None,
    }
}

/// The nodes and switches that a path crosses: both ends, and the switches above exactly one end.
pub fn iter_crossed_components(
    inventory: &Inventory,
    path @ (sender, receiver): (NodeId, NodeId),
) -> impl Iterator<Item = ComponentId> {
    let components = [sender, receiver].into_iter().flat_map(|node| {
        let switches = inventory.fabric.get_ancestors(node).iter().copied();
        switches.map(ComponentId::Switch).chain([ComponentId::Node(node)])
    });
    components
        .filter(move |&component| find_crossing_direction(inventory, component, path).is_some())
}

/// Retransmits cannot distinguish a firewall from a small MTU, or a pair from one of its ends. So a
/// fault that an active test has located replaces the `earlier_signals` that it explains.
pub fn absorb_explained_signals(signal: &mut FaultSignal, earlier_signals: &mut Vec<FaultSignal>) {
    let Some(located_at) = signal.located_at else { return };
    let (component, group) = (signal.component, signal.correlation_group);
    let is_explained = |other: &mut FaultSignal| {
        other.correlation_group == group
            && match (other.component, component) {
                (ComponentId::Node(node), ComponentId::Pair(first, second))
                | (ComponentId::Pair(first, second), ComponentId::Node(node)) => {
                    (node == first || node == second) && other.since <= located_at
                }
                (other_component, _) => other_component == component,
            }
    };
    for other in
        earlier_signals.extract_if(.., is_explained).filter(|other| other.component == component)
    {
        // Counters date loss that jobs survive. Other faults began after the last successful job.
        if signal.cause == Cause::Loss {
            signal.since = signal.since.min(other.since);
            signal.device = signal.device.take().or(other.device);
        }
        signal.log_likelihood_ratio.0 =
            signal.log_likelihood_ratio.0.max(other.log_likelihood_ratio.0);
        signal.evidence.extend(other.evidence);
    }
}
