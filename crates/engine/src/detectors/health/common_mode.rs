//! The groups of issues that fusion recognizes as common-mode faults, and their patterns.

use std::collections::BTreeSet;

use nodesleuth_health::HEALTH;
use nodesleuth_proto::Time;
use nodesleuth_proto::evidence::health::{HealthEvidence, HealthPattern, Symptom};
use nodesleuth_proto::history::NodeId;
use nodesleuth_proto::text::timestamp;

use super::{NodeIssue, build_node_list};
use crate::fusion::common_mode::{self, Occurrence};
use crate::inventory::Inventory;

pub struct CommonModeGroup {
    pub symptom: Symptom,
    /// Sorted by onset and node name, and never empty.
    pub members: Vec<NodeIssue>,
    pub nodes: Vec<NodeId>,
}

impl CommonModeGroup {
    pub fn get_onset(&self) -> Time {
        self.members[0].1.since
    }

    pub fn build_example(&self, inventory: &Inventory) -> HealthEvidence {
        let (node, issue) = &self.members[0];
        HealthEvidence::AffectedNodeExample {
            node: inventory.get_node_name(*node).to_owned(),
            evidence: Box::new(issue.evidence.clone()),
        }
    }

    /// Returns `None` if no member was observed within the finding window before `now`.
    pub fn build_pattern(&self, inventory: &Inventory, now: Time) -> Option<HealthPattern> {
        let cutoff = now.saturating_sub(HEALTH.finding_window_seconds);
        let is_recent = self.members.iter().any(|(_, issue)| issue.last_observed_at >= cutoff);
        is_recent.then(|| HealthPattern::CommonMode {
            symptom: self.symptom,
            since: timestamp(self.get_onset()),
            nodes: build_node_list(inventory, &self.nodes),
            example: self.build_example(inventory),
        })
    }
}

/// Moves the members of all groups out of `issues`. The rest is left in an order that does not
/// depend on node ids.
pub fn extract_groups(
    inventory: &Inventory,
    issues: &mut Vec<NodeIssue>,
    agent_count: usize,
) -> Vec<CommonModeGroup> {
    issues.sort_by_key(|(node, issue)| (issue.since, inventory.get_node_name(*node)));
    let symptoms: BTreeSet<_> = issues.iter().filter_map(|(_, issue)| issue.symptom).collect();
    let mut groups = Vec::new();
    for symptom in symptoms {
        let mut ungrouped: Vec<_> =
            issues.extract_if(.., |(_, issue)| issue.symptom == Some(symptom)).collect();
        for members in common_mode::extract_groups(inventory, &mut ungrouped, agent_count) {
            let nodes = common_mode::list_nodes(&members).into_iter().collect();
            groups.push(CommonModeGroup { symptom, members, nodes });
        }
        issues.extend(ungrouped);
    }
    groups
}

impl Occurrence for NodeIssue {
    fn get_node(&self) -> NodeId {
        self.0
    }

    fn get_onset(&self) -> Option<Time> {
        self.1.has_known_onset.then_some(self.1.since)
    }

    fn get_odds(&self) -> f64 {
        self.1.get_capped_odds()
    }
}
