//! Finds an RDMA port's counters by name, since the sets vary with driver, firmware and kernel.

use std::path::Path;

use crate::attribute::{Attribute, names_in};
use crate::counter::Counter;
use crate::reading::{Labels, Metric, Reading};
use crate::sources::meaning;

/// From a larger folder, such as Omni-Path's, only the counters with a known meaning are read.
const MOST_DISCOVERED: usize = 100;
/// The data counters count words of this size, whatever the link's width.
const WORD_BYTES: f64 = 4.0;

static STANDARD: Metric = Metric::counter(
    "rdma_port_events_total",
    "The port's standard counters, by the kernel's name.",
);
pub static DRIVER: Metric =
    Metric::counter("rdma_driver_events_total", "The driver's own counters, by the kernel's name.");
static DRIVER_BYTES: Metric =
    Metric::counter("rdma_driver_bytes_total", "The driver's own counters of data.");
static DRIVER_LEVEL: Metric =
    Metric::gauge("rdma_driver_level", "The driver's resources in use, and their high marks.");
static CONNECT_RETRIES: Metric =
    Metric::counter("rdma_connect_retries_total", "Messages that the connection manager repeated.");
static DATA: [(&str, Metric); 2] = [
    ("port_rcv_data", Metric::counter("rdma_port_rcv_data_bytes_total", "Data received.")),
    ("port_xmit_data", Metric::counter("rdma_port_xmit_data_bytes_total", "Data sent.")),
];
static SATURATED: Metric = Metric::gauge(
    "rdma_counter_saturated",
    "1 for a counter that is stuck at its maximum, and so shows nothing more.",
);

struct Entry {
    name: String,
    file: Attribute,
    counter: Counter,
    labels: Labels,
    /// The value at which it stops.
    maximum: Option<u64>,
}

/// Data in words, from a counter that may have 32 bits or from its wider twin in old vendor stacks.
struct Data {
    metric: &'static Metric,
    name: &'static str,
    narrow: Attribute,
    wide: Attribute,
    labels: Labels,
}

pub struct Counters {
    labels: Labels,
    entries: Vec<Entry>,
    data: Vec<Data>,
}

impl Counters {
    pub fn of_device(folder: &Path, subject: &str, labels: &Labels) -> Self {
        let mut counters = Self { labels: labels.clone(), entries: Vec::new(), data: Vec::new() };
        for group in ["hw_counters", "diag_counters", "proto_stats"] {
            counters.discover(&folder.join(group), subject, driver_metric);
        }
        counters
    }

    /// Old kernels keep the connection manager's counters in `old_manager`.
    pub fn of_port(folder: &Path, old_manager: &Path, subject: &str, labels: &Labels) -> Self {
        let mut counters = Self::of_device(folder, subject, labels);
        for group in ["counters", "counters_ext"] {
            counters.discover(&folder.join(group), subject, |name| {
                (!DATA.iter().any(|(data, _)| name.starts_with(data))).then_some(&STANDARD)
            });
        }
        for name in ["cm_tx_retries/req", "cm_tx_retries/rep"] {
            let mut files = [folder, old_manager].into_iter().map(|folder| folder.join(name));
            if let Some(file) = files.find(|file| file.exists()) {
                counters.add(&file, name, subject, &CONNECT_RETRIES);
            }
        }
        for (name, metric) in DATA.iter().filter(|_| folder.join("counters").exists()) {
            counters.data.push(Data {
                metric,
                name,
                narrow: Attribute::new(folder.join("counters").join(name)),
                wide: Attribute::new(folder.join(format!("counters_ext/{name}_64"))),
                labels: labels.with(&[("counter", name)]),
            });
        }
        counters
    }

    fn discover(
        &mut self,
        group: &Path,
        subject: &str,
        metric: fn(&str) -> Option<&'static Metric>,
    ) {
        let mut names = names_in(group);
        if names.len() > MOST_DISCOVERED {
            names.retain(|name| meaning::of_rdma(name).is_some());
        }
        for name in names {
            if let Some(metric) = metric(&name) {
                self.add(&group.join(&name), &name, subject, metric);
            }
        }
    }

    fn add(&mut self, file: &Path, name: &str, subject: &str, metric: &'static Metric) {
        if self.entries.iter().any(|entry| entry.name == name) {
            return;
        }
        let labels = self.labels.with(&[("counter", name)]);
        self.entries.push(Entry {
            name: name.to_owned(),
            file: Attribute::new(file.to_owned()),
            counter: Counter::new(metric, labels.clone()).watch(
                meaning::of_rdma(name),
                subject,
                name,
            ),
            labels,
            maximum: std::ptr::eq(metric, &STANDARD).then(|| maximum(name)),
        });
    }

    /// Returns the names of the counters that are saturated.
    pub fn read(&mut self, out: &mut Reading) -> Vec<String> {
        let mut blind = Vec::new();
        for entry in &mut self.entries {
            let Some(total) = entry.file.number() else { continue };
            entry.counter.record(total, out);
            if entry.maximum == Some(total) {
                out.sample(&SATURATED, &entry.labels, 1.0);
                blind.push(entry.name.clone());
            }
        }
        for data in &mut self.data {
            let narrow = data.narrow.number();
            let live = narrow.filter(|&words| words != maximum(data.name));
            let live = live.or_else(|| data.wide.number());
            if let Some(words) = live.or(narrow) {
                out.sample(data.metric, &self.labels, words as f64 * WORD_BYTES);
            }
            if live.is_none() && narrow.is_some() {
                out.sample(&SATURATED, &data.labels, 1.0);
                blind.push(data.name.to_owned());
            }
        }
        blind
    }
}

fn driver_metric(name: &str) -> Option<&'static Metric> {
    match name {
        // Settings that live among the counters.
        "lifespan" | "clear_diag" => None,
        _ if name.starts_with("active_") || name.starts_with("watermark_") => Some(&DRIVER_LEVEL),
        _ if name.ends_with("_bytes") || name.ends_with("Octets") => Some(&DRIVER_BYTES),
        _ => Some(&DRIVER),
    }
}

/// Standard counters stop at their maximum rather than wrap. A 64-bit counter passes the 32-bit
/// maximum too fast to be seen on it.
fn maximum(name: &str) -> u64 {
    let bits = match name {
        "local_link_integrity_errors" | "excessive_buffer_overrun_errors" => 4,
        "link_downed"
        | "link_error_recovery"
        | "port_rcv_constraint_errors"
        | "port_xmit_constraint_errors" => 8,
        "symbol_error"
        | "port_rcv_errors"
        | "port_rcv_remote_physical_errors"
        | "port_rcv_switch_relay_errors"
        | "port_xmit_discards"
        | "VL15_dropped" => 16,
        _ => 32,
    };
    (1 << bits) - 1
}
