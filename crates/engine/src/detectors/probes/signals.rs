//! Derives the detector's output from its fault history and the jobs.

use foldhash::HashMap;
use nodesleuth_proto::Time;
use nodesleuth_proto::evidence::{Pattern, Remediation};
use nodesleuth_proto::history::AttemptId;
use nodesleuth_proto::job::Outcome;
use nodesleuth_proto::verdict::Cause;

use super::confidence::Confidence;
use super::evidence::list_evidence;
use super::history::{ClosedFault, Episode, FaultHistory, OpenFault, has_node_returned};
use super::round::ProbeTest;
use crate::component::ComponentId;
use crate::inventory::Inventory;
use crate::params::probes::PROBES;
use crate::signal::{CommonModeFault, CorrelationGroup, DetectorOutput, FaultSignal, LogRatio};

/// Also returns when each component last passed a test that it had failed.
pub fn build_output(
    inventory: &Inventory,
    mut history: FaultHistory,
) -> (DetectorOutput, Vec<(ComponentId, Time)>) {
    let mut open_faults = Vec::new();
    for (key, faults) in std::mem::take(&mut history.open_faults) {
        let Some(component) = key.find_component(inventory) else { continue };
        for fault in faults {
            if has_node_returned(inventory, &key, &fault.episode) {
                history.add_closed_fault(&key, fault.episode, fault.episode.last_failed_at);
            } else if !is_repaired(inventory, component, &fault.episode) {
                open_faults.push((component, fault));
            }
        }
    }
    open_faults.sort_by_cached_key(|(component, fault)| {
        (fault.episode.test, fault.network.clone(), *component)
    });

    let (mut recoveries, mut explained_jobs) = (HashMap::default(), Vec::new());
    for (component, fault) in list_explaining_faults(inventory, &history) {
        let recovered_at = recoveries.entry(component).or_insert(fault.ended_at);
        *recovered_at = fault.ended_at.max(*recovered_at);
        let onset = estimate_onset(inventory, component, &fault.episode);
        let jobs = iter_exposed_jobs(inventory, component, &fault.episode, fault.ended_at);
        explained_jobs.extend(jobs.filter(|&job| inventory.history.attempt(job).end >= onset));
    }
    explained_jobs.sort_unstable();
    explained_jobs.dedup();

    let common_mode_faults =
        history.common_mode_ends.into_iter().filter_map(|(test, until)| match test {
            ProbeTest::Connect => Some(CommonModeFault { cause: Cause::Firewall, until }),
            // TCP counters show dropped full-size frames as loss.
            ProbeTest::FullSize => Some(CommonModeFault { cause: Cause::Loss, until }),
            ProbeTest::Liveness | ProbeTest::Burst => None,
        });
    let output = DetectorOutput {
        signals: (open_faults.into_iter())
            .map(|(component, fault)| build_signal(inventory, component, fault))
            .collect(),
        patterns: history.patterns.into_values().map(Pattern::Probe).collect(),
        common_mode_faults: common_mode_faults.collect(),
        explained_jobs,
    };
    (output, recoveries.into_iter().collect())
}

fn is_repaired(inventory: &Inventory, component: ComponentId, episode: &Episode) -> bool {
    episode.last_failed_at < inventory.get_repair_time(component)
}

/// The closed faults, except for repeated crashes: that node's fault outlasts a reboot.
fn list_explaining_faults<'a>(
    inventory: &Inventory,
    history: &'a FaultHistory,
) -> Vec<(ComponentId, &'a ClosedFault)> {
    let mut faults: Vec<_> = (history.closed_faults.iter())
        .filter_map(|fault| Some((fault.component.find_component(inventory)?, fault)))
        .filter(|(component, fault)| !is_repaired(inventory, *component, &fault.episode))
        .collect();
    let is_crash = |fault: &ClosedFault| fault.episode.test == ProbeTest::Liveness;
    let mut crash_counts: HashMap<ComponentId, usize> = HashMap::default();
    for (component, fault) in &faults {
        *crash_counts.entry(*component).or_default() += usize::from(is_crash(fault));
    }
    faults.retain(|(component, fault)| {
        !is_crash(fault) || crash_counts[component] <= PROBES.max_explained_crash_count
    });
    faults
}

fn build_signal(inventory: &Inventory, component: ComponentId, fault: OpenFault) -> FaultSignal {
    let OpenFault { episode, cause, direction, evidence, .. } = fault;
    let since = estimate_onset(inventory, component, &episode);
    let confidence = if has_crashed_in_job(inventory, component, &episode, since) {
        Confidence::default()
    } else {
        episode.confidence
    };
    let is_located =
        confidence.is_conclusive() || cause == Cause::Down && !confidence.has_single_reporter;
    let mut signal = FaultSignal {
        component,
        device: None,
        cause,
        since,
        last_observed_at: episode.last_failed_at,
        log_likelihood_ratio: LogRatio::from_odds(confidence.get_unguarded_odds()),
        correlation_group: CorrelationGroup::Connectivity,
        refutable_by_successes: !confidence.is_conclusive(),
        located_at: is_located.then_some(episode.last_failed_at),
        evidence: list_evidence(evidence, confidence),
        remediation: Remediation::Network {
            component: inventory.describe_component(component),
            cause,
            direction,
        },
    };
    for (guard, max_odds) in confidence.iter_guards() {
        signal.apply_guard(guard, LogRatio::from_odds(max_odds));
    }
    signal
}

/// A probe often follows a lost job, so the onset is the start of the component's latest streak of
/// failed jobs, unless a clean round or a repair came later.
fn estimate_onset(inventory: &Inventory, component: ComponentId, episode: &Episode) -> Time {
    let repaired_at = inventory.get_repair_time(component);
    let first_failed_at = episode.first_failed_at.max(repaired_at);
    let earliest = (first_failed_at - PROBES.max_onset_lead_seconds)
        .max(repaired_at)
        .max(episode.last_clean_at);
    iter_exposed_jobs(inventory, component, episode, first_failed_at)
        .map(|job| inventory.history.attempt(job))
        .take_while(|job| job.outcome != Outcome::Completed && job.end >= earliest)
        .map(|job| job.end)
        .fold(first_failed_at, Time::min)
}

/// The scheduler ended the node's latest job as a node failure. That confirms the probes
/// independently, and rules out a planned power-off.
fn has_crashed_in_job(
    inventory: &Inventory,
    component: ComponentId,
    episode: &Episode,
    since: Time,
) -> bool {
    let latest_job =
        iter_exposed_jobs(inventory, component, episode, episode.last_failed_at).next();
    episode.test == ProbeTest::Liveness
        && (latest_job.map(|job| inventory.history.attempt(job)))
            .is_some_and(|job| job.outcome == Outcome::NodeFailed && job.end >= since)
}

/// The jobs that the fault can affect and that started by `until`, newest first.
fn iter_exposed_jobs<'a>(
    inventory: &'a Inventory,
    component: ComponentId,
    episode: &Episode,
    until: Time,
) -> impl Iterator<Item = AttemptId> + use<'a> {
    let affects_all_jobs = episode.test == ProbeTest::Liveness;
    let jobs = inventory.get_candidate_jobs(component);
    let started_count = jobs.partition_point(|&job| inventory.history.attempt(job).start <= until);
    let latest = jobs[..started_count].iter().rev().take(PROBES.max_exposed_job_count).copied();
    latest.filter(move |&job| affects_all_jobs || inventory.communicates_through(job, component))
}
