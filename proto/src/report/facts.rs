//! How a node stands. Nodes that are alike have equal facts, so none of these names one node.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::clip;
use crate::Time;

/// [`Facts::booting`] is set for this long after a boot: links may flap, or wait for their subnet
/// manager.
pub const BOOT_SECONDS: u32 = 300;
/// The name of the agent's source of RDMA ports.
pub const RDMA_SOURCE: &str = "rdma";

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Facts {
    /// The machine's model, processor and accelerators, by which its like are found.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub hardware: String,
    /// The node booted minutes ago, so its links may still be coming up.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub booting: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<Link>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub slots: Vec<Slot>,
    /// The limits of the scheduler's daemon.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub daemon: Option<Limits>,
    /// Versions and settings, which matter only where they differ between nodes.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub settings: BTreeMap<String, String>,
    /// On a node with several interfaces: each network, and the interface that leads to it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub routes: Vec<(String, String)>,
    /// Each with the names that it concerns.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hazards: Vec<(Hazard, String)>,
    /// Sources that fail or hang, as in `rdma mlx5_0`. What they would show is unknown.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unread: Vec<String>,
    /// Sources that the agent's user may not read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub denied: Vec<String>,
    /// The patterns of the agent's `--exclude`. Release 0.1.0 does not send them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub excluded: Option<Vec<String>>,
    /// How far the node's clock is ahead of the collector's, if that is seconds or more.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clock_offset: Option<Time>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Link {
    /// An interface, or an RDMA device and port as in `mlx5_0/1`.
    pub name: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub rdma: bool,
    pub state: LinkState,
    /// It is not up, but has received packets since the boot.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub was_used: bool,
    /// Known only while the link is up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub megabits: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mtu: Option<u32>,
    /// The adapter's model.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub adapter: String,
    /// The bond of which it is a member.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bond: Option<String>,
    /// Counters that are stuck at their maximum, and so show no further errors.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub blind: Vec<String>,
}

/// Whether `name` equals one of `patterns`, in which a trailing `*` matches any suffix.
pub fn matches_any_pattern(patterns: &[String], name: &str) -> bool {
    patterns.iter().any(|pattern| match pattern.strip_suffix('*') {
        Some(prefix) => name.starts_with(prefix),
        None => name == pattern,
    })
}

/// Returns the device or interface of a [`Link`]'s name, and its RDMA port number.
pub fn split_link_name(name: &str) -> (&str, Option<u32>) {
    name.split_once('/').map_or((name, None), |(device, port)| (device, port.parse().ok()))
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LinkState {
    Up,
    Down,
    /// The cable is up, but no subnet manager has configured the port.
    Unconfigured,
    /// An administrator turned it off.
    Off,
    #[default]
    #[serde(other)]
    Unknown,
}

/// An adapter's PCIe link.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Slot {
    pub device: String,
    pub now: Lanes,
    /// The most that both the adapter and its slot can do.
    pub best: Lanes,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct Lanes {
    pub width: u32,
    pub megatransfers: u32,
}

/// A setting that is known to break parallel jobs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum Hazard {
    /// The host's own name resolves to a loopback address.
    LoopbackName,
    /// Interfaces share a network, and each answers ARP for the others.
    ArpFlux,
    /// Interfaces share a network, and strict `rp_filter` drops what arrives on all but one.
    ReversePath,
    /// A kernel table is nearly full. The name is that of the setting for its size.
    NearlyFull,
    #[serde(other)]
    Other,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum Resource {
    LockedMemory,
    OpenFiles,
    Processes,
    Stack,
}

impl Resource {
    pub const ALL: [Self; 4] = [Self::LockedMemory, Self::OpenFiles, Self::Processes, Self::Stack];

    /// As in `limits.conf`.
    pub fn word(self) -> &'static str {
        match self {
            Self::LockedMemory => "memlock",
            Self::OpenFiles => "nofile",
            Self::Processes => "nproc",
            Self::Stack => "stack",
        }
    }

    pub fn is_in_bytes(self) -> bool {
        matches!(self, Self::LockedMemory | Self::Stack)
    }

    /// As in `64 KiB` or `unlimited`.
    pub fn show(self, amount: u64) -> String {
        let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
        match units.into_iter().find(|&(bits, _)| amount >> bits >= 4) {
            _ if amount >= UNLIMITED => "unlimited".into(),
            Some((bits, unit)) if self.is_in_bytes() => format!("{} {unit}", amount >> bits),
            None if self.is_in_bytes() => format!("{amount} bytes"),
            _ => amount.to_string(),
        }
    }
}

/// Stands for no limit. Within 53 bits, it survives any JSON reader.
pub const UNLIMITED: u64 = 1 << 52;

/// One process's limits, in the order of [`Resource::ALL`].
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct Limits {
    /// Only a daemon is named.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub program: String,
    pub soft: [u64; 4],
    pub hard: [u64; 4],
}

impl Limits {
    /// The most that a daemon's jobs get. Slurm passes on the submitter's limits, up to the
    /// daemon's hard ones; under the other schedulers, jobs inherit the daemon's soft ones.
    pub fn ceiling(&self, resource: Resource) -> u64 {
        let limits = if self.program == "slurmd" { &self.hard } else { &self.soft };
        limits[resource as usize]
    }
}

/// The limits that users' processes last had. They change from job to job, unlike [`Facts`].
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct UserLimits {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<Limits>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub login: Option<Limits>,
}

impl Facts {
    /// Adds what another source found, with text from the node's files cut to its limit.
    pub fn absorb(&mut self, other: &Self) {
        let link = |link: &Link| Link { adapter: clip(&link.adapter), ..link.clone() };
        let pair = |(one, other): (&String, &String)| (clip(one), clip(other));
        self.hardware += &clip(&other.hardware);
        self.links.extend(other.links.iter().map(link));
        self.slots.extend_from_slice(&other.slots);
        self.daemon = self.daemon.take().or_else(|| other.daemon.clone());
        self.settings.extend(other.settings.iter().map(pair));
        self.routes
            .extend(other.routes.iter().map(|(network, interface)| pair((network, interface))));
        self.hazards.extend(other.hazards.iter().map(|(hazard, names)| (*hazard, clip(names))));
    }

    /// Every text in the facts, for checks of size.
    pub(super) fn texts(&self) -> impl Iterator<Item = &String> {
        let links = self.links.iter().flat_map(|link| {
            [&link.name, &link.adapter].into_iter().chain(&link.bond).chain(&link.blind)
        });
        (links.chain([&self.hardware]).chain(&self.unread).chain(&self.denied))
            .chain(self.excluded.iter().flatten())
            .chain(self.slots.iter().map(|slot| &slot.device))
            .chain(self.daemon.iter().map(|daemon| &daemon.program))
            .chain(self.settings.iter().flat_map(|(name, value)| [name, value]))
            .chain(self.routes.iter().flat_map(|(network, interface)| [network, interface]))
            .chain(self.hazards.iter().map(|(_, names)| names))
    }
}
