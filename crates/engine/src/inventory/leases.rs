//! The spans of time in which a node had an address, and which of several nodes then held it.
//!
//! A node that crashed or was retired never releases its addresses, so its lease also ends when it
//! has stopped reporting and another node has the address. Without such a node the lease lasts,
//! since traffic to a dead node is evidence on it.

use nodesleuth_proto::history::NodeId;
use nodesleuth_proto::report::Report;
use nodesleuth_proto::{Time, TimeMap};
use serde::{Deserialize, Serialize};

use super::addresses::NetworkAddress;

/// A node that stopped reporting before another claimed its address loses it after this long.
pub const HANDOVER_SECONDS: Time = 60;
/// A node that reported while another had its address too loses it after this long a silence.
const SILENCE_SECONDS: Time = 900;
/// For each node.
const MAX_EXPIRED_LEASES: usize = 64;

#[derive(Debug, Clone, Copy)]
pub struct Lease {
    pub node: NodeId,
    pub start: Time,
    /// The node's last report with the address.
    pub last_confirmed_at: Time,
    /// Exclusive. `Time::MAX` for a current lease.
    pub end: Time,
}

impl Lease {
    pub fn contains_time(&self, at: Time) -> bool {
        (self.start..self.end).contains(&at)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Holder {
    pub node: NodeId,
    /// Traffic to the address from before this time may have gone to another node.
    pub since: Time,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct NodeLeases {
    last_report_at: Time,
    /// Each with its start.
    current: Vec<(NetworkAddress, Time)>,
    /// Each with its start, last confirmation and end. Oldest first.
    expired: Vec<(NetworkAddress, [Time; 3])>,
}

impl NodeLeases {
    pub fn new(starts: impl Iterator<Item = (NetworkAddress, Time)>, last_report_at: Time) -> Self {
        Self { last_report_at, current: starts.collect(), expired: Vec::new() }
    }

    pub fn remap_times(&mut self, map_time: TimeMap<'_>) {
        let starts = self.current.iter_mut().map(|(_, start)| start);
        let expired_times = self.expired.iter_mut().flat_map(|(_, times)| times);
        starts
            .chain(expired_times)
            .chain([&mut self.last_report_at])
            .for_each(|time| *time = map_time(*time));
    }

    pub fn get_last_report_time(&self) -> Time {
        self.last_report_at
    }

    /// `addresses` are the node's at the end of `report`, sorted, and `has_changed` if they differ
    /// from before. Returns whether all leases start anew, as they do after a long silence.
    pub fn record_report(
        &mut self,
        report: &Report,
        addresses: &[NetworkAddress],
        has_changed: bool,
    ) -> bool {
        let report_start = report.from.min(report.to);
        let is_first = self.current.is_empty() && self.expired.is_empty();
        let has_resumed = !is_first && report_start - self.last_report_at > SILENCE_SECONDS;
        if has_changed || has_resumed {
            // An address that changed within the report is certain only at its end.
            let at = if is_first || has_resumed { report_start } else { report.to };
            let ended = (self.current).extract_if(.., |(address, _)| {
                has_resumed || addresses.binary_search(address).is_err()
            });
            self.expired
                .extend(ended.map(|(address, start)| (address, [start, self.last_report_at, at])));
            for &address in addresses {
                if let Err(index) = self.current.binary_search_by_key(&address, |lease| lease.0) {
                    self.current.insert(index, (address, at));
                }
            }
        }
        self.last_report_at = self.last_report_at.max(report.to);
        has_resumed
    }

    /// When the node first reported an address, as far as its leases go back.
    pub fn get_first_start(&self) -> Option<Time> {
        let current_starts = self.current.iter().map(|&(_, start)| start);
        current_starts.chain(self.expired.iter().map(|&(_, [start, ..])| start)).min()
    }

    pub fn drop_oldest_expired(&mut self) {
        self.expired.drain(..self.expired.len().saturating_sub(MAX_EXPIRED_LEASES));
    }

    /// Of current and expired leases, with duplicates.
    pub fn iter_addresses(&self) -> impl Iterator<Item = NetworkAddress> {
        let current = self.current.iter().map(|&(address, _)| address);
        current.chain(self.expired.iter().map(|&(address, _)| address))
    }

    pub fn iter_leases(
        &self,
        node: NodeId,
        address: NetworkAddress,
    ) -> impl Iterator<Item = Lease> {
        let current = (self.current.iter())
            .map(|&(address, start)| (address, [start, self.last_report_at, Time::MAX]));
        let matching =
            current.chain(self.expired.iter().copied()).filter(move |lease| lease.0 == address);
        matching.map(move |(_, [start, last_confirmed_at, end])| Lease {
            node,
            start,
            last_confirmed_at,
            end,
        })
    }
}

/// Returns the only node that held an address at time `at`. `iter_leases` yields all leases on the
/// address, and `now` is the time of the newest report of any node.
pub fn select_holder<I: Iterator<Item = Lease>>(
    iter_leases: impl Fn() -> I,
    at: Time,
    now: Time,
) -> Option<Holder> {
    let at = at.min(now);
    let iter_valid = || iter_leases().filter(|lease| lease.contains_time(at));
    // This ends the search early for a bridge's address, which every node may hold.
    let mut live =
        iter_valid().filter(|lease| lease.last_confirmed_at >= at.min(now - HANDOVER_SECONDS));
    if live.nth(1).is_some() {
        return None;
    }
    let own = iter_valid().max_by_key(|lease| lease.last_confirmed_at)?;
    let (mut others_end, mut others_confirmed_at) = (Time::MIN, Time::MIN);
    for other in iter_leases().filter(|lease| lease.node != own.node) {
        if other.start > at {
            // The other node may have had the address before its agent first reported.
            if other.start + HANDOVER_SECONDS < own.last_confirmed_at {
                return None;
            }
            continue;
        }
        let is_handover = other.last_confirmed_at < own.start
            && other.last_confirmed_at + HANDOVER_SECONDS < own.last_confirmed_at;
        let silence_seconds = if is_handover { 0 } else { SILENCE_SECONDS };
        let end = other.end.min(other.last_confirmed_at + silence_seconds);
        if end > at.min(own.last_confirmed_at) {
            return None;
        }
        others_end = others_end.max(end);
        others_confirmed_at = others_confirmed_at.max(other.last_confirmed_at);
    }
    // The node's earlier leases count too, unless another node had the address in between.
    let earlier_leases = iter_leases()
        .filter(|lease| lease.node == own.node && lease.last_confirmed_at >= others_confirmed_at);
    let start = earlier_leases.map(|lease| lease.start).fold(own.start, Time::min);
    Some(Holder { node: own.node, since: start.max(others_end) })
}
