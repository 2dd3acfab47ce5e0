//! The route to which agents report.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{ConnectInfo, Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::Response;
use axum::{Extension, Json};
use nodesleuth_proto::host::short_name;
use nodesleuth_proto::report::{MAX_REPORT_BYTES, REPORT_VERSION, Receipt, Report};

use super::limits::{Limits, Use};
use super::{ApiError, Keyring, Problem, access, body};
use crate::check;
use crate::service::{Collector, Refusal, Topic};

pub async fn receive(
    State(collector): State<Arc<Collector>>,
    ConnectInfo(sender): ConnectInfo<SocketAddr>,
    Extension(keyring): Extension<Arc<Keyring>>,
    Extension(limits): Extension<Arc<Limits>>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Receipt>, ApiError> {
    let mut report: Report = body::json(body, "report", MAX_REPORT_BYTES).await?;
    // Later formats only add fields, so that agents and collectors upgrade in either order.
    if report.version < REPORT_VERSION {
        return Err(ApiError::bad_request(format!(
            "the report has format {}, and this collector reads {REPORT_VERSION} and later; \
             upgrade the agent",
            report.version
        )));
    }
    check::report(&report).map_err(ApiError::bad_request)?;
    report.node = short_name(&report.node).into_owned();
    let address = sender.ip().to_canonical();
    if !collector.roster.knows(&report.node) {
        limits.take(address, Use::Joining)?;
    }
    let join = access::bearer(&headers).and_then(|offered| keyring.successor_of(offered));
    if join.is_some() {
        let message = format!("agents still use the old join file, such as {}'s", report.node);
        collector.warnings.raise(Topic::Retiring, message);
    }
    let (node, news) = (report.node.clone(), report.probe.take());
    report.probe = news.as_ref().and_then(|news| collector.probing.planner().evidence(&node, news));
    match collector.receive(report, address).await {
        Ok(receipt) => {
            let probe =
                collector.probing.planner().hear(&node, address, news, crate::service::now());
            Ok(Json(Receipt { join, probe, ..receipt }))
        }
        Err(Refusal::NotStored(error)) => Err(error.into()),
        Err(Refusal::NameTaken(taken)) => {
            let message = taken.to_string();
            collector.warnings.raise(Topic::Name(taken.node), message.clone());
            Err(ApiError::new(StatusCode::CONFLICT, message))
        }
    }
}

/// Counts reports, and shows refusals at the collector too, since no one reads a node's log.
pub async fn account(
    State(collector): State<Arc<Collector>>,
    ConnectInfo(sender): ConnectInfo<SocketAddr>,
    request: Request,
    next: Next,
) -> Response {
    let response = next.run(request).await;
    let status = response.status();
    collector.metrics.reports.with_label_values(&[status.as_str()]).inc();
    let has_own_warning = status == StatusCode::CONFLICT || status.is_server_error();
    if let Some(Problem { error }) = response.extensions().get()
        && !has_own_warning
    {
        let address = sender.ip().to_canonical();
        let message = format!("a report from {address} was refused: {error}");
        collector.warnings.raise(Topic::Sender(address), message);
    }
    response
}
