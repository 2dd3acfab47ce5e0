//! The route to which `import --events` and a site's own scripts post node events.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use nodesleuth_proto::node_event::NodeEvent;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::consistency::get_client_id;
use super::jobs::{MAX_BATCH_BYTES, Stored};
use super::{ApiError, Problem, body};
use crate::check;
use crate::service::{Collector, now};
use crate::store::{Change, Evidence};

pub const PATH: &str = "/v1/node-events";
/// This many events fit in `MAX_BATCH_BYTES`, even if JSON escapes every byte of their texts.
pub const MAX_BATCH_EVENTS: usize = 2500;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct NodeEventBatch {
    pub events: Vec<NodeEvent>,
}

/// Store records of crashed, drained and down nodes
///
/// A batch is stored whole or not at all, and a record that is posted twice counts once. To end an
/// event, post it again with its `end`.
#[utoipa::path(
    post,
    path = PATH,
    operation_id = "add_node_events",
    request_body = NodeEventBatch,
    security(("admin_token" = [])),
    responses(
        (status = 200, description = "The batch is stored", body = Stored),
        (status = 400, description = "The batch or one of its events is malformed", body = Problem),
        (status = 401, description = "The secret is not the one in admin.token", body = Problem),
        (status = 413, description = "Over 16 MiB, or 2,500 events", body = Problem),
        (status = 503, description = "The store cannot be written; post again", body = Problem),
    )
)]
pub async fn add_events(
    State(collector): State<Arc<Collector>>,
    request: Request,
) -> Result<Json<Stored>, ApiError> {
    let (client, body) = (get_client_id(&request), request.into_body());
    let NodeEventBatch { events } = body::json(body, "batch", MAX_BATCH_BYTES).await?;
    let (event_count, now) = (events.len(), now());
    if event_count > MAX_BATCH_EVENTS {
        let message = format!("the batch has over {MAX_BATCH_EVENTS} events; send it in parts");
        return Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, message));
    }
    for (index, event) in events.iter().enumerate() {
        check::check_node_event(event, now).map_err(|cause| {
            ApiError::bad_request(format!("events[{index}]: {cause}. Nothing was stored"))
        })?;
    }
    let evidence = events.into_iter().map(Evidence::NodeEvent).collect();
    let added = collector.writer.commit(Change { evidence, ..Change::default() }).await?;
    collector.engine.record_client_write(client);
    Ok(Json(Stored { added, known: event_count - added }))
}
