//! The whole cluster's state.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use nodesleuth_proto::verdict::Assessment;
use serde::{Deserialize, Serialize};

use super::ApiError;
use crate::oncall::Handling;
use crate::service::{AgentTally, Collector, now};

pub const PATH: &str = "/v1/status";

#[derive(Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Status {
    #[serde(flatten)]
    pub assessment: Assessment,
    pub agents: AgentTally,
    #[serde(flatten)]
    pub handling: Handling,
    /// What keeps evidence from the collector.
    pub warnings: Vec<String>,
}

/// Every suspect and finding, and the agents' and the collector's state
#[utoipa::path(
    get,
    path = PATH,
    operation_id = "status",
    security(("read_token" = [])),
    responses((status = 200, description = "As `status --format json` prints", body = Status))
)]
pub async fn read(State(collector): State<Arc<Collector>>) -> Result<Json<Status>, ApiError> {
    Ok(Json(Status {
        assessment: collector.engine.await_current_snapshot().await?.assessment.clone(),
        agents: collector.roster.tally(now()),
        handling: Handling::of(&collector.ledger.books(), now()),
        warnings: collector.warnings.messages(),
    }))
}
