//! Interns the nodes' facts as profiles, and groups the nodes by hardware.
//!
//! A cohort is the nodes of one profile and hostname prefix. A cluster has few cohorts, so the cost
//! of comparing nodes with their peers hardly grows with its size.

mod baseline;

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::quality::FixedState;
use nodesleuth_proto::Time;
use nodesleuth_proto::history::NodeId;
use nodesleuth_proto::report::{BOOT_SECONDS, Facts, Report};
use serde::{Deserialize, Serialize};

pub use self::baseline::{Metric, PeerBaseline, PeerComparison, compute_bandwidth};
use crate::context::{FactsVersion, NodeContext};
use crate::issue::HealthIssue;
use crate::params::HEALTH;
use crate::rules;
use crate::state::{NodeRecord, TimelineEntry};

/// An opaque key, which checkpoints store. A new profile starts from the hash of its facts, but
/// that may differ between builds, so an id is never computed again.
pub type ProfileId = u64;

#[derive(Serialize, Deserialize)]
struct Profile {
    facts: Facts,
    #[serde(rename = "kind")]
    group_key: String,
    /// The timeline entries that refer to the profile.
    #[serde(rename = "uses")]
    reference_count: usize,
}

#[derive(Default, Serialize, Deserialize)]
struct PeerGroup {
    /// By profile and hostname prefix.
    cohorts: BTreeMap<ProfileId, BTreeMap<String, BTreeSet<NodeId>>>,
    /// Invalidated when `cohorts` changes.
    #[serde(skip)]
    summary: Option<PeerGroupSummary>,
}

struct PeerGroupSummary {
    baseline: PeerBaseline,
    /// The signals and shared conditions in each cohort's facts.
    cohort_issues: Vec<(ProfileId, String, Vec<HealthIssue>)>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct PeerGroupIndex {
    profiles: BTreeMap<ProfileId, Profile>,
    groups: BTreeMap<String, PeerGroup>,
    /// By this build's hash of the facts. It is rebuilt after a checkpoint is loaded.
    #[serde(skip)]
    ids_by_hash: HashMap<u64, ProfileId>,
}

fn hash_facts(facts: &Facts) -> u64 {
    FixedState::default().hash_one(facts)
}

/// Peers have the same hardware and the same adapter models.
fn build_group_key(facts: &Facts) -> String {
    let models: BTreeSet<_> = facts.links.iter().map(|link| link.adapter.as_str()).collect();
    let models = models.into_iter().filter(|model| !model.is_empty());
    models.chain([facts.hardware.as_str()]).collect::<Vec<_>>().join("\n")
}

impl PeerGroupIndex {
    pub fn add_facts(&mut self, node: NodeId, record: &mut NodeRecord, report: &Report) {
        let Some(facts) = report.facts.as_deref() else { return };
        let id = self.retain_profile(facts);
        if record.facts.is_full() {
            record.booted_at = self.find_boot_time(record);
        }
        let booted_at =
            report.uptime_seconds.map(|seconds| report.to.saturating_sub(seconds.into()));
        record.booted_at = record.booted_at.max(booted_at);
        let old_id = self.get_effective_profile(record, Time::MAX);
        let evicted_id = record.facts.insert_value(report, id);
        let new_id = self.get_effective_profile(record, Time::MAX);
        if old_id != new_id {
            old_id.into_iter().for_each(|id| self.leave_cohort(id, &record.hostname_prefix, node));
            new_id.into_iter().for_each(|id| self.join_cohort(id, &record.hostname_prefix, node));
        }
        evicted_id.into_iter().for_each(|id| self.release_profile(id));
    }

    pub fn remove_node(&mut self, node: NodeId, record: &NodeRecord) {
        if let Some(id) = self.get_effective_profile(record, Time::MAX) {
            self.leave_cohort(id, &record.hostname_prefix, node);
        }
        record
            .facts
            .get_entries(Time::MAX)
            .iter()
            .for_each(|entry| self.release_profile(entry.value));
    }

    fn retain_profile(&mut self, facts: &Facts) -> ProfileId {
        if self.ids_by_hash.is_empty() {
            let profiles = self.profiles.iter();
            self.ids_by_hash
                .extend(profiles.map(|(&id, profile)| (hash_facts(&profile.facts), id)));
        }
        let hash = hash_facts(facts);
        let id = *self.ids_by_hash.entry(hash).or_insert(hash);
        let create_profile = || Profile {
            facts: facts.clone(),
            group_key: build_group_key(facts),
            reference_count: 0,
        };
        self.profiles.entry(id).or_insert_with(create_profile).reference_count += 1;
        id
    }

    fn release_profile(&mut self, id: ProfileId) {
        let Some(profile) = self.profiles.get_mut(&id) else { return };
        profile.reference_count -= 1;
        if profile.reference_count == 0 {
            self.ids_by_hash.remove(&hash_facts(&profile.facts));
            self.profiles.remove(&id);
        }
    }

    fn get_effective_profile(&self, record: &NodeRecord, until: Time) -> Option<ProfileId> {
        self.get_effective_entries(record, until).last().map(|entry| entry.value)
    }

