//! The confounder of every loss: a program that congests a healthy network.

use std::sync::Arc;

use foldhash::HashMap;
use nodesleuth_proto::history::AttemptId;
use parking_lot::Mutex;

use super::Endpoints;
use super::controls::{has_several_inner_endpoints, sample_evenly};
use super::cut::ComponentCut;
use super::observation::sum_counts;
use super::scorer::{LossScorer, WindowLogLikelihood};
use crate::component::ComponentId;
use crate::log_space::log_sum_exp;
use crate::params::tcp_loss::TCP_LOSS;

/// How many of the cluster's jobs are searched for earlier jobs of a program.
const MAX_SEARCHED_JOBS: usize = 3000;

/// The flows of a sample of a job's nodes to its other nodes.
#[derive(Default)]
pub struct JobTrafficSample {
    pub has_clean_flow: bool,
    /// Grouped by sender. Unreachable peers are left out.
    lossy_flows: Vec<Endpoints>,
}

/// Memoizes the samples within one assessment.
pub type JobSampleCache = Mutex<HashMap<AttemptId, Arc<JobTrafficSample>>>;

impl LossScorer<'_> {
    /// The log likelihood ratio of a window on a healthy network, with a program that may congest
    /// it, against one without congestion.
    pub fn score_congestion(
        &self,
        cut: &ComponentCut<'_>,
        job: Option<AttemptId>,
        window: &WindowLogLikelihood,
    ) -> f64 {
        let Some(controls) = window.controls else { return 0.0 };
        let loss_rate = sum_counts(&window.lossy_flows).get_loss_rate();
        let prior =
            self.estimate_lossy_program(job, cut).min(TCP_LOSS.max_lossy_program_probability)
                * (TCP_LOSS.max_congestion_loss_rate / loss_rate).min(1.0).powi(5);
        let clean_count = controls.flow_count as f64 * (1.0 - controls.lossy_share).powi(2);
        let per_control = TCP_LOSS.clean_control_probability.ln();
        let penalty = per_control * clean_count.min(TCP_LOSS.max_effective_controls as f64);
        // Incast at a receiver and saturation of an uplink leave the control flows clean.
        let [inbound_penalty, outbound_penalty, both_penalty] = match cut.component {
            ComponentId::Switch(_) if has_several_inner_endpoints(cut, &window.lossy_flows) => {
                [0.0; 3]
            }
            ComponentId::Pair(..) => [1.0, 1.0, 2.0].map(|limit| penalty.max(limit * per_control)),
            _ => [0.0, penalty, penalty],
        };
        let [inbound, outbound] = window.congestible;
        let best = (inbound_penalty + inbound)
            .max(outbound_penalty + outbound)
            .max(both_penalty + inbound + outbound);
        log_sum_exp((1.0 - prior).ln(), prior.ln() + best)
    }

    /// The probability that the job's program causes loss, from its earlier jobs of similar size.
    fn estimate_lossy_program(&self, job: Option<AttemptId>, cut: &ComponentCut<'_>) -> f64 {
        let Some(attempt) = job else { return TCP_LOSS.lossy_program_share };
        let (history, all_jobs) = (&self.inventory.history, self.inventory.get_all_jobs());
        let job = history.attempt(attempt);
        let earlier_count =
            all_jobs.partition_point(|&other| history.attempt(other).start < job.start);
        let node_count = self.inventory.get_job_nodes(attempt).len();
        let is_similar = |&other: &AttemptId| {
            (history.attempt(other).user, history.attempt(other).name) == (job.user, job.name)
                && 2 * self.inventory.get_job_nodes(other).len() > node_count
        };
        let earlier_jobs = all_jobs[..earlier_count].iter().rev().take(MAX_SEARCHED_JOBS).copied();
        let results = (earlier_jobs.filter(is_similar).take(4 * TCP_LOSS.program_history_jobs))
            .filter_map(|other| self.was_job_lossy(other, cut))
            .take(TCP_LOSS.program_history_jobs);
        let (job_count, lossy_count) = results.fold((0.0, 0.0), |(jobs, lossy), was_lossy| {
            (jobs + 1.0, lossy + f64::from(was_lossy))
        });
        let prior_weight = TCP_LOSS.lossy_program_prior_jobs;
        (lossy_count + prior_weight * TCP_LOSS.lossy_program_share) / (job_count + prior_weight)
    }

    /// `None` for a job without traffic, or one that lost packets only through `cut`.
    fn was_job_lossy(&self, job: AttemptId, cut: &ComponentCut<'_>) -> Option<bool> {
        let sample = self.sample_job_traffic(job);
        let lossy_sender_count = (sample.lossy_flows.chunk_by(|left, right| left.0 == right.0))
            .filter(|flows| flows.iter().any(|&flow| !cut.contains_flow(flow)))
            .count();
        let sample_size = self.inventory.get_job_nodes(job).len().min(TCP_LOSS.sampled_node_count);
        let is_lossy = 2 * lossy_sender_count >= sample_size;
        let is_cut_lossy = sample.lossy_flows.iter().any(|&flow| cut.contains_flow(flow));
        (is_lossy || sample.has_clean_flow && !is_cut_lossy).then_some(is_lossy)
    }

    pub fn sample_job_traffic(&self, job: AttemptId) -> Arc<JobTrafficSample> {
        if let Some(sample) = self.job_samples.lock().get(&job) {
            return sample.clone();
        }
        let attempt = self.inventory.history.attempt(job);
        let mut senders = self.inventory.get_job_nodes(job).to_vec();
        senders.sort_by_key(|&node| self.inventory.get_node_name(node));
        let mut sample = JobTrafficSample::default();
        for &sender in sample_evenly(&senders) {
            let flows = self.detector.iter_outbound_flows(self.inventory, sender, attempt.start);
            for (endpoints, flow) in
                flows.filter(|&((_, peer), _)| self.inventory.ran_on(job, peer))
            {
                let counts = flow.sum_attributed(&(attempt.start..=attempt.end));
                sample.has_clean_flow |= counts.is_clean();
                if counts.has_elevated_loss() && !counts.is_unreachable() {
                    sample.lossy_flows.push(endpoints);
                }
            }
        }
        self.job_samples.lock().entry(job).or_insert(Arc::new(sample)).clone()
    }
}
