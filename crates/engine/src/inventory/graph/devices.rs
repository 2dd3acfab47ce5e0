//! The links, adapters and GPUs that one node's agent has reported.

use std::net::IpAddr;

use nodesleuth_proto::report::{
    Event, KERNEL_LOG_SUBJECT, MAX_INTERFACES, MAX_TEXT_BYTES, Report, split_link_name,
};
use nodesleuth_proto::{Time, TimeMap};
use serde::{Deserialize, Serialize};

/// The limit on a node's links, on its adapters, on its GPUs, and on the addresses of one link.
const MAX_DEVICES: usize = 2 * MAX_INTERFACES;

/// An index into a node's links. It stays valid until the node leaves the cluster.
pub type LinkIndex = u8;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeLink {
    /// An interface, or an RDMA device and port as in `mlx5_0/1`.
    pub name: Box<str>,
    pub addresses: Box<[IpAddr]>,
    /// The RDMA port with the same cable. An RDMA port has its own index here.
    pub rdma_port: Option<LinkIndex>,
}

/// A device stays when the agent no longer lists it, since that may be its fault.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeDevices {
    pub links: Vec<NodeLink>,
    pub adapters: Vec<Box<str>>,
    /// PCI addresses. Agents name a GPU only in its errors.
    pub gpus: Vec<Box<str>>,
    /// The end of the report that gave the links' addresses.
    identified_at: Time,
}

impl NodeDevices {
    pub fn ingest_report(&mut self, report: &Report) {
        report.interfaces.iter().for_each(|name| _ = self.add_link(name));
        if let Some(identity) = report.identity.as_ref().filter(|_| report.to >= self.identified_at)
        {
            self.identified_at = report.to;
            self.links.iter_mut().for_each(|link| link.addresses = Box::default());
            for interface in &identity.interfaces {
                let Some(index) = self.add_link(&interface.name) else { continue };
                let rdma_port =
                    interface.rdma_port.as_deref().and_then(|name| self.add_rdma_port(name));
                let link = &mut self.links[usize::from(index)];
                link.addresses = interface
                    .addresses
                    .iter()
                    .take(MAX_DEVICES)
                    .map(IpAddr::to_canonical)
                    .collect();
                link.rdma_port = rdma_port;
            }
        }
        if let Some(facts) = &report.facts {
            for link in &facts.links {
                _ = if link.rdma {
                    self.add_rdma_port(&link.name)
                } else {
                    self.add_link(&link.name)
                };
            }
            facts.slots.iter().for_each(|slot| add_name(&mut self.adapters, &slot.device));
        }
        for Event { subject, counter, detail, .. } in &report.events {
            if let Some(address) =
                is_gpu_error(subject, counter).then(|| find_pci_address(detail)).flatten()
            {
                add_name(&mut self.gpus, address);
            }
        }
    }

    pub fn remap_times(&mut self, map_time: TimeMap<'_>) {
        self.identified_at = map_time(self.identified_at);
    }

    fn add_link(&mut self, name: &str) -> Option<LinkIndex> {
        self.find_link(name).or_else(|| {
            let index = self.links.len();
            (index < MAX_DEVICES && (1..=MAX_TEXT_BYTES).contains(&name.len())).then(|| {
                self.links.reserve_exact(1);
                self.links.push(NodeLink { name: name.into(), ..NodeLink::default() });
                index as LinkIndex
            })
        })
    }

    fn add_rdma_port(&mut self, name: &str) -> Option<LinkIndex> {
        let index = self.add_link(name)?;
        self.links[usize::from(index)].rdma_port = Some(index);
        add_name(&mut self.adapters, split_link_name(name).0);
        Some(index)
    }

    pub fn get_link(&self, index: LinkIndex) -> &NodeLink {
        &self.links[usize::from(index)]
    }

    pub fn find_link(&self, name: &str) -> Option<LinkIndex> {
        self.links.iter().position(|link| *link.name == *name).map(|index| index as LinkIndex)
    }

    pub fn find_address_link(&self, address: IpAddr) -> Option<LinkIndex> {
        let index = self.links.iter().position(|link| link.addresses.contains(&address))?;
        Some(index as LinkIndex)
    }

    /// The RDMA port of the interface `name`, or else `name` itself.
    pub fn get_port_name<'a>(&'a self, name: &'a str) -> &'a str {
        let port = self.find_link(name).and_then(|index| self.get_link(index).rdma_port);
        port.map_or(name, |index| &self.get_link(index).name)
    }

    pub fn iter_rdma_ports(&self) -> impl Iterator<Item = &str> {
        let ports =
            self.links.iter().zip(0..).filter(|&(link, index)| link.rdma_port == Some(index));
        ports.map(|(link, _)| &*link.name)
    }
}

fn add_name(names: &mut Vec<Box<str>>, name: &str) {
    if names.len() < MAX_DEVICES && names.iter().all(|known| **known != *name) {
        names.reserve_exact(1);
        names.push(name.into());
    }
}

/// The topic `gpu_sxid` is an error of an NVSwitch, and not of one GPU.
pub fn is_gpu_error(subject: &str, counter: &str) -> bool {
    subject == KERNEL_LOG_SUBJECT && ["gpu_xid", "amdgpu"].contains(&counter)
}

/// Returns the first `domain:bus:device` in `line`, with its function if it has one.
pub fn find_pci_address(line: &str) -> Option<&str> {
    let is_separator =
        |character: char| !character.is_ascii_hexdigit() && !":.".contains(character);
    let mut tokens = line.split(is_separator).map(|token| token.trim_matches([':', '.']));
    tokens.find(|token| token.split([':', '.']).map(str::len).take(3).eq([4, 2, 2]))
}
