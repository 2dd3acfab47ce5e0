//! Counts the compute nodes for `--drain-cap-percent`. An assessment counts only those with a job
//! or an agent, which leaves out idle nodes that the scheduler lists.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicUsize};

use anyhow::Result;
use nodesleuth_proto::Time;

use crate::service::{Collector, now};

/// Counting holds the engine's read lock for time proportional to the cluster's size.
const MAX_AGE_SECONDS: Time = 20;

#[derive(Default)]
pub struct ClusterSize {
    node_count: AtomicUsize,
    counted_at: AtomicI64,
}

impl ClusterSize {
    /// 0 before the first count.
    pub fn get_node_count(&self) -> usize {
        self.node_count.load(Relaxed)
    }

    pub async fn recount_if_stale(&self, collector: &Collector) -> Result<()> {
        if (now() - self.counted_at.load(Relaxed)).abs() < MAX_AGE_SECONDS {
            return Ok(());
        }
        let node_count = collector.engine.run_query(|engine, _| {
            let history = engine.get_history();
            let names = history.iter_nodes().map(|node| history.node_name(node));
            names.filter(|name| engine.is_compute_node(name)).count()
        });
        self.node_count.store(node_count.await?, Relaxed);
        self.counted_at.store(now(), Relaxed);
        Ok(())
    }
}
