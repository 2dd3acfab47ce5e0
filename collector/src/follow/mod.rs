//! Follows a scheduler's record of ended jobs, from a cursor that is stored with them.

mod accounting;
mod log_files;
pub mod node_events;
mod passes;
pub mod program;
mod running_jobs;
mod scheduler;
mod slurm;
mod slurm_commands;
mod tail;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use nodesleuth_proto::Time;
use nodesleuth_proto::job::JobRecord;
use nodesleuth_proto::topology::Topology;

use self::running_jobs::RunningJobsPoller;
pub use self::scheduler::Scheduler;
pub use self::slurm_commands::{LOCAL_CLUSTER_OPTION, run_sinfo};
use crate::check;
use crate::service::{Collector, Topic, now};
use crate::store::{Change, Cursor, Evidence};

/// How far back a first start reads.
const FIRST_START: Time = 30 * 86_400;
const POLL: Duration = Duration::from_secs(5);
const NODE_LIST_EVERY: Duration = Duration::from_secs(300);

pub trait Follower: Send {
    /// The key of its cursor in the store.
    fn name(&self) -> &'static str;

    /// Reads a bounded piece, going on from the cursor of the last piece that was stored.
    /// Jobs may come twice: the store keeps each once.
    fn read(&mut self, cursor: Option<&str>, now: Time) -> Result<Piece>;

    /// The jobs that are running, if the scheduler lists them. Called when `read` is up to date.
    fn list_running_jobs(&mut self, _now: Time) -> Result<Vec<JobRecord<'static>>> {
        Ok(Vec::new())
    }

    /// The scheduler's compute nodes, if it can list them.
    fn nodes(&mut self) -> Result<Option<Vec<String>>>;

    /// The network as the scheduler knows it, if it does.
    fn topology(&mut self) -> Result<Option<Topology>> {
        Ok(None)
    }
}

#[derive(Debug, Default)]
pub struct Piece {
    pub jobs: Vec<JobRecord<'static>>,
    /// Why records were left out.
    pub skipped: Vec<String>,
    pub cursor: String,
    /// Whether to read on at once.
    pub more: bool,
    /// Whether the newest jobs have been read, which automatic draining requires.
    pub is_up_to_date: bool,
    /// Set while a part of the scheduler's record is unreadable. The other parts are still read.
    pub read_error: Option<String>,
}

/// Follows on a thread of its own. Failures are shown and retried; none stops the collector.
/// Of several collectors, only the leader follows.
pub fn start(follower: Box<dyn Follower>, ask_topology: bool, collector: Arc<Collector>) {
    let mut task = Task { follower, ask_topology, collector, running_jobs: Default::default() };
    std::thread::spawn(move || {
        let mut nodes_due = Instant::now();
        loop {
            if task.running_jobs.take_expiry(Instant::now()) {
                task.collector.engine.send_running_jobs(Vec::new());
            }
            let leads = task.collector.is_leader();
            task.collector.metrics.follows.set(leads.into());
            if !leads {
                std::thread::sleep(POLL / 5);
                continue;
            }
            if nodes_due <= Instant::now() {
                let listed = task.list_nodes();
                let listed =
                    task.collector.warnings.show(Topic::NodeList, "cannot list the nodes", listed);
                nodes_due = Instant::now() + listed.map_or(6 * POLL, |()| NODE_LIST_EVERY);
            }
            let (has_more, result) = task.read_jobs().unwrap_or_else(|error| (false, Err(error)));
            task.collector.warnings.show(Topic::Scheduler, "cannot follow jobs", result);
            if !has_more {
                std::thread::sleep(POLL);
            }
        }
    });
}

struct Task {
    follower: Box<dyn Follower>,
    ask_topology: bool,
    collector: Arc<Collector>,
    running_jobs: RunningJobsPoller,
}

impl Task {
    /// Returns whether there is more to read, and the piece's `read_error`.
    fn read_jobs(&mut self) -> Result<(bool, Result<()>)> {
        let now = now();
        let stored = self.collector.cursors.of(self.follower.name());
        let Piece { jobs, mut skipped, cursor, more, is_up_to_date, read_error } =
            self.follower.read(stored.as_deref(), now)?;
        let mut change = Change { as_leader: true, ..Change::default() };
        for job in jobs {
            match check::job(&job, now) {
                Ok(_) => change.evidence.push(Evidence::Job(job)),
                Err(cause) => skipped.push(format!("job {}: {cause}", job.id)),
            }
        }
        if let Some(first) = skipped.first() {
            let message =
                format!("some of {}'s records are left out: {first}", self.follower.name());
            self.collector.warnings.raise(Topic::SkippedJobs, message);
        }
        let follower = self.follower.name().to_owned();
        change.evidence.push(Evidence::Cursor(Cursor { follower, position: cursor }));
        self.collector.writer.commit_blocking(change)?;
        if is_up_to_date {
            self.collector.metrics.scheduler_read.set(now);
            self.update_running_jobs(now);
        }
        Ok((more, read_error.map_or(Ok(()), |message| Err(anyhow!(message)))))
    }

    fn update_running_jobs(&mut self, now: Time) {
        let instant = Instant::now();
        if !self.running_jobs.is_due(instant) {
            return;
        }
        match self.running_jobs.poll_follower(&mut *self.follower, instant, now) {
            Ok(Some(jobs)) => self.collector.engine.send_running_jobs(jobs),
            Ok(None) => {}
            Err(error) => tracing::warn!("cannot list the running jobs: {error:#}"),
        }
    }

    /// Slurm can refuse the node list and still show the topology.
    fn list_nodes(&mut self) -> Result<()> {
        let nodes_result = self.update_compute_nodes();
        nodes_result.and(self.update_topology())
    }

    fn update_compute_nodes(&mut self) -> Result<()> {
        if let Some(hosts) = self.follower.nodes()? {
            self.collector.writer.commit_blocking(Evidence::ComputeNodes(hosts).into())?;
        }
        Ok(())
    }

    fn update_topology(&mut self) -> Result<()> {
        if self.ask_topology
            && let Some(topology) = self.follower.topology()?
        {
            self.collector.writer.commit_blocking(Evidence::Topology(topology).into())?;
        }
        Ok(())
    }
}
