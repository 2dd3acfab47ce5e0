//! Serves the views to those who are logged in.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Query, State};
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
    X_FRAME_OPTIONS,
};
use axum::http::{StatusCode, Uri};
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use serde::Deserialize;

use super::layout::{self, problem};
use super::login;
use super::{Links, Live, Page, PageContext, Scene, cluster, job, loss, node, search};
use crate::api::passes::{Door, LOGIN_PAGE};
use crate::api::{self, Keyring};
use crate::oncall::{Handling, OnCall};
use crate::service::{Collector, Snapshot, now};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wanted {
    #[serde(alias = "node", alias = "id", alias = "q", alias = "open")]
    name: String,
    span: String,
}

enum Answer {
    Page(Page),
    Elsewhere(String),
    Missing(&'static str),
}

type View = fn(&Scene<'_>, &Wanted) -> Answer;

const NO_NODE: &str =
    "No job, agent or scheduler has named such a node. Search for a part of its name.";
const NO_JOB: &str =
    "No ended job has that id. One that has just ended takes a few seconds to arrive.";

const VIEWS: [(&str, View); 4] = [
    ("/node", |scene, wanted| match scene.engine.get_history().find_node(&wanted.name) {
        Some(id) => Answer::Page(node::view(scene, id, &wanted.span)),
        None => Answer::Missing(NO_NODE),
    }),
    ("/job", |scene, wanted| {
        job::view(scene, &wanted.name).map_or(Answer::Missing(NO_JOB), Answer::Page)
    }),
    ("/loss", |scene, wanted| match scene.engine.get_history().find_node(&wanted.name) {
        None if !wanted.name.is_empty() => Answer::Missing(NO_NODE),
        focus => Answer::Page(loss::view(scene, focus)),
    }),
    ("/search", |scene, wanted| {
        let query = wanted.name.trim();
        search::exact(scene, query)
            .map_or_else(|| Answer::Page(search::view(scene, query)), Answer::Elsewhere)
    }),
];

/// All that a collector serves: the API, and the pages.
pub fn router(on_call: Arc<OnCall>, keyring: Arc<Keyring>) -> Router {
    let collector = on_call.collector.clone();
    let pages = pages(Door { collector: collector.clone(), keyring: keyring.clone() });
    api::router(on_call, keyring).merge(pages.with_state(collector))
}

fn pages(door: Door) -> Router<Arc<Collector>> {
    let views = VIEWS.into_iter().fold(
        Router::new().route("/", get(show_cluster)),
        |routes, (route, view)| {
            routes.route(
                route,
                get(move |State(collector), Query(wanted), uri| show(collector, view, wanted, uri)),
            )
        },
    );
    let entrance = Router::new()
        .route(LOGIN_PAGE, get(login::arrive).post(login::log_in))
        .route("/logout", post(login::log_out))
        .with_state(door.clone());
    views
        .route_layer(from_fn_with_state(door.collector.clone(), api::consistency::await_own_writes))
        .route_layer(from_fn_with_state(door, login::require))
        .merge(entrance)
        .layer(map_response(guard))
}

async fn show(collector: Arc<Collector>, view: View, wanted: Wanted, uri: Uri) -> Response {
    let menu = layout::menu(uri.path(), if uri.path() == "/search" { &wanted.name } else { "" });
    let engine_handle = collector.engine.clone();
    let answer = engine_handle.query_with_snapshot(move |engine, snapshot| {
        render_view(&collector, snapshot, |context| view(&Scene { engine, context }, &wanted))
    });
    build_response(answer.await, menu)
}

/// Uses only the published snapshot, and takes no lock on the engine.
async fn show_cluster(
    State(collector): State<Arc<Collector>>,
    Query(query): Query<Wanted>,
) -> Response {
    let answer = async {
        let snapshot = collector.engine.await_current_snapshot().await?;
        let page = tokio::task::spawn_blocking(move || {
            render_view(&collector, &snapshot, |context| cluster::view(context, &query.name))
        });
        Ok(Answer::Page(page.await?))
    };
    build_response(answer.await, layout::menu("/", ""))
}

fn render_view<T>(
    collector: &Collector,
    Snapshot { assessment, stats, .. }: &Snapshot,
    view: impl FnOnce(&PageContext<'_>) -> T,
) -> T {
    let (books, now) = (collector.ledger.books(), now());
    let live = Some(Live { collector, books: &books, handling: Handling::of(&books, now) });
    view(&PageContext {
        assessment,
        stats,
        live,
        shows_job_output: true,
        links: Links::Served,
        now,
    })
}

fn build_response(answer: anyhow::Result<Answer>, menu: maud::Markup) -> Response {
    let (status, page) = match answer {
        Ok(Answer::Page(page)) => (StatusCode::OK, page),
        Ok(Answer::Elsewhere(path)) => return Redirect::to(&path).into_response(),
        Ok(Answer::Missing(advice)) => (StatusCode::NOT_FOUND, problem("Not found", advice)),
        Err(error) => {
            (StatusCode::SERVICE_UNAVAILABLE, problem("No answer", &format!("{error:#}")))
        }
    };
    (status, Html(layout::document(&page, menu))).into_response()
}

async fn guard(response: Response) -> impl IntoResponse {
    let headers = [
        (CONTENT_SECURITY_POLICY, layout::POLICY),
        (CACHE_CONTROL, "no-store"),
        (REFERRER_POLICY, "no-referrer"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (X_FRAME_OPTIONS, "DENY"),
    ];
    (headers, response)
}
