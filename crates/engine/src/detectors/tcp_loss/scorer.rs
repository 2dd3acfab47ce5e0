//! Scores one component: does it lose packets, and in which direction?
//!
//! Each window gives a log likelihood ratio against its controls, less that of congestion by the
//! job's program. CUSUM finds the onset, and a two-state forward filter gives the probability.

use std::collections::BTreeMap;

use foldhash::HashMap;
use nodesleuth_proto::evidence::Direction;

use super::controls::Controls;
use super::cut::{ComponentCut, select_direction};
use super::observation::FlowObservation;
use super::program::JobSampleCache;
use super::recurrence::Recurrence;
use super::windows::JobTrafficWindow;
use super::{Endpoints, TcpLossDetector};
use crate::component::ComponentId;
use crate::inventory::Inventory;
use crate::params::tcp_loss::TCP_LOSS;

/// Keeps the filter's odds finite.
const MAX_WINDOW_LOG_RATIO: f64 = 30.0;

#[derive(Clone, Copy)]
pub struct LossScorer<'a> {
    pub detector: &'a TcpLossDetector,
    pub inventory: &'a Inventory,
    /// The probability that a connect is unanswered through no component's fault.
    pub connect_failure_rate: f64,
    /// The probability that a flow is lossy through a fabric-wide fault.
    pub scattered_share: f64,
    /// The flows that accepted faults explain, which are not scored. Each has its fault's index.
    pub explained_flows: &'a HashMap<Endpoints, usize>,
    pub job_samples: &'a JobSampleCache,
}

pub struct LossFault {
    pub component: ComponentId,
    pub direction: Direction,
    pub probability: f64,
    /// The same from loss rates alone, without the windows in which the component was unreachable.
    pub probability_from_rates: f64,
    /// The log odds with the most favourable onset. They rank the faults that compete for a flow.
    pub max_log_odds: f64,
    /// The flows that the fault would affect, from its onset on.
    pub flows: Vec<FlowObservation>,
    pub lossy_window_count: usize,
    /// The windows with clean controls.
    pub controlled_window_count: usize,
    /// The highest loss rate of any window's controls.
    pub control_loss_rate: f64,
    /// `None` unless the loss is intermittent.
    pub recurrence: Option<Recurrence>,
}

impl LossFault {
    pub fn iter_lossy_flows(&self) -> impl Iterator<Item = &FlowObservation> {
        self.flows.iter().filter(|flow| flow.is_lossy)
    }
}

/// A window's log likelihood ratios of a faulty component against a healthy one.
pub struct WindowLogLikelihood {
    /// Inbound and outbound.
    pub total: [f64; 2],
    /// The same, from only the flows that congestion could explain.
    pub congestible: [f64; 2],
    pub lossy_flows: Vec<FlowObservation>,
    /// `None` without lossy flows.
    pub controls: Option<Controls>,
}

pub fn sum_direction(direction: Direction, [inbound, outbound]: [f64; 2]) -> f64 {
    match direction {
        Direction::Inbound => inbound,
        Direction::Outbound => outbound,
        Direction::Both => inbound + outbound,
    }
}

