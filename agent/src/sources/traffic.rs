//! Bytes, packets, errors and drops of every interface.

use foldhash::HashMap;

use super::{Kind, Opened, Source, SourceError, link};
use crate::attribute::Attribute;
use crate::host::Host;
use crate::reading::{Labels, Metric, Reading};

pub static KIND: Kind = Kind { name: "traffic", pace: 1, devices: None, open };

const MOST_INTERFACES: usize = 256;

/// Each with its column in `/proc/net/dev`, and its file in an interface's `statistics`.
static COLUMNS: [(usize, &str, Metric); 8] = [
    (0, "rx_bytes", Metric::counter("network_receive_bytes_total", "Data received.")),
    (1, "rx_packets", Metric::counter("network_receive_packets_total", "Packets received.")),
    (2, "rx_errors", Metric::counter("network_receive_errors_total", "Bad packets received.")),
    (3, "rx_dropped", Metric::counter("network_receive_drops_total", "Good packets not taken.")),
    (8, "tx_bytes", Metric::counter("network_transmit_bytes_total", "Data sent.")),
    (9, "tx_packets", Metric::counter("network_transmit_packets_total", "Packets sent.")),
    (10, "tx_errors", Metric::counter("network_transmit_errors_total", "Sends that failed.")),
    (11, "tx_dropped", Metric::counter("network_transmit_drops_total", "Packets never sent.")),
];

/// One read gives all interfaces, and asks each driver once.
struct Table {
    file: Attribute,
    labels: HashMap<String, Labels>,
}

/// For a copy of `sys/` that came without `proc/`.
struct Files(Vec<(Attribute, &'static Metric, Labels)>);

fn open(host: &Host, _: &str) -> Opened {
    if let Ok(file) = host.attribute("proc/net/dev") {
        return Ok(Box::new(Table { file, labels: HashMap::default() }));
    }
    let mut files = Vec::new();
    for name in link::devices(host).iter().filter(|name| !host.excludes(name)) {
        for (_, counter, metric) in &COLUMNS {
            let file = host.attribute(&format!("{}/{name}/statistics/{counter}", link::CLASS));
            files.extend(file.map(|file| (file, metric, Labels::new(&[("device", name)]))));
        }
    }
    if files.is_empty() { Err(SourceError::Absent) } else { Ok(Box::new(Files(files))) }
}

impl Source for Table {
    fn read(&mut self, host: &Host, out: &mut Reading) -> Result<(), SourceError> {
        if self.labels.len() > 2 * MOST_INTERFACES {
            self.labels.clear();
        }
        self.file.require(|text| {
            // A name may hold a colon, and a large count may touch it.
            let rows = text.lines().filter_map(|line| line.trim_start().rsplit_once(':'));
            for (name, row) in rows.filter(|row| !host.excludes(row.0)).take(MOST_INTERFACES) {
                if !self.labels.contains_key(name) {
                    self.labels.insert(name.to_owned(), Labels::new(&[("device", name)]));
                }
                for (place, total) in row.split_ascii_whitespace().enumerate() {
                    if let Some((.., metric)) = COLUMNS.iter().find(|column| column.0 == place)
                        && let Ok(total) = total.parse::<u64>()
                    {
                        out.sample(metric, &self.labels[name], total as f64);
                    }
                }
            }
        })
    }
}

impl Source for Files {
    fn read(&mut self, _: &Host, out: &mut Reading) -> Result<(), SourceError> {
        for (file, metric, labels) in &mut self.0 {
            file.number().into_iter().for_each(|total| out.sample(metric, labels, total as f64));
        }
        Ok(())
    }
}
