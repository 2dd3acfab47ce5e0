//! Maps the addresses and LIDs that agents report to nodes, each for a span of time.

use std::collections::BTreeSet;
use std::net::IpAddr;

use foldhash::{HashMap, HashSet};
use nodesleuth_proto::history::NodeId;
use nodesleuth_proto::report::{Identity, Report};
use nodesleuth_proto::{Time, TimeMap};
use serde::{Deserialize, Serialize};

use super::leases::{HANDOVER_SECONDS, Holder, Lease, NodeLeases, select_holder};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum NetworkAddress {
    #[serde(rename = "Address")]
    Ip(IpAddr),
    Lid(u32),
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct AddressMap {
    /// The time and the addresses of each node's newest identity.
    claims: HashMap<NodeId, (Time, Vec<NetworkAddress>)>,
    /// The inverse of `claims`. It includes nodes that have stopped reporting.
    #[serde(rename = "owners")]
    claimants: HashMap<NetworkAddress, BTreeSet<NodeId>>,
    /// The addresses with several claimants.
    shared: BTreeSet<NetworkAddress>,
    /// The nodes that no longer claim an address, but have an expired lease on it.
    former_claimants: HashMap<NetworkAddress, BTreeSet<NodeId>>,
    /// A cache of the addresses with one claimant and no former one, which are nearly all.
    #[serde(skip)]
    sole_holders: HashMap<NetworkAddress, NodeId>,
    leases: HashMap<NodeId, NodeLeases>,
    /// When a node last took over an address from one that has since been removed.
    inherited_at: HashMap<NodeId, Time>,
    /// The end of the newest report of any node with an identity.
    latest_report_at: Time,
    /// When a node last claimed an address that another node had a lease on.
    last_contested_at: Option<Time>,
}

impl AddressMap {
    /// Returns whether a lookup for a past time may now have a different result.
    pub fn ingest_report(&mut self, node: NodeId, report: &Report) -> bool {
        let claim = self.claims.get(&node);
        let is_newest = claim.is_none_or(|&(claimed_at, _)| report.to >= claimed_at);
        let new_addresses = report.identity.as_ref().filter(|_| is_newest).map(list_addresses);
        let Some(addresses) = new_addresses.as_ref().or(claim.map(|(_, addresses)| addresses))
        else {
            return false;
        };
        let leases = self.leases.entry(node).or_default();
        // A handover is confirmed or refuted by the reports that follow the claim.
        let may_settle_handover = self
            .last_contested_at
            .is_some_and(|at| leases.get_last_report_time() <= at + HANDOVER_SECONDS);
        let has_changed = claim.is_none_or(|(_, claimed)| claimed != addresses);
        let has_resumed = leases.record_report(report, addresses, has_changed);
        self.latest_report_at = self.latest_report_at.max(report.to);
        if has_changed || has_resumed {
            let addresses = addresses.clone();
            self.update_indexes(node, &addresses, report.to);
        }
        if let Some(addresses) = new_addresses {
            self.claims.insert(node, (report.to, addresses));
        }
        has_changed || has_resumed || may_settle_handover
    }

    /// Indexes `node` under `addresses` in place of its stored claim, and drops its oldest leases.
    fn update_indexes(&mut self, node: NodeId, addresses: &[NetworkAddress], at: Time) {
        self.remove_from_indexes(node);
        let leases = self.leases.entry(node).or_default();
        leases.drop_oldest_expired();
        for address in leases.iter_addresses().filter(|address| !addresses.contains(address)) {
            self.former_claimants.entry(address).or_default().insert(node);
            self.sole_holders.remove(&address);
        }
        for &address in addresses {
            let claimants = self.claimants.entry(address).or_default();
            claimants.insert(node);
            self.shared.extend((claimants.len() > 1).then_some(address));
            if claimants.len() > 1 || self.former_claimants.contains_key(&address) {
                self.last_contested_at = self.last_contested_at.max(Some(at));
                self.sole_holders.remove(&address);
            } else {
                self.sole_holders.insert(address, node);
            }
        }
    }

    fn remove_from_indexes(&mut self, node: NodeId) {
        for address in self.leases.get(&node).into_iter().flat_map(NodeLeases::iter_addresses) {
            self.sole_holders.remove(&address);
            for index in [&mut self.claimants, &mut self.former_claimants] {
                if index.get_mut(&address).is_some_and(|nodes| {
                    nodes.remove(&node);
                    nodes.is_empty()
                }) {
                    index.remove(&address);
                }
            }
            if self.claimants.get(&address).is_none_or(|nodes| nodes.len() < 2) {
                self.shared.remove(&address);
            }
        }
    }

    /// Fills the cache, and derives the node's leases from its claim if a checkpoint of release
    /// 0.1.0 has none.
    pub fn restore_leases(&mut self, node: NodeId, last_report_at: Time) {
        let Some((claimed_at, addresses)) = self.claims.get(&node) else { return };
        self.latest_report_at = self.latest_report_at.max(last_report_at);
        for address in addresses {
            if !self.shared.contains(address) && !self.former_claimants.contains_key(address) {
                self.sole_holders.insert(*address, node);
            }
        }
        // That release kept only the time of the newest identity, by which the node had the address.
        let starts = addresses.iter().map(|address| {
            (*address, if self.shared.contains(address) { *claimed_at } else { Time::MIN })
        });
        self.leases.entry(node).or_insert_with(|| NodeLeases::new(starts, last_report_at));
    }

    pub fn remap_times(&mut self, map_time: TimeMap<'_>) {
        self.leases.values_mut().for_each(|leases| leases.remap_times(map_time));
        (self.claims.values_mut().map(|(claimed_at, _)| claimed_at))
            .chain(self.inherited_at.values_mut())
            .chain(&mut self.last_contested_at)
            .chain([&mut self.latest_report_at])
            .for_each(|time| *time = map_time(*time));
    }

    pub fn remove_nodes(&mut self, nodes: &HashSet<NodeId>) {
        let removed_leases = nodes.iter().filter_map(|node| self.leases.get(node));
        let addresses: HashSet<_> = removed_leases.flat_map(NodeLeases::iter_addresses).collect();
        let successors: Vec<_> = (addresses.into_iter())
            .filter_map(|address| self.get_holder(address))
            .map(|node| (node, self.get_handover_time(node)))
            .collect();
        self.inherited_at.extend(successors);
        for node in nodes {
            self.remove_from_indexes(*node);
            self.inherited_at.remove(node);
            self.claims.remove(node);
            self.leases.remove(node);
        }
    }

    /// The addresses that currently stand for this node alone.
    pub fn iter_held_addresses(&self, node: NodeId) -> impl Iterator<Item = IpAddr> {
        let claimed = self.claims.get(&node).into_iter().flat_map(|(_, addresses)| addresses);
        claimed.filter_map(move |&address| match address {
            NetworkAddress::Ip(ip) if self.get_holder(address) == Some(node) => Some(ip),
            _ => None,
        })
    }

    /// Traffic to the node's IP addresses from before this time may have gone to another host. It
    /// is shortly before the node's first claim, or when it last took over another node's address.
    pub fn get_handover_time(&self, node: NodeId) -> Time {
        let claimed = self.claims.get(&node).into_iter().flat_map(|(_, addresses)| addresses);
        let contested = claimed.filter(|address| {
            matches!(address, NetworkAddress::Ip(_))
                && (self.shared.contains(address) || self.former_claimants.contains_key(address))
        });
        let holders = contested.filter_map(|&address| self.find_holder(address, Time::MAX));
        // Agents do not start together, so peers may report on a node just before its own agent.
        let first_claim = self.leases.get(&node).and_then(NodeLeases::get_first_start);
        (holders.filter(|holder| holder.node == node).map(|holder| holder.since))
            .chain(first_claim.map(|start| start.saturating_sub(HANDOVER_SECONDS)))
            .chain(self.inherited_at.get(&node).copied())
            .fold(Time::MIN, Time::max)
    }

    /// In ascending order, each with all its claimants, whether or not they still report.
    pub fn iter_shared_addresses(&self) -> impl Iterator<Item = (IpAddr, &BTreeSet<NodeId>)> {
        self.shared.iter().filter_map(|address| match address {
            NetworkAddress::Ip(ip) => Some((*ip, self.claimants.get(address)?)),
            NetworkAddress::Lid(_) => None,
        })
    }

    /// The nodes whose newest identity has `address`, whether or not they still report.
    pub fn iter_claimants(&self, address: NetworkAddress) -> impl Iterator<Item = NodeId> {
        self.claimants.get(&address).into_iter().flatten().copied()
    }

    /// The current holder. See [`Self::find_holder`].
    pub fn get_holder(&self, address: NetworkAddress) -> Option<NodeId> {
        if let Some(&node) = self.sole_holders.get(&address) {
            return Some(node);
        }
        let claimants = self.claimants.get(&address)?;
        if claimants.len() == 1 && !self.former_claimants.contains_key(&address) {
            return claimants.first().copied();
        }
        self.find_holder(address, Time::MAX).map(|holder| holder.node)
    }

    /// The only node that held `address` at time `at`, where `Time::MAX` is the present. An address
    /// that several live nodes hold, such as a container bridge's, has none.
    pub fn find_holder(&self, address: NetworkAddress, at: Time) -> Option<Holder> {
        select_holder(|| self.iter_leases(address), at, self.latest_report_at)
    }

    /// Every node's current and expired leases on `address`.
    pub(super) fn iter_leases(&self, address: NetworkAddress) -> impl Iterator<Item = Lease> {
        let former_claimants = self.former_claimants.get(&address).into_iter().flatten().copied();
        self.iter_claimants(address).chain(former_claimants).flat_map(move |node| {
            let leases = self.leases.get(&node).into_iter();
            leases.flat_map(move |leases| leases.iter_leases(node, address))
        })
    }
}

/// Sorted, without duplicates.
fn list_addresses(identity: &Identity) -> Vec<NetworkAddress> {
    let gids = identity.gids.iter().map(|&gid| IpAddr::V6(gid));
    let mut addresses: Vec<_> = (identity.addresses.iter().copied().chain(gids))
        .map(|address| NetworkAddress::Ip(address.to_canonical()))
        .chain(identity.lids.iter().map(|&lid| NetworkAddress::Lid(lid)))
        .collect();
    addresses.sort_unstable();
    addresses.dedup();
    addresses
}

#[cfg(test)]
mod tests;
