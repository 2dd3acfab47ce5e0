//! Indexes the scheduler's crash, drain and maintenance records by node.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use nodesleuth_proto::Time;
use nodesleuth_proto::history::NodeId;
use nodesleuth_proto::node_event::{NodeEvent, NodeEventKind};

use super::Inventory;
use crate::Engine;
use crate::component::ComponentId;

/// Events have a common cause if they start within this interval on enough nodes: one in
/// `COMMON_MODE_DIVISOR` of the cluster, clamped to the two limits below.
const COMMON_MODE_SECONDS: Time = 600;
const COMMON_MODE_DIVISOR: usize = 10;
const MIN_COMMON_MODE_NODES: usize = 4;
/// The size of a chassis or a small rack, which may be a tiny share of a large cluster.
const MAX_COMMON_MODE_NODES: usize = 16;
/// The maximum gap between two records of one outage.
const MAX_CONTINUATION_GAP_SECONDS: Time = 60;

/// A node event, classified against the other events of the cluster.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct IndexedNodeEvent {
    pub start: Time,
    pub end: Option<Time>,
    pub kind: NodeEventKind,
    pub reason: Arc<str>,
    pub is_own_drain: bool,
    /// Unplanned events started on many nodes within minutes, as in a power cut.
    pub is_cluster_wide: bool,
    /// The node was still out of service for an earlier unplanned event. Slurm starts a new
    /// record whenever the state or the reason changes.
    pub is_continuation: bool,
}

impl IndexedNodeEvent {
    /// Whether the event is an independent observation of a fault of its node.
    pub fn is_evidence(&self) -> bool {
        self.is_site_fault() && !self.is_cluster_wide
    }

    fn is_site_fault(&self) -> bool {
        self.kind != NodeEventKind::Planned && !self.is_own_drain && !self.is_continuation
    }

    /// Merges another record of the same event. The operation is commutative and idempotent.
    fn merge_record(&mut self, other: &Self) {
        let end = self.end.max(other.end);
        let get_rank = |event: &Self| (event.is_own_drain, event.kind, event.reason.clone());
        if get_rank(other) > get_rank(self) {
            self.clone_from(other);
        }
        self.end = end;
    }
}

#[derive(Default)]
pub struct NodeEvents {
    /// By cluster and host name, then by start. Names are resolved at each assessment, because an
    /// event may arrive before its node's first job, and must not create a node.
    /// Each event has the sequence number of its latest record.
    records: HashMap<(String, String), BTreeMap<Time, (IndexedNodeEvent, usize)>>,
    added_count: usize,
    removed_count: usize,
    by_node: BTreeMap<NodeId, Vec<IndexedNodeEvent>>,
    /// The node count and common-mode threshold of `by_node`. `None` after `records` changed.
    pub(super) index_key: Option<(usize, usize)>,
}

impl Inventory {
    /// Sorted by start.
    pub fn get_node_events(&self, node: NodeId) -> &[IndexedNodeEvent] {
        self.node_events.by_node.get(&node).map_or(&[], Vec::as_slice)
    }

    /// Sorted by node id.
    pub fn list_nodes_with_events(&self) -> impl Iterator<Item = NodeId> {
        self.node_events.by_node.keys().copied()
    }

    /// Rebuilds the index if it is stale. Returns the nodes whose events changed.
    pub fn resolve_node_events(&mut self) -> Vec<ComponentId> {
        if self.node_events.records.is_empty() && self.node_events.by_node.is_empty() {
            return Vec::new();
        }
        let threshold = compute_common_mode_threshold(self.count_active_nodes());
        let index_key = Some((self.history.count_named_nodes(), threshold));
        if std::mem::replace(&mut self.node_events.index_key, index_key) == index_key {
            return Vec::new();
        }
        let mut by_node = BTreeMap::<NodeId, Vec<IndexedNodeEvent>>::new();
        for ((cluster, host), events) in &self.node_events.records {
            if let Some(node) = self.history.find_cluster_node(cluster, host) {
                by_node
                    .entry(node)
                    .or_default()
                    .extend(events.values().map(|(event, _)| event.clone()));
            }
        }
        for events in by_node.values_mut() {
            merge_duplicates(events);
            mark_continuations(events);
        }
        mark_cluster_wide(&mut by_node, threshold);
        let previous = std::mem::replace(&mut self.node_events.by_node, by_node);
        let current = &self.node_events.by_node;
        let new_nodes = current.keys().filter(|node| !previous.contains_key(node));
        let changed = previous.keys().filter(|node| previous.get(node) != current.get(node));
        new_nodes.chain(changed).map(|&node| ComponentId::Node(node)).collect()
    }
}

