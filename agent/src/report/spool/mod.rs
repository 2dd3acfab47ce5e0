//! Reports that the collector has not taken yet, oldest first.
//!
//! A report with news goes to disk before it is sent, and stays until the collector has stored it.
//! After a crash some are sent again, which the collector knows by their numbers. While the disk
//! refuses them, they wait in memory. Whatever has to be dropped is told to the collector as a gap.
//!
//! A file is due for a sync when it is full or gets a fault event. The caller runs the sync, since
//! it blocks.

mod entry;
mod segments;

use std::collections::{BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

use nodesleuth_proto::Time;
use nodesleuth_proto::report::{Event, EventKind, MAX_EVENTS, Report};

use self::entry::Entry;
use self::segments::Segments;
use crate::clock;

const MOST_IN_MEMORY: u64 = 4 << 20;

pub struct Spool {
    cap: u64,
    segments: Segments,
    /// What is left of the oldest file, once it has been read.
    loaded: VecDeque<Entry>,
    /// Lines that the disk has refused. They are newer than all that it holds.
    unwritten: VecDeque<Vec<u8>>,
    /// A quiet report says only that the agent is alive, so the newest does for all.
    quiet: Option<Entry>,
    /// Not yet in any report.
    gap: Option<Gap>,
    dropped: u64,
    /// Whether a line in `unwritten` has a fault event.
    has_unwritten_fault: bool,
}

#[derive(Clone, Copy)]
struct Gap {
    reports: u64,
    from: Time,
    to: Time,
}

impl Spool {
    /// `cap` is in bytes.
    pub fn open(folder: &Path, cap: u64) -> Self {
        let (loaded, unwritten) = Default::default();
        let segments = Segments::open(folder, cap);
        Self {
            cap,
            segments,
            loaded,
            unwritten,
            quiet: None,
            gap: None,
            dropped: 0,
            has_unwritten_fault: false,
        }
    }

    /// Reports dropped since the agent started.
    pub fn dropped(&self) -> u64 {
        self.dropped
    }

    pub fn bytes(&self) -> u64 {
        self.segments.bytes() + self.bytes_in_memory()
    }

    fn bytes_in_memory(&self) -> u64 {
        self.unwritten.iter().map(|line| line.len() as u64).sum()
    }

    /// Whether more waits than a moment's delay explains.
    pub fn has_backlog(&self) -> bool {
        self.loaded.len() + self.unwritten.len() > 1 || self.segments.count() > 1
    }

    pub fn push(&mut self, report: Report) {
        let mut entry = Entry::new(report);
        if entry.report.is_quiet() && self.gap.is_none() {
            self.quiet = Some(entry);
            return;
        }
        self.quiet = None;
        let needed = entry.to_line().len() as u64;
        let mut released = Vec::new();
        while self.segments.bytes() + needed > self.cap && self.segments.count() > 0 {
            if self.loaded.is_empty() {
                self.load();
            }
            std::mem::take(&mut self.loaded).into_iter().for_each(|lost| self.count_lost(lost));
            released.extend(self.segments.release_oldest());
        }
        while self.bytes_in_memory() + needed > MOST_IN_MEMORY.min(self.cap)
            && let Some(line) = self.unwritten.pop_front()
        {
            Entry::from_line(&line).into_iter().for_each(|lost| self.count_lost(lost));
        }
        if let Some(gap) = self.gap.take_if(|_| entry.report.events.len() < MAX_EVENTS) {
            let ago = |time: Time| (entry.report.to - time).clamp(0, u32::MAX.into()) as u32;
            let ago = (ago(gap.from), ago(gap.to));
            entry.report.events.push(Event {
                kind: EventKind::Gap,
                count: gap.reports,
                ago,
                ..Event::default()
            });
        }
        self.has_unwritten_fault |= entry.report.events.iter().any(|event| event.kind.is_fault());
        self.unwritten.push_back(entry.to_line());
        self.write();
        // Only now, so that a crash cannot lose both the reports and the word of their loss.
        released.iter().for_each(|path| _ = std::fs::remove_file(path));
    }

    fn write(&mut self) {
        while let Some(line) = self.unwritten.front() {
            if let Err(error) = self.segments.append(line) {
                if self.unwritten.len() == 2 {
                    tracing::warn!(
                        "cannot write the spool: {error}; reports wait in memory until --state has room"
                    );
                }
                return;
            }
            self.unwritten.pop_front();
            if self.has_unwritten_fault {
                self.segments.request_sync();
            }
        }
        self.has_unwritten_fault = false;
    }

    /// Returns the files and directories that are due for a sync.
    pub fn take_unsynced_paths(&mut self) -> BTreeSet<PathBuf> {
        self.segments.take_unsynced_paths()
    }

    /// Reads the oldest file. A line that is torn or damaged is a report lost.
    fn load(&mut self) {
        let Some(bytes) = self.segments.read_oldest() else { return };
        let mut damaged = u64::from(bytes.is_err());
        for line in bytes.unwrap_or_default().split_inclusive(|&byte| byte == b'\n') {
            match Entry::from_line(line) {
                Some(entry) => self.loaded.push_back(entry),
                None => damaged += 1,
            }
        }
        if damaged > 0 {
            tracing::warn!("the spool had {damaged} damaged reports, which are dropped");
            let from = self.loaded.front().map_or_else(clock::now, |entry| entry.report.from);
            self.dropped += damaged;
            self.widen_gap(Gap { reports: damaged, from, to: clock::now() });
        }
    }

    /// A lost report may itself have told of a gap.
    fn count_lost(&mut self, entry: Entry) {
        let report = entry.into_report(clock::now(), clock::since_boot());
        self.dropped += 1;
        self.widen_gap(Gap { reports: 1, from: report.from, to: report.to });
        for event in report.events.iter().filter(|event| event.kind == EventKind::Gap) {
            let from = report.to - Time::from(event.ago.0);
            self.widen_gap(Gap { reports: event.count, from, to: report.to });
        }
    }

    fn widen_gap(&mut self, more: Gap) {
        self.gap = Some(self.gap.map_or(more, |gap| Gap {
            reports: gap.reports.saturating_add(more.reports),
            from: gap.from.min(more.from),
            to: gap.to.max(more.to),
        }));
    }

    fn oldest_entry(&mut self) -> Option<Entry> {
        while self.loaded.is_empty() && self.segments.count() > 0 {
            self.load();
            self.delete_if_done();
        }
        let in_memory = || Entry::from_line(self.unwritten.front()?);
        self.loaded.front().cloned().or_else(in_memory).or_else(|| self.quiet.clone())
    }

    fn delete_if_done(&mut self) {
        if self.loaded.is_empty() {
            let _ = self.segments.release_oldest().map(std::fs::remove_file);
        }
    }

    /// The next report to send.
    pub fn oldest(&mut self) -> Option<Report> {
        Some(self.oldest_entry()?.into_report(clock::now(), clock::since_boot()))
    }

    /// Lets go of a report that [`Self::oldest`] gave, unless it has been dropped meanwhile.
    pub fn remove(&mut self, report: &Report, was_stored: bool) {
        let id = |report: &Report| (report.stream, report.sequence);
        let Some(entry) = self.oldest_entry().filter(|oldest| id(&oldest.report) == id(report))
        else {
            return;
        };
        if self.loaded.pop_front().is_some() {
            self.delete_if_done();
        } else if self.unwritten.pop_front().is_none() {
            self.quiet = None;
            return;
        }
        if !was_stored {
            self.count_lost(entry);
        }
    }
}

#[cfg(test)]
mod tests;
