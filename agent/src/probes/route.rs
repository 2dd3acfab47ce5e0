//! Which of a target's addresses to test, and by which interface.

use std::net::{IpAddr, SocketAddr, UdpSocket};

use if_addrs::{IfAddr, Interface};
use ipnet::IpNet;
use nodesleuth_proto::probe::{MOST_OTHER_NETWORKS, Path, Target};

/// Each address, with its path yet to be measured.
pub fn all_to(target: &Target, interfaces: &[Interface]) -> Vec<(IpAddr, Path)> {
    let mut routes: Vec<_> = target.address.iter().map(|&one| (one, String::new())).collect();
    let own: Vec<_> = interfaces.iter().filter_map(subnet).collect();
    let others = target.others.iter().filter_map(|&one| Some((one, shared_subnet(one, &own)?)));
    for (address, network) in others {
        if routes.len() <= MOST_OTHER_NETWORKS && routes.iter().all(|known| known.1 != network) {
            routes.push((address, network));
        }
    }
    let path = |address, network| Path {
        target: target.node.clone(),
        network,
        interface: interface_to(address, interfaces).unwrap_or_default(),
        listened: target.port.is_some(),
        ..Path::default()
    };
    routes.into_iter().map(|(address, network)| (address, path(address, network))).collect()
}

/// Link-local addresses lead to management controllers and cloud services, never to jobs.
fn subnet(interface: &Interface) -> Option<IpNet> {
    let prefix = match &interface.addr {
        IfAddr::V4(address) => address.prefixlen,
        IfAddr::V6(address) => address.prefixlen,
    };
    let is_private_to_host = interface.is_loopback() || interface.is_link_local();
    IpNet::new(interface.ip(), prefix).ok().filter(|_| !is_private_to_host)
}

/// An address that this node holds too, such as a container bridge's, leads to no other node.
fn shared_subnet(address: IpAddr, own: &[IpNet]) -> Option<String> {
    let subnet = own.iter().find(|subnet| subnet.contains(&address))?;
    own.iter().all(|held| held.addr() != address).then(|| subnet.trunc().to_string())
}

/// Connecting a datagram socket picks the route, and sends nothing.
fn interface_to(address: IpAddr, interfaces: &[Interface]) -> Option<String> {
    let socket = UdpSocket::bind(any_address(address)).ok()?;
    socket.connect((address, 1024)).ok()?;
    let source = socket.local_addr().ok()?.ip();
    Some(interfaces.iter().find(|interface| interface.ip() == source)?.name.clone())
}

/// To bind a socket that can reach `peer`.
pub fn any_address(peer: IpAddr) -> SocketAddr {
    let any = if peer.is_ipv4() { IpAddr::from([0u8; 4]) } else { IpAddr::from([0u8; 16]) };
    SocketAddr::new(any, 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_neighbours_address_in_an_own_subnet_is_tested() {
        let own = ["10.1.0.5/16", "172.17.0.1/16"].map(|subnet| subnet.parse().unwrap());
        let subnet = |address: &str| shared_subnet(address.parse().unwrap(), &own);
        assert_eq!(subnet("10.1.3.7").as_deref(), Some("10.1.0.0/16"));
        assert_eq!([subnet("10.2.0.1"), subnet("172.17.0.1")], [None, None]);
    }
}
