//! Reads the sources on one thread, and replaces that thread when a read hangs.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use nodesleuth_proto::report::{Facts, Identity, UserLimits, clip};
use parking_lot::{Condvar, Mutex};

use crate::clock::since_epoch;
use crate::host::Host;
use crate::reading::{Reading, Sample};
use crate::report::Outbox;
use crate::sources::{KINDS, Kind};
use crate::unit::{State, Unit};

/// A read that takes longer has hung.
const DEADLINE: Duration = Duration::from_secs(2);
/// Intervals between looks for devices that came or went.
const DISCOVERY_PACE: u64 = 30;

pub struct Sampler {
    host: Host,
    kinds: Vec<&'static Kind>,
    interval: Duration,
    outbox: Arc<Outbox>,
    units: Mutex<Arc<[Arc<Unit>]>>,
    progress: Mutex<Progress>,
    swept: Condvar,
}

#[derive(Default)]
struct Progress {
    /// The one worker that should go on. A blocked thread cannot be cancelled, only outlived.
    worker: u64,
    busy_with: Option<(Arc<Unit>, Instant)>,
    sweeps: u64,
}

impl Sampler {
    /// Returns once every source has been read or has hung. Sampling ends with the last handle.
    pub fn start(host: Host, interval: Duration) -> Arc<Self> {
        Self::start_with(host, interval, KINDS.to_vec(), Outbox::default())
    }

    pub fn start_with(
        host: Host,
        interval: Duration,
        kinds: Vec<&'static Kind>,
        outbox: Outbox,
    ) -> Arc<Self> {
        let sampler = Arc::new(Self {
            host,
            kinds,
            interval,
            outbox: Arc::new(outbox),
            units: Mutex::default(),
            progress: Mutex::default(),
            swept: Condvar::new(),
        });
        sampler.spawn_worker(0);
        let weak = Arc::downgrade(&sampler);
        thread::spawn(move || {
            while weak.upgrade().map(|sampler| sampler.replace_hung_worker()).is_some() {
                thread::sleep(until_next(DEADLINE));
            }
        });
        sampler.wait_until_sweep(1);
        sampler
    }

    /// Blocks until the sources have been gone through this many more times.
    pub fn wait_for_sweeps(&self, count: u64) {
        self.wait_until_sweep(self.sweeps() + count);
    }

    pub(crate) fn sweeps(&self) -> u64 {
        self.progress.lock().sweeps
    }

    fn wait_until_sweep(&self, sweep: u64) {
        self.swept.wait_while(&mut self.progress.lock(), |progress| progress.sweeps < sweep);
    }

    pub(crate) fn host(&self) -> &Host {
        &self.host
    }

    /// Where news waits for the next report.
    pub fn outbox(&self) -> &Arc<Outbox> {
        &self.outbox
    }

    pub fn samples(&self) -> Vec<Sample> {
        let mut all = Reading::default();
        self.units().iter().for_each(|unit| unit.add_samples(&mut all));
        self.outbox.add_samples(&mut all);
        all.samples
    }

    pub fn identity(&self) -> Identity {
        let mut all = Identity::default();
        for unit in self.units().iter() {
            let part = &unit.latest.lock().reading.identity;
            all.addresses.extend(&part.addresses);
            all.interfaces.extend_from_slice(&part.interfaces);
            all.lids.extend(&part.lids);
            all.gids.extend(&part.gids);
        }
        all
    }

    pub fn facts(&self) -> Facts {
        let excluded =
            Some(self.host.get_exclude_patterns().iter().map(|pattern| clip(pattern)).collect());
        let mut all = Facts { booting: self.host.is_booting(), excluded, ..Facts::default() };
        for unit in self.units().iter() {
            let latest = unit.latest.lock();
            all.absorb(&latest.reading.facts);
            let list = match latest.state {
                State::Failed(_) | State::Hung => &mut all.unread,
                State::Denied => &mut all.denied,
                State::Ok | State::Absent => continue,
            };
            list.push(format!("{} {}", unit.kind.name, unit.device).trim_end().into());
        }
        all
    }

    pub fn limits(&self) -> UserLimits {
        let units = self.units();
        units.iter().find_map(|unit| unit.latest.lock().reading.limits.clone()).unwrap_or_default()
    }

    fn units(&self) -> Arc<[Arc<Unit>]> {
        Arc::clone(&self.units.lock())
    }

    fn spawn_worker(self: &Arc<Self>, worker: u64) {
        let (weak, interval) = (Arc::downgrade(self), self.interval);
        thread::spawn(move || {
            while weak.upgrade().is_some_and(|sampler| sampler.sweep(worker)) {
                thread::sleep(until_next(interval));
            }
        });
    }

    /// Returns whether this worker should go on.
    fn sweep(&self, worker: u64) -> bool {
        if self.progress.lock().sweeps.is_multiple_of(DISCOVERY_PACE) {
            self.discover();
        }
        let tick = (since_epoch().as_nanos() / self.interval.as_nanos()) as u64;
        for unit in self.units().iter() {
            self.progress.lock().busy_with = Some((Arc::clone(unit), Instant::now()));
            unit.poll(&self.host, tick, &self.outbox);
            let mut progress = self.progress.lock();
            if progress.worker != worker {
                return false;
            }
            progress.busy_with = None;
        }
        self.progress.lock().sweeps += 1;
        self.swept.notify_all();
        true
    }

    fn discover(&self) {
        let known = self.units();
        let mut units = Vec::new();
        for kind in self.kinds.iter().filter(|kind| !self.host.excludes(kind.name)) {
            let mut devices = kind.devices.map(|list| list(&self.host)).unwrap_or_default();
            devices.retain(|device| !self.host.excludes(device));
            if devices.is_empty() {
                // For a source of devices, this unit only reports that there are none.
                devices.push(String::new());
            }
            for device in devices {
                let old =
                    known.iter().find(|old| old.kind.name == kind.name && old.device == device);
                units.push(old.cloned().unwrap_or_else(|| Arc::new(Unit::new(kind, device))));
            }
        }
        *self.units.lock() = units.into();
    }

    fn replace_hung_worker(self: &Arc<Self>) {
        let mut progress = self.progress.lock();
        if let Some((unit, _)) = progress.busy_with.take_if(|(_, at)| at.elapsed() > DEADLINE) {
            unit.mark_hung();
            progress.worker += 1;
            self.spawn_worker(progress.worker);
        }
    }
}

/// Waking on multiples of the period makes all nodes pause a parallel job at once, not in turn.
fn until_next(period: Duration) -> Duration {
    period - Duration::from_nanos((since_epoch().as_nanos() % period.as_nanos()) as u64)
}
