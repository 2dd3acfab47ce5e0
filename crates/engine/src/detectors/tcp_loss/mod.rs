//! Locates packet loss from what each node retransmits to each peer.
//!
//! Each `flow` is segmented into intervals. The flows through a component (its `cut`) are grouped
//! into `windows` by job, and the `scorer` compares each window with its `controls` and with the
//! `program`'s earlier jobs, for the candidates that pass the `screen`. `recurrence` scores
//! intermittent faults. `locate` selects the faults that explain the lossy flows, `signals` applies
//! the guards, and `patterns` and `firewall` report the remaining loss.

mod background;
mod controls;
mod counts;
mod cut;
mod firewall;
mod flow;
pub mod inspect;
mod interface;
mod locate;
mod observation;
mod patterns;
mod program;
mod recurrence;
mod scorer;
mod screen;
mod signals;
#[cfg(test)]
mod tests;
mod windows;

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use nodesleuth_proto::evidence::{Evidence, Pattern};
use nodesleuth_proto::history::NodeId;
use nodesleuth_proto::report::{PeerTraffic, Report};
use nodesleuth_proto::{Time, TimeMap};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use self::background::BackgroundLoss;
use self::counts::FlowCounts;
use self::flow::{Flow, FlowInterval};
use self::inspect::Path;
use crate::detectors::Detector;
use crate::inventory::Inventory;
use crate::inventory::addresses::NetworkAddress;
use crate::params::tcp_loss::TCP_LOSS;
use crate::signal::DetectorOutput;

/// A sender and a receiver.
type Endpoints = (NodeId, NodeId);
/// A sender and the address that it sends to.
type FlowKey = (NodeId, IpAddr);

#[derive(Default, Serialize, Deserialize)]
pub struct TcpLossDetector {
    #[serde(rename = "sent")]
    flows_by_sender: HashMap<NodeId, HashMap<IpAddr, Flow>>,
    /// Each with the end time of its flow.
    #[serde(rename = "senders")]
    senders_by_address: HashMap<IpAddr, HashMap<NodeId, Time>>,
    /// The flows that were lossy when last used.
    #[serde(rename = "lossy")]
    lossy_flows: BTreeSet<FlowKey>,
    /// The flows with any lossy interval. One from an older checkpoint joins at its next report.
    #[serde(default)]
    flows_with_loss: BTreeSet<FlowKey>,
    background: BackgroundLoss,
    /// As of the last assessment, the highest loss rate first.
    #[serde(skip)]
    lossy_paths: Mutex<Arc<[Path]>>,
    /// With the version of the fabric whose switches it names.
    #[serde(skip)]
    cached_output: Mutex<Option<(u64, DetectorOutput)>>,
}

impl Detector for TcpLossDetector {
    fn ingest_report(&mut self, inventory: &mut Inventory, node: NodeId, report: &Report) {
        if report.peers.is_empty() {
            return;
        }
        self.background.add_report(report.to, report.peers.iter().map(FlowCounts::from));
        self.evict_oldest_flows(node, report);
        let flows = self.flows_by_sender.entry(node).or_default();
        let devices = inventory.graph.get_devices(node);
        let links: Vec<_> = report.interfaces.iter().map(|name| devices.find_link(name)).collect();
        for peer in &report.peers {
            let address = peer.address.to_canonical();
            let flow = flows.entry(address).or_default();
            let (was_lossy, had_loss) = (flow.is_lossy(), flow.has_lossy_interval());
            let start = report.from.min(report.to);
            let link = links.get(usize::from(peer.interface)).copied().flatten();
            flow.add_interval(FlowInterval { start, end: report.to, counts: peer.into(), link });
            self.senders_by_address.entry(address).or_default().insert(node, flow.get_end_time());
            let key = (node, address);
            update_membership(&mut self.lossy_flows, key, was_lossy, flow.is_lossy());
            update_membership(&mut self.flows_with_loss, key, had_loss, flow.has_lossy_interval());
        }
    }

