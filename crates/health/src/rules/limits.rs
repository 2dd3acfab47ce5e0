//! Resource limits that are too low for parallel jobs, on one node or on all.

use foldhash::HashSet;
use nodesleuth_proto::Time;
use nodesleuth_proto::evidence::health::{
    HealthEvidence, HealthRemediation, JobMemlock, PeerMode, SharedCondition,
};
use nodesleuth_proto::job::Outcome;
use nodesleuth_proto::report::{EventKind, Facts, IMPOSED, Limits, Resource, UserLimits};
use nodesleuth_proto::verdict::Cause;

use super::links::has_active_rdma;
use crate::context::{NodeContext, has_failed};
use crate::issue::HealthIssue;
use crate::params::{HEALTH, LimitParams};
use crate::peers::Metric;
use crate::state::{Bucket, Series, SeriesKey};

const LIMITS: &LimitParams = &HEALTH.limits;

pub fn find_issues(context: &NodeContext<'_>) -> Vec<HealthIssue> {
    let daemon_issues = context.facts.daemon.iter().flat_map(|daemon| {
        Resource::ALL
            .into_iter()
            .filter_map(move |resource| check_daemon_limit(context, daemon, resource))
    });
    let user_limits =
        context.record.and_then(|record| record.get_limits(context.activity.last_report_at));
    daemon_issues
        .chain(user_limits.and_then(|limits| check_job_memlock(context.facts, limits)))
        .collect()
}

/// The odds that `limit` breaks parallel jobs; 0 if it is sufficient.
fn get_limit_odds(facts: &Facts, resource: Resource, limit: u64) -> f64 {
    use Resource::{LockedMemory, OpenFiles, Processes, Stack};
    match resource {
        LockedMemory if limit <= LIMITS.critical_rdma_memlock_bytes && has_active_rdma(facts) => {
            LIMITS.critical_odds
        }
        OpenFiles | Processes if limit < LIMITS.critical_count => LIMITS.critical_odds,
        OpenFiles | Processes if limit < LIMITS.min_count => LIMITS.too_low_odds,
        LockedMemory | Stack if limit < LIMITS.min_memory_bytes => LIMITS.too_low_odds,
        _ => 0.0,
    }
}

fn check_daemon_limit(
    context: &NodeContext<'_>,
    daemon: &Limits,
    resource: Resource,
) -> Option<HealthIssue> {
    let (program, limit) = (&daemon.program, daemon.ceiling(resource));
    let higher_peers = (context.compare_with_peers(&Metric::DaemonLimit(resource), limit))
        .filter(|peers| peers.mode > limit && !peers.is_partition)
        .filter(|peers| {
            resource != Resource::Processes || peers.mode / LIMITS.min_nproc_peer_factor >= limit
        });
    let limit_odds = get_limit_odds(context.facts, resource, limit);
    let is_too_low = limit_odds > 0.0;
    if higher_peers.is_none() && !is_too_low {
        return None;
    }
    let is_outlier = higher_peers.is_some_and(|peers| peers.mode / LIMITS.min_peer_factor >= limit);
    let reported_at =
        context.find_onset(|facts| Some(facts.daemon.as_ref()?.ceiling(resource) == limit));
    let since = estimate_onset(context, reported_at);
    let repaired_at = context.activity.repaired_at;
    let hits =
        if is_outlier { list_hits(context, resource, since.max(repaired_at)) } else { Vec::new() };
    let failed_job = context.find_failed_job(&hits);
    let odds = match failed_job {
        _ if !is_outlier => 0.0,
        _ if is_too_low && was_confirmed_before_repair(context, since) => HEALTH.conclusive_odds,
        Some(_) => limit_odds.max(LIMITS.reached_by_failed_job_odds),
        None if !hits.is_empty() => limit_odds.max(LIMITS.reached_odds),
        None => limit_odds,
    };
    let evidence = HealthEvidence::DaemonLimit {
        program: program.clone(),
        resource,
        limit,
        peers: higher_peers
            .map(|peers| PeerMode { value: peers.mode, node_count: peers.mode_count }),
        is_too_low,
        was_reached: !hits.is_empty(),
        failed_job,
    };
    let peer_limit = (higher_peers.map(|peers| peers.mode))
        .filter(|&mode| get_limit_odds(context.facts, resource, mode) == 0.0);
    let remediation =
        HealthRemediation::RaiseDaemonLimit { program: program.clone(), resource, peer_limit };
    Some(HealthIssue {
        cause: Cause::Limits,
        odds,
        since,
        shared_condition: (is_too_low && !is_outlier).then(|| SharedCondition::DaemonLimitTooLow {
            program: program.clone(),
            resource,
            limit,
        }),
        breaks_jobs: limit_odds >= LIMITS.critical_odds,
        ..HealthIssue::new(evidence, Some(remediation))
    })
}

