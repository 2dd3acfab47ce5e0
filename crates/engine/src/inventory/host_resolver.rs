//! Resolves the names, addresses and LIDs in a job's output to nodes of that job.

use std::net::IpAddr;

use nodesleuth_proto::history::{AttemptId, NodeId};

use super::Inventory;
use super::addresses::NetworkAddress;

/// The suffixes of the names of a node's other interfaces, as in `cn07-ib0`.
const INTERFACE_SUFFIXES: [&str; 8] = ["ib", "opa", "hfi", "hsn", "eth", "roce", "rdma", "10g"];
/// A name of at least this length may have been truncated, as UCX does.
const MIN_TRUNCATED_NAME_BYTES: usize = 16;

impl Inventory {
    /// Returns `None` if `host` matches several of the job's nodes.
    pub fn resolve_job_host(&self, attempt: AttemptId, host: &str) -> Option<NodeId> {
        let nodes = self.get_job_nodes(attempt);
        let resolve_address = || {
            let address = NetworkAddress::Ip(host.parse::<IpAddr>().ok()?.to_canonical());
            self.find_holder_during(attempt, address)
        };
        if let Some(node) = self.history.find_node(host).or_else(resolve_address) {
            return nodes.binary_search(&node).is_ok().then_some(node);
        }
        let host = host.to_ascii_lowercase();
        let interface_name = host.rsplit_once('-').filter(|(_, suffix)| {
            INTERFACE_SUFFIXES
                .contains(&suffix.trim_end_matches(|last: char| last.is_ascii_digit()))
        });
        get_only_node(nodes.iter().copied().filter(|&node| {
            let name = self.get_node_name(node).to_ascii_lowercase();
            interface_name.is_some_and(|(prefix, _)| prefix == name)
                || host.len() >= MIN_TRUNCATED_NAME_BYTES && name.starts_with(&host)
        }))
    }

    /// Each InfiniBand subnet assigns its own LIDs, so a LID need be unique only within the job.
    pub fn resolve_job_lid(&self, attempt: AttemptId, lid: u32) -> Option<NodeId> {
        let start = self.history.attempt(attempt).start;
        let iter_leases = || self.addresses.iter_leases(NetworkAddress::Lid(lid));
        let precedes_all_leases = iter_leases().all(|lease| lease.start > start);
        let leases =
            iter_leases().filter(|lease| precedes_all_leases || lease.contains_time(start));
        get_only_node(leases.map(|lease| lease.node).filter(|&node| self.ran_on(attempt, node)))
    }

    /// Output has no timestamps, so the address must stand for one node throughout the attempt. For
    /// an attempt from before any agent reported the address, only one node may ever have had it.
    fn find_holder_during(&self, attempt: AttemptId, address: NetworkAddress) -> Option<NodeId> {
        let job = self.history.attempt(attempt);
        let iter_leases = || self.addresses.iter_leases(address);
        if iter_leases().all(|lease| lease.start > job.start) {
            return get_only_node(iter_leases().map(|lease| lease.node));
        }
        let holder = self.addresses.find_holder(address, job.start)?.node;
        // A successor outside the job is no peer of its ranks.
        let has_successor_in_job = iter_leases().any(|lease| {
            lease.node != holder
                && (job.start..=job.end).contains(&lease.start)
                && self.ran_on(attempt, lease.node)
        });
        (!has_successor_in_job).then_some(holder)
    }
}

/// `nodes` may repeat one node.
fn get_only_node(mut nodes: impl Iterator<Item = NodeId>) -> Option<NodeId> {
    nodes.next().filter(|&first| nodes.all(|node| node == first))
}
