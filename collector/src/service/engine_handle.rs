//! The interface to the engine's thread: events go in, and snapshots and query results come out.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nodesleuth_engine::{Engine, EngineCheckpoint};
use nodesleuth_proto::Time;
use nodesleuth_proto::job::JobRecord;
use nodesleuth_proto::verdict::Assessment;
use parking_lot::Mutex;
use tokio::sync::{RwLock, oneshot, watch};

use super::AssessmentStats;
use super::engine_worker::{EngineWorker, INITIAL_VERSION, Message};
use crate::store::{Evidence, ExpiredCounts};

const MAX_BACKLOG_EVENTS: usize = 300_000;
/// How long a query waits for the backlog, which does not shrink during an assessment.
const BACKLOG_TIMEOUT: Duration = Duration::from_millis(50);
const STOPPED: &str = "the collector's engine has stopped; see its log, and restart it";

/// A client's source address, or `None` for a command in the collector's own process.
pub type ClientId = Option<IpAddr>;

/// The result of one assessment. Reading it takes no lock on the engine.
#[derive(Default)]
pub struct Snapshot {
    pub assessment: Assessment,
    pub stats: AssessmentStats,
    /// That of the last full assessment.
    pub duration: Duration,
    /// Increases by one with each batch of events that a full assessment includes.
    pub(super) version: u64,
}

#[derive(Clone)]
pub struct EngineHandle {
    engine: Arc<RwLock<Engine>>,
    sender: Sender<Message>,
    snapshots: watch::Receiver<Arc<Snapshot>>,
    backlog_event_count: Arc<AtomicUsize>,
    /// The version of a snapshot that includes all events sent so far.
    sent_version: Arc<AtomicU64>,
    required_version: Arc<AtomicU64>,
    /// For each client, the version of a snapshot that includes its writes.
    client_versions: Arc<Mutex<HashMap<ClientId, u64>>>,
}

impl EngineHandle {
    /// Until [`Self::start_assessing`], the engine assesses only on request.
    pub fn spawn_worker() -> Self {
        let (publisher, snapshots) = watch::channel(Arc::default());
        let (sender, receiver) = mpsc::channel();
        let backlog_event_count = Arc::<AtomicUsize>::default();
        let engine = Arc::<RwLock<Engine>>::default();
        let worker = EngineWorker::new(engine.clone(), publisher, backlog_event_count.clone());
        std::thread::spawn(move || worker.run_loop(&receiver));
        let [sent_version, required_version] = [(); 2].map(|()| Arc::new(INITIAL_VERSION.into()));
        let client_versions = Arc::default();
        Self {
            engine,
            sender,
            snapshots,
            backlog_event_count,
            sent_version,
            required_version,
            client_versions,
        }
    }

    pub fn restore_checkpoint(&self, checkpoint: EngineCheckpoint) {
        self.send_message(Message::RestoreCheckpoint(Box::new(checkpoint)));
    }

    /// Returns after a first assessment. From then on, events are assessed as they arrive.
    pub fn start_assessing(&self) -> Result<()> {
        let (reply, done) = mpsc::channel();
        self.send_message(Message::StartAssessing(reply));
        done.recv().context(STOPPED)
    }

    /// Blocks while the backlog exceeds `MAX_BACKLOG_EVENTS`, which bounds its memory.
    pub fn send_events(&self, events: Vec<Evidence>) {
        while self.backlog_event_count.load(Relaxed) > MAX_BACKLOG_EVENTS
            && self.get_snapshot().is_ok()
        {
            std::thread::sleep(Duration::from_millis(10));
        }
        if !events.is_empty() {
            self.backlog_event_count.fetch_add(events.len(), Relaxed);
            self.send_message(Message::Events(events));
            // After the message, so that a request for this version is queued behind the events.
            self.sent_version.fetch_add(1, SeqCst);
        }
    }

    /// Replaces the engine's running jobs, which are not stored.
    pub fn send_running_jobs(&self, jobs: Vec<JobRecord<'static>>) {
        self.send_message(Message::SetRunningJobs(jobs));
    }

