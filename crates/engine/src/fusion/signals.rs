//! Merges the detectors' outputs: suppresses common-mode symptoms, explains signals away, and
//! combines what remains on each component.

use std::collections::BTreeMap;

use nodesleuth_proto::component::Component;
use nodesleuth_proto::evidence::Evidence;
use nodesleuth_proto::evidence::health::HealthEvidence;
use nodesleuth_proto::verdict::Cause;

use super::common_mode::suppress_symptoms;
use super::explaining_away::absorb_explained_signals;
use crate::component::ComponentId;
use crate::inventory::Inventory;
use crate::inventory::graph::join_link_name;
use crate::signal::{DetectorOutput, FaultSignal, LogRatio};

/// All the signals on one component.
pub struct CombinedSignal<'a> {
    /// The strongest, which gives the cause, the onset and the remediation.
    pub primary: &'a FaultSignal,
    /// The strongest first.
    pub signals: Vec<&'a FaultSignal>,
    pub log_likelihood_ratio: LogRatio,
}

pub fn merge_outputs(inventory: &Inventory, mut outputs: Vec<DetectorOutput>) -> DetectorOutput {
    suppress_symptoms(&mut outputs);
    let mut merged = DetectorOutput::default();
    for output in outputs {
        for mut signal in output.signals {
            absorb_explained_signals(&mut signal, &mut merged.signals);
            merged.signals.push(signal);
        }
        merged.patterns.extend(output.patterns);
        merged.explained_jobs.extend(output.explained_jobs);
    }
    merged.signals.retain(|signal| signal.since >= inventory.get_repair_time(signal.component));
    merged.signals.iter_mut().for_each(add_switch_port);
    merged
}

/// Adds the switch port of a faulty link to the evidence.
fn add_switch_port(signal: &mut FaultSignal) {
    if let Some(Component::Link {
        device,
        device_port,
        switch: Some(switch),
        port: Some(port),
        ..
    }) = &signal.device
    {
        let (link, switch) = (join_link_name(device, *device_port), switch.clone());
        signal.evidence.push(Evidence::Health(HealthEvidence::LinkSwitchPort {
            link,
            switch,
            port: *port,
        }));
    }
}

pub fn combine_signals(signals: &[FaultSignal]) -> BTreeMap<ComponentId, CombinedSignal<'_>> {
    let mut by_component: BTreeMap<ComponentId, Vec<&FaultSignal>> = BTreeMap::new();
    for signal in signals {
        by_component.entry(signal.component).or_default().push(signal);
    }
    let combined = by_component.into_iter().map(|(component, mut signals)| {
        signals.sort_by(|left, right| {
            right.log_likelihood_ratio.0.total_cmp(&left.log_likelihood_ratio.0)
        });
        let log_likelihood_ratio = sum_independent_ratios(&signals);
        (component, CombinedSignal { primary: signals[0], signals, log_likelihood_ratio })
    });
    combined.collect()
}

/// Takes the strongest signal first. Other groups add their strongest signal for the same kind of
/// fault: a low limit does not corroborate packet loss. A signal that a guard limits adds nothing,
/// and keeps its limit.
fn sum_independent_ratios(signals: &[&FaultSignal]) -> LogRatio {
    let is_link_fault = |signal: &FaultSignal| matches!(signal.cause, Cause::Link | Cause::Loss);
    let is_guarded = |signal: &FaultSignal| {
        signal.evidence.iter().any(|item| matches!(item, Evidence::Guard(_)))
    };
    let primary = signals[0];
    let mut ratio_by_group =
        BTreeMap::from([(primary.correlation_group, primary.log_likelihood_ratio.0)]);
    for &signal in signals.iter().filter(|signal| !is_guarded(primary) && !is_guarded(signal)) {
        if signal.cause == primary.cause || is_link_fault(signal) && is_link_fault(primary) {
            ratio_by_group
                .entry(signal.correlation_group)
                .or_insert(signal.log_likelihood_ratio.0.max(0.0));
        }
    }
    LogRatio(ratio_by_group.values().sum())
}

#[cfg(test)]
mod tests {
    use nodesleuth_proto::evidence::Remediation;
    use nodesleuth_proto::evidence::guard::Guard;
    use nodesleuth_proto::evidence::outcomes::{JobScope, OutcomeRemediation};

    use super::*;
    use crate::signal::CorrelationGroup::{self, Connectivity, NodeState};

    fn build_signal(correlation_group: CorrelationGroup, cause: Cause, ratio: f64) -> FaultSignal {
        FaultSignal {
            component: ComponentId::Node(0),
            device: None,
            cause,
            since: 0,
            last_observed_at: 0,
            log_likelihood_ratio: LogRatio(ratio),
            correlation_group,
            refutable_by_successes: false,
            located_at: None,
            evidence: Vec::new(),
            remediation: Remediation::Outcome(OutcomeRemediation { scope: JobScope::All }),
        }
    }

    #[test]
    fn only_independent_and_unguarded_signals_of_one_fault_add_up() {
        let mut guarded = build_signal(Connectivity, Cause::Loss, 9.0);
        guarded.apply_guard(Guard::SingleReporter, LogRatio(2.0));
        for (other, expected) in [
            (build_signal(Connectivity, Cause::Loss, 2.0), 5.0),
            (build_signal(NodeState, Cause::Link, 2.0), 3.0),
            (build_signal(Connectivity, Cause::Firewall, 2.0), 3.0),
            (guarded, 3.0),
        ] {
            let signals = [other, build_signal(NodeState, Cause::Link, 3.0)];
            let combined = &combine_signals(&signals)[&ComponentId::Node(0)];
            assert_eq!(combined.log_likelihood_ratio, LogRatio(expected), "{:?}", signals[0]);
        }
    }
}