fn compute_common_mode_threshold(node_count: usize) -> usize {
    let share = node_count.div_ceil(COMMON_MODE_DIVISOR);
    share.clamp(MIN_COMMON_MODE_NODES, MAX_COMMON_MODE_NODES).min(node_count.max(2))
}

/// Sorts by start, and merges records that spell one node's name differently.
fn merge_duplicates(events: &mut Vec<IndexedNodeEvent>) {
    events.sort_by_key(|event| event.start);
    events.dedup_by(|duplicate, event| {
        let is_duplicate = duplicate.start == event.start;
        if is_duplicate {
            event.merge_record(duplicate);
        }
        is_duplicate
    });
}

fn mark_continuations(events: &mut [IndexedNodeEvent]) {
    let mut outage_end = Time::MIN;
    for event in events {
        event.is_continuation =
            event.start <= outage_end.saturating_add(MAX_CONTINUATION_GAP_SECONDS);
        if event.kind != NodeEventKind::Planned || event.is_continuation {
            outage_end = outage_end.max(event.end.unwrap_or(event.start));
        }
    }
}

/// Marks the events of each interval in which at least `threshold` distinct nodes have one.
fn mark_cluster_wide(by_node: &mut BTreeMap<NodeId, Vec<IndexedNodeEvent>>, threshold: usize) {
    let mut events: Vec<_> = (by_node.iter_mut())
        .flat_map(|(&node, events)| events.iter_mut().map(move |event| (node, event)))
        .filter(|(_, event)| event.is_site_fault())
        .collect();
    events.sort_by_key(|(_, event)| event.start);
    let mut window_counts = HashMap::<NodeId, usize>::default();
    let (mut first, mut first_unmarked) = (0, 0);
    for last in 0..events.len() {
        *window_counts.entry(events[last].0).or_default() += 1;
        while events[last].1.start.saturating_sub(events[first].1.start) > COMMON_MODE_SECONDS {
            let count = window_counts.entry(events[first].0).or_default();
            *count -= 1;
            if *count == 0 {
                window_counts.remove(&events[first].0);
            }
            first += 1;
        }
        if window_counts.len() >= threshold {
            for (_, event) in &mut events[first.max(first_unmarked)..=last] {
                event.is_cluster_wide = true;
            }
            first_unmarked = last + 1;
        }
    }
}

impl Engine {
    /// Is idempotent. A later record of the same event fills in its end.
    pub fn add_node_event(&mut self, event: &NodeEvent) {
        let record = IndexedNodeEvent {
            start: event.start,
            end: event.end,
            kind: event.kind,
            reason: event.reason.as_str().into(),
            is_own_drain: event.is_own_drain(),
            is_cluster_wide: false,
            is_continuation: false,
        };
        let node_events = &mut self.inventory.node_events;
        let records = node_events.records.entry((event.cluster.clone(), event.node.clone()));
        let (known, sequence_number) =
            records.or_default().entry(event.start).or_insert_with(|| (record.clone(), 0));
        known.merge_record(&record);
        *sequence_number = node_events.added_count;
        node_events.added_count += 1;
        node_events.index_key = None;
    }

    /// Removes the first `record_count` records in order of arrival. An event stays until its
    /// latest record is removed.
    pub fn remove_oldest_node_events(&mut self, record_count: usize) {
        let NodeEvents { records, removed_count, index_key, .. } = &mut self.inventory.node_events;
        *removed_count += record_count;
        index_key.take_if(|_| record_count > 0);
        records.retain(|_, events| {
            events.retain(|_, (_, sequence_number)| sequence_number >= removed_count);
            !events.is_empty()
        });
    }

    /// As of the last assessment, sorted by start.
    pub fn get_node_events(&self, node: NodeId) -> &[IndexedNodeEvent] {
        self.inventory.get_node_events(node)
    }

    /// The events of all known nodes as of the last assessment, by node id and then by start.
    pub fn list_node_events(&self) -> impl Iterator<Item = (NodeId, &IndexedNodeEvent)> {
        let list_events = |node| self.get_node_events(node).iter().map(move |it| (node, it));
        self.inventory.list_nodes_with_events().flat_map(list_events)
    }
}