    /// `counts` are the oldest jobs and notes that were sent, which the store has now dropped.
    /// `cutoff_time` is the start of the retention period.
    pub fn send_expiry(&self, counts: ExpiredCounts, cutoff_time: Time) {
        self.send_message(Message::Expire { counts, cutoff_time });
    }

    /// The engine's part of a checkpoint, with exactly the events sent so far.
    pub fn request_checkpoint(&self) -> Receiver<Result<Vec<u8>>> {
        let (reply, receiver) = mpsc::channel();
        self.send_message(Message::EncodeCheckpoint(reply));
        receiver
    }

    /// Makes all later reads include all events sent so far.
    pub fn require_fresh_snapshot(&self) {
        self.required_version.fetch_max(self.sent_version.load(SeqCst), SeqCst);
    }

    /// Gives `client` read-your-writes consistency for the events sent so far, as `status` needs
    /// after `import`. Other clients' reads do not wait for them.
    pub fn record_client_write(&self, client: ClientId) {
        let published_version = self.snapshots.borrow().version;
        let mut versions = self.client_versions.lock();
        versions.retain(|_, version| *version > published_version);
        versions.insert(client, self.sent_version.load(SeqCst));
    }

    /// Returns once the snapshot includes the last [`Self::record_client_write`] of `client`.
    pub async fn await_client_writes(&self, client: ClientId) -> Result<()> {
        let version = self.client_versions.lock().get(&client).copied();
        self.await_version(version.unwrap_or_default()).await
    }

    /// The last snapshot, without any wait.
    pub fn get_snapshot(&self) -> Result<Arc<Snapshot>> {
        ensure!(self.snapshots.has_changed().is_ok(), STOPPED);
        Ok(self.snapshots.borrow().clone())
    }

    pub fn subscribe_to_snapshots(&self) -> watch::Receiver<Arc<Snapshot>> {
        self.snapshots.clone()
    }

    /// The last snapshot. It waits only if that predates [`Self::require_fresh_snapshot`].
    pub async fn await_current_snapshot(&self) -> Result<Arc<Snapshot>> {
        self.await_version(self.required_version.load(SeqCst)).await?;
        self.get_snapshot()
    }

    async fn await_version(&self, version: u64) -> Result<()> {
        if self.snapshots.borrow().version < version {
            self.send_message(Message::Assess { version });
            let mut snapshots = self.subscribe_to_snapshots();
            snapshots.wait_for(|snapshot| snapshot.version >= version).await.context(STOPPED)?;
        }
        Ok(())
    }

    /// Returns once the engine's thread has handled all messages sent so far.
    pub async fn await_worker(&self) -> Result<()> {
        let (reply, done) = oneshot::channel();
        self.send_message(Message::Ping(reply));
        done.await.context(STOPPED)
    }

