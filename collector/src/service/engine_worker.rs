//! The only thread that changes the engine. It ingests events, assesses and publishes snapshots.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use anyhow::Result;
use nodesleuth_engine::{AssessmentScope, Engine, EngineCheckpoint};
use nodesleuth_proto::Time;
use nodesleuth_proto::job::JobRecord;
use nodesleuth_render::Renderer;
use tokio::sync::{RwLock, RwLockWriteGuard, oneshot, watch};

use super::assessment_schedule::{AssessmentSchedule, EventScope};
use super::job_expiry::JobExpiry;
use super::{AssessmentStats, Snapshot};
use crate::store::{self, Evidence, ExpiredCounts};

/// The version of a snapshot of no events. The placeholder before the first assessment has 0.
pub const INITIAL_VERSION: u64 = 1;
/// After this long, a due assessment precedes the remaining messages.
const MAX_BATCH_DURATION: Duration = Duration::from_millis(50);
/// Queries wait for at most this many events to be applied.
const MAX_EVENTS_PER_LOCK: usize = 200;

pub enum Message {
    RestoreCheckpoint(Box<EngineCheckpoint>),
    EncodeCheckpoint(Sender<Result<Vec<u8>>>),
    Events(Vec<Evidence>),
    SetRunningJobs(Vec<JobRecord<'static>>),
    Expire {
        counts: ExpiredCounts,
        cutoff_time: Time,
    },
    StartAssessing(Sender<()>),
    /// Assess now, unless the published snapshot has reached `version`.
    Assess {
        version: u64,
    },
    /// Is answered once all earlier messages have been handled.
    Ping(oneshot::Sender<()>),
}

pub struct EngineWorker {
    engine: Arc<RwLock<Engine>>,
    publisher: watch::Sender<Arc<Snapshot>>,
    backlog_event_count: Arc<AtomicUsize>,
    version: u64,
    schedule: AssessmentSchedule,
    assesses_automatically: bool,
    job_expiry: JobExpiry,
}

impl EngineWorker {
    pub fn new(
        engine: Arc<RwLock<Engine>>,
        publisher: watch::Sender<Arc<Snapshot>>,
        backlog_event_count: Arc<AtomicUsize>,
    ) -> Self {
        Self {
            engine,
            publisher,
            backlog_event_count,
            version: INITIAL_VERSION,
            schedule: AssessmentSchedule::new(Instant::now()),
            assesses_automatically: false,
            job_expiry: JobExpiry::default(),
        }
    }

