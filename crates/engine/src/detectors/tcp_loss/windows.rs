//! Groups the flows through a component by the job that sent them.
//!
//! A program can make all its flows lossy at once, so the job is the unit of evidence.

use nodesleuth_proto::Time;
use nodesleuth_proto::evidence::Direction;
use nodesleuth_proto::history::AttemptId;

use super::cut::ComponentCut;
use super::flow::FlowInterval;
use super::observation::{FlowObservation, iter_valid_intervals};
use super::scorer::LossScorer;
use crate::component::ComponentId;
use crate::params::tcp_loss::TCP_LOSS;

/// How many of a component's jobs are searched for multi-node ones.
const MAX_SEARCHED_JOBS: usize = 2000;

pub struct JobTrafficWindow {
    /// `None` while the job runs, or if no scheduler reports it.
    pub job: Option<AttemptId>,
    /// One for each sender and receiver.
    pub flows: Vec<FlowObservation>,
}

impl LossScorer<'_> {
    /// The component's latest multi-node jobs, newest first.
    pub fn iter_parallel_jobs(&self, component: ComponentId) -> impl Iterator<Item = AttemptId> {
        let jobs = self.inventory.get_candidate_jobs(component).iter().rev();
        let jobs = jobs.take(MAX_SEARCHED_JOBS).copied();
        jobs.filter(move |&job| self.inventory.communicates_through(job, component))
    }

    /// The component's latest `job_limit` jobs and all traffic since, oldest first. Also returns
    /// whether there are older jobs.
    pub fn build_windows(
        &self,
        cut: &ComponentCut<'_>,
        job_limit: usize,
    ) -> (Vec<JobTrafficWindow>, bool) {
        let (inventory, history) = (self.inventory, &self.inventory.history);
        let mut latest_jobs = self.iter_parallel_jobs(cut.component);
        let mut jobs: Vec<_> = latest_jobs.by_ref().take(job_limit).collect();
        jobs.reverse();
        let older_job_end = latest_jobs.next().map_or(Time::MIN, |job| history.attempt(job).end);
        let spans: Vec<_> =
            jobs.iter().map(|&job| history.attempt(job)).map(|job| job.start..job.end).collect();
        let since = spans.first().map_or(older_job_end, |span| older_job_end.min(span.start));
        let flows: Vec<_> = match cut.component {
            ComponentId::Pair(first, second) => {
                self.detector.iter_pair_flows(inventory, (first, second)).collect()
            }
            _ => cut.iter_flows(self.detector, Direction::Both, since).collect(),
        };
        let (mut by_job, mut unassigned) = (vec![Vec::new(); jobs.len()], Vec::new());
        for (endpoints, flow) in flows.into_iter().filter(|flow| self.is_unexplained(flow.0)) {
            let observe = |interval| FlowObservation::new(endpoints, interval);
            let intervals = iter_valid_intervals(inventory, endpoints, flow);
            for interval in intervals.filter(|interval| interval.end >= since) {
                let mut assigned_until = older_job_end;
                let started_count = spans.partition_point(|span| span.start <= interval.end);
                for ((&job, span), job_flows) in
                    jobs.iter().zip(&spans[..started_count]).zip(&mut by_job)
                {
                    if interval.start <= span.end + TCP_LOSS.report_seconds
                        && inventory.ran_on(job, endpoints.0)
                        && inventory.ran_on(job, endpoints.1)
                    {
                        assigned_until = assigned_until.max(span.end);
                        let span = span.start..=span.end.max(span.start + 1);
                        job_flows.extend(interval.attribute_to(&span).map(observe));
                    }
                }
                let remainder_start = assigned_until.saturating_add(TCP_LOSS.edge_seconds + 1);
                unassigned.extend(interval.clip_to(&(remainder_start..=Time::MAX)).map(observe));
            }
        }
        let unassigned = split_at_gaps(unassigned, TCP_LOSS.max_window_gap_seconds);
        let mut windows: Vec<_> = (jobs.into_iter().map(Some).zip(by_job))
            .chain(unassigned.into_iter().map(|flows| (None, flows)))
            .filter(|(_, flows)| !flows.is_empty())
            .map(|(job, flows)| JobTrafficWindow { job, flows: select_final_observations(flows) })
            .collect();
        windows
            .sort_by_cached_key(|window| window.flows.iter().map(|flow| flow.interval.end).max());
        (windows, older_job_end > Time::MIN)
    }
}

/// Groups `flows` in order of time, with a new group after each gap above `max_gap_seconds`.
pub fn split_at_gaps(
    mut flows: Vec<FlowObservation>,
    max_gap_seconds: Time,
) -> Vec<Vec<FlowObservation>> {
    flows.sort_by_key(|flow| flow.interval.start);
    let mut groups: Vec<Vec<FlowObservation>> = Vec::new();
    let mut end = Time::MIN;
    for flow in flows {
        match groups.last_mut() {
            Some(group) if flow.interval.start <= end + max_gap_seconds => group.push(flow),
            _ => groups.push(vec![flow]),
        }
        end = end.max(flow.interval.end);
    }
    groups
}

/// Each flow's last state, without the flows that ended before the loss began.
pub fn select_final_observations(mut flows: Vec<FlowObservation>) -> Vec<FlowObservation> {
    // Of a peer's several networks, one may be faulty while the others are clean.
    let get_rank = |flow: &FlowObservation| {
        let FlowInterval { start, end, counts, .. } = flow.interval;
        let is_conclusive = flow.is_lossy || counts.is_clean();
        let end = end + if flow.is_lossy { TCP_LOSS.report_seconds } else { 0 };
        (is_conclusive, end, counts.retransmits, counts.segments, start)
    };
    flows.sort_by_key(FlowObservation::get_endpoints);
    flows.dedup_by(|duplicate, retained| {
        let is_duplicate = duplicate.get_endpoints() == retained.get_endpoints();
        if is_duplicate && get_rank(duplicate) > get_rank(retained) {
            *retained = *duplicate;
        }
        is_duplicate
    });
    let lossy = flows.iter().filter(|flow| flow.is_lossy);
    let onset = lossy.map(|flow| flow.interval.start).min().unwrap_or(Time::MIN);
    flows.retain(|flow| flow.interval.end > onset || flow.is_lossy);
    flows
}
