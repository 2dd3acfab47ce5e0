//! One report at a time to one of the collectors, over TLS that trusts only the join file.

use std::error::Error;
use std::time::{Duration, Instant};

use anyhow::Context;
use jiff::fmt::rfc2822::DateTimeParser;
use nodesleuth_proto::Time;
use nodesleuth_proto::report::{JoinFile, REPORT_PATH, Receipt, Report};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::{DATE, RETRY_AFTER};
use reqwest::{Client, StatusCode, Url};

use super::credentials::{JOIN_CURE, tls};

const DEFAULT_PORT: u16 = 9871;
/// With another collector to turn to, and without. A lossy path needs patience.
const TIMEOUTS: (Duration, Duration) = (Duration::from_secs(8), Duration::from_secs(15));
const MAX_ANSWER_BYTES: usize = 64 << 10;
const LONGEST_REASON: usize = 1000;
/// A slower answer says little about the collector's clock.
const PROMPT: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub enum SendError {
    #[error("{0}; {JOIN_CURE}, and check --collector and --join-file")]
    WrongJoinFile(&'static str),
    /// Sending the same report again cannot help.
    #[error("the collector refused a report: {0}")]
    Refused(String),
    /// Perhaps with the time for which the collector wants to be left alone.
    #[error("{0}")]
    Unavailable(String, Option<Duration>),
}

pub struct Answer {
    pub receipt: Receipt,
    /// How far this node's clock is ahead of the collector's.
    pub clock_offset: Option<Time>,
}

#[derive(Debug, Clone)]
pub struct Address {
    host: String,
    port: u16,
}

impl std::str::FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (host, port) = split_address(text.trim()).ok_or("give HOST:PORT, such as head:9871")?;
        Ok(Self { host, port })
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}:{}", self.host, self.port)
    }
}

pub struct Connection {
    client: Client,
    url: Url,
    secret: String,
}

impl Connection {
    pub fn new(address: &Address, join: &JoinFile, has_others: bool) -> anyhow::Result<Self> {
        let url = format!("https://{}:{}{REPORT_PATH}", join.server_name, address.port);
        let url = Url::parse(&url)
            .ok()
            .filter(|url| url.domain() == Some(&join.server_name.to_lowercase()));
        let client = Client::builder()
            .tls_backend_preconfigured(tls(join)?)
            .dns_resolver(AlwaysTo(address.host.clone()))
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .timeout(if has_others { TIMEOUTS.0 } else { TIMEOUTS.1 })
            .build()?;
        let url = url.context("the join file's server_name is no host name")?;
        Ok(Self { client, url, secret: join.secret.clone() })
    }

    pub async fn send(&self, report: &Report) -> Result<Answer, SendError> {
        let began = Instant::now();
        let request = self.client.post(self.url.clone()).bearer_auth(&self.secret).json(report);
        let mut response = request.send().await.map_err(transport_error)?;
        let header = |name| response.headers().get(name)?.to_str().ok();
        let date = header(DATE).and_then(|date| DateTimeParser::new().parse_timestamp(date).ok());
        let clock_offset =
            date.filter(|_| began.elapsed() < PROMPT).map(|date| report.sent - date.as_second());
        let pause = header(RETRY_AFTER).and_then(|seconds| seconds.parse().ok());
        let mut answer = Vec::new();
        while answer.len() < MAX_ANSWER_BYTES
            && let Some(chunk) = response.chunk().await.map_err(transport_error)?
        {
            answer.extend_from_slice(&chunk);
        }
        let status = response.status();
        let shown = &answer[..answer.len().min(LONGEST_REASON)];
        let reason = || format!("{status}: {:?}", String::from_utf8_lossy(shown).trim());
        match status {
            _ if status.is_success() => Ok(Answer {
                receipt: serde_json::from_slice(&answer).unwrap_or_default(),
                clock_offset,
            }),
            StatusCode::UNAUTHORIZED => {
                Err(SendError::WrongJoinFile("the collector does not know the join file's secret"))
            }
            StatusCode::BAD_REQUEST
            | StatusCode::PAYLOAD_TOO_LARGE
            | StatusCode::UNPROCESSABLE_ENTITY => Err(SendError::Refused(reason())),
            _ => Err(SendError::Unavailable(reason(), pause.map(Duration::from_secs))),
        }
    }
}

fn split_address(address: &str) -> Option<(String, u16)> {
    // A scheme of our own has no default port that would hide one which was given.
    let url =
        Url::parse(&format!("collector://{}", address.trim_start_matches("https://"))).ok()?;
    let host = url.host_str()?.trim_matches(['[', ']']);
    matches!(url.path(), "" | "/").then(|| (host.to_owned(), url.port().unwrap_or(DEFAULT_PORT)))
}

fn transport_error(error: reqwest::Error) -> SendError {
    let mut cause: &(dyn Error + 'static) = &error;
    loop {
        // An I/O error's `source` skips the error that it wraps.
        let wrapped = cause.downcast_ref::<std::io::Error>().and_then(std::io::Error::get_ref);
        match wrapped.map(|inner| inner as _).or(cause.source()) {
            Some(deeper) => cause = deeper,
            None => break,
        }
    }
    match cause.downcast_ref() {
        Some(rustls::Error::InvalidCertificate(_)) => {
            SendError::WrongJoinFile("the collector's certificate is not the join file's")
        }
        _ => SendError::Unavailable(cause.to_string(), None),
    }
}

/// The URL holds the certificate's name, which this leads to the collector's real address.
struct AlwaysTo(String);

impl Resolve for AlwaysTo {
    fn resolve(&self, _: Name) -> Resolving {
        let host = self.0.clone();
        Box::pin(async move { Ok(Box::new(tokio::net::lookup_host((host, 0)).await?) as Addrs) })
    }
}
