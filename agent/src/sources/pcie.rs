//! The PCIe link of each network adapter: width, speed and errors.

use std::path::{Path, PathBuf};

use nodesleuth_proto::report::{EventKind, Lanes, Slot};

use super::{Kind, Opened, Source, SourceError, link, rdma, slingshot};
use crate::attribute::{Attribute, names_in, text};
use crate::counter::Counter;
use crate::host::Host;
use crate::reading::{Labels, Metric, Reading};

pub static KIND: Kind = Kind { name: "pcie", pace: 15, devices: Some(devices), open };

const CLASSES: [&str; 3] = [rdma::CLASS, slingshot::CLASS, link::CLASS];
const SEVERITIES: [(&str, EventKind); 3] = [
    ("correctable", EventKind::Corrected),
    ("nonfatal", EventKind::DeviceError),
    ("fatal", EventKind::Fatal),
];

static WIDTH: Metric = Metric::gauge("pcie_lanes", "The link's width.");
static BEST_WIDTH: Metric =
    Metric::gauge("pcie_best_lanes", "The width that adapter and slot allow.");
static SPEED: Metric = Metric::gauge("pcie_transfers_per_second", "The link's speed on each lane.");
static BEST_SPEED: Metric =
    Metric::gauge("pcie_best_transfers_per_second", "The speed that adapter and slot allow.");
static ERRORS: Metric = Metric::counter("pcie_errors_total", "Errors that the adapter signalled.");

/// An adapter that is both an RDMA device and an interface goes by its first name.
fn devices(host: &Host) -> Vec<String> {
    let names = [rdma::devices(host), names_in(host.path(slingshot::CLASS)), link::devices(host)];
    let mut seen = Vec::new();
    let is_new = |name: &String| {
        let found = folder(host, name).filter(|folder| !seen.contains(folder));
        found.map(|folder| seen.push(folder)).is_some()
    };
    names.into_iter().flatten().filter(is_new).collect()
}

fn folder(host: &Host, name: &str) -> Option<PathBuf> {
    let mut folders = CLASSES.iter().map(|class| host.path(class).join(name).join("device"));
    let has_link = |folder: &PathBuf| {
        ["current_link_width", "aer_dev_fatal"].iter().any(|file| folder.join(file).exists())
    };
    folders.find(has_link)?.canonicalize().ok()
}

struct Pcie {
    name: String,
    labels: Labels,
    width: Attribute,
    speed: Attribute,
    best: Option<Lanes>,
    errors: Vec<(Attribute, Counter)>,
}

fn open(host: &Host, name: &str) -> Opened {
    let folder = folder(host, name).ok_or(SourceError::Absent)?;
    let labels = Labels::new(&[("device", name)]);
    let errors = SEVERITIES.map(|(severity, kind)| {
        let file = format!("aer_dev_{severity}");
        let counter = Counter::new(&ERRORS, labels.with(&[("severity", severity)]));
        (Attribute::new(folder.join(&file)), counter.watch(Some(kind), name, &file))
    });
    // A slower slot is a choice of design, and no fault.
    let best = most(&folder).map(|own| {
        let slot = folder.parent().and_then(most).unwrap_or(own);
        let megatransfers = own.megatransfers.min(slot.megatransfers);
        Lanes { width: own.width.min(slot.width), megatransfers }
    });
    Ok(Box::new(Pcie {
        name: name.to_owned(),
        width: Attribute::new(folder.join("current_link_width")),
        speed: Attribute::new(folder.join("current_link_speed")),
        labels,
        best,
        errors: errors.into(),
    }))
}

fn most(folder: &Path) -> Option<Lanes> {
    Some(Lanes {
        width: lanes(&text(folder.join("max_link_width"))?)?,
        megatransfers: megatransfers(&text(folder.join("max_link_speed"))?)?,
    })
}

/// Virtual devices read 0, 63 or 255.
fn lanes(text: &str) -> Option<u32> {
    text.parse().ok().filter(|width| (1..=32).contains(width))
}

/// From `16.0 GT/s PCIe` or `8 GT/s`.
fn megatransfers(text: &str) -> Option<u32> {
    Some((text.split_once(" GT/s")?.0.parse::<f64>().ok()? * 1e3) as u32)
}

impl Source for Pcie {
    fn read(&mut self, _: &Host, out: &mut Reading) -> Result<(), SourceError> {
        let now = self.width.parse(lanes).zip(self.speed.parse(megatransfers));
        let now = now.map(|(width, megatransfers)| Lanes { width, megatransfers });
        for (lanes, width, speed) in [(now, &WIDTH, &SPEED), (self.best, &BEST_WIDTH, &BEST_SPEED)]
        {
            let Some(lanes) = lanes else { continue };
            out.sample(width, &self.labels, lanes.width.into());
            out.sample(speed, &self.labels, f64::from(lanes.megatransfers) * 1e6);
        }
        let slot = |now| Slot { device: self.name.clone(), now, best: self.best.unwrap_or(now) };
        out.facts.slots.extend(now.map(slot));
        for (file, counter) in &mut self.errors {
            let total = |text: &str| {
                text.split_once("TOTAL_ERR_")?.1.split_whitespace().nth(1)?.parse().ok()
            };
            file.parse(total).into_iter().for_each(|total| counter.record(total, out));
        }
        Ok(())
    }
}
