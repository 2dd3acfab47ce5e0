//! The neighbour and connection-tracking tables, which large jobs fill.

use nodesleuth_proto::report::EventKind::{self, Congestion, Overflow};

use super::{Level, column_sum};
use crate::attribute::Attribute;
use crate::counter::Counter;
use crate::host::Host;
use crate::reading::{Labels, Metric, Reading};
use crate::sources::{Kind, Opened, Source, SourceError};

pub static KIND: Kind = Kind { name: "tables", pace: 1, devices: Some(devices), open };

static ENTRIES: Metric = Metric::gauge("table_entries", "Entries in the kernel's table.");
static SIZE: Metric = Metric::gauge("table_max_entries", "The most that it may hold.");
static EVENTS: Metric =
    Metric::counter("table_events_total", "Its failures, by the kernel's name.");

type Columns = [(&'static str, Option<EventKind>); 3];

const NEIGHBOURS: Columns = [
    ("table_fulls", Some(Overflow)),
    ("unresolved_discards", Some(Congestion)),
    ("res_failed", None),
];
const CONNECTIONS: Columns =
    [("drop", Some(Overflow)), ("early_drop", Some(Congestion)), ("insert_failed", None)];
/// Each with its file in `/proc/net/stat`, and the setting for its size.
const TABLES: [(&str, &str, Columns); 3] = [
    ("arp_cache", "net.ipv4.neigh.default.gc_thresh3", NEIGHBOURS),
    ("ndisc_cache", "net.ipv6.neigh.default.gc_thresh3", NEIGHBOURS),
    ("nf_conntrack", "net.netfilter.nf_conntrack_max", CONNECTIONS),
];

fn devices(_: &Host) -> Vec<String> {
    TABLES.map(|(name, ..)| name.to_owned()).into()
}

struct Table {
    labels: Labels,
    statistics: Option<Attribute>,
    /// Some kernels lack conntrack's statistics, but all have its count.
    count: Option<Attribute>,
    size: Attribute,
    setting: &'static str,
    counters: [(&'static str, Counter); 3],
    level: Level,
}

fn open(host: &Host, name: &str) -> Opened {
    let (_, setting, columns) =
        TABLES.into_iter().find(|one| one.0 == name).ok_or(SourceError::Absent)?;
    let statistics = host.attribute(&format!("proc/net/stat/{name}")).ok();
    let count = host.attribute(&format!("proc/sys/net/netfilter/{name}_count")).ok();
    if statistics.is_none() && count.is_none() {
        return Err(SourceError::Absent);
    }
    let labels = Labels::new(&[("table", name)]);
    let counters = columns.map(|(column, kind)| {
        let counter = Counter::new(&EVENTS, labels.with(&[("counter", column)]));
        (column, counter.watch(kind, name, column))
    });
    let (size, level) = (Attribute::new(host.sysctl(setting)), Level::default());
    Ok(Box::new(Table { labels, statistics, count, size, setting, counters, level }))
}

impl Source for Table {
    fn read(&mut self, _: &Host, out: &mut Reading) -> Result<(), SourceError> {
        let mut entries = None;
        if let Some(statistics) = &mut self.statistics {
            statistics.require(|text| {
                let (header, rows) = text.split_once('\n').unwrap_or_default();
                // Every CPU's row repeats the whole table's count.
                entries = column_sum(rows.lines().take(1), 0);
                for (name, counter) in &self.counters {
                    let column = header.split_ascii_whitespace().position(|one| one == *name);
                    let sum = column.and_then(|column| column_sum(rows.lines(), column));
                    sum.into_iter().for_each(|sum| counter.record(sum, out));
                }
            })?;
        }
        let entries = self.count.as_mut().and_then(Attribute::number).or(entries);
        entries.into_iter().for_each(|entries| out.sample(&ENTRIES, &self.labels, entries as f64));
        if let Some(size) = self.size.number() {
            out.sample(&SIZE, &self.labels, size as f64);
            self.level.check(entries.unwrap_or(0), size, self.setting, out);
        }
        Ok(())
    }
}
