//! The input of the rules: one node's facts, events, jobs and peer group.

use nodesleuth_proto::Time;
use nodesleuth_proto::history::{Attempt, AttemptId, History};
use nodesleuth_proto::job::Outcome;
use nodesleuth_proto::report::Facts;

use crate::params::HEALTH;
use crate::peers::{Metric, PeerBaseline, PeerComparison};
use crate::state::{Bucket, NodeRecord};

/// What the caller knows of a node besides its reports' contents.
#[derive(Clone, Copy)]
pub struct NodeActivity<'a> {
    pub last_report_at: Time,
    /// `Time::MIN` if the node was never repaired.
    pub repaired_at: Time,
    /// The node's jobs, sorted by start, and the history that holds them.
    pub jobs: Option<(&'a History, &'a [AttemptId])>,
}

impl NodeActivity<'_> {
    /// No job and no repair, and every condition counts as sustained.
    pub(crate) const NONE: Self =
        Self { last_report_at: Time::MAX, repaired_at: Time::MIN, jobs: None };
}

#[derive(Clone, Copy)]
pub struct FactsVersion<'a> {
    pub reported_at: Time,
    /// Identifies the agent's process.
    pub stream: u64,
    pub facts: &'a Facts,
}

pub struct NodeContext<'a> {
    pub facts: &'a Facts,
    /// Oldest first, and ending with `facts`.
    pub versions: Vec<FactsVersion<'a>>,
    pub baseline: Option<&'a PeerBaseline>,
    pub hostname_prefix: &'a str,
    pub is_booting: bool,
    pub booted_at: Option<Time>,
    pub record: Option<&'a NodeRecord>,
    pub activity: NodeActivity<'a>,
}

impl<'a> NodeContext<'a> {
    /// Any node with `facts`, without its history.
    pub fn for_cohort(
        facts: &'a Facts,
        baseline: &'a PeerBaseline,
        hostname_prefix: &'a str,
    ) -> Self {
        Self {
            facts,
            versions: vec![FactsVersion { reported_at: 0, stream: 0, facts }],
            baseline: Some(baseline),
            hostname_prefix,
            is_booting: facts.booting,
            booted_at: None,
            record: None,
            activity: NodeActivity::NONE,
        }
    }

    pub fn compare_with_peers(&self, metric: &Metric, value: u64) -> Option<PeerComparison<u64>> {
        self.baseline?.compare_metric(metric, value, self.hostname_prefix)
    }

    /// Returns since when `predicate` has held without interruption. Versions for which it returns
    /// `None` are skipped.
    pub fn find_onset(&self, predicate: impl Fn(&Facts) -> Option<bool>) -> Time {
        let results = (self.versions.iter().rev())
            .filter_map(|version| Some((version.reported_at, predicate(version.facts)?)));
        let earliest = results.take_while(|&(_, holds)| holds).last();
        earliest.map_or(self.activity.last_report_at, |(reported_at, _)| reported_at)
    }

    /// Newest first, each with its displayed id.
    pub fn list_recent_jobs(&self) -> impl Iterator<Item = (&'a str, &'a Attempt)> + Clone {
        self.activity.jobs.into_iter().flat_map(|(history, jobs)| {
            let recent_jobs = jobs.iter().rev().take(HEALTH.max_matched_jobs);
            recent_jobs.map(move |&job| (history.shown_id(job), history.attempt(job)))
        })
    }

    /// Returns the id of the newest failed job that overlaps any of `buckets`.
    pub fn find_failed_job(&self, buckets: &[Bucket]) -> Option<String> {
        let has_overlap = |job: &Attempt| {
            buckets.iter().any(|bucket| bucket.overlaps_span(&(job.start..=job.end)))
        };
        let job = self.list_recent_jobs().find(|(_, job)| has_failed(job) && has_overlap(job));
        job.map(|(id, _)| id.to_owned())
    }
}

pub fn has_failed(job: &Attempt) -> bool {
    use Outcome::{Failed, LaunchFailed, NodeFailed, TimedOut};
    matches!(job.outcome, Failed | TimedOut | LaunchFailed | NodeFailed)
}
