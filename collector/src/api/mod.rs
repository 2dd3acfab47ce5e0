//! The collector's HTTP interface: which routes there are, and who may use each.

pub(crate) mod access;
pub mod actions;
pub(crate) mod body;
pub mod checkup;
mod connection;
pub(crate) mod consistency;
mod discovery;
mod error;
pub mod job;
pub mod jobs;
mod keyring;
pub mod limits;
mod monitoring;
pub mod node_events;
pub mod nodes;
mod openapi;
pub mod passes;
pub mod probes;
mod reports;
pub mod server;
pub mod status;

use std::sync::Arc;

use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::routing::{get, post};
use axum::{Extension, Router};
use nodesleuth_proto::report::REPORT_PATH;

pub use connection::HEADER_READ_TIMEOUT;
pub use error::{ApiError, Problem};
pub use keyring::{Keyring, SiteCertificate};

use crate::data::Role;
use crate::oncall::OnCall;

pub fn router(on_call: Arc<OnCall>, keyring: Arc<Keyring>) -> Router {
    let collector = on_call.collector.clone();
    let only = |role| from_fn_with_state((role, keyring.clone()), access::require);
    let await_own_writes = from_fn_with_state(collector.clone(), consistency::await_own_writes);
    let open = Router::new()
        .route("/metrics", get(monitoring::metrics))
        .route("/health", get(monitoring::health));
    let reporting = Router::new()
        .route(REPORT_PATH, post(reports::receive))
        .route_layer(only(Role::Agent))
        .route_layer(from_fn_with_state(collector.clone(), reports::account));
    let reading = Router::new()
        .route(status::PATH, get(status::read))
        .route(job::PATH, get(job::read))
        .route(nodes::PATH, get(nodes::read))
        .route(actions::PATH, get(actions::log))
        .route(actions::EXCLUDE_PATH, get(actions::exclude))
        .route(checkup::PATH, get(checkup::read))
        .route(discovery::PATH, get(discovery::read))
        .route(passes::TICKET_PATH, post(passes::make_ticket))
        .route(openapi::PATH, get(openapi::read))
        .route_layer(await_own_writes.clone())
        .route_layer(only(Role::Reader));
    let acting = Router::new()
        .route(probes::PATH, post(probes::run))
        .route(actions::PATH, post(actions::act))
        .route(actions::TEST_PATH, post(actions::test_alert))
        .route_layer(await_own_writes)
        .route(jobs::PATH, post(jobs::add))
        .route(node_events::PATH, post(node_events::add_events))
        .route_layer(only(Role::Admin));
    open.merge(reporting)
        .merge(reading)
        .merge(acting)
        .layer(Extension(on_call))
        .layer(Extension(keyring))
        .fallback(async || ApiError::new(StatusCode::NOT_FOUND, "there is no such route"))
        .with_state(collector)
}
