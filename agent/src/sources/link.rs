//! Each network interface's link: state, speed, MTU, flaps, errors and bonds.

use std::path::{Path, PathBuf};

use nodesleuth_proto::report::{Link, LinkState};

use super::{Kind, Opened, Source, SourceError, adapter, meaning};
use crate::attribute::{Attribute, names_in, text};
use crate::counter::Counter;
use crate::host::Host;
use crate::reading::{Labels, Metric, Reading};

pub const CLASS: &str = "sys/class/net";

/// Asking for the speed takes the kernel's one lock on all networking, and may ask the firmware.
pub static KIND: Kind = Kind { name: "link", pace: 5, devices: Some(devices), open };

/// Containers and guests make and drop these by the hundred, under names that never come back.
const PLUMBING: [&str; 16] = [
    "veth",
    "docker",
    "br-",
    "podman",
    "cni",
    "cali",
    "cilium",
    "flannel",
    "lxc",
    "kube-",
    "virbr",
    "vnet",
    "tap",
    "tun",
    "ifb",
    "bonding_masters",
];
const MOST_INTERFACES: usize = 64;
const IFF_UP: u32 = 1;
const COUNTERS: [&str; 7] = [
    "carrier_down_count",
    "statistics/rx_packets",
    "statistics/rx_crc_errors",
    "statistics/rx_frame_errors",
    "statistics/rx_missed_errors",
    "statistics/rx_fifo_errors",
    "statistics/tx_carrier_errors",
];

static UP: Metric = Metric::gauge("link_up", "Whether the interface is on and has a carrier.");
static ENABLED: Metric = Metric::gauge("link_enabled", "Whether the interface is switched on.");
static SPEED: Metric =
    Metric::gauge("link_speed_bytes_per_second", "The speed of a link that is up.");
static MTU: Metric =
    Metric::gauge("link_mtu_bytes", "The largest packet that the interface sends.");
static EVENTS: Metric =
    Metric::counter("link_events_total", "The interface's counters, by the kernel's name.");
static MEMBERS: Metric = Metric::gauge("bond_members", "Interfaces in the bond.");
static MEMBERS_UP: Metric = Metric::gauge("bond_members_up", "Those of them whose link is up.");

pub fn is_plumbing(name: &str) -> bool {
    name == "lo" || PLUMBING.iter().any(|start| name.starts_with(start))
}

pub fn reads(counter: &str) -> bool {
    COUNTERS.iter().any(|path| path.trim_start_matches("statistics/") == counter)
}

/// With too many, those that have hardware come first.
pub fn devices(host: &Host) -> Vec<String> {
    let class = host.path(CLASS);
    let mut names = names_in(&class);
    names.retain(|name| !is_plumbing(name) && !class.join(name).join("device/physfn").exists());
    // A management controller's USB interface has a name of its own on every node.
    let bus = |name: &String| class.join(name).join("device/subsystem").read_link();
    names.retain(|name| !bus(name).is_ok_and(|bus| bus.ends_with("usb")));
    names.sort_by_cached_key(|name| !class.join(name).join("device").exists());
    names.truncate(MOST_INTERFACES);
    names
}

struct Interface {
    folder: PathBuf,
    labels: Labels,
    flags: Attribute,
    operstate: Attribute,
    speed: Attribute,
    mtu: Attribute,
    /// Only a bond has one.
    members: Option<Attribute>,
    /// It lies on other interfaces, as a bond or a VLAN does, whose speeds and errors it repeats.
    is_stacked: bool,
    counters: Vec<(Attribute, Counter)>,
    driver: Option<String>,
    /// As last known: a read that fails is no change.
    link: Link,
}

