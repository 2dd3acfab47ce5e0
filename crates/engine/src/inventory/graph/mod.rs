//! The component graph. Agents report a node's `devices`, and the topology gives the `cables`.
//!
//! ```text
//! GPU - node - adapter - link - switch port - switch
//! ```
//!
//! A link without a known adapter is adjacent to its node. `fabric` has the tree of switches.

mod cables;
pub mod devices;

use std::collections::BTreeSet;
use std::sync::LazyLock;

use foldhash::HashMap;
use nodesleuth_proto::component::Component;
use nodesleuth_proto::history::NodeId;
use nodesleuth_proto::report::{Report, split_link_name};
use nodesleuth_proto::topology::TopologyUnit;

use self::cables::Cable;
pub use self::cables::Cables;
use self::devices::NodeDevices;
use super::Inventory;

static NO_DEVICES: LazyLock<NodeDevices> = LazyLock::new(NodeDevices::default);

#[derive(Default)]
pub struct ComponentGraph {
    /// It is stored in checkpoints.
    pub devices: HashMap<NodeId, NodeDevices>,
    /// Empty while the topology does not match the cluster.
    pub cables: Cables,
}

impl ComponentGraph {
    pub fn ingest_report(&mut self, node: NodeId, report: &Report) {
        if !report.interfaces.is_empty()
            || report.identity.is_some()
            || report.facts.is_some()
            || !report.events.is_empty()
        {
            self.devices.entry(node).or_default().ingest_report(report);
        }
    }

    pub fn get_devices(&self, node: NodeId) -> &NodeDevices {
        self.devices.get(&node).unwrap_or(&NO_DEVICES)
    }

    /// The cable of an interface or RDMA port. It is `None` if several fit, as after a recabling.
    pub fn find_link_cable(&self, node: NodeId, link_name: &str) -> Option<&Cable> {
        let port_name = self.get_devices(node).get_port_name(link_name);
        let cables = self.cables.iter_node_cables(node);
        get_only_item(
            cables.filter(|cable| self.find_cable_link(cable).as_deref() == Some(port_name)),
        )
    }

    /// The name of the RDMA port at the node's end. A cable without a device name belongs to the
    /// node's only RDMA port with that number.
    fn find_cable_link(&self, cable: &Cable) -> Option<String> {
        if let Some(device) = &cable.device {
            return Some(format!("{device}/{}", cable.device_port));
        }
        let ports = self.get_devices(cable.node).iter_rdma_ports();
        get_only_item(ports.filter(|name| split_link_name(name).1 == Some(cable.device_port)))
            .map(str::to_owned)
    }

    /// The links that the agent or the topology knows, sorted.
    fn list_link_names(&self, node: NodeId) -> BTreeSet<String> {
        let cabled =
            self.cables.iter_node_cables(node).filter_map(|cable| self.find_cable_link(cable));
        self.get_devices(node)
            .links
            .iter()
            .map(|link| link.name.to_string())
            .chain(cabled)
            .collect()
    }

    fn find_link_adapter<'a>(&'a self, node: NodeId, link_name: &'a str) -> Option<&'a str> {
        let devices = self.get_devices(node);
        let (device, port) = split_link_name(devices.get_port_name(link_name));
        (port.is_some() || devices.adapters.iter().any(|adapter| **adapter == *device))
            .then_some(device)
    }
}

fn get_only_item<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}

/// The inverse of [`split_link_name`].
pub fn join_link_name(device: &str, device_port: Option<u32>) -> String {
    device_port.map_or_else(|| device.to_owned(), |port| format!("{device}/{port}"))
}

impl Inventory {
    /// `name` is an interface, or an RDMA device and port as in `mlx5_0/1`.
    pub fn describe_link(&self, node: NodeId, name: &str) -> Component {
        let (device, device_port) = split_link_name(name);
        let (switch, port) = (self.graph.find_link_cable(node, name))
            .map(|cable| (cable.switch.clone(), cable.port))
            .unzip();
        let (node, device) = (self.get_node_name(node).to_owned(), device.to_owned());
        Component::Link { node, device, device_port, switch, port }
    }

    pub fn describe_adapter(&self, node: NodeId, device: &str) -> Component {
        Component::Adapter { node: self.get_node_name(node).to_owned(), device: device.to_owned() }
    }

    /// Returns `None` if the node or the switch port of `component` is unknown.
    pub fn list_adjacent_components(&self, component: &Component) -> Option<Vec<Component>> {
        let (graph, history) = (&self.graph, &self.history);
        let describe_node = |node| Component::Node { node: self.get_node_name(node).to_owned() };
        let describe_port = |cable: &Cable| Component::SwitchPort {
            switch: cable.switch.clone(),
            port: cable.port,
        };
        let list_links = |node, is_selected: &dyn Fn(&str) -> bool| -> Vec<_> {
            let names = graph.list_link_names(node).into_iter().filter(|name| is_selected(name));
            names.map(|name| self.describe_link(node, &name)).collect()
        };
        Some(match component {
            Component::Node { node } => {
                let node = history.find_node(node)?;
                let (devices, link_names) = (graph.get_devices(node), graph.list_link_names(node));
                let adapters: BTreeSet<_> = (devices.adapters.iter().map(|adapter| &**adapter))
                    .chain(link_names.iter().filter_map(|name| graph.find_link_adapter(node, name)))
                    .collect();
                let gpus = devices.gpus.iter().map(|address| Component::Gpu {
                    node: self.get_node_name(node).to_owned(),
                    device: Some(address.to_string()),
                });
                (adapters.into_iter().map(|device| self.describe_adapter(node, device)))
                    .chain(list_links(node, &|name| graph.find_link_adapter(node, name).is_none()))
                    .chain(gpus)
                    .collect()
            }
            Component::Gpu { node, .. } => vec![describe_node(history.find_node(node)?)],
            Component::Adapter { node, device } => {
                let node = history.find_node(node)?;
                let links =
                    list_links(node, &|name| graph.find_link_adapter(node, name) == Some(device));
                [describe_node(node)].into_iter().chain(links).collect()
            }
            Component::Link { node, device, device_port, .. } => {
                let (node, name) = (history.find_node(node)?, join_link_name(device, *device_port));
                let parent = (graph.find_link_adapter(node, &name)).map_or_else(
                    || describe_node(node),
                    |device| self.describe_adapter(node, device),
                );
                [parent]
                    .into_iter()
                    .chain(graph.find_link_cable(node, &name).map(describe_port))
                    .collect()
            }
            Component::SwitchPort { switch, port } => {
                let cable = graph.cables.find_port_cable(switch, *port)?;
                let mut adjacent = list_links(cable.node, &|name| {
                    graph
                        .find_link_cable(cable.node, name)
                        .is_some_and(|found| std::ptr::eq(found, cable))
                });
                adjacent
                    .push(Component::Switch { switch: switch.clone(), unit: TopologyUnit::Switch });
                adjacent
            }
            Component::Switch { switch, .. } => {
                graph.cables.iter_switch_cables(switch).map(describe_port).collect()
            }
            Component::Path { nodes } => nodes
                .iter()
                .map(|node| history.find_node(node).map(describe_node))
                .collect::<Option<_>>()?,
        })
    }
}
