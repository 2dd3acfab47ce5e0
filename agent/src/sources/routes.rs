//! For a node with several interfaces: its routes, and how it answers ARP on each.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, Ipv6Addr};

use nodesleuth_proto::report::Hazard;

use super::{Kind, Opened, Source, SourceError, link};
use crate::attribute::{Attribute, text};
use crate::host::Host;
use crate::reading::{Labels, Metric, Reading};

pub static KIND: Kind = Kind { name: "routes", pace: 30, devices: None, open };

/// Of each family.
const MOST_ROUTES: usize = 32;
const STRICT: u8 = 1;

static ROUTE: Metric =
    Metric::gauge("route_info", "Always 1. A route of a node with several interfaces.");
static SETTING: Metric = Metric::gauge("interface_setting", "The sysctl's value in effect there.");

struct Routes {
    ipv4: Attribute,
    /// The kernel may have IPv6 switched off.
    ipv6: Attribute,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Route {
    network: String,
    interface: String,
    is_direct: bool,
}

fn open(host: &Host, _: &str) -> Opened {
    let ipv6 = Attribute::new(host.path("proc/net/ipv6_route"));
    Ok(Box::new(Routes { ipv4: host.attribute("proc/net/route")?, ipv6 }))
}

fn ipv4_route(fields: &[&str]) -> Option<Route> {
    let address = |place: usize| {
        Some(Ipv4Addr::from(u32::from_str_radix(fields.get(place)?, 16).ok()?.to_ne_bytes()))
    };
    let (destination, gateway, mask) = (address(1)?, address(2)?, address(7)?);
    (!destination.is_link_local() && fields[0] != "*").then(|| Route {
        network: format!("{destination}/{}", mask.to_bits().count_ones()),
        interface: fields[0].to_owned(),
        is_direct: gateway.is_unspecified() && !mask.is_unspecified(),
    })
}

fn ipv6_route(fields: &[&str]) -> Option<Route> {
    let &[destination, prefix, _, _, gateway, .., interface] = fields else { return None };
    let address = |hex| u128::from_str_radix(hex, 16).ok().map(Ipv6Addr::from);
    let (destination, gateway) = (address(destination)?, address(gateway)?);
    // The table also lists single hosts: the node's own addresses, and on old kernels its peers'.
    let prefix = u8::from_str_radix(prefix, 16).ok().filter(|&prefix| prefix < 128)?;
    (!destination.is_unicast_link_local() && !destination.is_multicast()).then(|| Route {
        network: format!("{destination}/{prefix}"),
        interface: interface.to_owned(),
        is_direct: gateway.is_unspecified() && prefix > 0,
    })
}

fn routes_in(table: &str, host: &Host, parse: fn(&[&str]) -> Option<Route>) -> BTreeSet<Route> {
    let rows = table.lines().map(|row| row.split_ascii_whitespace().collect::<Vec<_>>());
    let is_wanted = |name: &str| !link::is_plumbing(name) && !host.excludes(name);
    let routes = rows.filter_map(|fields| parse(&fields));
    routes.filter(|route| is_wanted(&route.interface)).take(MOST_ROUTES).collect()
}

/// None, unless there are several.
fn interfaces<'a>(routes: impl IntoIterator<Item = &'a Route>) -> Option<BTreeSet<&'a str>> {
    let names: BTreeSet<_> = routes.into_iter().map(|route| route.interface.as_str()).collect();
    (names.len() > 1).then_some(names)
}

/// The kernel uses the larger of the interface's value and that for all.
fn in_effect(host: &Host, interface: &str, setting: &str) -> Option<u8> {
    let of =
        |name| text(host.path(&format!("proc/sys/net/ipv4/conf/{name}/{setting}")))?.parse().ok();
    of(interface).max(of("all"))
}

impl Source for Routes {
    fn read(&mut self, host: &Host, out: &mut Reading) -> Result<(), SourceError> {
        let ipv4 = self.ipv4.require(|table| routes_in(table, host, ipv4_route))?;
        let ipv6 = self.ipv6.parse(|table| Some(routes_in(table, host, ipv6_route)));
        let all = ipv4.iter().chain(ipv6.iter().flatten());
        if interfaces(all.clone()).is_none() {
            return Ok(());
        }
        for Route { network, interface, .. } in all {
            let route = (network.clone(), interface.clone());
            if out.facts.routes.last() != Some(&route) {
                let labels = Labels::new(&[("network", network), ("device", interface)]);
                out.sample(&ROUTE, &labels, 1.0);
                out.facts.routes.push(route);
            }
        }
        read_arp(host, &ipv4, out);
        Ok(())
    }
}

/// IPv6 answers for an address only on its own interface, and has none of these settings.
fn read_arp(host: &Host, ipv4: &BTreeSet<Route>, out: &mut Reading) {
    for interface in interfaces(ipv4).unwrap_or_default() {
        for setting in ["arp_ignore", "arp_filter", "rp_filter"] {
            let Some(value) = in_effect(host, interface, setting) else { continue };
            let labels = Labels::new(&[("device", interface), ("setting", setting)]);
            out.sample(&SETTING, &labels, value.into());
            out.facts.settings.insert(format!("{interface} {setting}"), value.to_string());
        }
    }
    let mut sharers: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for route in ipv4.iter().filter(|route| route.is_direct) {
        sharers.entry(&route.network).or_default().push(&route.interface);
    }
    for names in sharers.into_values().filter(|names| names.len() > 1) {
        let is = |name, setting, value| in_effect(host, name, setting) == Some(value);
        if names.iter().any(|name| is(name, "arp_ignore", 0) && is(name, "arp_filter", 0)) {
            out.facts.hazards.push((Hazard::ArpFlux, names.join(" and ")));
        }
        // Whoever sets `arp_filter` also routes by source, and then strictness does no harm.
        if names.iter().any(|name| is(name, "rp_filter", STRICT) && is(name, "arp_filter", 0)) {
            out.facts.hazards.push((Hazard::ReversePath, names.join(" and ")));
        }
    }
}
