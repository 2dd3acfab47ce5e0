//! Handovers of one address between nodes.

use super::*;

const ADDRESS: NetworkAddress = NetworkAddress::Ip(get_ip_address(7));

const fn get_ip_address(host: u32) -> IpAddr {
    IpAddr::V4(std::net::Ipv4Addr::from_bits(0x0A00_0000 + host))
}

/// `node` reports every 10 s during `span`, the first time with the address of `host`.
fn send_reports(map: &mut AddressMap, node: NodeId, host: u32, span: std::ops::Range<Time>) {
    let mut identity =
        Some(Identity { addresses: vec![get_ip_address(host)], ..Identity::default() });
    for from in span.step_by(10) {
        let report = Report { from, to: from + 10, identity: identity.take(), ..Report::default() };
        map.ingest_report(node, &report);
    }
}

fn get_holder(map: &AddressMap, at: Time) -> Option<(NodeId, Time)> {
    map.find_holder(ADDRESS, at).map(|holder| (holder.node, holder.since))
}

#[test]
fn a_silent_node_holds_its_address_until_another_claims_it_in_any_order_of_arrival() {
    let spans = [0..100, 5000..5200];
    for order in [[0, 1], [1, 0]] {
        let mut map = AddressMap::default();
        for node in order {
            send_reports(&mut map, node, 7, spans[node as usize].clone());
        }
        assert_eq!(get_holder(&map, 4999), Some((0, 0)));
        assert_eq!(get_holder(&map, 5000), Some((1, 5000)));
        assert_eq!((map.get_holder(ADDRESS), map.get_handover_time(1)), (Some(1), 5000));
    }
}

#[test]
fn an_immediate_handover_holds_once_the_old_node_has_stayed_silent() {
    let mut map = AddressMap::default();
    send_reports(&mut map, 0, 7, 0..100);
    send_reports(&mut map, 1, 7, 105..125);
    assert_eq!(map.get_holder(ADDRESS), None);
    send_reports(&mut map, 1, 7, 125..200);
    assert_eq!(get_holder(&map, 110), Some((1, 105)));
}

#[test]
fn concurrent_holders_name_no_node_until_one_has_long_been_silent() {
    let mut map = AddressMap::default();
    send_reports(&mut map, 0, 7, 0..1000);
    send_reports(&mut map, 1, 7, 500..1800);
    assert_eq!([100, 700, Time::MAX].map(|at| get_holder(&map, at)), [None; 3]);
    send_reports(&mut map, 1, 7, 1800..2000);
    assert_eq!(get_holder(&map, Time::MAX), Some((1, 1900)));
}

#[test]
fn an_address_moves_between_live_nodes() {
    let mut map = AddressMap::default();
    send_reports(&mut map, 0, 7, 0..1000);
    send_reports(&mut map, 1, 8, 0..1000);
    send_reports(&mut map, 1, 7, 1000..2000);
    send_reports(&mut map, 0, 8, 1000..2000);
    assert_eq!(get_holder(&map, 500), Some((0, 0)));
    assert_eq!(get_holder(&map, 1500), Some((1, 1010)));
    assert_eq!(map.get_handover_time(1), 1010);
    map.remove_nodes(&HashSet::from_iter([0]));
    assert_eq!((map.get_holder(ADDRESS), map.get_handover_time(1)), (Some(1), 1010));
}

#[test]
fn a_node_that_returns_does_not_hold_its_address_for_the_time_between() {
    let mut map = AddressMap::default();
    send_reports(&mut map, 0, 7, 0..100);
    send_reports(&mut map, 1, 7, 2000..3000);
    send_reports(&mut map, 0, 7, 9000..9100);
    let holders = [50, 2500, 8000, Time::MAX].map(|at| get_holder(&map, at));
    assert_eq!(holders, [(0, 0), (1, 2000), (1, 2000), (0, 9000)].map(Some));
}

#[test]
fn a_released_address_does_not_revert_to_a_retired_node() {
    let mut map = AddressMap::default();
    send_reports(&mut map, 0, 7, 0..100);
    send_reports(&mut map, 1, 7, 2000..3000);
    send_reports(&mut map, 1, 8, 3000..3100);
    assert_eq!(map.get_holder(ADDRESS), None);
}

#[test]
fn changing_addresses_take_bounded_memory_and_removal_frees_it() {
    let mut map = AddressMap::default();
    for host in 0..1000 {
        send_reports(&mut map, 0, host, Time::from(10 * host)..Time::from(10 * host + 10));
    }
    assert_eq!((map.claimants.len(), map.former_claimants.len()), (1, 64));
    map.remove_nodes(&HashSet::from_iter([0]));
    let sizes = [map.claimants.len(), map.former_claimants.len(), map.leases.len()];
    assert_eq!((sizes, map.claims.len()), ([0; 3], 0));
}

#[test]
fn leases_are_derived_from_a_released_checkpoint() {
    let mut map = AddressMap::default();
    send_reports(&mut map, 0, 7, 0..100);
    send_reports(&mut map, 1, 7, 5000..6000);
    let AddressMap { claims, claimants, shared, .. } = map;
    let mut map = AddressMap { claims, claimants, shared, ..AddressMap::default() };
    map.restore_leases(0, 100);
    map.restore_leases(1, 6000);
    assert_eq!(get_holder(&map, Time::MAX), Some((1, 5010)));
}
