//! Slingshot adapters' telemetry. Their link is an Ethernet interface, and is read as one.

use super::{Kind, Opened, Source, SourceError, meaning, rdma};
use crate::attribute::{Attribute, names_in};
use crate::counter::Counter;
use crate::host::Host;
use crate::reading::{Labels, Reading};

pub const CLASS: &str = "sys/class/cxi";

pub static KIND: Kind =
    Kind { name: "slingshot", pace: 5, devices: Some(|host| names_in(host.path(CLASS))), open };

struct Telemetry(Vec<(Attribute, Counter)>);

fn open(host: &Host, device: &str) -> Opened {
    let adapter = host.path(CLASS).join(device).join("device");
    // Traffic on the interface is what shows that its cable is mended.
    let link = names_in(adapter.join("net")).into_iter().next().unwrap_or_else(|| device.into());
    let folder = adapter.join("telemetry");
    // The folder has well over a thousand files.
    let known = names_in(&folder).into_iter().filter_map(|name| {
        let kind = meaning::of_rdma(&name)?;
        let labels = Labels::new(&[("device", device), ("port", "1"), ("counter", &name)]);
        let counter = Counter::new(&rdma::DRIVER, labels).watch(Some(kind), &link, &name);
        Some((Attribute::new(folder.join(name)), counter))
    });
    let counters: Vec<_> = known.collect();
    if counters.is_empty() { Err(SourceError::Absent) } else { Ok(Box::new(Telemetry(counters))) }
}

impl Source for Telemetry {
    fn read(&mut self, _: &Host, out: &mut Reading) -> Result<(), SourceError> {
        for (file, counter) in &mut self.0 {
            // Each holds `value@seconds.nanoseconds`.
            if let Some(total) = file.parse(|text| text.split('@').next()?.parse().ok()) {
                counter.record(total, out);
            }
        }
        Ok(())
    }
}
