//! Somewhere to send alerts.

use std::pin::Pin;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use nodesleuth_proto::Time;
use reqwest::redirect::Policy;
use reqwest::{RequestBuilder, Response, Url};
use serde_json::Value;

use super::rate_limit::RateLimit;
use crate::crypto;
use crate::records::Alert;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ERROR_BODY_BYTES: usize = 200;

pub type Work<'a> = Pin<Box<dyn Future<Output = Result<()>> + Send + 'a>>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Message {
    Change,
    /// A change, for a receiver that may hold an earlier ack.
    AfterAck,
    /// What it has accepted before.
    Reminder,
}

/// One kind of receiver's way of putting things.
pub trait Dialect: Send + Sync + 'static {
    fn name(&self) -> &'static str;

    /// What to post, and to which path below the URL.
    fn posts(&self, alert: &Alert, message: Message, now: Time) -> Vec<(&'static str, Value)>;

    /// What must come before the posts.
    fn prepare<'a>(&self, _: &'a Receiver, _: &'a Alert, _: Message) -> Work<'a> {
        Box::pin(async { Ok(()) })
    }

    /// Whether it must be told of an open alert again and again.
    fn forgets(&self) -> bool {
        false
    }
}

pub struct Receiver {
    /// Its key in the store. Like the name, it holds no secret of the URL.
    pub id: String,
    pub name: String,
    pub dialect: Box<dyn Dialect>,
    url: Url,
    pub http: reqwest::Client,
    pub rate_limit: RateLimit,
}

impl Receiver {
    pub fn new(dialect: impl Dialect, url: &Url) -> Result<Self> {
        crypto::install();
        let mut http = reqwest::Client::builder().timeout(REQUEST_TIMEOUT).redirect(Policy::none());
        if url.scheme() == "http" {
            // It needs no roots, and a host may have none.
            http = http.tls_certs_only([]);
        }
        Ok(Self {
            id: format!("{} {}", dialect.name(), &crypto::digest(url.as_str())[..12]),
            name: format!("{} at {}", dialect.name(), url.origin().ascii_serialization()),
            dialect: Box::new(dialect),
            url: url.clone(),
            http: http.build().context("cannot load this host's CA certificates")?,
            rate_limit: RateLimit::new(),
        })
    }

    /// Whether its server answers at all. No one is alerted.
    pub async fn reach(&self) -> Result<()> {
        let asked = self.http.head(self.url.origin().ascii_serialization()).send().await;
        Ok(asked.map(drop).map_err(reqwest::Error::without_url)?)
    }

    pub async fn tell(&self, alert: &Alert, message: Message, now: Time) -> Result<()> {
        self.dialect.prepare(self, alert, message).await?;
        for (path, body) in self.dialect.posts(alert, message, now) {
            self.send_request(self.http.post(self.url(path)).json(&body)).await?;
        }
        Ok(())
    }

    pub fn url(&self, path: &str) -> Url {
        let mut url = self.url.clone();
        if !path.is_empty() {
            url.set_path(&format!("{}{path}", self.url.path().trim_end_matches('/')));
        }
        url
    }

    /// Fails while the receiver's `Retry-After` has not elapsed.
    pub fn check_rate_limit(&self) -> Result<()> {
        match self.rate_limit.get_remaining_delay() {
            Some(delay) => bail!("it is rate limiting; retry in {} s", delay.as_secs() + 1),
            None => Ok(()),
        }
    }

    /// Errors omit the URL, which may hold a secret.
    pub async fn send_request(&self, request: RequestBuilder) -> Result<Response> {
        self.check_rate_limit()?;
        let mut response = request.send().await.map_err(reqwest::Error::without_url)?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        self.rate_limit.record_failure(status, response.headers());
        let chunk = response.chunk().await.ok().flatten().unwrap_or_default();
        let body = String::from_utf8_lossy(&chunk[..chunk.len().min(MAX_ERROR_BODY_BYTES)]);
        bail!("it answered {status}: {}", body.trim())
    }
}
