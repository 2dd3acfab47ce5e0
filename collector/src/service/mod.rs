//! The running collector. Evidence goes to the store, and from there to the engine.

mod assessment_schedule;
mod assessment_stats;
mod audience;
pub mod clock;
mod clock_monitor;
mod engine_handle;
mod engine_worker;
mod job_expiry;
mod ledger;
mod metrics;
mod node_layout;
mod record_times;
mod roster;
mod steady_clock;
pub mod systemd;
mod upkeep;
mod warnings;
mod writer;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use nodesleuth_proto::Time;
use nodesleuth_proto::report::{Receipt, Report};

pub use assessment_stats::{AssessmentStats, LostAttempt, SuspectImpact, lost_attempts};
use audience::{Audience, Cursors};
pub use engine_handle::{ClientId, EngineHandle, Snapshot};
pub use ledger::{Books, Kept, Ledger};
pub use metrics::Metrics;
pub use node_layout::{NodeLayout, get_node_sort_key};
pub use roster::{AgentState, AgentTally, NameTaken, Roster};
pub use steady_clock::get_timestamp;
pub use upkeep::{Upkeep, UpkeepArgs};
pub use warnings::{Topic, Warnings};
pub use writer::Writer;

use crate::store::{Change, Evidence, Location, Store};

/// An older report comes from a spool, and more are waiting behind it.
const FRESH: Time = 5;
/// Below the 8 s request timeout of an agent that has several collectors, so that it gets the error.
const REPORT_COMMIT_TIMEOUT: Duration = Duration::from_secs(6);

/// The collector's time in seconds. See [`get_timestamp`].
pub fn now() -> Time {
    get_timestamp().as_second()
}

pub struct Collector {
    pub engine: EngineHandle,
    pub writer: Writer,
    pub roster: Arc<Roster>,
    pub cursors: Arc<Cursors>,
    pub ledger: Arc<Ledger>,
    pub warnings: Arc<Warnings>,
    pub metrics: Metrics,
    /// Why the last poll for node events failed. They are optional, so this is not a warning.
    pub node_event_error: tokio::sync::watch::Sender<Option<String>>,
    pub probing: crate::probing::Probing,
}

/// What a collector is started for.
pub enum Duty {
    Serve(Upkeep),
    /// To stand in for one, and answer a command.
    Answer,
    /// To stand in for one, and take jobs. Nothing is weighed.
    Import,
}

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error(transparent)]
    NameTaken(#[from] NameTaken),
    #[error(transparent)]
    NotStored(#[from] anyhow::Error),
}

impl Collector {
    /// Replays the store into the engine, and starts the threads that own the two.
    pub fn start(location: &Location, duty: Duty) -> Result<Arc<Self>> {
        let mut audience = Audience::new(!matches!(duty, Duty::Import));
        let store = Store::open(location, &mut audience)?;
        steady_clock::advance_to(store.get_time_index().get_latest_time());
        let Audience { engine, ledger, cursors, roster, warnings, .. } = audience.clone();
        if !matches!(duty, Duty::Import) {
            // The engine's part of a checkpoint from release 0.1.0 has no source addresses.
            engine.send_events(
                store.agents().map(|(binding, _)| Evidence::Binding(binding)).collect(),
            );
        }
        let upkeep = match duty {
            Duty::Serve(upkeep) => engine.start_assessing().map(|()| Some(upkeep))?,
            Duty::Answer | Duty::Import => None,
        };
        roster.recall(store.agents(), now());
        let writer = Writer::start(store, audience, upkeep);
        let metrics = Metrics::new()?;
        Ok(Arc::new(Self {
            engine,
            writer,
            roster,
            ledger,
            cursors,
            warnings,
            metrics,
            node_event_error: Default::default(),
            probing: Default::default(),
        }))
    }

    /// Whether this is the collector that follows the scheduler, alerts and drains.
    pub fn is_leader(&self) -> bool {
        self.writer.leads()
    }

    /// Returns once the records are durable, and in the ledger.
    pub async fn keep(&self, evidence: Vec<Evidence>) -> Result<()> {
        self.keep_change(Change { evidence, ..Change::default() }).await
    }

    /// The same, but it fails once another collector leads.
    pub async fn keep_as_leader(&self, evidence: Vec<Evidence>) -> Result<()> {
        self.keep_change(Change { evidence, as_leader: true, ..Change::default() }).await
    }

    async fn keep_change(&self, change: Change) -> Result<()> {
        if !change.evidence.is_empty() {
            self.writer.commit(change).await?;
        }
        Ok(())
    }

    /// Returns once the report is durable.
    pub async fn receive(&self, mut report: Report, from: IpAddr) -> Result<Receipt, Refusal> {
        let now = now();
        let admission = self.roster.admit(&report, from, now)?;
        clock::correct(&mut report, admission.clock_offset, now);
        let (node, brings_facts) = (report.node.clone(), report.identity.is_some());
        let binds = admission.unstored_binding.is_some();
        let can_wait = now - report.to <= FRESH;
        let binding = admission.unstored_binding.map(Evidence::Binding);
        let evidence = binding.into_iter().chain([Evidence::Report(report)]).collect();
        let change = Change { evidence, can_wait, ..Change::default() };
        self.writer.commit_within(change, REPORT_COMMIT_TIMEOUT).await?;
        if binds || brings_facts {
            self.roster.stored(&node, brings_facts);
        }
        Ok(Receipt { resend_facts: !admission.has_facts && !brings_facts, ..Receipt::default() })
    }
}
