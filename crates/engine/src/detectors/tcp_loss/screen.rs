//! Selects the components that are worth scoring.
//!
//! In a fabric-wide incident every node has lossy flows, and scoring reads hundreds of flows for
//! each candidate. These tests reject a healthy component after a few of its flows.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};
use nodesleuth_proto::Time;
use nodesleuth_proto::evidence::Direction;
use rayon::prelude::*;

use super::cut::ComponentCut;
use super::flow::Flow;
use super::observation::{FlowObservation, LossIndex};
use super::{Endpoints, TcpLossDetector};
use crate::component::ComponentId;
use crate::fusion::explaining_away::iter_crossed_components;
use crate::inventory::Inventory;
use crate::params::tcp_loss::TCP_LOSS;

pub struct Candidates {
    pub components: HashSet<ComponentId>,
    /// The share of all flows that are lossy and cross no candidate node or switch. It is zero if
    /// they are too few to estimate it.
    pub scattered_share: f64,
}

struct Screen<'a> {
    detector: &'a TcpLossDetector,
    inventory: &'a Inventory,
    lossy_endpoints: HashSet<Endpoints>,
    /// At this ratio, the binomial likelihoods of a faulty and a healthy component are equal.
    max_clean_per_lossy: f64,
}

pub fn select_candidates(
    detector: &TcpLossDetector,
    inventory: &Inventory,
    lossy: &LossIndex<'_>,
) -> Candidates {
    let flow_count: usize = detector.flows_by_sender.values().map(HashMap::len).sum();
    let estimate_share = |lossy_count: usize| match lossy_count >= TCP_LOSS.min_incident_flows {
        true => lossy_count as f64 / flow_count as f64,
        false => 0.0,
    };
    // Doubled like the share of lossy controls in the scorer.
    let healthy_share = (2.0 * estimate_share(lossy.flows.len()))
        .clamp(TCP_LOSS.false_positive_rate, TCP_LOSS.max_screening_share);
    let faulty_share = TCP_LOSS.true_positive_rate;
    let screen = Screen {
        detector,
        inventory,
        lossy_endpoints: lossy.flows.iter().map(FlowObservation::get_endpoints).collect(),
        max_clean_per_lossy: (faulty_share / healthy_share).ln()
            / ((1.0 - healthy_share) / (1.0 - faulty_share)).ln(),
    };
    let mut components: HashSet<_> = (lossy.list_components().into_par_iter())
        .filter(|&component| screen.is_mostly_lossy(component, lossy.get_flows(component)))
        .collect();
    let is_scattered = |flow: &&FlowObservation| {
        !iter_crossed_components(inventory, flow.get_endpoints())
            .any(|component| components.contains(&component))
    };
    let scattered_share = estimate_share(lossy.flows.iter().filter(is_scattered).count());
    let by_sender = lossy.flows.par_chunk_by(|left, right| left.sender == right.sender);
    components.par_extend(by_sender.flat_map_iter(|outbound| {
        let screen = &screen;
        let is_candidate = move |flow: &&FlowObservation| {
            let span = flow.interval.get_span();
            let mut concurrent =
                outbound.iter().filter(|other| other.interval.overlaps_span(&span));
            concurrent.nth(TCP_LOSS.max_concurrent_flows_for_pair).is_none()
                && (scattered_share == 0.0 || screen.is_loss_repeated(flow))
        };
        outbound
            .iter()
            .filter(is_candidate)
            .map(|flow| ComponentId::from_pair(flow.sender, flow.receiver))
    }));
    Candidates { components, scattered_share }
}

impl Screen<'_> {
    /// A binomial likelihood ratio test for each direction, with onsets at the starts of the newest
    /// 1, 2, 4, ... of the `lossy` flows.
    fn is_mostly_lossy(&self, component: ComponentId, lossy: &[&FlowObservation]) -> bool {
        let cut = ComponentCut::new(self.inventory, component);
        [Direction::Outbound, Direction::Inbound].into_iter().any(|direction| {
            let mut intervals: Vec<_> = (lossy.iter())
                .filter(|flow| cut.has_direction(flow.get_endpoints(), direction))
                .map(|flow| &flow.interval)
                .collect();
            intervals.sort_unstable_by_key(|interval| Reverse(interval.start));
            let mut onsets: Vec<_> = (intervals.iter().zip(1_usize..))
                .filter(|&(_, rank)| rank.is_power_of_two() || rank == intervals.len())
                .map(|(interval, _)| interval.start)
                .collect();
            onsets.dedup();
            onsets.into_iter().any(|onset| {
                let lossy_count = intervals.iter().filter(|interval| interval.end >= onset).count();
                let max_clean_count = (lossy_count as f64 * self.max_clean_per_lossy) as usize;
                let flows = cut.iter_flows(self.detector, direction, onset + 1);
                let mut clean = flows.filter(|&flow| self.is_clean_after(flow, onset));
                clean.nth(max_clean_count).is_none()
            })
        })
    }

    /// A peer with several addresses is clean only if none of them is lossy.
    fn is_clean_after(&self, (endpoints, flow): (Endpoints, &Flow), onset: Time) -> bool {
        (flow.get_current_interval())
            .is_some_and(|interval| interval.end > onset && interval.counts.is_clean())
            && !self.lossy_endpoints.contains(&endpoints)
    }

    /// Whether the pair was lossy in both directions, or in more than one interval or job.
    fn is_loss_repeated(&self, flow: &FlowObservation) -> bool {
        let flows = self.detector.iter_pair_flows(self.inventory, flow.get_endpoints());
        let intervals = flows.flat_map(|(_, flow)| &flow.intervals);
        let jobs = (self.inventory.get_node_jobs(flow.sender).iter().rev())
            .map(|&job| self.inventory.history.attempt(job))
            .take_while(|job| job.end > flow.interval.start);
        let mut jobs = jobs.filter_map(|job| flow.interval.attribute_to(&(job.start..=job.end)));
        intervals.filter(|interval| interval.counts.is_lossy()).count() > 1 || jobs.nth(1).is_some()
    }
}
