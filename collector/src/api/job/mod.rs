//! One job: was it the program, or the cluster?

mod attribution;
mod blame;

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::Json;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use nodesleuth_engine::Engine;
use nodesleuth_proto::history::{AttemptId, NodeId};
use nodesleuth_proto::job::Outcome;
use nodesleuth_proto::note::Diagnosis;
use nodesleuth_proto::verdict::{Assessment, Suspect};
use nodesleuth_proto::{Time, hostlist};
use nodesleuth_render::Renderer;
use serde::{Deserialize, Serialize};

use self::attribution::{find_recorded_fault, select_attribution};
use self::blame::{Blame, judge, next_step};
use super::ApiError;
use crate::clusters::{get_attempt_cluster, get_local_host_name};
use crate::records::Fault;
use crate::service::{Books, Collector};

pub const PATH: &str = "/v1/job";
const MOST_ATTEMPTS: usize = 10;
/// The nodes whose agents' readings are shown: those named first, then the rest.
const MOST_NODES_OBSERVED: usize = 8;

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Wanted {
    /// The scheduler's id of a job that has ended, or `CLUSTER:ID`
    id: String,
}

#[derive(Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct JobState {
    pub id: String,
    /// Newest first. A requeued job has several.
    pub attempts: Vec<AttemptState>,
    /// Set if it is known, and `other_clusters` is not empty.
    #[serde(default)]
    pub cluster: Option<String>,
    /// The other clusters that have a job of this id. Request it as `CLUSTER:ID`.
    #[serde(default)]
    pub other_clusters: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct AttemptState {
    pub blame: Blame,
    /// The blame and its ground, in a sentence or two.
    pub answer: String,
    /// That the fault which `answer` names is real and ended this attempt. Null without a fault.
    #[serde(default)]
    pub probability: Option<f64>,
    /// The record of the `bad` fault that ended it, which outlasts a repair and the verdict.
    #[serde(default)]
    pub fault: Option<Fault>,
    pub user: String,
    pub name: String,
    #[schema(value_type = i64)]
    pub start: Time,
    #[schema(value_type = i64)]
    pub end: Time,
    pub outcome: Outcome,
    /// A host list.
    pub nodes: String,
    pub library: Option<String>,
    pub launcher: Option<String>,
    /// With each address and LID that is one of the job's nodes turned into that node.
    pub output: Option<Diagnosis>,
    /// What the failure is put down to.
    pub suspects: Vec<Suspect>,
    /// Suspects among the job's nodes that it is not put down to.
    pub other_suspects: Vec<String>,
    /// What agents saw of its nodes while it ran.
    pub evidence: Vec<String>,
    pub next_step: String,
}

/// Whether a job failed from its program or from the cluster
#[utoipa::path(
    get,
    path = PATH,
    operation_id = "job",
    params(Wanted),
    security(("read_token" = [])),
    responses(
        (status = 200, description = "As `job --format json` prints", body = JobState),
        (status = 404, description = "No such job is known", body = super::Problem),
    )
)]
pub async fn read(
    State(collector): State<Arc<Collector>>,
    Query(Wanted { id }): Query<Wanted>,
) -> Result<Json<JobState>, ApiError> {
    let unknown = format!(
        "no ended job has the id {id:?}; one that has just ended takes a few seconds to arrive"
    );
    let records = collector.ledger.clone();
    let state = collector.engine.run_query(move |engine, assessment| {
        describe(&id, engine, assessment, Some(&records.books()))
    });
    state.await?.map(Json).ok_or_else(|| ApiError::new(StatusCode::NOT_FOUND, unknown))
}

/// If several clusters have a job `id`, describes that of the followed cluster, or else the newest.
/// `CLUSTER:ID` selects another.
pub fn describe(
    id: &str,
    engine: &Engine,
    assessment: &Assessment,
    tables: Option<&Books>,
) -> Option<JobState> {
    let (history, id) = (engine.get_history(), id.trim());
    let (requested_cluster, id) = match id.rsplit_once(':') {
        Some((cluster, bare_id)) if history.attempts_of(id).next().is_none() => {
            (Some(cluster.to_ascii_lowercase()), bare_id)
        }
        _ => (None, id),
    };
    let mut attempts: Vec<_> = history.attempts_of(id).collect();
    attempts.sort_by_key(|&attempt| std::cmp::Reverse(history.attempt(attempt).start));
    let get_cluster = |attempt| get_attempt_cluster(history, attempt);
    let is_foreign = |attempt| {
        let first_node = history.nodes_of(attempt).first().map(|&node| history.node_name(node));
        first_node.is_some_and(|node| get_local_host_name(history, node).is_none())
    };
    let mut candidates = attempts.iter().copied();
    let selected = match requested_cluster {
        Some(cluster) => candidates.find(|&attempt| get_cluster(attempt) == cluster)?,
        // The follower of Slurm stores its jobs without a cluster.
        None => candidates.min_by_key(|&one| (is_foreign(one), !get_cluster(one).is_empty()))?,
    };
    let cluster = get_cluster(selected);
    let (mut attempts, others): (Vec<_>, Vec<_>) = attempts.into_iter().partition(|&attempt| {
        let may_be_same_job = [cluster, get_cluster(attempt)].contains(&"")
            && history.attempt(attempt).user == history.attempt(selected).user;
        get_cluster(attempt) == cluster || may_be_same_job
    });
    let other_clusters: BTreeSet<_> =
        others.into_iter().map(get_cluster).filter(|name| !name.is_empty()).collect();
    attempts.truncate(MOST_ATTEMPTS);
    Some(JobState {
        id: history.shown_id(*attempts.first()?).into(),
        attempts: attempts
            .into_iter()
            .map(|one| describe_one(one, engine, assessment, tables))
            .collect(),
        cluster: (!cluster.is_empty() && !other_clusters.is_empty()).then(|| cluster.into()),
        other_clusters: other_clusters.into_iter().map(String::from).collect(),
    })
}

