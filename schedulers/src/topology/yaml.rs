//! Slurm's `topology.yaml`, which may describe several topologies.

use nodesleuth_proto::topology::{Switch, TopologyUnit};
use serde::Deserialize;

use super::{Expander, TopologyError};

#[derive(Deserialize)]
struct Entry {
    #[serde(default)]
    cluster_default: bool,
    tree: Option<Parts>,
    block: Option<Parts>,
}

#[derive(Deserialize)]
struct Parts {
    #[serde(alias = "blocks")]
    switches: Vec<Part>,
}

#[derive(Deserialize)]
struct Part {
    #[serde(alias = "block")]
    switch: String,
    nodes: Option<String>,
    children: Option<String>,
}

pub fn recognises(line: &str) -> bool {
    line.trim_start_matches([' ', '\t', '-']).starts_with("topology:")
}

/// Prefers a tree, which follows the cables, to blocks, and then the cluster's default.
pub fn parse(text: &str) -> Result<Vec<Switch>, TopologyError> {
    let entries: Vec<Entry> = serde_yaml_ng::from_str(text).map_err(|error| {
        TopologyError::Invalid { location: "topology.yaml".into(), problem: error.to_string() }
    })?;
    let usable = entries.into_iter().filter(|entry| entry.tree.is_some() || entry.block.is_some());
    let chosen = usable.min_by_key(|entry| (entry.tree.is_none(), !entry.cluster_default));
    let has_tree = chosen.as_ref().is_some_and(|entry| entry.tree.is_some());
    let unit = if has_tree { TopologyUnit::Switch } else { TopologyUnit::Block };
    let parts = chosen.and_then(|entry| entry.tree.or(entry.block));
    let mut expander = Expander::default();
    let switches = parts.into_iter().flat_map(|parts| parts.switches).map(|part| {
        let location = format!("{unit} {}", part.switch);
        Ok(Switch {
            cables: Vec::new(),
            nodes: expander.expand(&part.nodes.unwrap_or_default(), &location)?,
            switches: expander.expand(&part.children.unwrap_or_default(), &location)?,
            name: part.switch,
            unit,
        })
    });
    switches.collect()
}
