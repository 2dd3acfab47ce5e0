//! Links that are down, missing or slow, against the node's own history and its peers.

use nodesleuth_proto::Time;
use nodesleuth_proto::evidence::health::{
    HealthEvidence, HealthRemediation, PeerMode, SharedCondition, Symptom,
};
use nodesleuth_proto::report::{
    Facts, Link, LinkState, RDMA_SOURCE, Slot, matches_any_pattern, split_link_name,
};
use nodesleuth_proto::text::timestamp;
use nodesleuth_proto::verdict::Cause;

use crate::context::NodeContext;
use crate::issue::HealthIssue;
use crate::params::HEALTH;
use crate::peers::{Metric, compute_bandwidth};

pub fn find_issues(context: &NodeContext<'_>) -> Vec<HealthIssue> {
    let mut issues = Vec::new();
    for link in context.facts.links.iter().filter(|_| !context.facts.booting) {
        issues.extend([
            check_state(context, link),
            check_rate(context, link),
            check_mtu(context, link),
            check_saturation(link),
        ]);
    }
    issues.extend(context.facts.slots.iter().map(|slot| check_pcie_link(context, slot)));
    issues.into_iter().flatten().chain(find_missing_port(context)).collect()
}

pub fn find_link<'a>(facts: &'a Facts, name: &str) -> Option<&'a Link> {
    facts.links.iter().find(|link| link.name == name)
}

pub fn has_active_rdma(facts: &Facts) -> bool {
    facts.links.iter().any(|link| link.rdma && link.state == LinkState::Up)
}

/// The versions of `link` on the same adapter model, except during boots.
fn list_link_versions<'a>(
    context: &'a NodeContext<'_>,
    link: &'a Link,
) -> impl Iterator<Item = &'a Link> {
    (context.versions.iter().filter(|version| !version.facts.booting))
        .filter_map(|version| find_link(version.facts, &link.name))
        .filter(|version| version.adapter == link.adapter)
}

fn find_peak_rate(context: &NodeContext<'_>, link: &Link) -> Option<u64> {
    list_link_versions(context, link).filter_map(|version| version.megabits).max().map(u64::from)
}

/// Whether any link was up or faster in earlier facts.
pub fn has_degraded(context: &NodeContext<'_>) -> bool {
    let get_level = |link: &Link| (link.state == LinkState::Up, link.megabits);
    context.facts.links.iter().any(|link| {
        list_link_versions(context, link).any(|version| get_level(version) > get_level(link))
    })
}

/// Whether jobs would use `link` at `megabits`, as opposed to a faster link or a bond's other member.
fn carries_jobs(context: &NodeContext<'_>, link: &Link, megabits: u64) -> bool {
    let max_rate = context.facts.links.iter().filter_map(|other| other.megabits).max();
    link.bond.is_none()
        && u64::from(max_rate.unwrap_or(0))
            <= megabits.saturating_mul(HEALTH.links.max_job_link_rate_factor)
}

fn may_be_maintenance(context: &NodeContext<'_>, since: Time) -> bool {
    context.is_booting
        || context.activity.last_report_at.saturating_sub(since) < HEALTH.links.min_outage_seconds
}

