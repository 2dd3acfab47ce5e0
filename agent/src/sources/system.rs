//! What kind of machine this is, and the versions and settings that should match its like's.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::net::IpAddr;

use nodesleuth_proto::report::{Facts, Hazard};

use super::{Kind, Opened, Source, SourceError};
use crate::attribute::{names_in, open_without_waiting, text};
use crate::host::Host;
use crate::reading::{Labels, Metric, Reading};

pub static KIND: Kind = Kind { name: "system", pace: 60, devices: None, open };

const SETTINGS: [&str; 11] = [
    "net.core.somaxconn",
    "net.core.netdev_max_backlog",
    "net.core.rmem_max",
    "net.core.wmem_max",
    "net.ipv4.ip_local_port_range",
    "net.ipv4.tcp_congestion_control",
    "net.ipv4.tcp_mtu_probing",
    "net.ipv4.tcp_retries2",
    "net.ipv4.tcp_syn_retries",
    "net.ipv4.neigh.default.gc_thresh3",
    "net.ipv6.neigh.default.gc_thresh3",
];
const VERSIONS: [(&str, &str); 3] = [
    ("kernel", "proc/sys/kernel/osrelease"),
    ("BIOS", "sys/class/dmi/id/bios_version"),
    ("GPU driver", "sys/module/nvidia/version"),
];
/// PCI classes of 3D controllers, other display controllers and accelerators. A plain VGA
/// controller is the board's own.
const ACCELERATORS: [&str; 3] = ["0x0302", "0x0380", "0x1200"];

static INFO: Metric = Metric::gauge("system_info", "Always 1. The labels describe the machine.");
static LOOPBACK_NAME: Metric =
    Metric::gauge("host_name_is_loopback", "Whether /etc/hosts gives the host a loopback address.");

struct System {
    hardware: String,
}

fn open(host: &Host, _: &str) -> Opened {
    let product = text(host.path("sys/class/dmi/id/product_name"));
    let parts = product.into_iter().chain(processor(host)).chain(accelerators(host));
    Ok(Box::new(System { hardware: parts.collect::<Vec<_>>().join(", ") }))
}

/// Only the first lines are read, since the kernel asks each CPU for its speed.
fn processor(host: &Host) -> Option<String> {
    let file = open_without_waiting(&host.path("proc/cpuinfo")).ok()?;
    let lines = BufReader::with_capacity(512, file).lines();
    lines.map_while(Result::ok).take(12).find_map(|line| {
        let (name, value) = line.split_once(':')?;
        matches!(name.trim(), "model name" | "cpu" | "CPU part").then(|| value.trim().to_owned())
    })
}

/// Their models, without their number: a node that loses one stays among its like.
fn accelerators(host: &Host) -> BTreeSet<String> {
    let bus = host.path("sys/bus/pci/devices");
    let model = |address: String| {
        let of = |file| text(bus.join(&address).join(file));
        of("class").filter(|class| ACCELERATORS.iter().any(|start| class.starts_with(start)))?;
        Some(format!("accelerator {}:{}", of("vendor")?, of("device")?))
    };
    names_in(&bus).into_iter().filter_map(model).collect()
}

/// No name server is asked: such an address comes from this file.
fn loopback_name(host: &Host) -> Option<String> {
    let name = text(host.sysctl("kernel.hostname"))?;
    let hosts = text(host.path("etc/hosts"))?;
    let mut lines = hosts.lines().map(|line| line.split('#').next().unwrap_or_default());
    let first = lines.find_map(|line| {
        let mut words = line.split_whitespace();
        let address = words.next()?.parse::<IpAddr>().ok()?;
        words.any(|word| word.eq_ignore_ascii_case(&name)).then_some(address)
    })?;
    (first.is_loopback() && !name.starts_with("localhost")).then(|| first.to_string())
}

impl Source for System {
    fn read(&mut self, host: &Host, out: &mut Reading) -> Result<(), SourceError> {
        let settings = SETTINGS.map(|name| (name, host.sysctl(name)));
        let files =
            VERSIONS.map(|(name, path)| (name, host.path(path))).into_iter().chain(settings);
        let settings =
            files.filter_map(|(name, path)| Some((name.into(), text(path)?.replace('\t', " "))));
        let hardware = self.hardware.clone();
        out.facts = Facts { hardware, settings: settings.collect(), ..Facts::default() };
        let kernel = out.facts.settings.get("kernel").map_or("", String::as_str);
        out.sample(&INFO, &Labels::new(&[("hardware", &self.hardware), ("kernel", kernel)]), 1.0);

        let loopback = loopback_name(host);
        out.sample(&LOOPBACK_NAME, &Labels::default(), loopback.is_some().into());
        out.facts.hazards.extend(loopback.map(|address| (Hazard::LoopbackName, address)));
        Ok(())
    }
}
