//! One node's state.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use nodesleuth_engine::Engine;
use nodesleuth_proto::Time;
use nodesleuth_proto::history::{AttemptId, History};
use nodesleuth_proto::job::Outcome;
use nodesleuth_proto::verdict::{Assessment, Suspect, Verdict};
use nodesleuth_render::Renderer;
use serde::{Deserialize, Serialize};

use super::ApiError;
use crate::oncall::Handling;
use crate::service::{AgentState, Collector, now};

pub const PATH: &str = "/v1/node";
const RECENT_JOBS: usize = 10;

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Wanted {
    /// As the scheduler knows it
    name: String,
}

#[derive(Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct NodeState {
    pub name: String,
    /// The gravest of its suspects' verdicts. `None` when nothing points to it.
    pub verdict: Option<Verdict>,
    /// The node itself, and the pairs, groups and switches that it is part of.
    pub suspects: Vec<Suspect>,
    /// What agents saw of it.
    pub evidence: Vec<String>,
    pub agent: Option<AgentState>,
    /// Drains and acks of it and its suspects, in sentences.
    pub handling: Vec<String>,
    /// Newest first.
    pub recent_jobs: Vec<RecentJob>,
    pub next_step: String,
}

#[derive(Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct RecentJob {
    pub id: String,
    pub user: String,
    pub name: String,
    #[schema(value_type = i64)]
    pub start: Time,
    #[schema(value_type = i64)]
    pub end: Time,
    pub outcome: Outcome,
    pub node_count: usize,
}

/// One node's verdict, evidence and recent jobs
#[utoipa::path(
    get,
    path = PATH,
    operation_id = "node",
    params(Wanted),
    security(("read_token" = [])),
    responses(
        (status = 200, description = "As `node --format json` prints", body = NodeState),
        (status = 404, description = "No such node is known", body = super::Problem),
    )
)]
pub async fn read(
    State(collector): State<Arc<Collector>>,
    Query(Wanted { name }): Query<Wanted>,
) -> Result<Json<NodeState>, ApiError> {
    let unknown =
        format!("no job, agent or scheduler has named a node {name:?}; check its spelling");
    let asked = collector.clone();
    let state = collector
        .engine
        .run_query(move |engine, assessment| describe(&name, engine, assessment, &asked));
    state.await?.map(Json).ok_or_else(|| ApiError::new(StatusCode::NOT_FOUND, unknown))
}

fn describe(
    name: &str,
    engine: &Engine,
    assessment: &Assessment,
    collector: &Collector,
) -> Option<NodeState> {
    let history = engine.get_history();
    let node = history.find_node(name)?;
    let name = history.node_name(node).to_owned();
    let mut suspects: Vec<Suspect> =
        assessment.suspects.iter().filter(|found| found.nodes.contains(&name)).cloned().collect();
    suspects.sort_by_key(|suspect| suspect.verdict);
    let agent = collector.roster.state(&name, now());
    let next_step = match (suspects.first(), agent) {
        (Some(gravest), _) => gravest.next_step.clone(),
        (None, Some(_)) => "None: nothing points to this node.".into(),
        (None, None) => "Start nodesleuth-agent on it, to see faults before jobs are lost.".into(),
    };
    let recent = engine.list_recent_jobs(node, RECENT_JOBS);
    let is_own = |other: &str| other == name || suspects.iter().any(|found| found.name == other);
    Some(NodeState {
        handling: Handling::of(&collector.ledger.books(), now()).sentences(is_own),
        verdict: suspects.first().map(|gravest| gravest.verdict),
        evidence: Renderer::for_host().render_evidence_list(&engine.list_observations(node, None)),
        recent_jobs: recent.into_iter().map(|attempt| recent_job(history, attempt)).collect(),
        name,
        suspects,
        agent,
        next_step,
    })
}

fn recent_job(history: &History, id: AttemptId) -> RecentJob {
    let attempt = history.attempt(id);
    RecentJob {
        id: history.shown_id(id).into(),
        user: history.text(attempt.user).into(),
        name: history.text(attempt.name).into(),
        start: attempt.start,
        end: attempt.end,
        outcome: attempt.outcome,
        node_count: history.nodes_of(id).len(),
    }
}
