//! Chooses how many of a component's jobs to score.

use super::exposure::{Ablation, Exposure};
use super::posterior::FaultPosterior;
use super::signals::CombinedSignal;
use crate::component::ComponentId;
use crate::inventory::Inventory;
use crate::outcomes::Outcomes;
use crate::params::FUSION;

/// The factor by which the job window grows. Switches and confounders start one step wider.
const WINDOW_GROWTH: usize = 4;

/// One component, and the evidence to score it on.
#[derive(Clone, Copy)]
pub struct ComponentScorer<'a> {
    pub inventory: &'a Inventory,
    pub outcomes: &'a Outcomes,
    pub component: ComponentId,
    pub signal: Option<&'a CombinedSignal<'a>>,
    pub ablation: Ablation<'a>,
    /// Rates that are learned from the whole site change with every job, so cached scores omit them.
    pub uses_site_rates: bool,
}

impl ComponentScorer<'_> {
    /// Scores only the latest jobs, which shows whether the full history is worth scoring.
    pub fn score_recent_jobs(self) -> FaultPosterior {
        let job_limit = match self.component {
            ComponentId::Node(_) | ComponentId::Pair(..) => FUSION.initial_job_count,
            _ => WINDOW_GROWTH * FUSION.initial_job_count,
        };
        self.grow_window(self.score_jobs(job_limit), |posterior| {
            self.component.is_hardware()
                && posterior.exposure.get_span_days() < FUSION.min_window_days
        })
    }

    /// Goes back as far as the fault seems to.
    pub fn score_full_history(self) -> FaultPosterior {
        self.grow_window(self.score_recent_jobs(), |posterior| {
            posterior.log_odds > 0.0 && posterior.predates_window()
        })
    }

    fn grow_window(
        self,
        mut posterior: FaultPosterior,
        is_too_short: impl Fn(&FaultPosterior) -> bool,
    ) -> FaultPosterior {
        while posterior.exposure.has_older_jobs
            && posterior.exposure.job_limit < FUSION.max_job_count
            && is_too_short(&posterior)
        {
            posterior = self.score_jobs(WINDOW_GROWTH * posterior.exposure.job_limit);
        }
        posterior
    }

    pub fn score_jobs(self, job_limit: usize) -> FaultPosterior {
        let exposure = Exposure::new(
            self.inventory,
            self.outcomes,
            self.component,
            job_limit,
            self.ablation,
            self.uses_site_rates,
        );
        FaultPosterior::new(self.inventory, exposure, self.signal)
    }
}
