//! Prometheus's HTTP service discovery, for the agents.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Json;
use axum::extract::{Query, State};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::ApiError;
use crate::service::Collector;

pub const PATH: &str = "/v1/targets";
const AGENTS_PORT: u16 = 9872;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Wanted {
    /// Where the agents serve /metrics; 9872 unless given
    port: Option<u16>,
}

#[derive(Serialize, ToSchema)]
pub struct Target {
    #[schema(value_type = Vec<String>)]
    targets: [SocketAddr; 1],
    labels: TargetLabels,
}

#[derive(Serialize, ToSchema)]
struct TargetLabels {
    node: String,
    /// Empty without a topology.
    switch: String,
}

/// The agents, for Prometheus's `http_sd_configs`
///
/// Silent agents are listed until `--retention` has passed, so that Prometheus shows them as down.
#[utoipa::path(
    get,
    path = PATH,
    operation_id = "list_targets",
    params(Wanted),
    security(("read_token" = [])),
    responses((status = 200, description = "One target for each agent", body = Vec<Target>))
)]
pub async fn read(
    State(collector): State<Arc<Collector>>,
    Query(Wanted { port }): Query<Wanted>,
) -> Result<Json<Vec<Target>>, ApiError> {
    let agents = collector.roster.addresses();
    let targets = collector.engine.run_query(move |engine, _| {
        let targets = agents.into_iter().map(|(node, address)| {
            let switch =
                engine.get_history().find_node(&node).and_then(|id| engine.find_leaf_switch(id));
            Target {
                targets: [SocketAddr::new(address, port.unwrap_or(AGENTS_PORT))],
                labels: TargetLabels { switch: switch.unwrap_or_default().into(), node },
            }
        });
        targets.collect()
    });
    Ok(Json(targets.await?))
}
