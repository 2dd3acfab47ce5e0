//! The tickets and sessions by which a browser reads the pages.

use std::sync::Arc;

use anyhow::Result;
use axum::{Extension, Json};
use nodesleuth_proto::Time;
use serde::{Deserialize, Serialize};

use super::{ApiError, Keyring};
use crate::crypto::{digest, random_secret};
use crate::links::path;
use crate::oncall::OnCall;
use crate::records::Login;
use crate::service::{Collector, Kept, now};

pub const TICKET_PATH: &str = "/v1/tickets";
pub const LOGIN_PAGE: &str = "/login";

#[derive(Clone)]
pub struct Door {
    pub collector: Arc<Collector>,
    pub keyring: Arc<Keyring>,
}

#[derive(Debug, Clone, Copy)]
pub enum Pass {
    Session,
    Ticket,
}

impl Pass {
    pub fn life(self) -> Time {
        match self {
            Self::Session => 7 * 86_400,
            Self::Ticket => 3600,
        }
    }
}

impl Door {
    /// It depends on the secrets, so that replacing one of them ends every session.
    fn key(&self, pass: Pass, secret: &str) -> String {
        digest(&format!("{pass:?} {} {secret}", self.keyring.salt()))
    }

    pub async fn issue(&self, pass: Pass) -> Result<String> {
        let secret = random_secret()?;
        let login = Login { digest: self.key(pass, &secret), until: now() + pass.life() };
        self.collector.keep(vec![login.put()]).await?;
        Ok(secret)
    }

    pub fn find(&self, pass: Pass, secret: &str) -> Option<Login> {
        let books = self.collector.ledger.books();
        books.logins.get(&self.key(pass, secret)).filter(|login| login.until > now()).cloned()
    }
}

#[derive(Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Ticket {
    /// It works once, within an hour.
    pub link: String,
}

/// A link that logs a browser in to the pages
#[utoipa::path(
    post,
    path = TICKET_PATH,
    operation_id = "make_ticket",
    security(("read_token" = [])),
    responses((status = 200, description = "The link", body = Ticket))
)]
pub async fn make_ticket(
    Extension(on_call): Extension<Arc<OnCall>>,
    Extension(keyring): Extension<Arc<Keyring>>,
) -> Result<Json<Ticket>, ApiError> {
    let secret = Door { collector: on_call.collector.clone(), keyring }.issue(Pass::Ticket).await?;
    Ok(Json(Ticket {
        link: format!("{}{}", on_call.url, path(LOGIN_PAGE, &[("ticket", &secret)])),
    }))
}
