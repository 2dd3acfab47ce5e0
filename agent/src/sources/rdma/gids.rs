//! An RDMA port's table of GIDs.

use std::net::Ipv6Addr;
use std::path::Path;

use crate::attribute::text;
use crate::reading::{Labels, Metric, Reading};

/// Tables have up to 1,024 slots and fill from the start, so this many empty ones end the search.
const LONGEST_HOLE: usize = 16;
const MOST_GIDS: usize = 32;
/// Slots whose kinds are compared between nodes. Jobs name a slot by number, and seldom a later one.
const COMPARED: usize = 4;

static INFO: Metric = Metric::gauge("rdma_gid_info", "Always 1. The labels hold one GID in use.");

#[derive(Default)]
pub struct Gids {
    entries: Vec<(Ipv6Addr, Labels)>,
    /// As in `0: RoCE v1 link-local, 1: RoCE v2 IPv4`.
    layout: Vec<String>,
}

impl Gids {
    pub fn read(port: &Path, labels: &Labels) -> Self {
        let mut gids = Self::default();
        let (mut index, mut end) = (0, LONGEST_HOLE);
        while index < end && gids.entries.len() < MOST_GIDS {
            let of_slot = |folder: &str| text(port.join(folder).join(index.to_string()));
            let gid = of_slot("gids").and_then(|gid| gid.parse::<Ipv6Addr>().ok());
            // An empty InfiniBand slot still holds the subnet's prefix.
            if let Some(gid) = gid.filter(|gid| gid.to_bits() as u64 != 0) {
                let kind = of_slot("gid_attrs/types").unwrap_or_default();
                let interface = of_slot("gid_attrs/ndevs").unwrap_or_default();
                if index < COMPARED && !interface.is_empty() {
                    gids.layout.push(format!("{index}: {kind} {}", family(gid)));
                }
                let labels = labels.with(&[
                    ("index", &index.to_string()),
                    ("gid", &gid.to_string()),
                    ("type", &kind),
                    ("interface", &interface),
                ]);
                gids.entries.push((gid, labels));
                end = index + 1 + LONGEST_HOLE;
            }
            index += 1;
        }
        gids
    }

    pub fn record(&self, link: &str, out: &mut Reading) {
        for (gid, labels) in &self.entries {
            out.sample(&INFO, labels, 1.0);
            out.identity.gids.push(*gid);
        }
        if !self.layout.is_empty() {
            out.facts.settings.insert(format!("{link} GID table"), self.layout.join(", "));
        }
    }
}

fn family(gid: Ipv6Addr) -> &'static str {
    match gid.to_ipv4_mapped() {
        Some(_) => "IPv4",
        None if gid.is_unicast_link_local() => "link-local",
        None => "IPv6",
    }
}
