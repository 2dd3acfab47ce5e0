//! Counters' increases and lines of the kernel log.
//!
//! These never expire by age, and a repair clears all of them. Otherwise a boot clears a fatal
//! error, and error-free activity clears the other kinds.

use nodesleuth_proto::Time;
use nodesleuth_proto::evidence::health::{
    EventSummary, HealthEvidence, HealthRemediation, KernelTable, SharedCondition, Symptom,
};
use nodesleuth_proto::report::EventKind::{AtLimit, Cable, DeviceError, Fatal, Flap, Overflow};
use nodesleuth_proto::verdict::Cause;

use super::links::find_link;
use crate::context::NodeContext;
use crate::issue::HealthIssue;
use crate::params::{EventParams, HEALTH};
use crate::state::{Bucket, ConditionKey, NodeRecord, SECONDS_PER_HOUR, Series, SeriesKey};

const EVENTS: &EventParams = &HEALTH.events;

pub fn find_issues(context: &NodeContext<'_>) -> Vec<HealthIssue> {
    let Some(record) = context.record else { return Vec::new() };
    let fault_series = record.series.iter().filter(|(key, _)| key.kind <= Overflow);
    fault_series.filter_map(|(key, series)| check_series(context, record, key, series)).collect()
}

fn check_series(
    context: &NodeContext<'_>,
    record: &NodeRecord,
    key: &SeriesKey,
    series: &Series,
) -> Option<HealthIssue> {
    let is_saturated = find_link(context.facts, &key.subject)
        .is_some_and(|link| link.blind.contains(&key.counter));
    let recovered_at = match key.kind {
        Fatal => context.booted_at,
        _ if is_saturated => None,
        _ => find_recovery(record, key).map(|start| start + HEALTH.time_tolerance_seconds),
    };
    let cleared_at = recovered_at.unwrap_or(Time::MIN).max(context.activity.repaired_at);
    // A bucket that spans `cleared_at` has an unknown count after it, but one fatal error suffices.
    let is_uncleared = |bucket: &Bucket| {
        cleared_at < if key.kind == Fatal { bucket.last_at } else { bucket.first_at }
    };
    let buckets: Vec<_> = series.list_buckets().filter(is_uncleared).collect();
    let (odds, start_index) = find_worst_window(key, &buckets, is_saturated)?;
    let buckets = &buckets[start_index..];
    let total = buckets.iter().copied().reduce(Bucket::merge_with)?;
    // Only displayed: the engine counts the job's failure, and does so once.
    let failed_job = context.find_failed_job(buckets);
    let summary =
        EventSummary { failed_job, ..key.build_summary(total, series.get_example(Time::MAX)) };
    let (cause, symptom, remediation) = classify_series(key);
    let first_facts = record.facts.get_entries(Time::MAX).first();
    Some(HealthIssue {
        cause,
        odds,
        // Links retransmit, so jobs often survive even conclusive errors, only slower.
        refutable_by_successes: odds < HEALTH.conclusive_odds,
        since: total.first_at.max(cleared_at),
        last_observed_at: find_last_significant_time(key, buckets, is_saturated)
            .unwrap_or(total.last_at),
        has_known_onset: key.kind == Flap
            || first_facts.is_some_and(|entry| {
                entry.reported_at + EVENTS.min_baseline_seconds < total.first_at
            }),
        symptom,
        breaks_jobs: key.kind == Overflow && odds > 0.0,
        ..HealthIssue::new(HealthEvidence::NodeEvents(summary), Some(remediation))
    })
}

fn get_table(key: &SeriesKey) -> KernelTable {
    KernelTable::from_counter(&key.subject, &key.counter)
}

fn classify_series(key: &SeriesKey) -> (Cause, Option<Symptom>, HealthRemediation) {
    let replace_cable = || HealthRemediation::ReplaceCable { link: key.subject.clone() };
    match key.kind {
        Cable => (Cause::Link, Some(Symptom::LinkErrors), replace_cable()),
        Flap => (Cause::Link, Some(Symptom::LinkFlap), replace_cable()),
        Overflow => (Cause::Config, None, HealthRemediation::EnlargeTable(get_table(key))),
        DeviceError if key.counter.contains("gpu") => {
            (Cause::Hardware, Some(Symptom::DeviceFailure), HealthRemediation::ResetGpus)
        }
        _ => (Cause::Hardware, Some(Symptom::DeviceFailure), HealthRemediation::TestDevice),
    }
}

