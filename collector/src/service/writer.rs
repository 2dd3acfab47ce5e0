//! The thread that owns the store. Changes that wait together share one flush to disk.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use tokio::sync::{oneshot, watch};

use super::audience::Audience;
use super::clock_monitor::ClockMonitor;
use super::upkeep::{Leader, Upkeep};
use super::{Topic, Warnings, clock, now};
use crate::store::{Change, Evidence, OutOfStep, Store};

const MOST_CHANGES_A_COMMIT: usize = 5000;
/// The least time between commits that can wait. It keeps the disk's wear the same at any size.
const LINGER: Duration = Duration::from_millis(100);
const LOOK_EVERY: Duration = Duration::from_millis(10);
/// How often to read what other collectors stored, and to see to the upkeep.
const ROUND: Duration = Duration::from_millis(500);
const COMMIT_TIMEOUT: Duration = Duration::from_secs(12);
const STOPPED: &str = "the collector's store has stopped; see its log, and restart it";

/// How many of a change's jobs and node events were new.
type Reply = oneshot::Sender<Result<usize>>;

pub struct Writer {
    queue: Sender<(Change, Reply)>,
    /// Closed when the thread ends, with the cause.
    end: watch::Receiver<String>,
    leader: Arc<Leader>,
    warnings: Arc<Warnings>,
}

impl Writer {
    /// Without `upkeep`, it never leads, and writes only what it is given.
    pub fn start(store: Store, audience: Audience, upkeep: Option<Upkeep>) -> Self {
        let (queue, changes) = mpsc::channel();
        let (cause, end) = watch::channel(STOPPED.to_owned());
        let leader = Arc::new(Leader::default());
        let (warnings, clock_monitor) = (audience.warnings.clone(), ClockMonitor::default());
        let mut desk = Desk { store, audience, upkeep, leader: leader.clone(), clock_monitor };
        let first_round = desk.go_round();
        std::thread::spawn(move || {
            if let Err(error) = first_round.and_then(|()| desk.run(&changes)) {
                desk.leader.set(false);
                cause.send_replace(format!("cannot go on with the store: {error}"));
            }
        });
        Self { queue, end, leader, warnings }
    }

    /// Returns once the change is durable, with the number of its new jobs and node events.
    pub async fn commit(&self, change: Change) -> Result<usize> {
        self.commit_within(change, COMMIT_TIMEOUT).await
    }

    /// Like [`Self::commit`]. After `timeout` it fails, though the change may still be stored.
    pub async fn commit_within(&self, change: Change, timeout: Duration) -> Result<usize> {
        let Ok(result) = tokio::time::timeout(timeout, self.submit(change)).await else {
            let message = format!("the store did not commit within {timeout:?}");
            self.warnings.raise(Topic::Store, message.clone());
            return Err(anyhow!("{message}; send the request again"));
        };
        result.context(STOPPED)?
    }

    /// Like [`Self::commit`] without a timeout, for a thread outside the async runtime.
    pub fn commit_blocking(&self, change: Change) -> Result<usize> {
        self.submit(change).blocking_recv().context(STOPPED)?
    }

    pub fn leads(&self) -> bool {
        self.leader.holds()
    }

    /// Returns if the store can never be written again by this process.
    pub async fn failure(&self) -> anyhow::Error {
        let mut end = self.end.clone();
        let _ = end.changed().await;
        anyhow!("{}", *end.borrow())
    }

    fn submit(&self, change: Change) -> oneshot::Receiver<Result<usize>> {
        let (reply, answer) = oneshot::channel();
        // If the thread is gone, the reply is dropped, and the caller learns of it that way.
        let _ = self.queue.send((change, reply));
        answer
    }
}

struct Desk {
    store: Store,
    audience: Audience,
    upkeep: Option<Upkeep>,
    leader: Arc<Leader>,
    clock_monitor: ClockMonitor,
}