    fn detect_faults(&self, inventory: &Inventory) -> DetectorOutput {
        let mut cached = self.cached_output.lock();
        cached.take_if(|(fabric_version, _)| *fabric_version != inventory.fabric_version);
        cached
            .get_or_insert_with(|| (inventory.fabric_version, self.compute_output(inventory)))
            .1
            .clone()
    }

    fn remap_times(&mut self, map_time: TimeMap<'_>) {
        let flows = self.flows_by_sender.values_mut().flat_map(HashMap::values_mut);
        for interval in flows.flat_map(|flow| &mut flow.intervals) {
            (interval.start, interval.end) = (map_time(interval.start), map_time(interval.end));
        }
        for end_time in self.senders_by_address.values_mut().flat_map(HashMap::values_mut) {
            *end_time = map_time(*end_time);
        }
        self.background.remap_times(map_time);
        self.invalidate_output();
    }

    fn remove_nodes(&mut self, inventory: &Inventory, nodes: &HashSet<NodeId>) {
        let mut keys = Vec::new();
        for &node in nodes {
            let addresses = self.flows_by_sender.get(&node).into_iter().flat_map(HashMap::keys);
            keys.extend(addresses.map(|&address| (node, address)));
            for address in inventory.addresses.iter_held_addresses(node) {
                let senders = self.senders_by_address.get(&address).into_iter();
                keys.extend(senders.flat_map(HashMap::keys).map(|&sender| (sender, address)));
            }
        }
        keys.into_iter().for_each(|key| self.remove_flow(key));
        self.flows_by_sender.retain(|node, _| !nodes.contains(node));
        self.invalidate_output();
    }

    fn list_observations(
        &self,
        inventory: &Inventory,
        node: NodeId,
        during: Option<RangeInclusive<Time>>,
    ) -> Vec<Evidence> {
        self.summarize_traffic(inventory, node, &during.unwrap_or(Time::MIN..=Time::MAX))
    }
}

impl TcpLossDetector {
    /// Makes the next assessment score the flows again.
    pub fn invalidate_output(&mut self) {
        *self.cached_output.get_mut() = None;
    }

    fn compute_output(&self, inventory: &Inventory) -> DetectorOutput {
        let located = locate::locate_faults(self, inventory);
        let mut patterns = patterns::find_patterns(self, inventory, &located.unexplained);
        let blocked = &located.blocked_jobs;
        let mut explained_jobs = Vec::new();
        // These jobs share their first node, so their failures would accuse it.
        if blocked.jobs.len() >= TCP_LOSS.min_blocked_jobs {
            patterns.push(blocked.build_pattern(inventory));
            explained_jobs.clone_from(&blocked.jobs);
        }
        let build_signal = |fault| signals::build_signal(self, inventory, fault, blocked);
        DetectorOutput {
            signals: located.faults.iter().map(build_signal).collect(),
            patterns: patterns.into_iter().map(Pattern::TcpLoss).collect(),
            explained_jobs,
            ..DetectorOutput::default()
        }
    }

    /// Evicts in batches, when the new flows of `report` would exceed the node's capacity.
    fn evict_oldest_flows(&mut self, node: NodeId, report: &Report) {
        let max_lossy = TCP_LOSS.max_flows_per_sender;
        let max_clean = (TCP_LOSS.max_clean_flows / self.flows_by_sender.len().max(1))
            .clamp(TCP_LOSS.min_clean_flows_per_sender, max_lossy);
        let capacity = if max_clean == max_lossy { 3 * max_lossy } else { max_clean * 7 / 4 };
        let Some(flows) = self.flows_by_sender.get(&node) else { return };
        let is_new = |peer: &&PeerTraffic| !flows.contains_key(&peer.address.to_canonical());
        if flows.len() + report.peers.len() <= capacity
            || flows.len() + report.peers.iter().filter(is_new).count() <= capacity
        {
            return;
        }
        let mut by_end_time: Vec<_> = (flows.iter())
            .map(|(&address, flow)| (flow.get_end_time(), address, flow.is_lossy()))
            .collect();
        by_end_time.sort_unstable();
        let mut free_slots = [max_clean, max_lossy];
        for (_, address, is_lossy) in by_end_time.into_iter().rev() {
            match &mut free_slots[usize::from(is_lossy)] {
                0 => self.remove_flow((node, address)),
                slot_count => *slot_count -= 1,
            }
        }
        // Rebuilding drops the tombstones, which would make the hash table grow.
        let flows = self.flows_by_sender.entry(node).or_default();
        *flows = std::mem::take(flows).into_iter().collect();
    }

