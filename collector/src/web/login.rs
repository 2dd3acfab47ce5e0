//! Lets a browser in, by the reading secret or a ticket. A session reads pages, and nothing else.

use axum::body::Body;
use axum::extract::{Query, Request, State};
use axum::http::header::{COOKIE, SET_COOKIE};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Redirect, Response};
use maud::html;
use nodesleuth_proto::Time;
use serde::Deserialize;

use super::{Page, layout};
use crate::api::passes::{Door, LOGIN_PAGE, Pass};
use crate::api::{ApiError, access, body};
use crate::data::Role;
use crate::links::path;
use crate::records::Login;
use crate::service::Kept;

/// Browsers take a cookie of this name only over TLS, and only from this very host.
const NAME: &str = "__Host-nodesleuth";
const MAX_FORM_BYTES: usize = 8 << 10;

fn session(door: &Door, headers: &HeaderMap) -> Option<Login> {
    let lines = headers.get_all(COOKIE).into_iter().filter_map(|line| line.to_str().ok());
    let mut cookies =
        lines.flat_map(|line| line.split(';')).filter_map(|one| one.trim().split_once('='));
    door.find(Pass::Session, cookies.find(|(name, _)| *name == NAME)?.1)
}

async fn admit(door: &Door, next: &str) -> Result<Response, ApiError> {
    let cookie = cookie(&door.issue(Pass::Session).await?, Pass::Session.life());
    Ok(([(SET_COOKIE, cookie)], Redirect::to(own_path(next))).into_response())
}

fn cookie(secret: &str, life: Time) -> String {
    format!("{NAME}={secret}; Max-Age={life}; Path=/; Secure; HttpOnly; SameSite=Lax")
}

/// A login leads nowhere but to our own pages.
fn own_path(next: &str) -> &str {
    let is_plain = next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    if is_plain && next.starts_with('/') && !next.starts_with("//") { next } else { "/" }
}

pub async fn require(State(door): State<Door>, request: Request, next: Next) -> Response {
    let by_secret = access::bearer(request.headers())
        .is_some_and(|offered| door.keyring.admit(Role::Reader, offered));
    if by_secret || session(&door, request.headers()).is_some() {
        return next.run(request).await;
    }
    let wanted = request.uri().path_and_query().map_or("/", |wanted| wanted.as_str());
    Redirect::to(&path(LOGIN_PAGE, &[("next", wanted)])).into_response()
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Arrival {
    ticket: Option<String>,
    next: String,
}

pub async fn arrive(
    State(door): State<Door>,
    Query(Arrival { ticket, next }): Query<Arrival>,
    headers: HeaderMap,
) -> Result<Response, ApiError> {
    match ticket.map(|secret| door.find(Pass::Ticket, &secret)) {
        Some(Some(ticket)) => {
            door.collector.keep(vec![ticket.remove()]).await?;
            admit(&door, &next).await
        }
        _ if session(&door, &headers).is_some() => {
            Ok(Redirect::to(own_path(&next)).into_response())
        }
        Some(None) => Ok(form(&next, Some("That link has been used, or has expired."))),
        None => Ok(form(&next, None)),
    }
}

pub async fn log_in(State(door): State<Door>, sent: Body) -> Result<Response, ApiError> {
    let bytes = body::bytes(sent, "form", MAX_FORM_BYTES).await?;
    let field = |wanted| {
        let found = form_urlencoded::parse(&bytes).find(|(name, _)| name == wanted);
        found.map(|(_, value)| value).unwrap_or_default()
    };
    if door.keyring.admit(Role::Reader, field("secret").trim()) {
        return admit(&door, &field("next")).await;
    }
    Ok(form(&field("next"), Some("That is not the secret in read.token.")))
}

pub async fn log_out(State(door): State<Door>, headers: HeaderMap) -> Result<Response, ApiError> {
    let Some(session) = session(&door, &headers) else {
        return Ok(Redirect::to(LOGIN_PAGE).into_response());
    };
    door.collector.keep(vec![session.remove()]).await?;
    Ok(([(SET_COOKIE, cookie("", 0))], Redirect::to(LOGIN_PAGE)).into_response())
}

fn form(next: &str, complaint: Option<&str>) -> Response {
    let body = html! {
        form.card.login method="post" action=(LOGIN_PAGE) {
            h1 { "Log in" }
            @if let Some(complaint) = complaint { p.notice role="alert" { (complaint) } }
            input type="hidden" name="next" value=(own_path(next));
            input hidden name="user" value="nodesleuth" autocomplete="username";
            label for="secret" { "The secret in the collector's " code { "read.token" } }
            input #secret type="password" name="secret" autocomplete="current-password"
                required autofocus;
            button { "Log in" }
            p.aside {
                "Or run " code { "nodesleuth login" } " on the collector's host, for a link."
            }
        }
    };
    let status = complaint.map_or(StatusCode::OK, |_| StatusCode::FORBIDDEN);
    (status, Html(layout::document(&Page { title: "Log in".into(), body }, html! {})))
        .into_response()
}
