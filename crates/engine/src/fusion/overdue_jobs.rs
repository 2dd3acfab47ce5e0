//! Keeps a hang active while the component's running jobs are overdue.
//!
//! The jobs that a hang spares end long before those that it holds, so the latest ended jobs of a
//! hanging node are mostly successes, which looks like a recovery.

use nodesleuth_proto::history::Attempt;

use super::Fusion;
use super::posterior::FaultPosterior;
use crate::params::FUSION;

impl Fusion<'_> {
    /// Adds the evidence of the running jobs that started after the fault seems to have ended.
    pub(super) fn apply_overdue_jobs(&self, posterior: &mut FaultPosterior) {
        let presence = posterior.compute_smoothed_posterior();
        let jobs = posterior.exposure.jobs.iter().zip(presence);
        let last_affected = jobs.rev().find(|&(_, presence)| presence >= FUSION.min_hang_presence);
        let Some((last_affected, _)) = last_affected else { return };
        let repair_time = self.inventory.get_repair_time(posterior.get_component());
        if repair_time > last_affected.start {
            return;
        }
        let members = self.inventory.list_members(posterior.get_component());
        let running_jobs = self.inventory.history.list_running_attempts().filter(|(job, nodes)| {
            job.start > last_affected.start && nodes.iter().any(|node| members.contains(node))
        });
        posterior.update_active_odds(
            running_jobs.map(|(job, _)| self.compute_overdue_log_ratio(job)).sum(),
        );
    }

    /// A hang keeps a job running. Without one, it runs as long as its user's successful jobs did.
    fn compute_overdue_log_ratio(&self, running_job: &Attempt) -> f64 {
        let successes = self.outcomes.list_user_successes(running_job);
        let (mut success_count, mut longer_count) = (1.0_f64, 1.0);
        for job in successes.map(|attempt| self.inventory.history.attempt(attempt)) {
            success_count += 1.0;
            longer_count += f64::from(job.end - job.start >= running_job.end - running_job.start);
        }
        (success_count / longer_count).min(FUSION.max_overdue_ratio).ln()
    }
}
