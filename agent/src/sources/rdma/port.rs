//! One port of an RDMA adapter: its state, rate, addresses and counters.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use nodesleuth_proto::report::{EventKind, Link, LinkState};

use super::counters::Counters;
use super::gids::Gids;
use crate::attribute::{Attribute, text};
use crate::counter::Watched;
use crate::reading::{Labels, Metric, Reading};

/// Addresses seldom change while a port stays up, so they are read once in this many reads.
const ADDRESS_PACE: u32 = 12;
const DISABLED: u8 = 3;
/// Higher LIDs are multicast groups, or mean that none is assigned.
const UNICAST_LIDS: std::ops::Range<u32> = 1..0xc000;

static STATE: Metric =
    Metric::gauge("rdma_port_state", "1 down, 2 initialising, 3 armed, 4 active, 5 deferred.");
static PHYSICAL_STATE: Metric = Metric::gauge(
    "rdma_port_physical_state",
    "1 asleep, 2 polling, 3 disabled, 4 training, 5 up, 6 recovering, 7 under test.",
);
static RATE: Metric =
    Metric::gauge("rdma_port_rate_bytes_per_second", "The rate of a link that is up.");
static LID: Metric = Metric::gauge("rdma_port_lid", "The port's local identifier.");
static INFO: Metric = Metric::gauge("rdma_port_info", "Always 1. The labels describe the port.");

pub struct Port {
    folder: PathBuf,
    labels: Labels,
    info: Labels,
    /// On Ethernet the kernel makes up the physical state.
    is_ethernet: bool,
    state: Attribute,
    physical_state: Attribute,
    rate: Attribute,
    counters: Counters,
    /// As last known: a read that fails is no change.
    link: Link,
    lids: std::ops::Range<u32>,
    gids: Gids,
    reads: u32,
    /// Times that it was seen to go down. Some drivers have no counter for it, or a saturated one.
    falls: (Arc<Watched>, u64),
}

impl Port {
    pub fn new(device_folder: &Path, device: &str, port: &str, model: &str) -> Self {
        let folder = device_folder.join("ports").join(port);
        let name = format!("{device}/{port}");
        let labels = Labels::new(&[("device", device), ("port", port)]);
        let layer = text(folder.join("link_layer")).unwrap_or_default();
        let old_manager = device_folder.join(device).join(port);
        let (kind, subject) = (EventKind::Flap, name.clone());
        Self {
            falls: (Arc::new(Watched { kind, subject, counter: "times seen down".into() }), 0),
            info: labels.with(&[("link_layer", &layer)]),
            is_ethernet: layer == "Ethernet",
            state: Attribute::new(folder.join("state")),
            physical_state: Attribute::new(folder.join("phys_state")),
            rate: Attribute::new(folder.join("rate")),
            counters: Counters::of_port(&folder, &old_manager, &name, &labels),
            link: Link { name, rdma: true, adapter: model.to_owned(), ..Link::default() },
            lids: 0..0,
            gids: Gids::default(),
            reads: 0,
            labels,
            folder,
        }
    }

    pub fn read(&mut self, out: &mut Reading) {
        out.sample(&INFO, &self.info, 1.0);
        let before = self.link.state;
        self.read_state(out);
        self.falls.1 += u64::from((before, self.link.state) == (LinkState::Up, LinkState::Down));
        // Told only once it is back, since a shutdown takes links down too.
        out.totals.extend((self.link.state == LinkState::Up).then(|| self.falls.clone()));
        if self.reads.is_multiple_of(ADDRESS_PACE) || self.link.state != before {
            self.lids = self.read_lids().unwrap_or_default();
            self.gids = Gids::read(&self.folder, &self.labels);
        }
        self.reads = self.reads.wrapping_add(1);
        if !self.lids.is_empty() {
            out.sample(&LID, &self.labels, self.lids.start.into());
        }
        // The subnet manager may give a dead port's LID to another.
        if self.link.state == LinkState::Up {
            out.identity.lids.extend(self.lids.clone());
        }
        self.gids.record(&self.link.name, out);
        self.link.blind = self.counters.read(out);
        out.link(&self.link);
    }

    fn read_state(&mut self, out: &mut Reading) {
        let number = |text: &str| text.split(':').next()?.parse::<u8>().ok();
        let (state, physical) = (self.state.parse(number), self.physical_state.parse(number));
        for (metric, value) in [(&STATE, state), (&PHYSICAL_STATE, physical)] {
            value.into_iter().for_each(|value| out.sample(metric, &self.labels, value.into()));
        }
        self.link.state = match state {
            Some(1) if physical == Some(DISABLED) && !self.is_ethernet => LinkState::Off,
            Some(1) => LinkState::Down,
            Some(2 | 3) => LinkState::Unconfigured,
            Some(4 | 5) => LinkState::Up,
            _ => self.link.state,
        };
        if matches!(self.link.state, LinkState::Down | LinkState::Off) {
            self.link.megabits = None;
        } else if let Some(gigabits) = self.rate.parse(gigabits) {
            out.sample(&RATE, &self.labels, gigabits * 1e9 / 8.0);
            self.link.megabits = Some((gigabits * 1e3) as u32);
        }
    }

    fn read_lids(&self) -> Option<std::ops::Range<u32>> {
        let lid = text(self.folder.join("lid"))?;
        let base = u32::from_str_radix(lid.strip_prefix("0x")?, 16).ok()?;
        let mask = text(self.folder.join("lid_mask_count")).and_then(|bits| bits.parse().ok());
        UNICAST_LIDS.contains(&base).then(|| base..base + (1 << mask.unwrap_or(0_u8).min(7)))
    }
}

/// From `400 Gb/sec (4X NDR)` or `2.5 Gb/sec (1X SDR)`.
fn gigabits(rate: &str) -> Option<f64> {
    rate.split_once(" Gb/sec")?.0.parse().ok().filter(|&rate: &f64| rate > 0.0)
}
