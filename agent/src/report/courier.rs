//! When reports are made, and how they are sent and sent again.

use std::cell::RefCell;
use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use tokio::sync::Notify;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use super::connection::{Answer, SendError};
use super::reporter::Reporter;
use super::spool::Spool;
use super::uplink::Uplink;
use crate::clock::now;

/// A report is made each turn if there is news, and otherwise every second turn.
const TURN_MS: std::ops::Range<u64> = 4400..4950;
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LAST_RETRY: Duration = Duration::from_secs(10);
/// The longest `Retry-After` that is heeded.
const LONGEST_ASKED: Duration = Duration::from_secs(60);
/// The least and the most time between reports from a backlog.
const CATCH_UP: (Duration, Duration) = (Duration::from_millis(80), Duration::from_secs(2));
/// How long a stopping agent tries to hand over what it still holds.
const FAREWELL: Duration = Duration::from_secs(2);

pub struct Courier {
    spool: RefCell<Spool>,
    queued: Notify,
    spool_written: Notify,
}

impl Courier {
    pub fn new(spool: Spool) -> Self {
        Self { spool: RefCell::new(spool), queued: Notify::new(), spool_written: Notify::new() }
    }

    /// Reports until `stop`. Fails only if no collector has ever accepted the join file.
    pub async fn report(
        &self,
        mut uplink: Uplink,
        reporter: Reporter,
        stop: impl Future,
    ) -> anyhow::Result<()> {
        let reporter = RefCell::new(reporter);
        tokio::select! {
            biased;
            () = self.keep_making(&reporter) => {}
            () = self.run_sync_loop() => {}
            error = self.keep_sending(&mut uplink, &reporter) => return Err(error.into()),
            _ = stop => {}
        }
        reporter.borrow().outbox().probes.take_leave();
        self.make(&reporter);
        let flush =
            async { tokio::join!(self.sync_spool(), self.send_all(&mut uplink, &reporter)) };
        let _ = timeout(FAREWELL, flush).await;
        Ok(())
    }

    async fn run_sync_loop(&self) {
        loop {
            self.spool_written.notified().await;
            self.sync_spool().await;
        }
    }

    /// Syncs on another thread, so that a slow disk delays neither reports nor probes.
    async fn sync_spool(&self) {
        let paths = self.spool.borrow_mut().take_unsynced_paths();
        if !paths.is_empty() {
            let _ = spawn_blocking(move || paths.iter().for_each(|path| sync_path(path))).await;
        }
    }

    async fn keep_making(&self, reporter: &RefCell<Reporter>) {
        let outbox = std::sync::Arc::clone(reporter.borrow().outbox());
        let turn = || sleep(Duration::from_millis(fastrand::u64(TURN_MS)));
        loop {
            self.make(reporter);
            let usual_wait = async {
                turn().await;
                if !reporter.borrow().has_news() {
                    turn().await;
                }
            };
            tokio::select! {
                () = usual_wait => {}
                () = outbox.probes.report_is_due() => {}
                () = outbox.fault_added.notified() => {}
            }
        }
    }

    fn make(&self, reporter: &RefCell<Reporter>) {
        let mut reporter = reporter.borrow_mut();
        self.spool.borrow_mut().push(reporter.report(now()));
        self.account(&mut reporter);
        self.spool_written.notify_one();
        self.queued.notify_one();
    }

    /// A report that was dropped may have held the facts.
    fn account(&self, reporter: &mut Reporter) {
        let spool = self.spool.borrow();
        reporter.outbox().spooled_bytes.store(spool.bytes(), Relaxed);
        if reporter.outbox().dropped.swap(spool.dropped(), Relaxed) < spool.dropped() {
            reporter.resend_facts();
        }
    }

    async fn keep_sending(&self, uplink: &mut Uplink, reporter: &RefCell<Reporter>) -> SendError {
        let mut retry = FIRST_RETRY;
        let mut logged = String::new();
        loop {
            let result = self.send_all(uplink, reporter).await;
            let joined = reporter.borrow().outbox().sent.load(Relaxed) > 0;
            let status = match result {
                Ok(()) => format!("reporting to {}", uplink.address()),
                Err(error @ SendError::WrongJoinFile(_)) if !joined => return error,
                Err(ref error) => {
                    format!("cannot report to {}, will retry: {error}", uplink.address())
                }
            };
            if status != logged {
                tracing::info!("{status}");
                logged = status;
            }
            let asked = match result {
                Ok(()) => {
                    retry = FIRST_RETRY;
                    self.queued.notified().await;
                    continue;
                }
                Err(SendError::Unavailable(_, Some(asked))) => asked.min(LONGEST_ASKED),
                Err(_) => Duration::ZERO,
            };
            sleep(asked + jittered(retry)).await;
            retry = LAST_RETRY.min(retry * 2);
        }
    }

    async fn send_all(
        &self,
        uplink: &mut Uplink,
        reporter: &RefCell<Reporter>,
    ) -> Result<(), SendError> {
        let oldest = || self.spool.borrow_mut().oldest();
        while let Some(mut report) = oldest() {
            let began = Instant::now();
            let result = uplink.send(&mut report).await;
            let was_stored = result.is_ok();
            match result {
                Ok(answer) => heed(answer, &mut reporter.borrow_mut()),
                Err(error @ SendError::Refused(_)) => tracing::warn!("{error}"),
                Err(error) => return Err(error),
            }
            self.spool.borrow_mut().remove(&report, was_stored);
            self.account(&mut reporter.borrow_mut());
            // After an outage all agents have a backlog. The busier the collector, the slower they go.
            if self.spool.borrow().has_backlog() {
                sleep(jittered((4 * began.elapsed()).clamp(CATCH_UP.0, CATCH_UP.1))).await;
            }
        }
        Ok(())
    }
}

fn sync_path(path: &Path) {
    // A file is deleted once the collector has stored its reports.
    if let Err(error) = File::open(path).and_then(|file| file.sync_all())
        && error.kind() != ErrorKind::NotFound
    {
        tracing::warn!("cannot sync {}: {error}", path.display());
    }
}

fn heed(Answer { receipt, clock_offset }: Answer, reporter: &mut Reporter) {
    reporter.outbox().sent.fetch_add(1, Relaxed);
    reporter.outbox().probes.deliver(receipt.probe);
    if receipt.resend_facts {
        reporter.resend_facts();
    }
    clock_offset.into_iter().for_each(|offset| reporter.set_clock_offset(offset));
}

fn jittered(longest: Duration) -> Duration {
    longest.mul_f64(0.25 + 0.75 * fastrand::f64())
}