fn describe_one(
    id: AttemptId,
    engine: &Engine,
    assessment: &Assessment,
    tables: Option<&Books>,
) -> AttemptState {
    let history = engine.get_history();
    let attempt = history.attempt(id);
    let nodes = engine.get_job_nodes(id);
    let note = engine.get_job_note(id).unwrap_or_default();
    let output = note.output.map(|output| place_hosts(output, id, engine));

    let own = |name: &String| history.find_node(name).filter(|node| nodes.contains(node));
    let touched =
        assessment.suspects.iter().filter(|found| found.nodes.iter().any(|n| own(n).is_some()));
    // Attempts share an id, and a suspect lists only that.
    let (suspects, others): (Vec<_>, Vec<_>) = touched.partition(|found| {
        attempt.outcome != Outcome::Completed
            && found.since.as_second() <= attempt.end
            && found.jobs.iter().any(|lost| lost == history.shown_id(id))
    });
    let printed = output.iter().flat_map(|output| output.suspects.iter().chain(&output.reporters));
    let named = suspects.iter().flat_map(|found| &found.nodes).chain(printed).filter_map(own);
    let evidence = observations(engine, id, named.chain(nodes.iter().copied()));

    let failed_node = attempt.failed_node.map(|node| history.node_name(node));
    // Another cluster's job can have the same id and start.
    let recorded = (tables.and_then(|tables| find_recorded_fault(tables, history, id)))
        .filter(|(fault, _)| fault.nodes.iter().any(|node| own(node).is_some()));
    let attribution = select_attribution(history.shown_id(id), &suspects, recorded);
    let (blame, answer) =
        judge(attempt.outcome, failed_node, output.as_ref(), attribution.as_ref());
    AttemptState {
        next_step: next_step(blame, history.shown_id(id), &suspects, output.as_ref()),
        blame,
        answer,
        probability: attribution.map(|one| (one.probability * 1e3).round() / 1e3),
        fault: recorded.map(|(fault, _)| fault.clone()),
        user: history.text(attempt.user).into(),
        name: history.text(attempt.name).into(),
        start: attempt.start,
        end: attempt.end,
        outcome: attempt.outcome,
        nodes: hostlist::collapse(nodes.iter().map(|&node| history.node_name(node))),
        library: note.library,
        launcher: note.launcher,
        output,
        suspects: suspects.into_iter().cloned().collect(),
        other_suspects: others.into_iter().map(|found| found.name.clone()).collect(),
        evidence,
    }
}

fn place_hosts(mut output: Diagnosis, attempt: AttemptId, engine: &Engine) -> Diagnosis {
    let name = |node| engine.get_history().node_name(node).to_owned();
    for host in output.suspects.iter_mut().chain(&mut output.reporters) {
        if let Some(node) = engine.resolve_job_host(attempt, host) {
            *host = name(node);
        }
    }
    output.lids.retain(|&lid| {
        let node = engine.resolve_job_lid(attempt, lid);
        output.suspects.extend(node.map(name));
        node.is_none()
    });
    output.suspects.sort();
    output.suspects.dedup();
    output
}

fn observations(
    engine: &Engine,
    attempt: AttemptId,
    by_interest: impl Iterator<Item = NodeId>,
) -> Vec<String> {
    let (mut seen, mut lines) = (Vec::new(), Vec::new());
    for node in by_interest {
        if seen.len() == MOST_NODES_OBSERVED {
            break;
        }
        if !seen.contains(&node) {
            seen.push(node);
            let name = engine.get_history().node_name(node);
            let own = Renderer::for_host()
                .render_evidence_list(&engine.list_observations(node, Some(attempt)));
            lines.extend(own.into_iter().map(|line| format!("{name}: {line}")));
        }
    }
    lines
}