    /// Like [`Self::query_with_snapshot`], for a query that needs only the snapshot's assessment.
    pub async fn run_query<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Engine, &Assessment) -> T + Send + 'static,
    ) -> Result<T> {
        self.query_with_snapshot(|engine, snapshot| query(engine, &snapshot.assessment)).await
    }

    /// Runs `query` on a thread of the blocking pool, once the engine has all events sent so far or
    /// after `BACKLOG_TIMEOUT`. It holds a read lock, so it runs in parallel with other queries, an
    /// assessment or a checkpoint. The next events wait for it.
    pub async fn query_with_snapshot<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Engine, &Snapshot) -> T + Send + 'static,
    ) -> Result<T> {
        self.await_current_snapshot().await?;
        if self.backlog_event_count.load(SeqCst) > 0 {
            tokio::time::timeout(BACKLOG_TIMEOUT, self.await_worker()).await.unwrap_or(Ok(()))?;
        }
        let engine = self.engine.clone().read_owned().await;
        let snapshot = self.get_snapshot()?;
        let result = tokio::task::spawn_blocking(move || query(&engine, &snapshot)).await;
        result.context("the query has panicked; see the collector's log")
    }

    /// If the thread has ended, events are still stored, and reads fail.
    fn send_message(&self, message: Message) {
        let _ = self.sender.send(message);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn build_job_event(id: &str) -> Evidence {
        let job = json!({"id": id, "start": 100, "end": 200, "outcome": "failed", "nodes": "n1"});
        Evidence::Job(serde_json::from_str(&job.to_string()).unwrap())
    }

    #[tokio::test]
    async fn a_blocked_query_delays_neither_other_queries_nor_snapshots() {
        let handle = EngineHandle::spawn_worker();
        handle.send_events(vec![build_job_event("1")]);
        let ((started, has_started), (unblock, is_unblocked)) =
            (oneshot::channel(), mpsc::channel());
        let blocked_query = handle.run_query(move |_, _| {
            started.send(()).unwrap();
            is_unblocked.recv_timeout(Duration::from_secs(30)).is_ok()
        });
        let other_reads = async {
            has_started.await.unwrap();
            assert_eq!(handle.run_query(|engine, _| engine.get_all_jobs().len()).await.unwrap(), 1);
            // The worker now waits for the write lock, as it is busy in a long assessment.
            handle.send_events(vec![build_job_event("2")]);
            assert_eq!(handle.await_current_snapshot().await.unwrap().assessment.jobs, 1);
            unblock.send(()).unwrap();
        };
        assert!(tokio::join!(blocked_query, other_reads).0.unwrap());
        handle.require_fresh_snapshot();
        assert_eq!(handle.await_current_snapshot().await.unwrap().assessment.jobs, 2);
    }

    #[tokio::test]
    async fn a_query_runs_while_the_worker_is_busy_and_has_a_backlog() {
        let handle = EngineHandle::spawn_worker();
        handle.await_current_snapshot().await.unwrap();
        // No thread receives these messages, as during a long assessment.
        let (sender, _receiver) = mpsc::channel();
        let busy_handle = EngineHandle { sender, ..handle.clone() };
        busy_handle.send_events(vec![build_job_event("1")]);
        let _assessment_lock = handle.engine.read().await;
        let query = busy_handle.run_query(|engine, _| engine.get_history().attempts().len());
        assert_eq!(tokio::time::timeout(Duration::from_secs(30), query).await.unwrap().unwrap(), 0);
    }

    #[tokio::test]
    async fn only_the_client_that_wrote_waits_for_an_assessment() {
        let handle = EngineHandle::spawn_worker();
        handle.await_current_snapshot().await.unwrap();
        let [writer, reader] = [1, 2].map(|host| Some(IpAddr::from([192, 0, 2, host])));
        handle.send_events(vec![build_job_event("1")]);
        handle.record_client_write(writer);
        for (client, expected_job_count) in [(reader, 0), (None, 0), (writer, 1)] {
            handle.await_client_writes(client).await.unwrap();
            assert_eq!(
                handle.await_current_snapshot().await.unwrap().assessment.jobs,
                expected_job_count
            );
        }
    }

    #[tokio::test]
    async fn running_jobs_are_replaced_by_the_next_list_and_removed_by_their_end() {
        let handle = EngineHandle::spawn_worker();
        let build_running_job = |id| match build_job_event(id) {
            Evidence::Job(job) => job.to_running(150),
            _ => unreachable!(),
        };
        handle.send_running_jobs(["1", "2"].map(build_running_job).into());
        handle.send_running_jobs(["2", "3"].map(build_running_job).into());
        handle.send_events(vec![build_job_event("3")]);
        handle.await_worker().await.unwrap();
        let count =
            handle.run_query(|engine, _| engine.get_history().list_running_attempts().count());
        assert_eq!(count.await.unwrap(), 1);
    }

    #[tokio::test]
    async fn expiry_counts_a_duplicate_job_as_an_event_and_not_as_an_attempt() {
        let handle = EngineHandle::spawn_worker();
        handle.send_events(["1", "1", "2", "3"].map(build_job_event).into());
        handle.send_expiry(ExpiredCounts { job_count: 3, ..ExpiredCounts::default() }, 0);
        handle.await_worker().await.unwrap();
        let job_ids = handle.run_query(|engine, _| {
            let ids = engine.get_all_jobs().iter().map(|&job| engine.get_history().job_id(job));
            ids.map(String::from).collect::<Vec<_>>()
        });
        assert_eq!(job_ids.await.unwrap(), ["3"]);
    }
}