    fn remove_flow(&mut self, key @ (sender, address): FlowKey) {
        self.flows_by_sender.entry(sender).or_default().remove(&address);
        self.lossy_flows.remove(&key);
        self.flows_with_loss.remove(&key);
        let senders = self.senders_by_address.entry(address).or_default();
        senders.remove(&sender);
        if senders.is_empty() {
            self.senders_by_address.remove(&address);
        }
    }

    fn get_flow(&self, (sender, address): FlowKey) -> &Flow {
        &self.flows_by_sender[&sender][&address]
    }

    /// The node's flows to other compute nodes that ended at or after `since`.
    fn iter_outbound_flows<'a>(
        &'a self,
        inventory: &'a Inventory,
        node: NodeId,
        since: Time,
    ) -> impl Iterator<Item = (Endpoints, &'a Flow)> {
        let flows = self.flows_by_sender.get(&node).into_iter().flatten();
        (flows.filter(move |(_, flow)| flow.get_end_time() >= since)).filter_map(
            move |(&address, flow)| Some((resolve_endpoints(inventory, (node, address))?, flow)),
        )
    }

    /// Other compute nodes' flows to the node that ended at or after `since`.
    fn iter_inbound_flows<'a>(
        &'a self,
        inventory: &'a Inventory,
        node: NodeId,
        since: Time,
    ) -> impl Iterator<Item = (Endpoints, &'a Flow)> {
        inventory.addresses.iter_held_addresses(node).flat_map(move |address| {
            let senders = self.senders_by_address.get(&address).into_iter().flatten();
            let senders = senders.filter(move |&(&sender, &end_time)| {
                end_time >= since && sender != node && inventory.is_compute_node(sender)
            });
            senders.map(move |(&sender, _)| ((sender, node), self.get_flow((sender, address))))
        })
    }

    fn iter_node_flows<'a>(
        &'a self,
        inventory: &'a Inventory,
        node: NodeId,
        since: Time,
    ) -> impl Iterator<Item = (Endpoints, &'a Flow)> {
        let outbound = self.iter_outbound_flows(inventory, node, since);
        outbound.chain(self.iter_inbound_flows(inventory, node, since))
    }

    /// The flows in both directions, one for each address.
    fn iter_pair_flows<'a>(
        &'a self,
        inventory: &'a Inventory,
        (first, second): Endpoints,
    ) -> impl Iterator<Item = (Endpoints, &'a Flow)> {
        [(first, second), (second, first)].into_iter().flat_map(move |(sender, receiver)| {
            inventory.addresses.iter_held_addresses(receiver).filter_map(move |address| {
                Some(((sender, receiver), self.flows_by_sender.get(&sender)?.get(&address)?))
            })
        })
    }
}

fn update_membership(set: &mut BTreeSet<FlowKey>, key: FlowKey, was_member: bool, is_member: bool) {
    match (was_member, is_member) {
        (_, true) => set.insert(key),
        (true, false) => set.remove(&key),
        (false, false) => false,
    };
}

fn find_compute_node(inventory: &Inventory, address: IpAddr) -> Option<NodeId> {
    let owner = inventory.addresses.get_holder(NetworkAddress::Ip(address));
    owner.filter(|&node| inventory.is_compute_node(node))
}

/// `None` unless the flow connects two different compute nodes.
fn resolve_endpoints(inventory: &Inventory, (sender, address): FlowKey) -> Option<Endpoints> {
    let receiver = find_compute_node(inventory, address)?;
    (sender != receiver && inventory.is_compute_node(sender)).then_some((sender, receiver))
}