/// The engine counts no job from before a repair against a node, so these are not counted twice.
fn was_confirmed_before_repair(context: &NodeContext<'_>, since: Time) -> bool {
    let mut jobs = context.list_recent_jobs().map(|(_, job)| job).filter(|job| job.end >= since);
    let failed_jobs =
        jobs.clone().filter(|job| has_failed(job) && job.end < context.activity.repaired_at);
    let users: HashSet<_> = failed_jobs.map(|job| job.user).collect();
    users.len() >= LIMITS.min_confirming_users && jobs.all(|job| job.outcome != Outcome::Completed)
}

/// A limit is reported some seconds after it was set, and can kill a job in between.
fn estimate_onset(context: &NodeContext<'_>, reported_at: Time) -> Time {
    let completed_jobs =
        context.list_recent_jobs().filter(|(_, job)| job.outcome == Outcome::Completed);
    let after_successes =
        completed_jobs.map(|(_, job)| job.end + 1).filter(|&end| end <= reported_at);
    let earliest = reported_at.saturating_sub(2 * HEALTH.time_tolerance_seconds);
    after_successes.fold(earliest, Time::max)
}

/// The series of jobs that reached a limit of the daemon, as opposed to one that their user set.
fn list_hit_series<'a>(context: &NodeContext<'a>) -> impl Iterator<Item = &'a (SeriesKey, Series)> {
    let all_series = context.record.into_iter().flat_map(|record| &record.series);
    all_series.filter(|(key, _)| key.kind == EventKind::AtLimit && key.subject == IMPOSED)
}

pub fn was_reached(context: &NodeContext<'_>) -> bool {
    list_hit_series(context).next().is_some()
}

fn list_hits(context: &NodeContext<'_>, resource: Resource, since: Time) -> Vec<Bucket> {
    let matching = list_hit_series(context).filter(|(key, _)| key.counter == resource.word());
    let buckets = matching.flat_map(|(_, series)| series.list_buckets());
    buckets.filter(|bucket| bucket.last_at >= since).collect()
}

/// Jobs can get less than the daemon allows, as when Slurm propagates a login node's limits. Users
/// can also lower their own, so this accuses no node.
pub fn check_job_memlock(facts: &Facts, user_limits: &UserLimits) -> Option<HealthIssue> {
    let resource = Resource::LockedMemory;
    let get_soft_limit = |limits: &Limits| limits.soft[resource as usize];
    let is_sufficient = |limit| get_limit_odds(facts, resource, limit) == 0.0;
    let job_bytes = get_soft_limit(user_limits.job.as_ref()?);
    let login_bytes =
        user_limits.login.as_ref().map(get_soft_limit).filter(|&bytes| is_sufficient(bytes));
    let is_daemon_sufficient =
        facts.daemon.as_ref().is_none_or(|daemon| is_sufficient(daemon.ceiling(resource)));
    if is_sufficient(job_bytes) || login_bytes.is_none() && !is_daemon_sufficient {
        return None;
    }
    // A default that follows the node's memory differs slightly between nodes of one finding.
    let rounded =
        JobMemlock { job_bytes: round_bytes(job_bytes), login_bytes: login_bytes.map(round_bytes) };
    Some(HealthIssue {
        cause: Cause::Limits,
        shared_condition: Some(SharedCondition::JobMemlockTooLow(rounded)),
        ..HealthIssue::new(
            HealthEvidence::JobMemlock(JobMemlock { job_bytes, login_bytes }),
            Some(HealthRemediation::RaiseJobMemlock { is_daemon_sufficient }),
        )
    })
}

/// Rounds down to the largest of GiB, MiB and KiB of which there are at least 4, as for display.
fn round_bytes(bytes: u64) -> u64 {
    let unit_bits = [30, 20, 10].into_iter().find(|bits| bytes >> bits >= 4).unwrap_or(0);
    bytes >> unit_bits << unit_bits
}