fn check_state(context: &NodeContext<'_>, link: &Link) -> Option<HealthIssue> {
    let name = &link.name;
    let (symptom, remediation) = match link.state {
        LinkState::Down => {
            (Symptom::LinkDown, HealthRemediation::RestoreLink { link: name.clone() })
        }
        LinkState::Unconfigured => (
            Symptom::PortUnconfigured,
            HealthRemediation::CheckSubnetManager { link: name.clone() },
        ),
        _ => return None,
    };
    let is_unconfigured = link.state == LinkState::Unconfigured;
    let peers = context.compare_with_peers(&Metric::IsLinkUp(name.clone()), 0);
    let up_peers = peers.filter(|peers| peers.mode == 1 && !peers.is_partition);
    let was_up = list_link_versions(context, link).any(|version| version.state == LinkState::Up);
    let was_used = was_up || link.was_used;
    let expected_rate = find_peak_rate(context, link)
        .or_else(|| Some(context.compare_with_peers(&Metric::LinkRate(name.clone()), 0)?.mode));
    let is_job_link = carries_jobs(context, link, expected_rate.unwrap_or(u64::MAX));
    let since = context.find_onset(|facts| {
        let is_down = find_link(facts, name)?.state != LinkState::Up;
        (!is_down || !facts.booting).then_some(is_down)
    });
    let odds = match (peers, up_peers) {
        (None, _) if was_up && is_job_link => HEALTH.conclusive_odds,
        (_, Some(_)) if was_used && is_job_link => HEALTH.conclusive_odds,
        (_, Some(_)) if link.rdma && !has_active_rdma(context.facts) => {
            HEALTH.links.only_port_down_odds
        }
        (None, _) | (_, Some(_)) if was_used => HEALTH.suspect_odds,
        // Where the peers' links are down too, a repair accepts the state as intended.
        _ if was_up && since > context.activity.repaired_at || is_unconfigured => {
            HEALTH.suspect_odds
        }
        (_, Some(_)) => 0.0,
        // An unused port.
        _ => return None,
    };
    let evidence = HealthEvidence::LinkDown {
        link: name.clone(),
        is_unconfigured,
        bond: link.bond.clone(),
        was_used,
        peer_count: up_peers.map(|peers| peers.mode_count),
    };
    Some(HealthIssue {
        cause: Cause::Link,
        odds,
        may_be_maintenance: may_be_maintenance(context, since),
        since,
        has_known_onset: was_up,
        symptom: Some(symptom),
        ..HealthIssue::new(evidence, Some(remediation))
    })
}

/// Whether the agent's `--exclude` hides the RDMA port `name`.
fn is_excluded(context: &NodeContext<'_>, name: &str) -> bool {
    let (device, _) = split_link_name(name);
    if let Some(patterns) = &context.facts.excluded {
        return [RDMA_SOURCE, device].iter().any(|name| matches_any_pattern(patterns, name));
    }
    // An agent that does not report its patterns can change them only by a restart.
    let mut transitions = context.versions.array_windows();
    transitions.rfind(|[old, _]| find_link(old.facts, name).is_some()).is_some_and(|[old, new]| {
        old.stream != new.stream
            && !new.facts.booting
            && find_link(context.facts, name).is_none()
            && !new.facts.unread.iter().any(|source| source.ends_with(device))
    })
}

fn find_missing_port(context: &NodeContext<'_>) -> Option<HealthIssue> {
    let is_monitored_port = |link: &&Link| link.rdma && !is_excluded(context, &link.name);
    let is_missing = |link: &&Link| {
        link.state == LinkState::Up && find_link(context.facts, &link.name).is_none()
    };
    let links = context.versions.iter().flat_map(|version| &version.facts.links);
    let name = &links.filter(is_monitored_port).find(is_missing)?.name;
    // A renamed adapter leaves the number of ports unchanged.
    let count_ports = |facts: &Facts| facts.links.iter().filter(is_monitored_port).count();
    let had_more_ports = context
        .versions
        .iter()
        .any(|version| count_ports(version.facts) > count_ports(context.facts));
    let since = context.find_onset(|facts| Some(find_link(facts, name).is_none()));
    had_more_ports.then(|| HealthIssue {
        cause: Cause::Hardware,
        odds: HEALTH.links.missing_port_odds,
        may_be_maintenance: may_be_maintenance(context, since),
        since,
        has_known_onset: true,
        symptom: Some(Symptom::PortMissing),
        ..HealthIssue::new(
            HealthEvidence::PortMissing { link: name.clone(), since: timestamp(since) },
            Some(HealthRemediation::ReloadDriver),
        )
    })
}

