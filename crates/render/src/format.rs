//! Numbers and names within a sentence.

use nodesleuth_proto::component::Component;
use nodesleuth_proto::hostlist;
use nodesleuth_proto::verdict::Tally;

/// With enough decimals to show a small share, as in `0.03%`.
pub fn format_percent(share: f64) -> String {
    let decimals = usize::from(share < 0.1) + usize::from(share > 0.0 && share < 0.001);
    format!("{:.decimals$}%", share * 100.0)
}

/// As in `3 of 20`.
pub fn format_tally(tally: Tally) -> String {
    format!("{} of {}", tally.failed, tally.jobs)
}

pub fn format_hostlist(nodes: &[String]) -> String {
    hostlist::collapse(nodes.iter().map(String::as_str))
}

/// Returns ` of USER`, or an empty string if the history does not name the user.
pub fn format_owner(user: &str) -> String {
    if user.is_empty() { String::new() } else { format!(" of {user}") }
}

/// The node, the switch, or both ends of a path.
pub fn format_component_name(component: &Component) -> String {
    match component {
        Component::Node { node }
        | Component::Link { node, .. }
        | Component::Adapter { node, .. }
        | Component::Gpu { node, .. } => node.clone(),
        Component::Switch { switch, .. } | Component::SwitchPort { switch, .. } => switch.clone(),
        Component::Path { nodes } => nodes.join(" and "),
    }
}