impl LossScorer<'_> {
    pub fn is_unexplained(&self, endpoints: Endpoints) -> bool {
        !self.explained_flows.contains_key(&endpoints)
    }

    /// Scores a fault that has lasted from its onset to the component's latest traffic.
    pub fn score_persistent_fault(&self, component: ComponentId) -> Option<LossFault> {
        let cut = ComponentCut::new(self.inventory, component);
        let (windows, scores) = self.score_latest_windows(&cut);
        let onset_probability = match cut.is_pair() {
            true => TCP_LOSS.pair_onset_probability,
            false => TCP_LOSS.onset_probability,
        };
        type Selector = fn(&WindowLogLikelihood) -> [f64; 2];
        let list_log_ratios = |direction, corrections: &[f64], select: Selector| -> Vec<f64> {
            (scores.iter().zip(corrections))
                .map(|(score, correction)| sum_direction(direction, select(score)) - correction)
                .collect()
        };
        let find_best_direction = |corrections: &[f64]| {
            let results =
                [Direction::Inbound, Direction::Outbound, Direction::Both].map(|direction| {
                    let (sum, start_index) =
                        compute_cusum(&list_log_ratios(direction, corrections, |score| {
                            score.total
                        }));
                    (onset_probability.ln() + sum, start_index, direction)
                });
            let best = results.into_iter().max_by(|left, right| left.0.total_cmp(&right.0));
            best.filter(|&(log_odds, ..)| log_odds >= TCP_LOSS.min_log_odds)
        };
        // The lookup of the programs' loss history is expensive, and rarely raises the score.
        find_best_direction(&vec![0.0; windows.len()])?;
        let corrections: Vec<_> = (windows.iter().zip(&scores))
            .map(|(window, score)| self.score_congestion(&cut, window.job, score))
            .collect();
        let (max_log_odds, start_index, direction) = find_best_direction(&corrections)?;
        let compute_probability = |select| {
            let log_ratios = list_log_ratios(direction, &corrections, select);
            run_forward_filter(onset_probability, &log_ratios[start_index..])
        };
        let is_affected =
            |flow: &&FlowObservation| cut.has_direction(flow.get_endpoints(), direction);
        let windows = windows[start_index..].iter().map(|window| &window.flows);
        let controls = scores[start_index..].iter().filter_map(|score| score.controls);
        let fault = LossFault {
            component,
            direction,
            probability: compute_probability(|score| score.total),
            probability_from_rates: compute_probability(|score| score.congestible),
            max_log_odds,
            flows: windows.clone().flatten().filter(is_affected).copied().collect(),
            lossy_window_count: windows
                .filter(|flows| flows.iter().filter(is_affected).any(|flow| flow.is_lossy))
                .count(),
            controlled_window_count: controls.clone().filter(Controls::are_clean).count(),
            control_loss_rate: (controls.map(|controls| controls.loss_rate))
                .fold(TCP_LOSS.normal_loss_rate, f64::max),
            recurrence: None,
        };
        (fault.lossy_window_count > 0).then_some(fault)
    }

    /// The windows since a fault was last refuted, oldest first, and their scores.
    fn score_latest_windows(
        &self,
        cut: &ComponentCut<'_>,
    ) -> (Vec<JobTrafficWindow>, Vec<WindowLogLikelihood>) {
        let mut scored = Vec::new();
        // A node that has passed the screen is seldom refuted by its latest jobs.
        let first_limit_index = usize::from(matches!(cut.component, ComponentId::Node(_)));
        for &job_limit in &TCP_LOSS.job_limits[first_limit_index..] {
            let (windows, has_older_jobs) = self.build_windows(cut, job_limit);
            scored.clear();
            // How far each direction's sum, from the newest window back, is below its maximum.
            let mut drawdowns = [0.0; 2];
            let mut settling_controls = Vec::new();
            let is_refuted = windows.into_iter().rev().any(|window| {
                let known_controls =
                    settling_controls.get(TCP_LOSS.min_controlled_windows - 1).copied();
                let score = self.score_window(cut, &window.flows, known_controls);
                let is_settling = |controls: &Controls| {
                    matches!(cut.component, ComponentId::Node(_))
                        && settling_controls.len() == scored.len()
                        && score.congestible[1] >= TCP_LOSS.settling_log_ratio
                        && controls.are_clean()
                        && controls.flow_count >= TCP_LOSS.min_independent_flows
                };
                let controls = score.controls.filter(is_settling);
                settling_controls.extend(controls);
                drawdowns = [0, 1].map(|side| f64::min(drawdowns[side] + score.total[side], 0.0));
                scored.push((window, score));
                drawdowns.iter().all(|&sum| sum < TCP_LOSS.refutation_log_ratio)
            });
            if is_refuted || !has_older_jobs {
                break;
            }
        }
        scored.into_iter().rev().unzip()
    }

    /// Looks up the controls of a window with lossy flows, unless `known_controls` are given.
    pub fn score_window(
        &self,
        cut: &ComponentCut<'_>,
        flows: &[FlowObservation],
        known_controls: Option<Controls>,
    ) -> WindowLogLikelihood {
        let (min_rate, max_rate) = (TCP_LOSS.false_positive_rate, TCP_LOSS.true_positive_rate);
        let direction = find_lossy_direction(cut, flows);
        let is_relevant =
            |flow: &FlowObservation| cut.has_direction(flow.get_endpoints(), direction);
        let lossy_flows: Vec<_> =
            flows.iter().copied().filter(|flow| flow.is_lossy && is_relevant(flow)).collect();
        let controls = (!lossy_flows.is_empty())
            .then(|| known_controls.unwrap_or_else(|| self.find_controls(cut, &lossy_flows)));
        // The share is doubled, since a few controls understate it as often as not.
        let control_share = controls.map_or(0.0, |controls| 2.0 * controls.lossy_share);
        let normal_rate = controls.map_or(TCP_LOSS.normal_loss_rate, |controls| controls.loss_rate);
        // Congestion stalls some flows, but does not make most of them unreachable.
        let unreachable = lossy_flows.iter().filter(|flow| flow.interval.counts.is_unreachable());
        let is_disconnected = 4 * unreachable.count() >= 3 * lossy_flows.len();
        // For each direction and inner node: the sum over all flows, and over the congestible ones.
        let mut sums: [BTreeMap<&str, [f64; 2]>; 2] = Default::default();
        for flow in flows.iter().filter(|flow| !flow.is_lossy || is_relevant(flow)) {
            let (counts, endpoints) = (flow.interval.counts, flow.get_endpoints());
            let ratio = self.compute_flow_log_ratio(cut, flow, normal_rate).exp();
            let get_likelihood = |lossy_share: f64| lossy_share * ratio + 1.0 - lossy_share;
            let background = if counts.unanswered > 0 { self.connect_failure_rate } else { 0.0 };
            let healthy_share =
                control_share.max(background).max(self.scattered_share).clamp(min_rate, max_rate);
            let log_ratio = (get_likelihood(max_rate) / get_likelihood(healthy_share)).ln();
            let side = usize::from(cut.get_direction(endpoints) == Direction::Outbound);
            let name = self.inventory.get_node_name(cut.get_inner_endpoint(endpoints));
            let [total, congestible] = sums[side].entry(name).or_default();
            *total += log_ratio;
            *congestible +=
                if is_disconnected && counts.is_unreachable() { 0.0 } else { log_ratio };
        }
        let sum_nodes = |index: usize| {
            sums.each_ref().map(|by_node| {
                let limit =
                    if by_node.len() > 1 { TCP_LOSS.max_log_ratio_per_node } else { f64::INFINITY };
                by_node.values().map(|sums| sums[index].clamp(-limit, limit)).sum()
            })
        };
        WindowLogLikelihood {
            total: sum_nodes(0),
            congestible: sum_nodes(1),
            lossy_flows,
            controls,
        }
    }

    fn compute_flow_log_ratio(
        &self,
        cut: &ComponentCut<'_>,
        flow: &FlowObservation,
        normal_rate: f64,
    ) -> f64 {
        let counts = flow.interval.counts;
        if !flow.is_lossy {
            let log_ratio = counts.compute_log_ratio(TCP_LOSS.normal_loss_rate);
            return match log_ratio > 0.0 {
                true => log_ratio.min(counts.compute_log_ratio(normal_rate).max(0.0)),
                false => log_ratio,
            };
        }
        // A receiver that has not reported on that time yet may have the same loss to all peers.
        let has_reported = (self.inventory.get_agent(flow.receiver))
            .is_some_and(|agent| agent.last_report_at > flow.interval.start);
        match has_reported || cut.contains_node(flow.receiver) {
            true => counts.compute_log_ratio(normal_rate).max(0.0),
            false => 0.0,
        }
    }
}

