//! One spooled report, as a line of text: a CRC-32 in hexadecimal, a space, and JSON.

use nodesleuth_proto::Time;
use nodesleuth_proto::report::Report;
use serde::{Deserialize, Serialize};

use crate::clock::{self, BOOT_ID};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Entry {
    boot: String,
    /// In seconds since that boot.
    made: f64,
    pub report: Report,
}

impl Entry {
    pub fn new(report: Report) -> Self {
        Self { boot: BOOT_ID.clone(), made: clock::since_boot(), report }
    }

    pub fn to_line(&self) -> Vec<u8> {
        let json = serde_json::to_string(self).expect("a report has only text for keys");
        format!("{:08x} {json}\n", crc32fast::hash(json.as_bytes())).into_bytes()
    }

    pub fn from_line(line: &[u8]) -> Option<Self> {
        let (checksum, json) = std::str::from_utf8(line).ok()?.trim_end().split_once(' ')?;
        let is_whole = u32::from_str_radix(checksum, 16).ok()? == crc32fast::hash(json.as_bytes());
        serde_json::from_str(json).ok().filter(|_| is_whole)
    }

    /// The report, with its times as the clock now tells them, though it may have been set since.
    /// Across a reboot there is only the clock to go by.
    pub fn into_report(self, now: Time, since_boot: f64) -> Report {
        let mut report = self.report;
        let end = if self.boot == *BOOT_ID {
            now - (since_boot - self.made) as Time
        } else {
            report.to.min(now)
        };
        // Less than this is rounding.
        let step = Some(end - report.to).filter(|step| step.abs() > 1).unwrap_or(0);
        let notes = report.notes.iter_mut().filter_map(|note| note.at.as_mut());
        for time in notes.chain([&mut report.from, &mut report.to]) {
            *time = time.saturating_add(step).max(0);
        }
        Report { sent: now, ..report }
    }
}
