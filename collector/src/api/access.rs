//! Lets a request through only with the secret that its route needs.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::{ApiError, Keyring, body};
use crate::data::Role;

pub async fn require(
    State((role, keyring)): State<(Role, Arc<Keyring>)>,
    request: Request,
    next: Next,
) -> Response {
    if bearer(request.headers()).is_some_and(|offered| keyring.admit(role, offered)) {
        return next.run(request).await;
    }
    let file = role.file();
    let message = match role {
        Role::Agent => format!(
            "the secret is not this collector's; copy {file} from its data folder to the node again"
        ),
        Role::Reader | Role::Admin => {
            format!("send `Authorization: Bearer` with the secret in the collector's {file}")
        }
    };
    body::discard(request.into_body()).await;
    ([(WWW_AUTHENTICATE, "Bearer")], ApiError::new(StatusCode::UNAUTHORIZED, message))
        .into_response()
}

pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, secret) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(secret.trim())
}
