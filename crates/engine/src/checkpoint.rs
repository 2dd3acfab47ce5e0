//! The engine's state that derives from agents' reports, which are too many to store and replay.
//!
//! Jobs, notes, repairs, NAT gateways and the scheduler's node list are not in it, and are added
//! afterwards. It is a map with one entry for each detector. A field that is added anywhere in it
//! needs a default, or an older checkpoint fails to load.

use std::fmt;
use std::net::IpAddr;

use foldhash::HashMap;
use nodesleuth_proto::history::{History, NodeId, NodeTable};
use serde::de::{MapAccess, Visitor};
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Engine;
use crate::detectors::Detectors;
use crate::inventory::addresses::AddressMap;
use crate::inventory::graph::devices::NodeDevices;
use crate::inventory::{AgentState, Inventory};
use crate::trends::Trends;

// These keys are stored, and must never change.
const NODES_KEY: &str = "nodes";
const AGENTS_KEY: &str = "agents";
const ADDRESSES_KEY: &str = "directory";
const SOURCE_ADDRESSES_KEY: &str = "source_addresses";
const DEVICES_KEY: &str = "devices";
const TRENDS_KEY: &str = "trends";
const FIXED_KEY_COUNT: usize = 6;

#[derive(Default)]
pub struct EngineCheckpoint {
    nodes: NodeTable,
    agents: Vec<(NodeId, AgentState)>,
    addresses: AddressMap,
    source_addresses: HashMap<NodeId, IpAddr>,
    devices: HashMap<NodeId, NodeDevices>,
    trends: Trends,
    detectors: Detectors,
}

struct CheckpointWriter<'a>(&'a Engine);

impl Serialize for CheckpointWriter<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // Names every field, so that a new one is not omitted by mistake.
        let Engine { inventory, detectors, trends, outcomes: _, candidates: _ } = self.0;
        let nodes = 0..inventory.history.node_count() as NodeId;
        let agents: Vec<_> =
            nodes.filter_map(|node| Some((node, inventory.get_agent(node)?))).collect();
        let mut map = serializer.serialize_map(Some(FIXED_KEY_COUNT + detectors.iter().count()))?;
        map.serialize_entry(NODES_KEY, inventory.history.node_table())?;
        map.serialize_entry(AGENTS_KEY, &agents)?;
        map.serialize_entry(ADDRESSES_KEY, &inventory.addresses)?;
        map.serialize_entry(SOURCE_ADDRESSES_KEY, &inventory.reporters.source_addresses)?;
        map.serialize_entry(DEVICES_KEY, &inventory.graph.devices)?;
        map.serialize_entry(TRENDS_KEY, trends)?;
        detectors.serialize_entries(&mut map)?;
        map.end()
    }
}

impl<'de> Visitor<'de> for EngineCheckpoint {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an engine checkpoint")
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                NODES_KEY => self.nodes = map.next_value()?,
                AGENTS_KEY => self.agents = map.next_value()?,
                ADDRESSES_KEY => self.addresses = map.next_value()?,
                SOURCE_ADDRESSES_KEY => self.source_addresses = map.next_value()?,
                DEVICES_KEY => self.devices = map.next_value()?,
                TRENDS_KEY => self.trends = map.next_value()?,
                _ => self.detectors.deserialize_value(&key, &mut map)?,
            }
        }
        Ok(self)
    }
}

/// `#[serde(flatten)]` would buffer the detectors' state, which can be gigabytes.
impl<'de> Deserialize<'de> for EngineCheckpoint {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl Engine {
    /// Is read back as an [`EngineCheckpoint`].
    pub fn get_checkpoint(&self) -> impl Serialize {
        CheckpointWriter(self)
    }

    pub fn from_checkpoint(checkpoint: EngineCheckpoint) -> Self {
        let EngineCheckpoint {
            nodes,
            agents,
            addresses,
            source_addresses,
            devices,
            trends,
            detectors,
        } = checkpoint;
        let mut inventory = Inventory::new(History::with_nodes(nodes));
        inventory.addresses = addresses;
        inventory.reporters.source_addresses = source_addresses;
        inventory.graph.devices = devices;
        agents.into_iter().for_each(|(node, agent)| inventory.restore_agent(node, agent));
        Self { inventory, trends, detectors, ..Self::default() }
    }
}
