//! Versions, settings and clocks that differ from the peers', and settings that are known to break
//! jobs. None of them accuses a node.

use nodesleuth_proto::evidence::health::{HealthEvidence, HealthRemediation, SharedCondition};
use nodesleuth_proto::report::Hazard;

use crate::context::NodeContext;
use crate::issue::HealthIssue;
use crate::params::HEALTH;
use crate::peers::Metric;

pub fn find_issues(context: &NodeContext<'_>) -> Vec<HealthIssue> {
    let facts = context.facts;
    let settings =
        facts.settings.iter().filter_map(|(name, value)| check_setting(context, name, value));
    let hazards = facts.hazards.iter().filter_map(|(hazard, names)| check_hazard(*hazard, names));
    let unreadable_sources = facts.unread.iter().map(|source| {
        let evidence = HealthEvidence::SourceUnreadable { source: source.clone() };
        HealthIssue::new(evidence, Some(HealthRemediation::ReadAgentLog))
    });
    settings.chain(check_clock(context)).chain(hazards).chain(unreadable_sources).collect()
}

fn check_setting(context: &NodeContext<'_>, name: &str, value: &String) -> Option<HealthIssue> {
    let peers = context.baseline?.compare_setting(name, value, context.hostname_prefix)?;
    (peers.mode != *value && !peers.is_partition).then(|| {
        let evidence = HealthEvidence::SettingMismatch {
            name: name.to_owned(),
            value: value.clone(),
            peer_value: peers.mode,
            peer_count: peers.mode_count,
        };
        HealthIssue::new(evidence, None)
    })
}

fn check_clock(context: &NodeContext<'_>) -> Option<HealthIssue> {
    let offset_seconds = context.facts.clock_offset?;
    let peers = context.compare_with_peers(&Metric::HasClockOffset, 1);
    let is_common = peers.is_some_and(|peers| peers.mode == 1);
    let is_harmful = offset_seconds.unsigned_abs() >= HEALTH.harmful_clock_offset_seconds;
    let evidence = HealthEvidence::ClockOffset { offset_seconds };
    Some(HealthIssue {
        shared_condition: is_harmful.then_some(SharedCondition::ClockOffset { is_common }),
        ..HealthIssue::new(evidence, Some(HealthRemediation::SynchronizeClock))
    })
}

fn check_hazard(hazard: Hazard, names: &str) -> Option<HealthIssue> {
    (hazard != Hazard::Other).then(|| HealthIssue {
        breaks_jobs: hazard == Hazard::NearlyFull && !names.ends_with("port_range"),
        shared_condition: Some(SharedCondition::Hazard { hazard, names: names.into() }),
        ..HealthIssue::new(
            HealthEvidence::ConfigHazard { hazard, names: names.into() },
            Some(HealthRemediation::RemoveHazard { hazard, names: names.into() }),
        )
    })
}
