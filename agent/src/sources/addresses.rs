//! The node's own addresses, by which the collector turns a peer into a node.

use std::collections::BTreeMap;
use std::net::IpAddr;

use nodesleuth_proto::report::{Interface, MAX_INTERFACES};

use super::{Kind, Source, SourceError, link, require_live};
use crate::attribute::{names_in, text};
use crate::host::Host;
use crate::reading::Reading;

pub static KIND: Kind = Kind {
    name: "addresses",
    pace: 10,
    devices: None,
    open: |host, _| require_live(host).map(|()| Box::<Addresses>::default() as _),
};

#[derive(Default)]
struct Addresses {
    labels: BTreeMap<IpAddr, String>,
    /// Rebuilt only when `labels` changes, since that reads sysfs.
    interfaces: Vec<Interface>,
}

impl Source for Addresses {
    fn read(&mut self, host: &Host, out: &mut Reading) -> Result<(), SourceError> {
        let labels = own()?;
        if labels != self.labels {
            *self = Self { interfaces: list_interfaces(host, &labels), labels };
        }
        out.identity.addresses = self.labels.keys().copied().collect();
        out.identity.interfaces.clone_from(&self.interfaces);
        Ok(())
    }
}

/// The interface of an address label such as `eth0` or `eth0:1`, unless it serves containers or guests.
pub fn get_device_name(label: &str) -> Option<&str> {
    label.split(':').next().filter(|name| !name.is_empty() && !link::is_plumbing(name))
}

fn list_interfaces(host: &Host, labels: &BTreeMap<IpAddr, String>) -> Vec<Interface> {
    let mut addresses_by_name: BTreeMap<&str, Vec<IpAddr>> = BTreeMap::new();
    for (&address, label) in labels {
        if let Some(name) = get_device_name(label) {
            addresses_by_name.entry(name).or_default().push(address);
        }
    }
    let interfaces = addresses_by_name.into_iter().map(|(name, addresses)| Interface {
        name: name.to_owned(),
        addresses,
        rdma_port: find_rdma_port(host, name),
    });
    interfaces.take(MAX_INTERFACES).collect()
}

/// `dev_port` counts from 0, and RDMA ports from 1.
fn find_rdma_port(host: &Host, interface: &str) -> Option<String> {
    let directory = host.path(link::CLASS).join(interface);
    let [device] = <[_; 1]>::try_from(names_in(directory.join("device/infiniband"))).ok()?;
    let port_index: u8 = text(directory.join("dev_port"))?.parse().ok()?;
    Some(format!("{device}/{}", u32::from(port_index) + 1))
}

/// Each with its interface, and without loopback addresses.
pub fn own() -> std::io::Result<BTreeMap<IpAddr, String>> {
    let held = if_addrs::get_if_addrs()?.into_iter().filter(|held| !held.is_loopback());
    Ok(held.map(|held| (held.ip(), held.name)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn interfaces_have_their_aliases_and_their_rdma_port() {
        let root = tempfile::tempdir().unwrap();
        let directory = root.path().join(link::CLASS).join("ib1");
        std::fs::create_dir_all(directory.join("device/infiniband/mlx4_0")).unwrap();
        std::fs::write(directory.join("dev_port"), "1\n").unwrap();
        let get_address = |host| IpAddr::from([192, 0, 2, host]);
        let labels =
            (1..).map(get_address).zip(["eth0", "ib1", "eth0:1", "docker0"].map(String::from));
        let build_interface = |name: &str, hosts: &[u8], rdma_port: Option<&str>| Interface {
            name: name.into(),
            addresses: hosts.iter().copied().map(get_address).collect(),
            rdma_port: rdma_port.map(Into::into),
        };
        assert_eq!(
            list_interfaces(&Host::new(root.path(), Vec::new()), &labels.collect()),
            [
                build_interface("eth0", &[1, 3], None),
                build_interface("ib1", &[2], Some("mlx4_0/2"))
            ]
        );
    }
}
