//! Adds up TCP traffic by peer.

use std::cmp::Reverse;
use std::net::IpAddr;

use foldhash::HashMap;
use nodesleuth_proto::report::{MAX_INTERFACES, PeerTraffic};

/// Past this many peers, only trouble is still added up.
const MAX_PEERS: usize = 50_000;

/// Past the end of every list of interfaces.
pub const UNKNOWN_INTERFACE: u8 = u8::MAX;

pub fn no_traffic(address: IpAddr) -> PeerTraffic {
    PeerTraffic {
        address,
        segments: 0,
        retransmits: 0,
        timeouts: 0,
        unanswered: 0,
        interface: UNKNOWN_INTERFACE,
    }
}

pub fn counts(traffic: &PeerTraffic) -> [u64; 4] {
    [traffic.segments, traffic.retransmits, traffic.timeouts, traffic.unanswered]
}

pub fn has_trouble(traffic: &PeerTraffic) -> bool {
    traffic.retransmits + traffic.timeouts + traffic.unanswered > 0
}

pub fn add_to(sums: &mut HashMap<IpAddr, PeerTraffic>, traffic: &PeerTraffic) {
    let room = if has_trouble(traffic) { 2 * MAX_PEERS } else { MAX_PEERS };
    if counts(traffic) == [0; 4] || sums.len() >= room && !sums.contains_key(&traffic.address) {
        return;
    }
    let sum = (sums.entry(traffic.address)).or_insert_with(|| PeerTraffic {
        interface: traffic.interface,
        ..no_traffic(traffic.address)
    });
    if sum.interface != traffic.interface {
        sum.interface = UNKNOWN_INTERFACE;
    }
    sum.segments += traffic.segments;
    sum.retransmits += traffic.retransmits;
    sum.timeouts += traffic.timeouts;
    sum.unanswered += traffic.unanswered;
}

/// Returns the index of `name` in `names`, to which a new name is added if there is room.
pub fn intern_interface(names: &mut Vec<String>, name: &str) -> u8 {
    match names.iter().position(|known| known == name) {
        Some(index) => index as u8,
        None if names.len() >= MAX_INTERFACES => UNKNOWN_INTERFACE,
        None => {
            names.push(name.to_owned());
            (names.len() - 1) as u8
        }
    }
}

/// Returns the `names` that `peers` use, and renumbers `peers` to match. The most common one comes
/// first, since a report omits the index 0.
pub fn compact_interfaces(peers: &mut [PeerTraffic], names: &[String]) -> Vec<String> {
    let mut peer_counts = [0_usize; 1 << u8::BITS];
    peers.iter().for_each(|peer| peer_counts[usize::from(peer.interface)] += 1);
    let mut used: Vec<_> = (0..names.len()).filter(|&index| peer_counts[index] > 0).collect();
    used.sort_by_key(|&index| Reverse(peer_counts[index]));
    for peer in peers {
        let index = used.iter().position(|&index| index == usize::from(peer.interface));
        peer.interface = index.unwrap_or(used.len()) as u8;
    }
    used.into_iter().map(|index| names[index].clone()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_peer_has_an_interface_only_if_all_its_traffic_used_it() {
        let (mut names, mut sums) = (Vec::new(), HashMap::default());
        intern_interface(&mut names, "unused0");
        for (host, name) in
            [(1, "eth0"), (2, "ib0"), (3, "ib0"), (4, "ib0"), (4, "eth0"), (3, "ib0")]
        {
            let interface = intern_interface(&mut names, name);
            add_to(
                &mut sums,
                &PeerTraffic { segments: 9, interface, ..no_traffic([192, 0, 2, host].into()) },
            );
        }
        let mut peers: Vec<_> = sums.into_values().collect();
        peers.sort_by_key(|peer| peer.address);
        assert_eq!(compact_interfaces(&mut peers, &names), ["ib0", "eth0"]);
        assert_eq!(peers.iter().map(|peer| peer.interface).collect::<Vec<_>>(), [1, 0, 0, 2]);
    }
}
