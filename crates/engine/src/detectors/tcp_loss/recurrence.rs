//! Intermittent faults: episodes of loss, with clean traffic between them.
//!
//! Clean traffic and passed probes refute a persistent fault, but are expected of an intermittent
//! one. So only its episodes are scored. It ends at a repair, or after a hold time of clean traffic
//! that doubles with each episode. It is derived from the stored flows, and has no state.

use std::ops::RangeInclusive;

use foldhash::HashSet;
use nodesleuth_proto::Time;
use nodesleuth_proto::evidence::Direction;
use nodesleuth_proto::history::{AttemptId, NodeId};

use super::Endpoints;
use super::controls::Controls;
use super::cut::{ComponentCut, select_direction};
use super::observation::{FlowObservation, LossIndex, get_total_span, sum_counts};
use super::scorer::{LossFault, LossScorer, sum_direction};
use super::windows::{select_final_observations, split_at_gaps};
use crate::component::ComponentId;
use crate::params::tcp_loss::TCP_LOSS;

#[derive(Debug, Clone, Copy)]
pub struct Recurrence {
    pub episode_count: usize,
    /// The clean traffic after the last episode that clears the fault.
    pub hold_seconds: Time,
}

/// A time in which most of a component's flows were lossy. Consecutive bursts without clean
/// traffic between them are one episode.
struct LossBurst {
    direction: Direction,
    /// The median midpoint of its intervals. Their edges are blurred by the agents' report times.
    center: Time,
    span: RangeInclusive<Time>,
    flows: Vec<FlowObservation>,
}

struct BurstScore {
    job: Option<AttemptId>,
    /// From all flows, and from the congestible ones.
    log_ratios: [f64; 2],
    controls: Controls,
    /// The loss rate is too high for the job's program to be a common cause of its bursts.
    is_severe: bool,
}