    /// Omits the trailing entries of a boot: until its links have had time to come up, a node is
    /// judged by its facts from before the boot.
    fn get_effective_entries<'a>(
        &self,
        record: &'a NodeRecord,
        until: Time,
    ) -> &'a [TimelineEntry<ProfileId>] {
        let entries = record.facts.get_entries(until);
        let last_index = entries.iter().rposition(|entry| !self.get_facts(entry).booting);
        last_index.map_or(entries, |index| &entries[..=index])
    }

    fn invalidate_group(&mut self, id: ProfileId) -> &mut PeerGroup {
        let group = self.groups.entry(self.profiles[&id].group_key.clone()).or_default();
        group.summary = None;
        group
    }

    fn join_cohort(&mut self, id: ProfileId, hostname_prefix: &str, node: NodeId) {
        let by_prefix = self.invalidate_group(id).cohorts.entry(id).or_default();
        by_prefix.entry(hostname_prefix.into()).or_default().insert(node);
    }

    fn leave_cohort(&mut self, id: ProfileId, hostname_prefix: &str, node: NodeId) {
        let cohorts = &mut self.invalidate_group(id).cohorts;
        let by_prefix = cohorts.entry(id).or_default();
        by_prefix.entry(hostname_prefix.into()).or_default().remove(&node);
        by_prefix.retain(|_, nodes| !nodes.is_empty());
        if by_prefix.is_empty() {
            cohorts.remove(&id);
        }
    }

    /// Recomputes the summaries of the groups that have changed.
    pub fn update_summaries(&mut self) {
        self.groups.retain(|_, group| !group.cohorts.is_empty());
        for group in self.groups.values_mut().filter(|group| group.summary.is_none()) {
            let cohorts = group.cohorts.iter().flat_map(|(id, by_prefix)| {
                let facts = &self.profiles[id].facts;
                by_prefix.iter().map(move |(prefix, nodes)| (*id, facts, prefix, nodes.len()))
            });
            let mut baseline = PeerBaseline::default();
            for (_, facts, prefix, node_count) in cohorts.clone() {
                baseline.add_cohort(facts, prefix, node_count);
            }
            let cohort_issues = cohorts.filter_map(|(id, facts, prefix, _)| {
                let mut issues =
                    rules::find_fact_issues(&NodeContext::for_cohort(facts, &baseline, prefix));
                issues.retain(|issue| issue.is_signal() || issue.shared_condition.is_some());
                (!issues.is_empty()).then(|| (id, prefix.clone(), issues))
            });
            let cohort_issues = cohort_issues.collect();
            group.summary = Some(PeerGroupSummary { baseline, cohort_issues });
        }
    }

    /// Each cohort's nodes and issues, as of the last [`Self::update_summaries`].
    pub fn list_cohort_issues(&self) -> impl Iterator<Item = (&BTreeSet<NodeId>, &[HealthIssue])> {
        self.groups.values().flat_map(|group| {
            let cohorts = group.summary.iter().flat_map(|summary| &summary.cohort_issues);
            cohorts.map(|(id, prefix, issues)| (&group.cohorts[id][prefix], issues.as_slice()))
        })
    }

    /// The node's facts up to `until`, oldest first.
    pub fn list_versions(&self, record: &NodeRecord, until: Time) -> Vec<FactsVersion<'_>> {
        let build_version = |entry: &TimelineEntry<ProfileId>| FactsVersion {
            reported_at: entry.reported_at,
            stream: entry.stream,
            facts: self.get_facts(entry),
        };
        self.get_effective_entries(record, until).iter().map(build_version).collect()
    }

    /// Returns a time after all events of earlier boots, and before all events of the latest one.
    /// Without an uptime, only `booting` shows a boot. Facts are also resent during a boot, as when
    /// the agent restarts, so only the first that have the flag date it closely.
    pub fn find_boot_time(&self, record: &NodeRecord) -> Option<Time> {
        let entries = record.facts.get_entries(Time::MAX);
        let is_booting = |entry| self.get_facts(entry).booting;
        let booting_entries = entries.iter().enumerate().filter(|(_, entry)| is_booting(entry));
        let boot_times = booting_entries.map(|(index, entry)| {
            let is_first = entries[..index].last().is_some_and(|previous| !is_booting(previous));
            let max_age =
                if is_first { HEALTH.time_tolerance_seconds } else { BOOT_SECONDS.into() };
            entry.reported_at.saturating_sub(max_age)
        });
        boot_times.max().max(record.booted_at)
    }

    pub fn get_baseline(&self, record: &NodeRecord, until: Time) -> Option<&PeerBaseline> {
        let profile = &self.profiles[&self.get_effective_profile(record, until)?];
        Some(&self.groups.get(&profile.group_key)?.summary.as_ref()?.baseline)
    }

    pub fn get_latest_facts(&self, record: &NodeRecord) -> Option<&Facts> {
        record.facts.get_entries(Time::MAX).last().map(|entry| self.get_facts(entry))
    }

    fn get_facts(&self, entry: &TimelineEntry<ProfileId>) -> &Facts {
        &self.profiles[&entry.value].facts
    }
}
