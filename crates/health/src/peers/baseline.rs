//! The distribution of each value within one peer group.

use std::collections::BTreeMap;

use nodesleuth_proto::report::{Facts, Lanes, LinkState, Resource};

use crate::params::HEALTH;

/// A number that is compared between peers. Strings name a link or an adapter.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Metric {
    IsLinkUp(String),
    LinkRate(String),
    Mtu(String),
    PcieBandwidth(String),
    DaemonLimit(Resource),
    HasClockOffset,
}

/// Node counts by value and hostname prefix.
type Histogram<V> = BTreeMap<V, BTreeMap<String, usize>>;

#[derive(Debug, Default)]
pub struct PeerBaseline {
    metrics: BTreeMap<Metric, Histogram<u64>>,
    settings: BTreeMap<String, Histogram<String>>,
}

/// One node's value against its peer group.
#[derive(Debug, Clone, Copy)]
pub struct PeerComparison<V> {
    pub mode: V,
    pub mode_count: usize,
    /// The nodes that have this node's value.
    pub own_count: usize,
    /// Several nodes have this node's hostname prefix, and all of them have its value.
    pub is_partition: bool,
}

impl PeerComparison<u64> {
    /// The odds that a value below the mode is a fault, and not a different build of some nodes.
    pub fn get_outlier_odds(&self) -> f64 {
        match self.own_count {
            _ if self.is_partition => 0.0,
            count
                if count <= 1
                    || count * HEALTH.links.outlier_majority_factor <= self.mode_count =>
            {
                HEALTH.conclusive_odds
            }
            2 => HEALTH.suspect_odds,
            _ => 0.0,
        }
    }
}

/// In megatransfers per second, over all lanes.
pub fn compute_bandwidth(lanes: Lanes) -> u64 {
    u64::from(lanes.width) * u64::from(lanes.megatransfers)
}

impl PeerBaseline {
    pub fn add_cohort(&mut self, facts: &Facts, hostname_prefix: &str, node_count: usize) {
        let add_nodes = |counts: &mut BTreeMap<String, usize>| {
            *counts.entry(hostname_prefix.to_owned()).or_default() += node_count;
        };
        let mut add_value = |metric, value: Option<u64>| {
            if let Some(value) = value {
                add_nodes(self.metrics.entry(metric).or_default().entry(value).or_default());
            }
        };
        for link in facts.links.iter().filter(|_| !facts.booting) {
            add_value(
                Metric::IsLinkUp(link.name.clone()),
                Some((link.state == LinkState::Up).into()),
            );
            add_value(Metric::LinkRate(link.name.clone()), link.megabits.map(u64::from));
            add_value(Metric::Mtu(link.name.clone()), link.mtu.map(u64::from));
        }
        for slot in &facts.slots {
            add_value(
                Metric::PcieBandwidth(slot.device.clone()),
                Some(compute_bandwidth(slot.now)),
            );
        }
        for resource in Resource::ALL {
            let limit = facts.daemon.as_ref().map(|daemon| daemon.ceiling(resource));
            add_value(Metric::DaemonLimit(resource), limit);
        }
        add_value(Metric::HasClockOffset, Some(facts.clock_offset.is_some().into()));
        for (name, value) in &facts.settings {
            add_nodes(
                self.settings.entry(name.clone()).or_default().entry(value.clone()).or_default(),
            );
        }
    }

    pub fn compare_metric(
        &self,
        metric: &Metric,
        value: u64,
        hostname_prefix: &str,
    ) -> Option<PeerComparison<u64>> {
        compare_with_mode(self.metrics.get(metric)?, &value, hostname_prefix)
    }

    pub fn compare_setting(
        &self,
        name: &str,
        value: &String,
        hostname_prefix: &str,
    ) -> Option<PeerComparison<String>> {
        compare_with_mode(self.settings.get(name)?, value, hostname_prefix)
    }
}

/// Returns `None` unless the histogram has a unique mode of at least `min_mode_nodes`.
fn compare_with_mode<V: Ord + Clone>(
    histogram: &Histogram<V>,
    value: &V,
    hostname_prefix: &str,
) -> Option<PeerComparison<V>> {
    let count_all = |counts: &BTreeMap<String, usize>| counts.values().sum::<usize>();
    let count_prefix =
        |counts: &BTreeMap<String, usize>| counts.get(hostname_prefix).copied().unwrap_or(0);
    let (mode, mode_count) = (histogram.iter())
        .map(|(value, counts)| (value, count_all(counts)))
        .max_by_key(|&(_, count)| count)?;
    let is_tied = histogram.values().filter(|counts| count_all(counts) == mode_count).count() > 1;
    if mode_count < HEALTH.min_mode_nodes || is_tied {
        return None;
    }
    let (own_count, own_prefix_count) =
        histogram.get(value).map_or((0, 0), |counts| (count_all(counts), count_prefix(counts)));
    let is_partition = mode != value
        && own_prefix_count > 1
        && own_prefix_count == histogram.values().map(count_prefix).sum::<usize>();
    Some(PeerComparison { mode: mode.clone(), mode_count, own_count, is_partition })
}