impl LossScorer<'_> {
    /// `history` holds every lossy interval since the last repair.
    pub fn score_intermittent_fault(
        &self,
        component: ComponentId,
        history: &LossIndex<'_>,
    ) -> Option<LossFault> {
        let lossy = history.get_flows(component).iter().map(|&&flow| flow);
        let lossy = lossy.filter(|flow| self.is_unexplained(flow.get_endpoints())).collect();
        let groups = Some(split_at_gaps(lossy, TCP_LOSS.report_seconds));
        let groups = groups.filter(|groups| groups.len() > 1)?;
        let cut = ComponentCut::new(self.inventory, component);
        let bursts: Vec<_> =
            groups.into_iter().filter_map(|flows| self.find_burst(&cut, flows, history)).collect();
        let [first, _, ..] = bursts.as_slice() else { return None };
        let clean_spans = self.list_clean_spans(&cut, merge_directions(&bursts)?, first.center);
        // Scoring is expensive, and can only remove bursts.
        find_recurrence(&bursts, &clean_spans)?;
        let (mut bursts, mut scores): (Vec<_>, Vec<_>) =
            bursts.into_iter().filter_map(|burst| self.score_burst(&cut, burst)).unzip();
        let (start_index, recurrence) = find_recurrence(&bursts, &clean_spans)?;
        bursts.drain(..start_index);
        scores.drain(..start_index);

        let [log_odds, log_odds_from_rates] = [0, 1].map(|index| sum_log_odds(&scores, index));
        let convert_to_probability = |log_odds: f64| 1.0 / (1.0 + (-log_odds).exp());
        let direction = merge_directions(&bursts)?;
        let flows = bursts.into_iter().flat_map(|burst| burst.flows);
        (log_odds >= TCP_LOSS.min_log_odds).then(|| LossFault {
            component,
            direction,
            probability: convert_to_probability(log_odds),
            probability_from_rates: convert_to_probability(log_odds_from_rates),
            max_log_odds: log_odds,
            flows: flows
                .filter(|flow| cut.has_direction(flow.get_endpoints(), direction))
                .collect(),
            lossy_window_count: scores.chunk_by(|left, right| left.job == right.job).count(),
            controlled_window_count: scores.len(),
            control_loss_rate: (scores.iter().map(|score| score.controls.loss_rate))
                .fold(TCP_LOSS.normal_loss_rate, f64::max),
            recurrence: Some(recurrence),
        })
    }

    /// Screens a group of concurrent `lossy` flows.
    fn find_burst(
        &self,
        cut: &ComponentCut<'_>,
        lossy: Vec<FlowObservation>,
        history: &LossIndex<'_>,
    ) -> Option<LossBurst> {
        // A firewall passes established connections, so a persistent one would look intermittent.
        if lossy.len() < TCP_LOSS.min_episode_peers || sum_counts(&lossy).is_connect_failure() {
            return None;
        }
        let span = get_total_span(&lossy);
        let mut midpoints: Vec<_> =
            lossy.iter().map(|flow| flow.interval.start.midpoint(flow.interval.end)).collect();
        let center = *midpoints.select_nth_unstable(lossy.len() / 2).1;
        let flows = select_final_observations(lossy);
        let [is_inbound, is_outbound] =
            [Direction::Inbound, Direction::Outbound].map(|direction| {
                let own =
                    flows.iter().filter(|flow| cut.has_direction(flow.get_endpoints(), direction));
                let peers: HashSet<_> =
                    own.clone().map(|flow| cut.get_outer_endpoint(flow.get_endpoints())).collect();
                // If the peers have about as many lossy flows, the job congests its network.
                let is_peer_lossy = |&&peer: &&NodeId| {
                    let others =
                        history.get_flows(ComponentId::Node(peer)).iter().filter(|other| {
                            other.interval.get_span().contains(&center)
                                && (other.sender == peer) == (direction == Direction::Inbound)
                                && !cut.contains_flow(other.get_endpoints())
                        });
                    2 * others.count() >= peers.len()
                };
                let mut clean = self.iter_clean_flows(cut, direction, center, &flows);
                peers.len() >= TCP_LOSS.min_episode_peers
                    && clean.nth(own.count() / 2).is_none()
                    && 2 * peers.iter().filter(is_peer_lossy).count() <= peers.len()
            });
        Some(LossBurst {
            direction: select_direction(is_inbound, is_outbound)?,
            center,
            span,
            flows,
        })
    }

    /// The flows that were clean `at` a time, other than `lossy`, which is sorted by endpoints.
    fn iter_clean_flows<'a>(
        &'a self,
        cut: &'a ComponentCut<'a>,
        direction: Direction,
        at: Time,
        lossy: &'a [FlowObservation],
    ) -> impl Iterator<Item = FlowObservation> {
        let is_lossy = |endpoints: Endpoints| {
            lossy.binary_search_by_key(&endpoints, FlowObservation::get_endpoints).is_ok()
        };
        cut.iter_flows(self.detector, direction, at).filter_map(move |(endpoints, flow)| {
            let interval =
                flow.intervals.iter().find(|interval| interval.get_span().contains(&at))?;
            (interval.counts.is_clean()
                && !is_lossy(endpoints)
                && self.is_unexplained(endpoints)
                && self.may_share_job(endpoints, at))
            .then(|| FlowObservation::new(endpoints, *interval))
        })
    }

    /// A clean interval spans short gaps, in which the sender may have run a job with other nodes.
    fn may_share_job(&self, (sender, receiver): Endpoints, at: Time) -> bool {
        let history = &self.inventory.history;
        let jobs = self.inventory.get_node_jobs(sender).iter().rev();
        let mut jobs = jobs.take_while(|&&job| history.attempt(job).end >= at).peekable();
        jobs.peek().is_none()
            || jobs.any(|&job| {
                history.attempt(job).start <= at && self.inventory.ran_on(job, receiver)
            })
    }

    /// The union of the component's clean intervals that end after `since`, in order of time.
    fn list_clean_spans(
        &self,
        cut: &ComponentCut<'_>,
        direction: Direction,
        since: Time,
    ) -> Vec<(Time, Time)> {
        let mut spans: Vec<_> = (cut.iter_flows(self.detector, direction, since))
            .flat_map(|(_, flow)| &flow.intervals)
            .filter(|interval| interval.end > since && interval.counts.is_clean())
            .map(|interval| (interval.start, interval.end))
            .collect();
        spans.sort_unstable();
        spans.dedup_by(|next, merged| {
            let overlaps = next.0 <= merged.1;
            if overlaps {
                merged.1 = merged.1.max(next.1);
            }
            overlaps
        });
        spans
    }

    /// Adds the clean flows to `burst`. Returns `None` unless it points to the component by itself.
    fn score_burst(
        &self,
        cut: &ComponentCut<'_>,
        mut burst: LossBurst,
    ) -> Option<(LossBurst, BurstScore)> {
        let clean = self.iter_clean_flows(cut, Direction::Both, burst.center, &burst.flows);
        let flows = clean.chain(burst.flows.iter().copied()).collect();
        burst.flows = select_final_observations(flows);
        let job = self.iter_parallel_jobs(cut.component).find(|&job| {
            let job = self.inventory.history.attempt(job);
            (job.start..=job.end).contains(&burst.center)
        });
        let window = self.score_window(cut, &burst.flows, None);
        let controls = window.controls.filter(Controls::are_clean)?;
        let correction = self.score_congestion(cut, job, &window);
        let log_ratios = [window.total, window.congestible]
            .map(|log_ratios| sum_direction(burst.direction, log_ratios) - correction);
        let is_severe =
            sum_counts(&window.lossy_flows).get_loss_rate() >= TCP_LOSS.severe_loss_rate;
        (log_ratios[0] >= -TCP_LOSS.recurrence_probability.ln())
            .then_some((burst, BurstScore { job, log_ratios, controls, is_severe }))
    }
}