/// The only direction in which most `flows` are lossy, or else both. The few lossy flows of the other
/// direction then come from other faulty nodes, whose own flows would be lossy controls.
fn find_lossy_direction(cut: &ComponentCut<'_>, flows: &[FlowObservation]) -> Direction {
    let [is_inbound, is_outbound] = [Direction::Inbound, Direction::Outbound].map(|direction| {
        let flows = flows.iter().filter(|flow| cut.has_direction(flow.get_endpoints(), direction));
        2 * flows.clone().filter(|flow| flow.is_lossy).count() >= flows.count()
    });
    select_direction(is_inbound, is_outbound).unwrap_or(Direction::Both)
}

/// The highest sum of a suffix of `log_ratios`, and that suffix's first index.
fn compute_cusum(log_ratios: &[f64]) -> (f64, usize) {
    let (mut sum, mut start_index) = (0.0, 0);
    for (index, log_ratio) in log_ratios.iter().enumerate() {
        if sum <= 0.0 {
            (sum, start_index) = (0.0, index);
        }
        sum += log_ratio;
    }
    (sum, start_index)
}

/// The probability that the component is faulty after the last window.
fn run_forward_filter(onset_probability: f64, log_ratios: &[f64]) -> f64 {
    log_ratios.iter().fold(0.0, |probability, log_ratio| {
        let prior: f64 = probability * (1.0 - TCP_LOSS.recovery_probability)
            + (1.0 - probability) * onset_probability;
        let odds = prior / (1.0 - prior) * log_ratio.min(MAX_WINDOW_LOG_RATIO).exp();
        odds / (1.0 + odds)
    })
}
