//! What `ibnetdiscover` prints, with or without `-p`.
//!
//! It knows cables and no levels, and a host's name only from its adapter's description.

mod cables;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use foldhash::HashMap;
use nodesleuth_proto::hostlist;
use nodesleuth_proto::topology::{HostCable, Switch, TopologyUnit};

use crate::lines;

/// How the second word of a description such as `cn01 mlx5_0` begins.
const DEVICES: [&str; 8] = ["hca", "mlx", "hfi", "qib", "mthca", "ib", "bnxt", "rocep"];

/// How the first word of an adapter's factory description begins, apart from part numbers.
const VENDOR_PREFIXES: [&str; 9] = [
    "mellanox",
    "nvidia",
    "connectx",
    "bluefield",
    "qlogic",
    "intel",
    "cornelis",
    "infiniband",
    "hfi1_",
];

/// A switch or an adapter.
struct Device<'a> {
    is_switch: bool,
    guid: &'a str,
    description: &'a str,
}

#[derive(Default)]
struct Cabling<'a> {
    description: &'a str,
    hosts: BTreeSet<String>,
    cables: BTreeSet<HostCable>,
    neighbours: BTreeSet<&'a str>,
}

pub fn recognises(line: &str) -> bool {
    line.starts_with("Switch") && device(line).is_some() || port_row(line).is_some()
}

/// Reads `"S-guid"[port] # "description"`, in a block's heading or one of its ports.
fn device(line: &str) -> Option<Device<'_>> {
    let (id, rest) = line.split_once('"')?.1.split_once('"')?;
    let description = rest.split_once('"').and_then(|(_, rest)| rest.rsplit_once('"'));
    let (kind, guid) = id
        .split_once('-')
        .filter(|_| is_name(id))
        .filter(|(kind, _)| matches!(*kind, "S" | "H"))?;
    Some(Device { is_switch: kind == "S", guid, description: description.unwrap_or_default().0 })
}

/// Reads `SW lid port 0xguid 4x NDR - CA lid port 0xguid ( 'one' - 'other' )`.
fn port_row(line: &str) -> Option<(Device<'_>, Device<'_>)> {
    let (ends, descriptions) = line.strip_prefix("SW ")?.split_once("( '")?;
    let (near, far) = descriptions.rsplit_once('\'')?.0.split_once("' - '")?;
    let mut guids = ends.split_whitespace().filter_map(|word| word.strip_prefix("0x"));
    Some((
        Device { is_switch: true, guid: guids.next()?, description: near },
        Device { is_switch: ends.contains("- SW "), guid: guids.next()?, description: far },
    ))
}

/// An adapter that does not say its host keeps its GUID, and a switch's own engine is no host.
fn host(adapter: &Device<'_>) -> Option<String> {
    let description = adapter.description.to_ascii_lowercase();
    let mut words = description.split([' ', '\t', ':', '/']).filter(|word| !word.is_empty());
    let name = words.next().filter(|name| !name.starts_with("localhost") && is_name(name));
    let is_device_next =
        words.next().is_some_and(|word| DEVICES.iter().any(|d| word.starts_with(d)));
    let name = name.filter(|name| is_device_next || !is_vendor_word(name));
    let name = name.map_or_else(|| format!("H-{}", adapter.guid), Into::into);
    (!description.contains("aggregation node")).then_some(name)
}

/// Whether `word` starts a factory description such as `mt4119 connectx5 mellanox technologies`.
fn is_vendor_word(word: &str) -> bool {
    word.strip_prefix("mt").is_some_and(|part_number| {
        part_number.len() >= 4 && part_number.bytes().all(|byte| byte.is_ascii_digit())
    }) || VENDOR_PREFIXES.iter().any(|prefix| word.starts_with(prefix))
}

fn is_name(word: &str) -> bool {
    !word.contains(['[', ',', ' ']) && hostlist::count(word) == Ok(1)
}

/// The name in `MF0;leaf-01:MQM9701/U1`, or a description that is one word.
fn given_name(description: &str) -> Option<&str> {
    let managed = description.split_once(';').and_then(|(_, rest)| rest.split(':').next());
    Some(managed.unwrap_or(description)).filter(|name| is_name(name))
}

pub fn parse(text: &str) -> Vec<Switch> {
    let fabric = cabling(text);
    let mut uses: HashMap<&str, usize> = HashMap::default();
    for name in fabric.values().filter_map(|switch| given_name(switch.description)) {
        *uses.entry(name).or_default() += 1;
    }
    let name = |guid: &str| match given_name(fabric[guid].description) {
        Some(name) if uses[name] == 1 => name.to_owned(),
        _ => format!("S-{guid}"),
    };
    let levels = levels(&fabric);
    // A spine with a management host on it is level with the leaves, but has more neighbours.
    let rank = |guid: &str| (levels.get(guid), fabric[guid].neighbours.len());
    let switches = fabric.iter().map(|(guid, switch)| {
        let below = switch.neighbours.iter().filter(|other| rank(other) < rank(guid));
        Switch {
            name: name(guid),
            nodes: switch.hosts.iter().cloned().collect(),
            switches: below.map(|other| name(other)).collect(),
            unit: TopologyUnit::Switch,
            cables: switch.cables.iter().cloned().collect(),
        }
    });
    switches.collect()
}

fn cabling(text: &str) -> BTreeMap<&str, Cabling<'_>> {
    let mut fabric: BTreeMap<&str, Cabling<'_>> = BTreeMap::new();
    let mut block = None;
    for line in lines::split(text).map(str::trim) {
        let cable = if line.starts_with('[') {
            block.and_then(device).zip(device(line))
        } else {
            if line.contains('"') && !line.starts_with('#') {
                block = Some(line).filter(|line| line.starts_with("Switch"));
            }
            port_row(line)
        };
        let Some((near, far)) = cable else { continue };
        let switch = fabric.entry(near.guid).or_default();
        switch.description = near.description;
        if far.is_switch {
            switch.neighbours.insert(far.guid);
            let other = fabric.entry(far.guid).or_default();
            other.description = far.description;
            other.neighbours.insert(near.guid);
        } else {
            switch.hosts.extend(host(&far));
            switch.cables.extend(cables::parse_cable(line, &far));
        }
    }
    fabric
}

/// How many cables each switch is from one that has hosts.
fn levels<'a>(fabric: &BTreeMap<&'a str, Cabling<'a>>) -> HashMap<&'a str, usize> {
    let leaves = fabric.iter().filter(|(_, switch)| !switch.hosts.is_empty());
    let mut queue: VecDeque<_> = leaves.map(|(&guid, _)| (guid, 0)).collect();
    let mut levels = HashMap::default();
    while let Some((guid, level)) = queue.pop_front() {
        if !levels.contains_key(guid) {
            levels.insert(guid, level);
            queue.extend(fabric[guid].neighbours.iter().map(|&other| (other, level + 1)));
        }
    }
    levels
}