/// Returns the start of the latest error-free activity that is long enough to clear the series.
fn find_recovery(record: &NodeRecord, key: &SeriesKey) -> Option<Time> {
    let find_job_run = |seconds| record.find_error_free_run("", seconds);
    let find_link_run = |seconds| {
        let job_run = find_job_run(EVENTS.idle_link_recovery_factor * seconds);
        record.find_error_free_run(&key.subject, seconds).max(job_run)
    };
    match key.kind {
        Cable => find_link_run(EVENTS.cable_recovery_seconds),
        Flap => find_link_run(EVENTS.flap_recovery_seconds),
        Overflow => find_job_run(EVENTS.overflow_recovery_seconds),
        _ => find_job_run(EVENTS.device_recovery_seconds),
    }
}

/// Returns the highest odds of any window of up to an hour, and the index of the bucket that
/// starts the first such window.
fn find_worst_window(
    key: &SeriesKey,
    buckets: &[Bucket],
    is_saturated: bool,
) -> Option<(f64, usize)> {
    let mut worst = None;
    for (start_index, first) in buckets.iter().enumerate() {
        let is_within_hour = |bucket: &&Bucket| bucket.last_at - first.last_at < SECONDS_PER_HOUR;
        let mut window = None;
        for &bucket in buckets[start_index..].iter().take_while(is_within_hour) {
            let window = window.insert(window.map_or(bucket, |sum: Bucket| sum.merge_with(bucket)));
            let odds = score_window(key, *window, is_saturated);
            if worst.is_none_or(|(max_odds, _)| odds > max_odds) {
                worst = Some((odds, start_index));
            }
            if odds >= HEALTH.conclusive_odds {
                return worst;
            }
        }
    }
    worst
}

/// Returns the end of the latest bucket that is evidence of a fault together with the hour before
/// it. Healthy cables have isolated errors too, which must not make an old fault look recent.
fn find_last_significant_time(
    key: &SeriesKey,
    buckets: &[Bucket],
    is_saturated: bool,
) -> Option<Time> {
    (0..buckets.len()).rev().find_map(|index| {
        let end = buckets[index].last_at;
        let preceding = buckets[..=index]
            .iter()
            .rev()
            .take_while(|bucket| end - bucket.last_at < SECONDS_PER_HOUR);
        let window = preceding.copied().reduce(Bucket::merge_with)?;
        (score_window(key, window, is_saturated) > HEALTH.negligible_odds).then_some(end)
    })
}

/// Returns the odds of a fault.
fn score_window(key: &SeriesKey, window: Bucket, is_saturated: bool) -> f64 {
    let seconds = (window.last_at - window.first_at).max(EVENTS.min_rate_window_seconds);
    let hourly_rate = window.event_count as f64 * SECONDS_PER_HOUR as f64 / seconds as f64;
    // Unlike `hourly_rate`, this does not extrapolate a window of less than an hour.
    let hourly_count = hourly_rate.min(window.event_count as f64);
    let is_sustained = window.report_count >= EVENTS.min_sustained_reports;
    let has_many_errors = hourly_count >= EVENTS.cable_errors_per_hour;
    let is_noncompliant = hourly_rate >= EVENTS.max_compliant_errors_per_hour;
    match key.kind {
        Cable if is_sustained && (has_many_errors || is_noncompliant) => HEALTH.conclusive_odds,
        Cable if has_many_errors && (window.report_count > 1 || is_saturated) => {
            EVENTS.repeated_odds
        }
        Cable if has_many_errors => EVENTS.cable_burst_odds,
        Cable if hourly_count >= EVENTS.elevated_cable_errors_per_hour => {
            EVENTS.elevated_cable_odds
        }
        Flap if hourly_count >= EVENTS.flaps_per_hour && is_sustained => HEALTH.conclusive_odds,
        Flap if hourly_count >= EVENTS.flaps_per_hour => EVENTS.repeated_odds,
        Flap if hourly_count >= 2.0 => EVENTS.two_flaps_odds,
        Flap => EVENTS.one_flap_odds,
        Fatal => HEALTH.conclusive_odds,
        DeviceError if is_sustained => EVENTS.repeated_odds,
        DeviceError => EVENTS.device_error_odds,
        Overflow => match get_table(key) {
            KernelTable::ListenQueue | KernelTable::PacketBacklog => 0.0,
            _ => EVENTS.overflow_odds,
        },
        _ => 0.0,
    }
}

/// The finding that several nodes with this series make together.
pub fn get_shared_condition(key: &SeriesKey) -> Option<ConditionKey> {
    match key.kind {
        Overflow => {
            let table = get_table(key);
            Some((SharedCondition::Overflow(table), HealthRemediation::EnlargeTable(table)))
        }
        AtLimit => Some((
            SharedCondition::LimitReached { resource: key.counter.clone() },
            HealthRemediation::RaiseReachedLimit { resource: key.counter.clone() },
        )),
        _ => None,
    }
}
