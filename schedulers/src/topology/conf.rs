//! Slurm's `topology.conf`, and what `scontrol show topology` prints.

use nodesleuth_proto::topology::{Switch, TopologyUnit};

use super::{Expander, TopologyError};
use crate::lines;

pub fn parse(text: &str) -> Result<Vec<Switch>, TopologyError> {
    let mut switches = Vec::new();
    let mut expander = Expander::default();
    let mut entry = String::new();
    for (line, number) in lines::split(text).chain([""]).zip(1..) {
        let line = line.split('#').next().unwrap_or(line).trim();
        entry.push_str(line.strip_suffix('\\').unwrap_or(line));
        if !line.ends_with('\\') {
            switches.extend(switch(&entry, &format!("line {number}"), &mut expander)?);
            entry.clear();
        }
    }
    Ok(switches)
}

/// The keys that name an entry, in lower case.
const NAME_KEYS: [(&str, TopologyUnit); 5] = [
    ("switchname", TopologyUnit::Switch),
    ("blockname", TopologyUnit::Block),
    ("aggregatedblock", TopologyUnit::Block),
    ("ringname", TopologyUnit::Ring),
    ("torusname", TopologyUnit::Torus),
];

fn switch(
    entry: &str,
    location: &str,
    expander: &mut Expander,
) -> Result<Option<Switch>, TopologyError> {
    let invalid = |problem: &str| TopologyError::Invalid {
        location: location.to_owned(),
        problem: problem.into(),
    };
    let (mut name, mut nodes, mut switches) = (None, None, None);
    let mut unit = TopologyUnit::Switch;
    let mut parts = entry.split('=').map(str::trim).peekable();
    let mut key = parts.next().unwrap_or("");
    while let Some(part) = parts.next() {
        // What stands between two equals signs is one key's value, then the next key.
        let (value, next) = match parts.peek() {
            Some(_) => part.rsplit_once(char::is_whitespace).unwrap_or(("", part)),
            None => (part, ""),
        };
        let value = Some(value.trim().trim_matches(['"', '\''])).filter(|&value| value != "(null)");
        match key.to_ascii_lowercase().as_str() {
            "nodes" => nodes = value,
            "switches" => switches = value,
            key => {
                if let Some((_, named_unit)) =
                    NAME_KEYS.iter().find(|(name_key, _)| *name_key == key)
                {
                    (name, unit) = (value, *named_unit);
                }
            }
        }
        key = next;
    }
    let name = match name {
        None if nodes.or(switches).is_none() => return Ok(None),
        None | Some("") => return Err(invalid(&format!("the {unit} has no name"))),
        Some(name) => name.to_owned(),
    };
    let switches = expander.expand(switches.unwrap_or(""), location)?;
    // `scontrol` also lists all the nodes below a switch of switches.
    let nodes = expander.expand(nodes.filter(|_| switches.is_empty()).unwrap_or(""), location)?;
    Ok(Some(Switch { name, nodes, switches, unit, cables: Vec::new() }))
}
