//! InfiniBand, RoCE, iWARP, Omni-Path and EFA adapters, from `/sys/class/infiniband`.

mod counters;
mod gids;
mod port;

use std::path::Path;

use nodesleuth_proto::report::RDMA_SOURCE;

use self::counters::Counters;
pub use self::counters::DRIVER;
use self::port::Port;
use super::{Kind, Opened, Source, SourceError, adapter};
use crate::attribute::{names_in, text};
use crate::host::Host;
use crate::reading::{Labels, Metric, Reading};

pub const CLASS: &str = "sys/class/infiniband";

/// Each read of a port's state or of a standard counter is a firmware command.
pub static KIND: Kind = Kind { name: RDMA_SOURCE, pace: 5, devices: Some(devices), open };

static INFO: Metric =
    Metric::gauge("rdma_device_info", "Always 1. The labels describe the adapter.");

struct Device {
    info: Labels,
    versions: Vec<(String, String)>,
    counters: Counters,
    ports: Vec<Port>,
}

/// A virtual function would repeat its physical function's port. In a guest it has none.
pub fn devices(host: &Host) -> Vec<String> {
    let class = host.path(CLASS);
    let mut names = names_in(&class);
    names.retain(|name| !class.join(name).join("device/physfn").exists());
    names
}

fn open(host: &Host, name: &str) -> Opened {
    let folder = host.path(CLASS).join(name);
    if manages_a_switch(&folder) {
        return Err(SourceError::Absent);
    }
    let model = text(folder.join("board_id")).or_else(|| text(folder.join("hca_type")));
    let model = model.unwrap_or_else(|| adapter::model(&folder));
    let (firmware, driver) = (text(folder.join("fw_ver")), adapter::driver(&folder));
    let info = Labels::new(&[
        ("device", name),
        ("model", &model),
        ("firmware", firmware.as_deref().unwrap_or_default()),
        ("driver", driver.as_deref().unwrap_or_default()),
    ]);
    let versions = [("firmware", firmware), ("driver", driver)]
        .into_iter()
        .filter_map(|(what, version)| Some((format!("{name} {what}"), version?)))
        .collect();
    let port_names = names_in(folder.join("ports"));
    let ports = port_names.iter().map(|port| Port::new(&folder, name, port, &model)).collect();
    let whole = Labels::new(&[("device", name), ("port", "all")]);
    let counters = Counters::of_device(&folder, name, &whole);
    Ok(Box::new(Device { info, versions, counters, ports }))
}

/// NVSwitch management functions look like adapters, but log each read as an error. Only root can
/// read this mark; without it, failed reads back off.
fn manages_a_switch(folder: &Path) -> bool {
    text(folder.join("device/vpd")).is_some_and(|vpd| vpd.contains("SMDL=SW_MNG"))
}

impl Source for Device {
    fn read(&mut self, _: &Host, out: &mut Reading) -> Result<(), SourceError> {
        out.sample(&INFO, &self.info, 1.0);
        out.facts.settings.extend(self.versions.iter().cloned());
        self.counters.read(out);
        self.ports.iter_mut().for_each(|port| port.read(out));
        Ok(())
    }
}
