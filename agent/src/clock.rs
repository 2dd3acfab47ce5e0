//! The node's clocks.

use std::sync::LazyLock;
use std::time::Duration;

use nodesleuth_proto::Time;
use rustix::time::{ClockId, clock_gettime};

use crate::attribute;

/// Times since boot can be compared only while this stays the same.
pub static BOOT_ID: LazyLock<String> =
    LazyLock::new(|| attribute::text("/proc/sys/kernel/random/boot_id").unwrap_or_default());

pub fn read(clock: ClockId) -> Duration {
    clock_gettime(clock).try_into().unwrap_or_default()
}

pub fn since_epoch() -> Duration {
    read(ClockId::Realtime)
}

pub fn now() -> Time {
    since_epoch().as_secs() as Time
}

/// In seconds. Setting the clock does not move it, and all processes share it.
pub fn since_boot() -> f64 {
    read(ClockId::Boottime).as_secs_f64()
}
