//! Decides after which jobs the replay assesses. It depends on no clock, so results are repeatable.
//!
//! A short history is assessed after every failure. A long one is assessed periodically, and at
//! once after a failure on a node that is close to a verdict, within a budget. A failure on a node
//! that is already `bad` counts as any other job. The number of assessments is thus bounded, and the
//! cost of a replay is proportional to that of one analysis.

use foldhash::HashMap;
use nodesleuth_proto::history::NodeId;
use nodesleuth_proto::verdict::Verdict;

/// The number of periodic assessments over all failures, and again over all jobs.
const PERIODIC_ASSESSMENTS: usize = 500;
const MIN_JOB_PERIOD: usize = 50;
/// The budget of immediate assessments that each periodic one over the failures adds.
const BUDGET_PER_PERIOD: usize = 4;
const MAX_BUDGET: usize = 200;
/// A node is close to a verdict if it is a suspect, or if this many of its last 8 jobs failed.
const MIN_RECENT_FAILURES: u32 = 4;

#[derive(Default, Clone, Copy)]
struct NodeActivity {
    /// One bit for each of the last jobs, set for a failure.
    recent_failures: u8,
    unassessed_failure_count: usize,
}

pub struct AssessmentSchedule {
    job_period: usize,
    failure_period: usize,
    failure_count: usize,
    /// Since the last assessment, like `unexplained_failure_count`.
    unassessed_job_count: usize,
    /// Failures of jobs without a `bad` node.
    unexplained_failure_count: usize,
    budget: usize,
    /// By node id.
    nodes: Vec<NodeActivity>,
    /// The strongest verdict on each node at the last assessment.
    verdicts: HashMap<NodeId, Verdict>,
    pub is_due: bool,
}

impl AssessmentSchedule {
    /// Takes the totals of the whole history.
    pub fn new(job_count: usize, failure_count: usize) -> Self {
        let is_short = failure_count <= PERIODIC_ASSESSMENTS * BUDGET_PER_PERIOD;
        Self {
            job_period: job_count.div_ceil(PERIODIC_ASSESSMENTS).max(MIN_JOB_PERIOD),
            failure_period: if is_short { 1 } else { failure_count / PERIODIC_ASSESSMENTS },
            failure_count: 0,
            unassessed_job_count: 0,
            unexplained_failure_count: 0,
            budget: MAX_BUDGET,
            nodes: Vec::new(),
            verdicts: HashMap::default(),
            is_due: false,
        }
    }

    pub fn count_job(&mut self, nodes: &[NodeId], has_failed: bool) {
        let (mut is_urgent, mut has_bad_node) = (false, false);
        for &node in nodes {
            self.nodes.resize(self.nodes.len().max(node as usize + 1), NodeActivity::default());
            let activity = &mut self.nodes[node as usize];
            activity.recent_failures = activity.recent_failures << 1 | u8::from(has_failed);
            activity.unassessed_failure_count += usize::from(has_failed);
            match self.verdicts.get(&node) {
                Some(Verdict::Bad) => has_bad_node = true,
                Some(_) => is_urgent = true,
                // The second half of the budget is reserved for suspects.
                None => {
                    is_urgent |= activity.recent_failures.count_ones() >= MIN_RECENT_FAILURES
                        && self.budget > MAX_BUDGET / 2;
                }
            }
        }
        self.unassessed_job_count += 1;
        self.is_due |= self.unassessed_job_count >= self.job_period;
        self.failure_count += usize::from(has_failed);
        if has_failed && self.failure_count.is_multiple_of(self.failure_period) {
            self.budget = (self.budget + BUDGET_PER_PERIOD).min(MAX_BUDGET);
        }
        if !has_failed || has_bad_node {
            return;
        }
        self.unexplained_failure_count += 1;
        self.is_due |= self.unexplained_failure_count >= self.failure_period;
        if is_urgent && !self.is_due && self.budget > 0 {
            self.budget -= 1;
            self.is_due = true;
        }
    }

    /// The node's failed jobs since the last assessment.
    pub fn count_unassessed_failures(&self, node: NodeId) -> usize {
        self.nodes.get(node as usize).map_or(0, |activity| activity.unassessed_failure_count)
    }

    pub fn record_assessment(&mut self, verdicts: impl Iterator<Item = (NodeId, Verdict)>) {
        self.nodes.iter_mut().for_each(|activity| activity.unassessed_failure_count = 0);
        self.verdicts.clear();
        for (node, verdict) in verdicts {
            let strongest = self.verdicts.entry(node).or_insert(verdict);
            *strongest = verdict.min(*strongest);
        }
        (self.unassessed_job_count, self.unexplained_failure_count) = (0, 0);
        self.is_due = false;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Counts the assessments over `job_count` failures on one node that keeps `verdict`.
    fn count_assessments(job_count: usize, verdict: Option<Verdict>) -> usize {
        let mut schedule = AssessmentSchedule::new(job_count, job_count);
        let is_assessed = |_: &usize| {
            schedule.count_job(&[0], true);
            let is_due = schedule.is_due;
            if is_due {
                schedule.record_assessment(verdict.map(|verdict| (0, verdict)).into_iter());
            }
            is_due
        };
        (0..job_count).filter(is_assessed).count()
    }

    #[test]
    fn a_short_history_is_assessed_after_each_failure_unless_a_bad_node_explains_it() {
        assert_eq!(count_assessments(1001, None), 1001);
        assert_eq!(count_assessments(1001, Some(Verdict::Bad)), 1 + 1000 / MIN_JOB_PERIOD);
    }

    #[test]
    fn the_number_of_assessments_does_not_grow_with_the_history() {
        for job_count in [10_000, 200_000] {
            let count = count_assessments(job_count, Some(Verdict::Suspect));
            assert!((2000..=2700).contains(&count), "{count} for {job_count} jobs");
        }
    }
}
