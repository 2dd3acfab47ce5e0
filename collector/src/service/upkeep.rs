//! What a serving collector does for its store: lead, write checkpoints, and let the old expire.

use std::sync::mpsc::{Receiver, TryRecvError};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use nodesleuth_proto::Time;

use super::audience::Audience;
use super::now;
use crate::store::{Change, Checkpoint, Store};
use crate::text::Seconds;

/// Well within the time after which PostgreSQL takes the lock from a silent collector.
const LEASE: Duration = Duration::from_secs(10);
const EXPIRE_EVERY: Time = 3600;

/// Whether this collector holds the leader's lock, as of a moment ago.
#[derive(Default)]
pub struct Leader {
    confirmed: Mutex<Option<Instant>>,
}

impl Leader {
    pub fn set(&self, leads: bool) {
        let mut confirmed = self.confirmed.lock().unwrap_or_else(PoisonError::into_inner);
        match (confirmed.is_some(), leads) {
            (false, true) => tracing::debug!("this collector leads"),
            (true, false) => tracing::warn!("this collector no longer leads"),
            _ => {}
        }
        *confirmed = leads.then(Instant::now);
    }

    pub fn holds(&self) -> bool {
        let confirmed = self.confirmed.lock().unwrap_or_else(PoisonError::into_inner);
        confirmed.is_some_and(|at| at.elapsed() < LEASE)
    }
}

#[derive(Debug, Clone, clap::Args)]
pub struct UpkeepArgs {
    /// How long jobs, verdicts and actions are kept after they were stored, such as 90d
    #[arg(long, value_name = "TIME", default_value = "366d", value_parser = Seconds::above_zero)]
    retention: Seconds,
    /// How many MB of reports may pass between checkpoints. A start must read them again
    #[arg(long, value_name = "MB", default_value_t = 128)]
    checkpoint_after: u32,
}

pub struct Upkeep {
    args: UpkeepArgs,
    expired: Option<Instant>,
    /// A checkpoint that waits for the engine's part.
    begun: Option<(Checkpoint, Receiver<Result<Vec<u8>>>)>,
}

impl Upkeep {
    pub fn new(args: UpkeepArgs) -> Self {
        Self { args, expired: None, begun: None }
    }

    pub(super) fn see_to(
        &mut self,
        store: &mut Store,
        audience: &Audience,
        leads: bool,
    ) -> Result<()> {
        let every = EXPIRE_EVERY.min(self.args.retention.0);
        if self.expired.is_none_or(|at| at.elapsed().as_secs() as Time >= every) {
            self.expired = Some(Instant::now());
            let expiry = store.expire(self.args.retention.0)?;
            // Time in which no agent reported, as before a restore, makes no node depart.
            let latest_time = store.get_time_index().get_latest_time().min(now());
            audience.engine.send_expiry(expiry.counts, latest_time - self.args.retention.0);
            audience.roster.remove_agents(&expiry.silent_agents);
            let removal = vec![Change { evidence: expiry.record_removals, ..Change::default() }];
            let news = store.commit(removal, &mut |news| audience.overhear(news))?;
            news.into_iter().for_each(|news| audience.hear(news));
        }
        if let Some((mut checkpoint, memory)) = self.begun.take() {
            match memory.try_recv() {
                Err(TryRecvError::Empty) => self.begun = Some((checkpoint, memory)),
                answer => {
                    checkpoint.engine = answer??;
                    store.finish_checkpoint(&checkpoint)?;
                }
            }
        } else if leads && store.needs_checkpoint(u64::from(self.args.checkpoint_after) << 20) {
            self.begun = Some((store.begin_checkpoint()?, audience.engine.request_checkpoint()));
        }
        Ok(())
    }
}
