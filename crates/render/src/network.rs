//! What to do about a network fault, whether TCP counters or a probe showed it.

use nodesleuth_proto::component::Component;
use nodesleuth_proto::evidence::Direction;
use nodesleuth_proto::verdict::Cause;

use crate::format::format_component_name;

pub fn render_remediation(component: &Component, cause: Cause, direction: Direction) -> String {
    let name = format_component_name(component);
    match (component, cause) {
        (_, Cause::Down) => format!("Check the power, console and link of {name}."),
        (Component::Path { .. }, _) => "Check the links, routes and filters that only this pair \
                                        uses, such as one member of a bonded uplink."
            .into(),
        (Component::Switch { .. }, Cause::Loss) => {
            format!("Read the error and discard counters on the uplinks of {name}.")
        }
        (Component::Switch { .. }, _) => {
            format!("Check the MTU, filters and error counters on the uplinks of {name}.")
        }
        (_, Cause::Firewall) => format!(
            "Compare the firewall rules or security group of {name} with a healthy node's: MPI \
             listens on arbitrary high ports."
        ),
        (_, Cause::Mtu) => format!(
            "Raise the MTU of the switch port or tunnel of {name} to that of its interface."
        ),
        (_, Cause::Link) => format!("Check the cable, VLAN and routes of {name} on that network."),
        _ if direction == Direction::Outbound => format!(
            "Drain {name}, read the input errors on its switch port, and swap its cable or \
             transceiver."
        ),
        _ => format!(
            "Drain {name}, read the errors and discards on its switch port, and swap its cable or \
             transceiver."
        ),
    }
}