impl Desk {
    fn run(&mut self, queue: &Receiver<(Change, Reply)>) -> Result<(), OutOfStep> {
        let (mut committed, mut round) = (Instant::now(), Instant::now());
        loop {
            match queue.recv_timeout(ROUND.saturating_sub(round.elapsed())) {
                Ok(first) => {
                    let batch = gather(first, queue, committed + LINGER);
                    committed = Instant::now();
                    self.commit(batch)?;
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
            }
            if round.elapsed() >= ROUND {
                self.go_round()?;
                round = Instant::now();
            }
        }
    }

    fn commit(&mut self, mut batch: Vec<(Change, Reply)>) -> Result<(), OutOfStep> {
        // Those who gave up will send again, and what they left must not pile up meanwhile.
        batch.retain(|(_, reply)| !reply.is_closed());
        let leads = self.leader.holds();
        for (_, reply) in batch.extract_if(.., |(change, _)| change.as_leader && !leads) {
            let _ = reply.send(Err(anyhow!("another collector leads now")));
        }
        let (mut changes, replies): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
        let build_changes = |_: &_| {
            let now = now();
            changes.iter_mut().for_each(|change| clock::cap_times(change, now));
            changes
        };
        match self.store.commit_with(build_changes, &mut |news| self.audience.overhear(news)) {
            Ok(all_news) => {
                // A commit of nothing succeeds even on a full disk.
                if all_news.iter().any(|news| !news.is_empty()) {
                    self.audience.warnings.clear(&Topic::Store);
                }
                let is_job =
                    |news: &&Evidence| matches!(news, Evidence::Job(_) | Evidence::NodeEvent(_));
                let jobs: Vec<_> =
                    all_news.iter().map(|news| news.iter().filter(is_job).count()).collect();
                let joined = |mut all: Vec<_>, more| {
                    all.extend(more);
                    all
                };
                self.audience.hear(all_news.into_iter().reduce(joined).unwrap_or_default());
                replies.into_iter().zip(jobs).for_each(|(reply, jobs)| drop(reply.send(Ok(jobs))));
            }
            Err(error) => {
                let message = unwritable(error)?;
                self.audience.warnings.raise(Topic::Store, message.clone());
                replies.into_iter().for_each(|reply| drop(reply.send(Err(anyhow!("{message}")))));
            }
        }
        Ok(())
    }

    fn go_round(&mut self) -> Result<(), OutOfStep> {
        let corruption = self.store.get_corruption_report();
        if !corruption.is_empty() {
            self.audience.warnings.raise(Topic::Damage, corruption.to_string());
        }
        let Some(upkeep) = &mut self.upkeep else { return Ok(()) };
        let (store, audience) = (&mut self.store, &self.audience);
        // A new leader must know all that the last one did before it acts.
        let leads = store.try_to_lead().and_then(|leads| {
            store.catch_up(&mut |news| audience.overhear(news))?;
            Ok(leads && store.leads())
        });
        self.leader.set(*leads.as_ref().unwrap_or(&false));
        let leads = match leads {
            Ok(leads) => leads,
            Err(error) => return self.report_failure(Topic::Database, error),
        };
        audience.warnings.clear(&Topic::Database);
        if let Err(error) = upkeep.see_to(store, audience, leads) {
            self.report_failure(Topic::Upkeep, error)?;
        }
        if let Err(error) = self.clock_monitor.reconcile_clocks(&mut self.store, &self.audience) {
            self.report_failure(Topic::Store, error)?;
        }
        self.probe_recovery()
    }

    /// Clears the warning of a failed commit without waiting for a sender, since a load balancer
    /// sends nothing to a collector whose health check fails.
    fn probe_recovery(&mut self) -> Result<(), OutOfStep> {
        if !self.audience.warnings.store_works() {
            match self.store.probe_write(&mut |events| self.audience.overhear(events)) {
                Ok(()) => self.audience.warnings.clear(&Topic::Store),
                Err(error) => self.report_failure(Topic::Store, error)?,
            }
        }
        Ok(())
    }

    fn report_failure(&self, topic: Topic, error: anyhow::Error) -> Result<(), OutOfStep> {
        self.audience.warnings.raise(topic, unwritable(error)?);
        Ok(())
    }
}

fn gather(
    first: (Change, Reply),
    queue: &Receiver<(Change, Reply)>,
    until: Instant,
) -> Vec<(Change, Reply)> {
    let mut batch = vec![first];
    loop {
        batch.extend(queue.try_iter().take(MOST_CHANGES_A_COMMIT - batch.len()));
        let can_wait = batch.iter().all(|(change, _)| change.can_wait);
        if !can_wait || batch.len() == MOST_CHANGES_A_COMMIT || Instant::now() >= until {
            return batch;
        }
        // Sleeping on the queue would cost a wake-up for each report.
        std::thread::sleep(LOOK_EVERY);
    }
}

/// The message for a failure that may pass.
fn unwritable(error: anyhow::Error) -> Result<String, OutOfStep> {
    let cure = "check its space and rights, or the database server";
    error.downcast().map_or_else(|e| Ok(format!("cannot write to the store: {e:#}; {cure}")), Err)
}
