//! The names and member nodes of components.

use nodesleuth_proto::component::Component;
use nodesleuth_proto::history::NodeId;

use super::Inventory;
use crate::component::ComponentId;

impl Inventory {
    pub fn get_node_name(&self, node: NodeId) -> &str {
        self.history.node_name(node)
    }

    /// Sorted alphabetically, without duplicates.
    pub fn list_node_names(&self, nodes: impl IntoIterator<Item = NodeId>) -> Vec<&str> {
        let mut names: Vec<_> = nodes.into_iter().map(|node| self.get_node_name(node)).collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    pub fn list_owned_node_names(&self, nodes: impl IntoIterator<Item = NodeId>) -> Vec<String> {
        self.list_node_names(nodes).into_iter().map(str::to_owned).collect()
    }

    /// Sorted by node id. A confounder has none.
    pub fn list_members(&self, component: ComponentId) -> Vec<NodeId> {
        match component {
            ComponentId::Node(node) => vec![node],
            ComponentId::Pair(first, second) => vec![first, second],
            ComponentId::Switch(switch) => self.fabric.switches[switch].nodes.clone(),
            ComponentId::JobSize(_) | ComponentId::Library(_) => Vec::new(),
        }
    }

    /// A suspect's `name`. It also breaks ties, since ids depend on the order of arrival.
    pub fn format_component_name(&self, component: ComponentId) -> String {
        match component {
            ComponentId::Node(node) => self.get_node_name(node).to_owned(),
            ComponentId::Pair(first, second) => self.list_node_names([first, second]).join("~"),
            ComponentId::Switch(switch) => self.fabric.switches[switch].name.clone(),
            ComponentId::JobSize(min_node_count) => format!("jobs/{min_node_count}"),
            ComponentId::Library(library) => self.libraries[library].clone(),
        }
    }

    /// Panics unless `component` is hardware.
    pub fn describe_component(&self, component: ComponentId) -> Component {
        let get_name = |node| self.get_node_name(node).to_owned();
        match component {
            ComponentId::Node(node) => Component::Node { node: get_name(node) },
            ComponentId::Pair(first, second) => {
                let mut nodes = [first, second].map(get_name);
                nodes.sort();
                Component::Path { nodes }
            }
            ComponentId::Switch(index) => {
                let switch = &self.fabric.switches[index];
                Component::Switch { switch: switch.name.clone(), unit: switch.unit }
            }
            ComponentId::JobSize(_) | ComponentId::Library(_) => {
                unreachable!("{component:?} is a confounder, and never a suspect")
            }
        }
    }
}
