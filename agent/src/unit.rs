//! One source on one device: when it is due, what it last gave, and what it costs.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use nodesleuth_proto::report::EventKind;
use parking_lot::Mutex;
use rustix::time::ClockId;

use crate::clock;
use crate::host::Host;
use crate::reading::{Labels, Metric, Reading, Sample};
use crate::report::Outbox;
use crate::sources::{Kind, Source, SourceError};

/// CPU time that a read may take for each interval. One that takes more is read less often.
const BUDGET: Duration = Duration::from_millis(4);
const MAX_STRETCH: u64 = 15;
/// Intervals between tries of a source that is absent or keeps failing.
const MAX_BACKOFF: u64 = 64;

static STATE: Metric = Metric::gauge(
    "source_state",
    "Always 1. The label says whether the source's last read was ok, absent, denied, failed or hung.",
);
static CPU: Metric = Metric::counter("source_cpu_seconds_total", "CPU time spent on the source.");
static READS: Metric = Metric::counter("source_reads_total", "Reads of the source.");

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum State {
    Ok,
    Absent,
    Denied,
    Failed(String),
    Hung,
}

impl State {
    fn word(&self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Absent => "absent",
            Self::Denied => "denied",
            Self::Failed(_) => "failed",
            Self::Hung => "hung",
        }
    }
}

pub struct Unit {
    pub kind: &'static Kind,
    /// Empty for a source that covers the whole host.
    pub device: String,
    labels: Labels,
    /// Stays locked for as long as a read hangs, which is how later sweeps know to pass it by.
    reader: Mutex<Reader>,
    pub latest: Mutex<Latest>,
}

#[derive(Default)]
struct Reader {
    source: Option<Box<dyn Source>>,
    last_tick: Option<u64>,
    pace: u64,
    /// In seconds since boot.
    last_read: Option<f64>,
}

pub struct Latest {
    pub state: State,
    pub reading: Reading,
    state_labels: Labels,
    cpu: Duration,
    reads: u64,
}

impl Unit {
    pub fn new(kind: &'static Kind, device: String) -> Self {
        let mut labels = Labels::new(&[("source", kind.name)]);
        if !device.is_empty() {
            labels = labels.with(&[("device", &device)]);
        }
        let latest = Mutex::new(Latest {
            state: State::Absent,
            reading: Reading::default(),
            state_labels: labels.with(&[("state", State::Absent.word())]),
            cpu: Duration::ZERO,
            reads: 0,
        });
        Self { kind, device, labels, reader: Mutex::default(), latest }
    }

    /// Reads the source if it is due. Ticks count intervals since the epoch, so that the slow
    /// sources of all nodes are read at the same moment.
    pub fn poll(&self, host: &Host, tick: u64, outbox: &Outbox) {
        let Some(mut reader) = self.reader.try_lock() else { return };
        if reader.last_tick.is_some_and(|last| last / reader.pace == tick / reader.pace) {
            return;
        }
        let before = clock::read(ClockId::ThreadCPUTime);
        let mut reading = Reading::default();
        let state = self.read(&mut reader.source, host, &mut reading);
        let cpu = clock::read(ClockId::ThreadCPUTime).saturating_sub(before);

        let stretch = (cpu.as_micros() / BUDGET.as_micros()) as u64 + 1;
        reader.last_tick = Some(tick);
        reader.pace = self.kind.pace.max(match state {
            State::Ok => stretch.min(MAX_STRETCH),
            _ => (reader.pace * 2).min(MAX_BACKOFF),
        });
        if host.is_booting() {
            reading.totals.retain(|(watched, _)| watched.kind != EventKind::Flap);
        }
        let now = clock::since_boot();
        outbox.take_news(&mut reading, reader.last_read.replace(now).unwrap_or(now), now);
        let mut latest = self.publish(state, reading);
        latest.cpu += cpu;
        latest.reads += 1;
    }

    fn read(&self, slot: &mut Option<Box<dyn Source>>, host: &Host, out: &mut Reading) -> State {
        // A source that fails is dropped, so that the next try opens its files afresh.
        let result = catch_unwind(AssertUnwindSafe(|| {
            let mut source = match slot.take() {
                Some(source) => source,
                None if self.kind.devices.is_some() && self.device.is_empty() => {
                    return Err(SourceError::Absent);
                }
                None => (self.kind.open)(host, &self.device)?,
            };
            source.read(host, out)?;
            *slot = Some(source);
            Ok(())
        }));
        match result {
            Ok(Ok(())) => State::Ok,
            Ok(Err(SourceError::Absent)) => State::Absent,
            Ok(Err(SourceError::Denied)) => State::Denied,
            Ok(Err(error)) => State::Failed(error.to_string()),
            Err(_) => State::Failed("the agent has a bug in this source".into()),
        }
    }

    pub fn mark_hung(&self) {
        drop(self.publish(State::Hung, Reading::default()));
    }

    fn publish(&self, state: State, reading: Reading) -> parking_lot::MutexGuard<'_, Latest> {
        let mut latest = self.latest.lock();
        if latest.state != state {
            let (source, device) = (self.kind.name, &self.device);
            match &state {
                State::Failed(why) => tracing::warn!(source, device, "cannot read: {why}"),
                State::Hung => tracing::warn!(source, device, "a read hangs; going on without it"),
                State::Ok | State::Absent | State::Denied => {}
            }
            latest.state_labels = self.labels.with(&[("state", state.word())]);
            latest.state = state;
        }
        latest.reading = reading;
        latest
    }

    pub fn add_samples(&self, out: &mut Reading) {
        let latest = self.latest.lock();
        out.samples.extend(latest.reading.samples.iter().map(Sample::clone));
        out.sample(&STATE, &latest.state_labels, 1.0);
        out.sample(&CPU, &self.labels, latest.cpu.as_secs_f64());
        out.sample(&READS, &self.labels, latest.reads as f64);
    }
}
