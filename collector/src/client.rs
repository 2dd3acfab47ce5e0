//! How a command reaches the collector of a data folder, whether or not it is running.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use axum::Router;
use axum::body::{Body, Bytes};
use axum::http::{Method, Request, StatusCode, header};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::runtime::{Builder, Runtime};
use tower::ServiceExt;

use crate::api::{self, Keyring, Problem};
use crate::crypto::{self, random_secret};
use crate::data::{Claim, DataDir, Role, SERVER_NAME};
use crate::links;
use crate::oncall::OnCall;
use crate::service::{Collector, Duty};
use crate::store::Location;

/// Long enough for a collector that has just started to read a large store.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);

pub struct Client {
    way: Way,
    secret: String,
    runtime: Runtime,
}

enum Way {
    Network {
        http: reqwest::Client,
        address: SocketAddr,
    },
    /// No collector runs, so this process answers from the store, through the same routes.
    InProcess {
        routes: Router,
        _claim: Option<Claim>,
    },
}

impl Client {
    pub fn reader(data: &DataDir) -> Result<Self> {
        match data.running_collector()? {
            Some(address) => Self::connect(data, address, Role::Reader),
            None => {
                let store = data.existing_store().context("no collector runs")?;
                Self::in_process(&store, Duty::Answer, None)
            }
        }
    }

    pub fn admin(data: &DataDir) -> Result<Self> {
        Self::writer(data, Duty::Answer)
    }

    /// Makes the folder and its store if there are none. `duty` is for when no collector runs.
    pub fn writer(data: &DataDir, duty: Duty) -> Result<Self> {
        if let Some(address) = data.running_collector()? {
            return Self::connect(data, address, Role::Admin);
        }
        let claim = data.claim()?.with_context(|| {
            format!("another command is writing to {}; try again later", data.path.display())
        })?;
        Self::in_process(&data.store(&claim, None)?, duty, Some(claim))
    }

    /// For what only a running collector can do.
    pub fn running(data: &DataDir, role: Role) -> Result<Self> {
        let address = data.running_collector()?.with_context(|| {
            let path = data.path.display();
            format!("no collector is running on {path}; start `nodesleuth serve`, or give --data")
        })?;
        Self::connect(data, address, role)
    }

    pub fn connect(data: &DataDir, mut address: SocketAddr, role: Role) -> Result<Self> {
        match address {
            _ if !address.ip().is_unspecified() => {}
            SocketAddr::V4(_) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
            SocketAddr::V6(_) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        }
        let secret = data.secret(role)?;
        crypto::install();
        let http = reqwest::Client::builder()
            .tls_certs_only([reqwest::Certificate::from_pem(data.certificate()?.as_bytes())?])
            .resolve(SERVER_NAME, address)
            .no_proxy()
            .timeout(REQUEST_TIMEOUT)
            // The runtime runs only during a call, so the pool would not notice that the collector
            // has closed an idle connection.
            .pool_idle_timeout(api::HEADER_READ_TIMEOUT / 2)
            .build()?;
        Self::new(Way::Network { http, address }, secret)
    }

    fn in_process(store: &Location, duty: Duty, claim: Option<Claim>) -> Result<Self> {
        let secret = random_secret()?;
        let keyring = Keyring::of_admin(secret.clone());
        let routes = api::router(OnCall::off_duty(Collector::start(store, duty)?), keyring);
        Self::new(Way::InProcess { routes, _claim: claim }, secret)
    }

    fn new(way: Way, secret: String) -> Result<Self> {
        Ok(Self { way, secret, runtime: Builder::new_current_thread().enable_all().build()? })
    }

    pub fn collector_is_running(&self) -> bool {
        matches!(self.way, Way::Network { .. })
    }

    pub fn get<T: DeserializeOwned>(&self, path: &str, query: &[(&str, &str)]) -> Result<T> {
        self.call(Method::GET, &links::path(path, query), Vec::new())
    }

    pub fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        self.post_json(path, serde_json::to_vec(body)?)
    }

    pub fn post_json<T: DeserializeOwned>(&self, path: &str, json: Vec<u8>) -> Result<T> {
        self.call(Method::POST, path, json)
    }

    fn call<T: DeserializeOwned>(&self, method: Method, target: &str, body: Vec<u8>) -> Result<T> {
        let (status, answer) = self.runtime.block_on(self.exchange(method, target, body))?;
        let strange =
            || format!("the collector's answer ({status}) is of another version; restart it");
        if !status.is_success() {
            bail!(serde_json::from_slice::<Problem>(&answer).with_context(strange)?.error);
        }
        serde_json::from_slice(&answer).with_context(strange)
    }

    async fn exchange(
        &self,
        method: Method,
        target: &str,
        body: Vec<u8>,
    ) -> Result<(StatusCode, Bytes)> {
        let request = Request::builder()
            .method(method)
            .header(header::AUTHORIZATION, format!("Bearer {}", self.secret))
            .header(header::CONTENT_TYPE, "application/json");
        match &self.way {
            Way::Network { http, address } => {
                let url = format!("https://{SERVER_NAME}:{}{target}", address.port());
                let silent = || format!("the collector at {address} does not answer (see its log)");
                let request = request.uri(url).body(body)?.try_into()?;
                let response = http.execute(request).await.with_context(silent)?;
                Ok((response.status(), response.bytes().await.with_context(silent)?))
            }
            Way::InProcess { routes, .. } => {
                let request = request.uri(target).body(Body::from(body))?;
                let (head, body) = routes.clone().oneshot(request).await?.into_parts();
                Ok((head.status, axum::body::to_bytes(body, usize::MAX).await?))
            }
        }
    }
}
