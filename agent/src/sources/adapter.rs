//! What sysfs says of the hardware behind an interface or an RDMA device.

use std::path::Path;

use crate::attribute::text;

/// As in `0x15b3:0x1021`, or empty for a software device.
pub fn model(folder: &Path) -> String {
    let ids = ["vendor", "device"].map(|id| text(folder.join("device").join(id)));
    ids.into_iter().flatten().collect::<Vec<_>>().join(":")
}

/// Its name, and its version if that is not simply the kernel's.
pub fn driver(folder: &Path) -> Option<String> {
    let link = folder.join("device/driver");
    let name = link.read_link().ok()?.file_name()?.to_string_lossy().into_owned();
    Some(match text(link.join("module/version")) {
        Some(version) => format!("{name} {version}"),
        None => name,
    })
}
