//! The kernel's own network stack, from `/proc/net`.

pub mod protocols;
pub mod sockets;
pub mod softnet;
pub mod tables;

use nodesleuth_proto::report::Hazard;

use crate::reading::Reading;

/// A table counts as nearly full from the first share on, until it falls below the second.
const NEARLY_FULL: (f64, f64) = (0.9, 0.75);

/// Watches how full something is, without flapping at the threshold.
#[derive(Default)]
struct Level {
    is_high: bool,
}

impl Level {
    /// `setting` is the sysctl that gives its size.
    fn check(&mut self, used: u64, size: u64, setting: &str, out: &mut Reading) {
        let threshold = if self.is_high { NEARLY_FULL.1 } else { NEARLY_FULL.0 };
        self.is_high = size > 0 && used as f64 >= threshold * size as f64;
        if self.is_high {
            out.facts.hazards.push((Hazard::NearlyFull, setting.to_owned()));
        }
    }
}

/// The sum of one hexadecimal column over rows, one for each CPU.
fn column_sum<'a>(rows: impl Iterator<Item = &'a str>, column: usize) -> Option<u64> {
    let cell = |row: &str| u64::from_str_radix(row.split_ascii_whitespace().nth(column)?, 16).ok();
    rows.filter_map(cell).reduce(u64::saturating_add)
}
