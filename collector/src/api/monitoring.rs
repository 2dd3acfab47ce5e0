//! The two routes that need no credential.

use std::sync::Arc;

use anyhow::anyhow;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;

use super::ApiError;
use crate::service::Collector;

/// The collector's metrics, for Prometheus
#[utoipa::path(
    get,
    path = "/metrics",
    responses((status = 200, description = "In Prometheus's text format", body = String))
)]
pub async fn metrics(
    State(collector): State<Arc<Collector>>,
) -> Result<impl IntoResponse, ApiError> {
    Ok(([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], collector.encode_metrics()?))
}

/// Whether the engine runs and the store can be written
#[utoipa::path(
    get,
    path = "/health",
    responses(
        (status = 200, description = "Both hold", body = String),
        (status = 503, description = "One does not", body = super::Problem),
    )
)]
pub async fn health(State(collector): State<Arc<Collector>>) -> Result<&'static str, ApiError> {
    collector.engine.get_snapshot()?;
    if !collector.warnings.store_works() {
        return Err(anyhow!("the store cannot be written; see `nodesleuth status`").into());
    }
    Ok("ok\n")
}
