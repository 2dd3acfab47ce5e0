//! News that waits for the next report.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use foldhash::HashMap;
use nodesleuth_proto::note::JobNote;
use nodesleuth_proto::report::{Event, MAX_REPORT_BYTES, PeerTraffic};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::events::Events;
use crate::clock::since_boot;
use crate::counter::Totals;
use crate::peers::{UNKNOWN_INTERFACE, add_to, has_trouble, intern_interface};
use crate::reading::{Labels, Metric, Reading};

const MAX_NOTES: usize = 1024;
const NOTE_BYTES_PER_REPORT: usize = MAX_REPORT_BYTES / 2;
/// An idle node sends fewer segments than this between reports, its own reports included.
const IDLE_SEGMENTS: u64 = 100;

static SENT: Metric = Metric::counter("reports_sent_total", "Reports that the collector took.");
static SPOOLED: Metric = Metric::gauge("spool_bytes", "Reports that wait for the collector.");
static DROPPED: Metric = Metric::counter(
    "reports_dropped_total",
    "Reports that the collector refused, or that the spool had no room for or found damaged.",
);

#[derive(Default)]
pub struct Outbox {
    news: Mutex<News>,
    totals: Mutex<Totals>,
    events: Mutex<Events>,
    pub(crate) probes: crate::probes::Mailbox,
    /// Signaled by a fault event, which must not wait in memory: the node may be about to crash.
    pub(super) fault_added: Notify,
    pub(super) sent: AtomicU64,
    pub(super) dropped: AtomicU64,
    pub(super) spooled_bytes: AtomicU64,
}

#[derive(Default)]
pub(super) struct News {
    pub peers: HashMap<IpAddr, PeerTraffic>,
    /// The names that `peers` index.
    pub interfaces: Vec<String>,
    pub notes: VecDeque<JobNote>,
}

impl Outbox {
    /// Counts increases from totals that an earlier run read.
    pub(crate) fn resuming(totals: Totals) -> Self {
        Self { totals: Mutex::new(totals), ..Self::default() }
    }

    pub(crate) fn totals(&self) -> Totals {
        self.totals.lock().clone()
    }

    /// Sends the note with the next report. With too many waiting, the oldest gives way.
    pub fn add_note(&self, note: JobNote) {
        let notes = &mut self.news.lock().notes;
        if notes.len() == MAX_NOTES {
            notes.pop_front();
        }
        notes.push_back(note);
    }

    /// The source was read `now`, and last `before`, in seconds since boot.
    pub(crate) fn take_news(&self, reading: &mut Reading, before: f64, now: f64) {
        let (mut totals, mut events) = (self.totals.lock(), self.events.lock());
        for (watched, total) in reading.totals.drain(..) {
            if let Some((increase, before)) = totals.advance(&watched, total, now) {
                events.add_increase(&watched, increase, before, now);
            }
        }
        for (watched, count, detail) in reading.events.drain(..) {
            events.add(&watched, count, &detail, before, now);
        }
        if reading.runs_a_job {
            events.add_work("", before, now);
        }
        if events.take_urgent_flag() {
            self.fault_added.notify_one();
        }
        drop((totals, events));
        reading.notes.drain(..).for_each(|note| self.add_note(note));
        let mut news = self.news.lock();
        let names = reading.interfaces.drain(..);
        let indexes: Vec<_> =
            names.map(|name| intern_interface(&mut news.interfaces, &name)).collect();
        for peer in std::mem::take(&mut reading.peers) {
            let interface =
                indexes.get(usize::from(peer.interface)).copied().unwrap_or(UNKNOWN_INTERFACE);
            add_to(&mut news.peers, &PeerTraffic { interface, ..peer });
        }
    }

    pub(super) fn has_news(&self) -> bool {
        let news = self.news.lock();
        !news.notes.is_empty()
            || news.peers.values().any(has_trouble)
            || news.peers.values().map(|peer| peer.segments).sum::<u64>() >= IDLE_SEGMENTS
    }

    pub(super) fn has_events(&self) -> bool {
        self.events.lock().has_news(since_boot())
    }

    pub(super) fn take_events(&self) -> Vec<Event> {
        self.events.lock().take(since_boot())
    }

    /// Takes what fits in one report.
    pub(super) fn drain(&self) -> News {
        let mut news = self.news.lock();
        let mut bytes = 0;
        let fitting = news.notes.iter().take_while(|note| {
            bytes += serde_json::to_vec(note).map_or(0, |json| json.len());
            bytes <= NOTE_BYTES_PER_REPORT
        });
        let fitting = fitting.count().max(1).min(news.notes.len());
        let later = News { notes: news.notes.split_off(fitting), ..News::default() };
        std::mem::replace(&mut news, later)
    }

    pub(crate) fn add_samples(&self, out: &mut Reading) {
        out.sample(&SENT, &Labels::default(), self.sent.load(Relaxed) as f64);
        out.sample(&DROPPED, &Labels::default(), self.dropped.load(Relaxed) as f64);
        out.sample(&SPOOLED, &Labels::default(), self.spooled_bytes.load(Relaxed) as f64);
    }
}
