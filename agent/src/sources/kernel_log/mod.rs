//! The kernel's log, where this user may read it.

mod lines;
mod machine_check;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind};
use std::os::unix::fs::FileTypeExt;

use nodesleuth_proto::report::KERNEL_LOG_SUBJECT;
use rustix::time::ClockId;

use super::{Kind, Opened, Source, SourceError};
use crate::attribute::open_without_waiting;
use crate::clock;
use crate::host::Host;
use crate::reading::{Labels, Metric, Reading};

pub static KIND: Kind = Kind { name: "kernel_log", pace: 2, devices: None, open };

/// Lines taken in one read. In a flood the kernel overwrites the rest.
const MOST_LINES: usize = 20_000;
/// The longest record that the kernel hands out; a smaller buffer gets an error.
const RECORD_BYTES: usize = 8192;
/// Higher priorities belong to other facilities: lines that programs wrote into the log.
const KERNEL_PRIORITIES: u32 = 8;

static LINES: Metric = Metric::counter("kernel_log_lines_total", "Lines that tell of trouble.");

struct KernelLog {
    log: BufReader<File>,
    /// Microseconds after boot. Older lines are counted, but are no news.
    news_from: u64,
    counts: BTreeMap<&'static str, (Labels, u64)>,
}

fn open(host: &Host, _: &str) -> Opened {
    let file =
        open_without_waiting(&host.path("dev/kmsg")).map_err(|error| match error.kind() {
            ErrorKind::PermissionDenied => SourceError::Denied,
            _ => SourceError::Absent,
        })?;
    let is_live = file.metadata()?.file_type().is_char_device();
    let now = clock::read(ClockId::Monotonic);
    let news_from = if is_live { now.saturating_sub(host.lookback).as_micros() as u64 } else { 0 };
    let log = BufReader::with_capacity(RECORD_BYTES, file);
    Ok(Box::new(KernelLog { log, news_from, counts: BTreeMap::new() }))
}

impl KernelLog {
    /// A record is `priority,number,microseconds,flags;text`.
    fn take(&mut self, record: &str, out: &mut Reading) -> Option<()> {
        let (header, text) = record.trim_end().split_once(';')?;
        let mut fields = header.split(',');
        fields.next()?.parse().ok().filter(|&priority: &u32| priority < KERNEL_PRIORITIES)?;
        let at: u64 = fields.nth(1)?.parse().ok()?;
        let line = lines::classify_message(text)?;
        let new = || (Labels::new(&[("topic", line.topic)]), 0);
        self.counts.entry(line.topic).or_insert_with(new).1 += 1;
        if at >= self.news_from {
            out.event(line.kind, KERNEL_LOG_SUBJECT, line.topic, 1, line.excerpt.to_owned());
        }
        Some(())
    }
}

impl Source for KernelLog {
    fn read(&mut self, _: &Host, out: &mut Reading) -> Result<(), SourceError> {
        let mut record = Vec::new();
        for _ in 0..MOST_LINES {
            record.clear();
            match self.log.read_until(b'\n', &mut record) {
                Ok(0) => break,
                Ok(_) => _ = self.take(&String::from_utf8_lossy(&record), out),
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                // Lines were overwritten before they were read.
                Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
                Err(error) => return Err(error.into()),
            }
        }
        for (labels, count) in self.counts.values() {
            out.sample(&LINES, labels, *count as f64);
        }
        Ok(())
    }
}
