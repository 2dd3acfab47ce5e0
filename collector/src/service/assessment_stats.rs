//! What metrics, fault records and the cluster page need from the engine, copied at each assessment.

use std::collections::HashMap;
use std::sync::Arc;

use nodesleuth_engine::Engine;
use nodesleuth_proto::Time;
use nodesleuth_proto::history::{AttemptId, NodeId};
use nodesleuth_proto::job::Outcome;
use nodesleuth_proto::verdict::{Assessment, Suspect};

use super::NodeLayout;

const MAX_LOSSY_PATHS: usize = 100;

#[derive(Debug, Default)]
pub struct AssessmentStats {
    /// One for each suspect, in their order.
    pub impacts: Vec<SuspectImpact>,
    /// The highest loss first, as sender, receiver and the share that is retransmitted.
    pub lossy_paths: Vec<(String, String, f64)>,
    pub layout: Arc<NodeLayout>,
}

#[derive(Debug, Clone, Default)]
pub struct SuspectImpact {
    pub node_seconds: Time,
    pub lost_attempts: Vec<LostAttempt>,
}

#[derive(Debug, Clone)]
pub struct LostAttempt {
    pub job_id: String,
    pub start: Time,
    pub end: Time,
    /// That the suspect's fault ended it, if the fault is real.
    pub probability: f64,
}

impl AssessmentStats {
    /// Reuses the parts of `previous` that are still valid.
    pub fn compute_stats(engine: &Engine, assessment: &Assessment, previous: &Self) -> Self {
        let impacts = assessment.suspects.iter().map(|suspect| compute_impact(engine, suspect));
        let layout = NodeLayout::update_layout(&previous.layout, engine);
        Self { impacts: impacts.collect(), lossy_paths: list_worst_paths(engine), layout }
    }
}

fn list_worst_paths(engine: &Engine) -> Vec<(String, String, f64)> {
    let name = |node| engine.get_history().node_name(node).to_owned();
    let paths = engine.list_lossy_paths();
    paths
        .iter()
        .take(MAX_LOSSY_PATHS)
        .map(|path| (name(path.from), name(path.to), path.loss()))
        .collect()
}

fn compute_impact(engine: &Engine, suspect: &Suspect) -> SuspectImpact {
    let (history, mut impact) = (engine.get_history(), SuspectImpact::default());
    let job_ids = suspect.jobs.iter().map(String::as_str);
    let probabilities: HashMap<_, _> = job_ids.zip(&suspect.job_probabilities).collect();
    for id in lost_attempts(engine, suspect) {
        let (attempt, job_id) = (history.attempt(id), history.shown_id(id));
        let (start, end) = (attempt.start, attempt.end);
        impact.node_seconds += (end - start) * engine.get_job_nodes(id).len() as Time;
        if let Some(&&probability) = probabilities.get(job_id) {
            impact.lost_attempts.push(LostAttempt {
                job_id: job_id.into(),
                start,
                end,
                probability,
            });
        }
    }
    impact
}

/// Sorted by node id.
fn list_members(engine: &Engine, suspect: &Suspect) -> Vec<NodeId> {
    let found = suspect.nodes.iter().filter_map(|name| engine.get_history().find_node(name));
    let mut nodes: Vec<_> = found.collect();
    nodes.sort_unstable();
    nodes
}

/// The attempts behind a suspect's job ids, which also stand for requeues that ran elsewhere.
pub fn lost_attempts(engine: &Engine, suspect: &Suspect) -> Vec<AttemptId> {
    let (nodes, history) = (list_members(engine, suspect), engine.get_history());
    let is_lost = |&id: &AttemptId| {
        let attempt = history.attempt(id);
        attempt.outcome != Outcome::Completed
            && attempt.end >= suspect.since.as_second()
            && engine.get_job_nodes(id).iter().any(|node| nodes.binary_search(node).is_ok())
    };
    let attempts = suspect.jobs.iter().flat_map(|id| history.attempts_of(id));
    let mut lost: Vec<_> = attempts.filter(is_lost).collect();
    lost.sort_unstable_by_key(|&id| (history.attempt(id).end, id));
    lost.dedup();
    lost
}
