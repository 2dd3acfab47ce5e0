//! Read-your-writes consistency for the clients that post jobs.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{ConnectInfo, Request, State};
use axum::middleware::Next;
use axum::response::Response;

use crate::service::{ClientId, Collector};

pub fn get_client_id(request: &Request) -> ClientId {
    request.extensions().get::<ConnectInfo<SocketAddr>>().map(|peer| peer.ip().to_canonical())
}

/// Delays a request until the jobs that were posted from its source address have been assessed.
pub async fn await_own_writes(
    State(collector): State<Arc<Collector>>,
    request: Request,
    next: Next,
) -> Response {
    // If the engine has stopped, the route reports that in its own format.
    let _ = collector.engine.await_client_writes(get_client_id(&request)).await;
    next.run(request).await
}