    pub fn run_loop(mut self, messages: &Receiver<Message>) {
        loop {
            let timeout = self.get_next_assessment().map_or(Duration::MAX, |(delay, _)| delay);
            match messages.recv_timeout(timeout) {
                Ok(message) => self.handle_message(message),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            let batch_started_at = Instant::now();
            while batch_started_at.elapsed() < MAX_BATCH_DURATION
                && let Ok(message) = messages.try_recv()
            {
                self.handle_message(message);
            }
            if let Some((Duration::ZERO, scope)) = self.get_next_assessment() {
                self.publish_assessment(scope);
            }
        }
    }

    /// Returns the time until the next automatic assessment, and its scope.
    fn get_next_assessment(&self) -> Option<(Duration, AssessmentScope)> {
        let (due_at, scope) =
            self.schedule.get_next_assessment().filter(|_| self.assesses_automatically)?;
        Some((due_at.saturating_duration_since(Instant::now()), scope))
    }

    fn handle_message(&mut self, message: Message) {
        match message {
            Message::RestoreCheckpoint(checkpoint) => {
                *self.engine.blocking_write() = Engine::from_checkpoint(*checkpoint);
            }
            Message::EncodeCheckpoint(reply) => {
                let _ = reply.send(store::pack(&self.engine.blocking_read().get_checkpoint()));
            }
            Message::Events(events) => self.apply_events(events),
            Message::SetRunningJobs(jobs) => {
                if let Err(error) = self.engine.blocking_write().set_running_jobs(&jobs) {
                    tracing::warn!("some running jobs are left out: {error}");
                }
                self.schedule.record_events(EventScope::Other);
            }
            Message::Expire { counts, cutoff_time } => self.apply_expiry(counts, cutoff_time),
            Message::StartAssessing(reply) => {
                self.assesses_automatically = true;
                self.publish_assessment(AssessmentScope::Full);
                let _ = reply.send(());
            }
            Message::Assess { version } => {
                if self.publisher.borrow().version < version {
                    self.publish_assessment(AssessmentScope::Full);
                }
            }
            Message::Ping(reply) => _ = reply.send(()),
        }
    }

    fn apply_events(&mut self, events: Vec<Evidence>) {
        self.version += 1;
        let scope = events.iter().map(get_event_scope).max();
        self.schedule.record_events(scope.unwrap_or(EventScope::Quiet));
        let (event_count, mut events) = (events.len(), events.into_iter());
        while events.len() > 0 {
            let mut engine = self.engine.blocking_write();
            for event in events.by_ref().take(MAX_EVENTS_PER_LOCK) {
                apply_event(&mut engine, &mut self.job_expiry, event);
            }
        }
        self.backlog_event_count.fetch_sub(event_count, Ordering::SeqCst);
    }

    fn apply_expiry(&mut self, counts: ExpiredCounts, cutoff_time: Time) {
        tracing::debug!("the retention period starts at {cutoff_time}; expired: {counts:?}");
        let lock = self.engine.clone();
        let mut engine = lock.blocking_write();
        let has_departures = !engine.remove_departed_nodes(cutoff_time).is_empty();
        engine.remove_oldest_node_events(counts.node_event_count);
        match self.job_expiry.remove_expired(&mut engine, counts) {
            // Queries need the indexes, so the lock is held until the assessment has rebuilt them.
            Ok(has_changed) if has_changed || has_departures || counts.node_event_count > 0 => {
                self.assess_locked(engine, AssessmentScope::Full)
            }
            Ok(_) => {}
            Err(error) => tracing::warn!("expired jobs stay in memory: {error:#}"),
        }
    }

    fn publish_assessment(&mut self, scope: AssessmentScope) {
        self.assess_locked(self.engine.clone().blocking_write(), scope);
    }

    /// Holds only a read lock after indexing, so that queries run during the assessment.
    fn assess_locked(&mut self, mut engine: RwLockWriteGuard<'_, Engine>, scope: AssessmentScope) {
        let (started_at, previous) = (Instant::now(), self.publisher.borrow().clone());
        let mut pending = engine.begin_assessment(scope);
        let engine = engine.downgrade();
        let assessment =
            Renderer::for_host().render_assessment(engine.compute_analysis(&mut pending));
        let stats = AssessmentStats::compute_stats(&engine, &assessment, &previous.stats);
        let elapsed = started_at.elapsed();
        let (duration, version) = match scope {
            AssessmentScope::Full => (elapsed, self.version),
            AssessmentScope::ExceptPacketLoss => (previous.duration, previous.version),
        };
        self.publisher.send_replace(Arc::new(Snapshot { assessment, stats, duration, version }));
        drop(engine);
        self.engine.blocking_write().end_assessment(pending);
        self.schedule.record_assessment(scope, elapsed, Instant::now());
    }
}

fn get_event_scope(event: &Evidence) -> EventScope {
    match event {
        Evidence::Report(report) if report.is_quiet() => EventScope::Quiet,
        Evidence::Report(report)
            if report.events.is_empty() && report.facts.is_none() && report.probe.is_none() =>
        {
            EventScope::PacketLoss
        }
        _ => EventScope::Other,
    }
}

fn apply_event(engine: &mut Engine, job_expiry: &mut JobExpiry, event: Evidence) {
    match event {
        Evidence::Job(job) => {
            let result = engine.add_job(&job);
            job_expiry.count_job(matches!(result, Ok(Some(_))));
            if let Err(error) = result {
                tracing::warn!("job {:?} is left out: {error}", job.id);
            }
        }
        Evidence::Topology(topology) => engine.set_topology(&topology),
        Evidence::Repair(repair) => engine.mark_repaired(&repair.name, repair.at),
        Evidence::Record(_) | Evidence::Cursor(_) => {}
        Evidence::Binding(binding) => engine.set_source_address(&binding.node, binding.address),
        Evidence::NatGateways(gateways) => engine.set_nat_gateways(gateways),
        Evidence::ClockStep(step) => engine.remap_times(|time| step.map_time(time)),
        Evidence::Note(note) => {
            job_expiry.count_note();
            engine.add_note(note);
        }
        Evidence::NodeEvent(event) => engine.add_node_event(&event),
        Evidence::Report(report) => engine.add_report(&report),
        Evidence::ComputeNodes(hosts) => engine.add_compute_nodes(hosts.iter().map(String::as_str)),
    }
}