fn merge_directions(bursts: &[LossBurst]) -> Option<Direction> {
    select_direction(
        bursts.iter().any(|burst| burst.direction != Direction::Outbound),
        bursts.iter().any(|burst| burst.direction != Direction::Inbound),
    )
}

/// The log odds from `log_ratios[index]`. One program can cause all the bursts of its job, so only
/// the strongest of those counts.
fn sum_log_odds(scores: &[BurstScore], index: usize) -> f64 {
    let groups = scores.chunk_by(|left, right| left.job == right.job && !right.is_severe);
    let log_recurrence = TCP_LOSS.recurrence_probability.ln();
    let log_ratios = groups
        .map(|group| group.iter().map(|score| score.log_ratios[index]).fold(f64::MIN, f64::max));
    TCP_LOSS.onset_probability.ln() - log_recurrence
        + log_ratios.map(|log_ratio| log_ratio + log_recurrence).sum::<f64>()
}

/// The latest run of two or more episodes, with the index of its first burst, unless it has expired.
fn find_recurrence(
    bursts: &[LossBurst],
    clean_spans: &[(Time, Time)],
) -> Option<(usize, Recurrence)> {
    let sum_clean_seconds = |from: Time, until: Time| -> Time {
        let overlaps = clean_spans.iter().map(|span| span.1.min(until) - span.0.max(from));
        overlaps.filter(|&seconds| seconds > 0).sum()
    };
    let (mut start_index, mut episode_count, mut max_gap, mut hold_seconds) = (0, 1, 0, 0);
    for (index, [previous, next]) in bursts.array_windows().enumerate() {
        let gap = sum_clean_seconds(*previous.span.end(), *next.span.start());
        if gap > hold_seconds.max(TCP_LOSS.max_episode_gap_seconds) {
            (start_index, episode_count, max_gap, hold_seconds) = (index + 1, 1, 0, 0);
        } else if gap >= TCP_LOSS.report_seconds {
            (episode_count, max_gap) = (episode_count + 1, max_gap.max(gap));
            hold_seconds = (2 * hold_seconds.max(max_gap))
                .clamp(TCP_LOSS.min_hold_seconds, TCP_LOSS.max_hold_seconds);
        }
    }
    let is_active = sum_clean_seconds(*bursts.last()?.span.end(), Time::MAX) < hold_seconds;
    is_active.then_some((start_index, Recurrence { episode_count, hold_seconds }))
}
