//! Selects the user and the library that a selective fault would affect.

use foldhash::{HashMap, HashMapExt};

use super::{ExposedJob, Exposure};
use crate::fusion::modes::{FailureMode, MILD_ONE_USER_INDEX, MODES};
use crate::inventory::Inventory;

impl Exposure {
    /// Restricts the selective modes to the user, and the library, whose jobs fail most.
    pub(super) fn select_affected_user_and_library(&mut self, inventory: &Inventory) {
        if self.mode_priors[MILD_ONE_USER_INDEX] > 0.0 && self.failure_ratios.len() >= 2 {
            let user = self.find_most_affected_group(|job| Some(job.user));
            let get_library = |job: &ExposedJob| {
                inventory.get_job_library(job.attempt).filter(|_| job.is_multi_node)
            };
            let library = if inventory.libraries.is_empty() {
                None
            } else {
                self.find_most_affected_group(get_library)
            };
            for (prior, parameters) in self.mode_priors.iter_mut().zip(&MODES) {
                match parameters.mode {
                    FailureMode::OneUser => *prior *= user.map_or(0.0, |(_, share)| share),
                    FailureMode::OneLibrary => *prior *= library.map_or(0.0, |(_, share)| share),
                    _ => {}
                }
            }
            self.affected_user = user.map(|(user, _)| user);
            self.affected_library = library.map(|(library, _)| library);
        }
        for job in &mut self.jobs {
            job.is_affected_user = Some(job.user) == self.affected_user;
            job.is_affected_library = self.affected_library.is_some()
                && job.is_multi_node
                && inventory.get_job_library(job.attempt) == self.affected_library;
            if let Some(index) = job.failure_index {
                for (ratio, parameters) in
                    self.failure_ratios[index as usize].iter_mut().zip(&MODES)
                {
                    *ratio = if job.is_in_scope(parameters.mode) { *ratio } else { 1.0 };
                }
            }
        }
    }

    /// The group with the highest CUSUM of likelihood ratios, and the prior that it is the affected one.
    fn find_most_affected_group<K: Copy + Eq + std::hash::Hash>(
        &self,
        get_group: impl Fn(&ExposedJob) -> Option<K>,
    ) -> Option<(K, f64)> {
        let mut groups: HashMap<K, (f64, usize)> = HashMap::with_capacity(200);
        let (mut top_group, mut top_ratio) = (None, 1.0);
        for job in &self.jobs {
            let Some(group) = get_group(job) else { continue };
            let (ratio, job_count) = groups.entry(group).or_insert((1.0, 0));
            let factor =
                job.failure_index.map_or(1.0 - MODES[MILD_ONE_USER_INDEX].severity, |index| {
                    f64::from(self.failure_ratios[index as usize][MILD_ONE_USER_INDEX])
                });
            (*ratio, *job_count) = ((*ratio * factor).clamp(1.0, 1e300), *job_count + 1);
            if *ratio > top_ratio {
                (top_group, top_ratio) = (Some(group), *ratio);
            }
        }
        let group = top_group?;
        let job_share = groups[&group].1 as f64 / self.jobs.len() as f64;
        Some((group, (job_share + 1.0 / groups.len() as f64) / 2.0))
    }
}