fn open(host: &Host, name: &str) -> Opened {
    let folder = host.path(CLASS).join(name);
    let file = |name: &str| Attribute::new(folder.join(name));
    let labels = Labels::new(&[("device", name)]);
    let is_lower = |entry: &String| entry.starts_with("lower_") || entry == "bonding";
    let is_stacked = names_in(&folder).iter().any(is_lower);
    let counters = COUNTERS.iter().filter(|path| folder.join(path).exists()).map(|path| {
        let counter = path.trim_start_matches("statistics/");
        let kind = meaning::of_interface(counter).filter(|_| !is_stacked);
        let series = Counter::new(&EVENTS, labels.with(&[("counter", counter)]));
        (file(path), series.watch(kind, name, counter))
    });
    Ok(Box::new(Interface {
        flags: file("flags"),
        operstate: file("operstate"),
        speed: file("speed"),
        mtu: file("mtu"),
        members: folder.join("bonding").exists().then(|| file("bonding/slaves")),
        is_stacked,
        counters: counters.collect(),
        driver: adapter::driver(&folder),
        link: Link { name: name.into(), adapter: adapter::model(&folder), ..Link::default() },
        labels,
        folder,
    }))
}

impl Interface {
    fn read_state(&mut self, out: &mut Reading) {
        let flags = self.flags.parse(|hex| u32::from_str_radix(hex.strip_prefix("0x")?, 16).ok());
        // Drivers that do not track their carrier say `unknown`.
        let is_up = self.operstate.parse(|state| match state {
            "" => None,
            _ => Some(matches!(state, "up" | "unknown")),
        });
        let Some(is_up) = is_up else { return };
        let enabled = flags.is_none_or(|flags| flags & IFF_UP != 0);
        out.sample(&ENABLED, &self.labels, enabled.into());
        out.sample(&UP, &self.labels, (enabled && is_up).into());
        self.link.state = match (enabled, is_up) {
            (false, _) => LinkState::Off,
            (true, false) => LinkState::Down,
            (true, true) => LinkState::Up,
        };
    }

    fn read_speed(&mut self, out: &mut Reading) {
        // An unknown speed reads as -1, signed or not.
        let known = |text: &str| text.parse().ok().filter(|speed| (1..u32::MAX).contains(speed));
        if self.link.state != LinkState::Up {
            self.link.megabits = None;
        } else if let Some(megabits) = self.speed.parse(known) {
            out.sample(&SPEED, &self.labels, f64::from(megabits) * 1e6 / 8.0);
            self.link.megabits = (!self.is_stacked).then_some(megabits);
        }
    }

    fn read_bond(&mut self, out: &mut Reading) {
        let names =
            |text: &str| Some(text.split_whitespace().map(str::to_owned).collect::<Vec<_>>());
        if let Some(members) = self.members.as_mut().and_then(|file| file.parse(names)) {
            let up = members.iter().filter(|member| member_is_up(&self.folder, member)).count();
            out.sample(&MEMBERS, &self.labels, members.len() as f64);
            out.sample(&MEMBERS_UP, &self.labels, up as f64);
        }
        let master = self.folder.join("master");
        self.link.bond = (master.read_link().ok().filter(|_| master.join("bonding").exists()))
            .and_then(|bond| Some(bond.file_name()?.to_string_lossy().into_owned()));
    }
}

/// Kernels before 3.13 named the folder `slave_`.
fn member_is_up(bond: &Path, member: &str) -> bool {
    let status = |start| text(bond.join(format!("{start}_{member}/bonding_slave/mii_status")));
    status("lower").or_else(|| status("slave")).is_some_and(|status| status == "up")
}

impl Source for Interface {
    fn read(&mut self, _: &Host, out: &mut Reading) -> Result<(), SourceError> {
        self.read_state(out);
        self.read_speed(out);
        self.read_bond(out);
        if let Some(mtu) = self.mtu.number() {
            out.sample(&MTU, &self.labels, mtu as f64);
            self.link.mtu = mtu.try_into().ok();
        }
        for (file, counter) in &mut self.counters {
            file.number().into_iter().for_each(|total| counter.record(total, out));
        }
        if let Some(driver) = &self.driver {
            out.facts.settings.insert(format!("{} driver", self.link.name), driver.clone());
        }
        out.link(&self.link);
        Ok(())
    }
}
