//! Acting on nodes, the log of it, and the test alert.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use nodesleuth_engine::Engine;
use nodesleuth_proto::host::short_name;
use nodesleuth_proto::hostlist;
use nodesleuth_proto::verdict::{Assessment, Verdict};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{ApiError, Problem, body};
use crate::clusters::{get_node_cluster, split_node_name};
use crate::oncall::{OnCall, Order, Refused, Tested};
use crate::records::Action;
use crate::service::Collector;

pub const PATH: &str = "/v1/actions";
pub const EXCLUDE_PATH: &str = "/v1/exclude";
pub const TEST_PATH: &str = "/v1/test-alert";
const MAX_ORDER_BYTES: usize = 64 << 10;
const USUAL_ENTRIES: usize = 50;

/// Drain, resume, acknowledge, or mark as repaired
///
/// The answer has one entry for each target, as it was logged. Check each entry's `done`: someone
/// else's drain is never overwritten or lifted. It is safe to post again.
#[utoipa::path(
    post,
    path = PATH,
    operation_id = "act",
    request_body = Order,
    security(("admin_token" = [])),
    responses(
        (status = 200, description = "What became of each target", body = Vec<Action>),
        (status = 400, description = "The order is malformed, or names no known node", body = Problem),
        (status = 401, description = "The secret is not the one in admin.token", body = Problem),
        (status = 503, description = "The store cannot be written", body = Problem),
    )
)]
pub async fn act(
    Extension(on_call): Extension<Arc<OnCall>>,
    body: Body,
) -> Result<Json<Vec<Action>>, ApiError> {
    let order = body::json(body, "order", MAX_ORDER_BYTES).await?;
    // A caller who hangs up must not come between a drain and its entry in the log.
    let acted = tokio::spawn(async move { on_call.act(order).await }).await;
    acted.map_err(anyhow::Error::from)?.map(Json).map_err(|error| match error.downcast() {
        Ok(refused @ Refused { .. }) => ApiError::bad_request(refused.to_string()),
        Err(error) => error.into(),
    })
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct LogWanted {
    /// Only the actions on this node or suspect
    target: Option<String>,
    /// How many entries; 50 unless given
    most: Option<usize>,
}

/// The log of actions, newest first
#[utoipa::path(
    get,
    path = PATH,
    operation_id = "list_actions",
    params(LogWanted),
    security(("read_token" = [])),
    responses((status = 200, description = "The entries", body = Vec<Action>))
)]
pub async fn log(
    State(collector): State<Arc<Collector>>,
    Query(LogWanted { target, most }): Query<LogWanted>,
) -> Json<Vec<Action>> {
    let is_wanted = |entry: &&Action| {
        target.as_ref().is_none_or(|name| entry.target == *name || entry.target == short_name(name))
    };
    let books = collector.ledger.books();
    let entries = books.actions.values().rev().filter(is_wanted);
    Json(entries.take(most.unwrap_or(USUAL_ENTRIES)).cloned().collect())
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ExclusionQuery {
    /// Also the nodes that are only suspect
    #[serde(default)]
    suspects: bool,
    /// Whose nodes to list, if the store holds several clusters
    cluster: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Exclusion {
    pub nodes: Vec<String>,
    /// The same, for `sbatch --exclude`.
    pub hostlist: String,
}

/// The nodes that jobs should avoid
///
/// A verdict that rests on one user's jobs alone is never listed.
#[utoipa::path(
    get,
    path = EXCLUDE_PATH,
    operation_id = "exclude",
    params(ExclusionQuery),
    security(("read_token" = [])),
    responses(
        (status = 200, description = "Every node of each bad suspect", body = Exclusion),
        (status = 400, description = "`cluster` is needed, or is unknown", body = Problem),
    )
)]
pub async fn exclude(
    State(collector): State<Arc<Collector>>,
    Query(query): Query<ExclusionQuery>,
) -> Result<Json<Exclusion>, ApiError> {
    let exclusion = collector
        .engine
        .run_query(move |engine, assessment| build_exclusion(&query, engine, assessment));
    exclusion.await?.map(Json).map_err(ApiError::bad_request)
}

/// Lists host names as one cluster's scheduler accepts them.
fn build_exclusion(
    query: &ExclusionQuery,
    engine: &Engine,
    assessment: &Assessment,
) -> Result<Exclusion, String> {
    let history = engine.get_history();
    // A user can make jobs fail at will.
    let suspects = assessment
        .suspects
        .iter()
        .filter(|suspect| !suspect.one_user && (query.suspects || suspect.verdict == Verdict::Bad));
    let mut nodes: Vec<_> = suspects.flat_map(|suspect| &suspect.nodes).collect();
    if let Some(requested) = query.cluster.as_deref().map(str::to_ascii_lowercase) {
        let mut all_nodes = history.iter_nodes().map(|node| history.node_name(node));
        if !all_nodes.any(|node| get_node_cluster(engine, node) == requested) {
            return Err(format!("no node is known to be in the cluster {requested:?}"));
        }
        nodes.retain(|node| [&*requested, ""].contains(&get_node_cluster(engine, node)));
    } else {
        // Omits a node whose host name means another node to the followed scheduler.
        nodes.retain(|node| {
            let local_node = history.find_node(split_node_name(node).1);
            local_node.is_none() || local_node == history.find_node(node)
        });
        let clusters = nodes.iter().map(|node| get_node_cluster(engine, node));
        let clusters: BTreeSet<_> = clusters.filter(|cluster| !cluster.is_empty()).collect();
        if clusters.len() > 1 {
            return Err(format!(
                "the nodes to exclude are in several clusters ({}); select one with --cluster",
                Vec::from_iter(clusters).join(", ")
            ));
        }
    }
    let host_names: BTreeSet<_> = nodes.into_iter().map(|node| split_node_name(node).1).collect();
    Ok(Exclusion {
        hostlist: hostlist::collapse(host_names.iter().copied()),
        nodes: host_names.into_iter().map(String::from).collect(),
    })
}

/// Send a test alert to every receiver
#[utoipa::path(
    post,
    path = TEST_PATH,
    operation_id = "test_alert",
    security(("admin_token" = [])),
    responses(
        (status = 200, description = "How it fared with each", body = Vec<Tested>),
        (status = 409, description = "No receiver is set", body = Problem),
    )
)]
pub async fn test_alert(
    Extension(on_call): Extension<Arc<OnCall>>,
) -> Result<Json<Vec<Tested>>, ApiError> {
    let tested = on_call.test_alert().await;
    tested.map(Json).map_err(|error| ApiError::new(StatusCode::CONFLICT, error.to_string()))
}