fn check_rate(context: &NodeContext<'_>, link: &Link) -> Option<HealthIssue> {
    let (name, rate) = (&link.name, u64::from(link.megabits?));
    let is_faster = |other: u64| (rate as f64) < HEALTH.links.slow_rate_ratio * other as f64;
    let peers = context.compare_with_peers(&Metric::LinkRate(name.clone()), rate);
    // If the peers have slowed down too, the change was intended.
    let earlier_rate = find_peak_rate(context, link)
        .filter(|&peak_rate| is_faster(peak_rate) && peers.is_none_or(|peers| peers.mode > rate));
    let (expected_rate, odds, peer_count) = match earlier_rate {
        Some(earlier_rate) => (earlier_rate, HEALTH.conclusive_odds, None),
        None => {
            let peers = peers.filter(|peers| is_faster(peers.mode))?;
            (peers.mode, peers.get_outlier_odds(), Some(peers.mode_count))
        }
    };
    let is_shared = odds == 0.0 && peers.is_some_and(|peers| !peers.is_partition);
    let evidence = HealthEvidence::LinkSlow {
        link: name.clone(),
        megabits_per_second: rate,
        expected_megabits_per_second: expected_rate,
        peer_count,
    };
    Some(HealthIssue {
        cause: Cause::Link,
        odds: if carries_jobs(context, link, expected_rate) {
            odds
        } else {
            odds.min(HEALTH.suspect_odds)
        },
        refutable_by_successes: false,
        since: context
            .find_onset(|facts| Some(u64::from(find_link(facts, name)?.megabits?) <= rate)),
        has_known_onset: earlier_rate.is_some(),
        symptom: Some(Symptom::LinkSlow),
        shared_condition: is_shared.then(|| SharedCondition::SlowLinks {
            link: name.clone(),
            megabits_per_second: rate,
            expected_megabits_per_second: expected_rate,
        }),
        ..HealthIssue::new(
            evidence,
            Some(HealthRemediation::RestoreLinkRate { link: name.clone() }),
        )
    })
}

/// TCP negotiates the smaller MTU, so a mismatch can break only other traffic, such as RoCE.
fn check_mtu(context: &NodeContext<'_>, link: &Link) -> Option<HealthIssue> {
    let (name, mtu_bytes) = (&link.name, link.mtu.filter(|_| link.state == LinkState::Up)?);
    let peers = context.compare_with_peers(&Metric::Mtu(name.clone()), mtu_bytes.into())?;
    let is_harmful = has_active_rdma(context.facts) && peers.get_outlier_odds() > 0.0;
    let peer_mode = PeerMode { value: peers.mode, node_count: peers.mode_count };
    (peers.mode != u64::from(mtu_bytes) && !peers.is_partition).then(|| HealthIssue {
        cause: Cause::Mtu,
        odds: if is_harmful { HEALTH.links.mtu_odds } else { 0.0 },
        since: context.find_onset(|facts| Some(find_link(facts, name)?.mtu? == mtu_bytes)),
        ..HealthIssue::new(
            HealthEvidence::LinkMtu { link: name.clone(), mtu_bytes, peers: peer_mode },
            Some(HealthRemediation::SetMtu { link: name.clone(), mtu_bytes: peers.mode }),
        )
    })
}

fn check_saturation(link: &Link) -> Option<HealthIssue> {
    (!link.blind.is_empty()).then(|| {
        let evidence = HealthEvidence::SaturatedCounters {
            link: link.name.clone(),
            counters: link.blind.clone(),
        };
        HealthIssue::new(evidence, Some(HealthRemediation::ResetCounters))
    })
}

fn check_pcie_link(context: &NodeContext<'_>, slot: &Slot) -> Option<HealthIssue> {
    let (device, bandwidth) = (&slot.device, compute_bandwidth(slot.now));
    if bandwidth >= compute_bandwidth(slot.best) {
        return None;
    }
    let odds = match context.compare_with_peers(&Metric::PcieBandwidth(device.clone()), bandwidth) {
        // Power saving lowers an idle link's speed, but not its width.
        Some(peers) if peers.mode > bandwidth && slot.now.width >= slot.best.width => {
            peers.get_outlier_odds().min(HEALTH.suspect_odds)
        }
        Some(peers) if peers.mode > bandwidth => peers.get_outlier_odds(),
        Some(_) => 0.0,
        None => HEALTH.suspect_odds,
    };
    let is_unchanged =
        |facts: &Facts| Some(facts.slots.iter().find(|other| other.device == *device)? == slot);
    Some(HealthIssue {
        cause: Cause::Hardware,
        odds,
        refutable_by_successes: false,
        since: context.find_onset(is_unchanged),
        symptom: Some(Symptom::PcieDegraded),
        ..HealthIssue::new(
            HealthEvidence::PcieDegraded {
                device: device.clone(),
                current: slot.now,
                maximum: slot.best,
            },
            Some(HealthRemediation::ReseatAdapter { device: device.clone() }),
        )
    })
}
