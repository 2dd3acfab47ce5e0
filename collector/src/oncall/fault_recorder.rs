//! Stores the changes of fault records: after each assessment, and together with each repair.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::OnCall;
use super::faults::{FaultInput, compute_fault_changes, count_job_patterns};
use crate::service::now;
use crate::store::Evidence;

/// Applies after a failed commit, and while another collector leads.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// Its lock is held from reading a snapshot to committing the changes, which keeps them in order.
#[derive(Default)]
pub struct FaultRecorder {
    /// In the last snapshot whose changes were stored.
    job_pattern_count: usize,
}

impl OnCall {
    /// Ends only if the engine does.
    pub(super) async fn run_fault_recorder(self: Arc<Self>) -> Result<()> {
        let mut snapshots = self.collector.engine.subscribe_to_snapshots();
        loop {
            // The store and the engine report their own failures.
            if self.collector.is_leader() && self.record_faults().await.is_ok() {
                snapshots.changed().await?;
            } else {
                tokio::time::sleep(RETRY_INTERVAL).await;
            }
        }
    }

    async fn record_faults(&self) -> Result<()> {
        let mut recorder = self.fault_recorder.lock().await;
        let (changes, job_pattern_count) = self.list_fault_changes(&recorder, &HashSet::new())?;
        self.collector.keep_as_leader(changes).await?;
        recorder.job_pattern_count = job_pattern_count;
        Ok(())
    }

    /// Also returns the number of job patterns in the snapshot that it used.
    pub(super) fn list_fault_changes(
        &self,
        recorder: &FaultRecorder,
        repaired_names: &HashSet<&str>,
    ) -> Result<(Vec<Evidence>, usize)> {
        let snapshot = self.collector.engine.get_snapshot()?;
        let pattern_count = count_job_patterns(&snapshot.assessment);
        let input = FaultInput {
            suspects: &snapshot.assessment.suspects,
            impacts: &snapshot.stats.impacts,
            has_new_job_pattern: pattern_count > recorder.job_pattern_count,
            repaired_names,
            now: now(),
        };
        Ok((compute_fault_changes(&self.collector.ledger.books(), &input), pattern_count))
    }
}
