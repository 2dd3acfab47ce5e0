//! Serves the routes over TLS.

use std::io::ErrorKind;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use anyhow::{Result, anyhow};
use axum::Router;
use axum::middleware::from_fn_with_state;
use axum::serve::Listener;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustls::ServerConfig;
use tokio_rustls::TlsAcceptor;

use super::limits::{self, Limits};
use super::{Keyring, connection};
use crate::crypto;

/// All agents reconnect at once after a restart.
const BACKLOG: i32 = 4096;
/// Both ends keep to this, so that a node whose path drops large frames can still report it.
const SEGMENT_BYTES: u32 = 1200;

pub fn listen(address: SocketAddr) -> Result<TcpListener> {
    let listener = TcpListener::bind(address).map_err(|error| {
        let cure = match error.kind() {
            ErrorKind::AddrInUse => "stop what uses that port, or name another with --listen",
            ErrorKind::PermissionDenied => "name a port above 1023 with --listen",
            _ => "name an address of this host with --listen",
        };
        anyhow!("cannot listen on {address}: {error}; {cure}")
    })?;
    socket2::SockRef::from(&listener).set_tcp_mss(SEGMENT_BYTES)?;
    rustix::net::listen(&listener, BACKLOG)?;
    listener.set_nonblocking(true)?;
    // Each agent holds a connection, and the usual soft limit is 1,024 files.
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::warn!("cannot raise the limit on open files, which bounds the agents: {error}");
    }
    Ok(listener)
}

pub fn own_url(address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        return format!("https://{host}:{}", address.port());
    }
    format!("https://{address}")
}

pub async fn serve(
    listener: TcpListener,
    keyring: Arc<Keyring>,
    limits: Arc<Limits>,
    routes: Router,
) -> Result<()> {
    let tls = ServerConfig::builder_with_provider(Arc::new(crypto::provider()))
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_cert_resolver(keyring.clone());
    let tls = TlsAcceptor::from(Arc::new(tls));
    let routes = routes.layer(from_fn_with_state((limits.clone(), keyring), limits::keep_to_rate));
    let mut listener = tokio::net::TcpListener::from_std(listener)?;
    loop {
        // This `accept` waits out errors, such as a want of file descriptors.
        let (stream, sender) = Listener::accept(&mut listener).await;
        if let Some(seat) = limits.seat(sender.ip().to_canonical()) {
            let handshake = Box::pin(tls.accept(stream));
            tokio::spawn(connection::attend(handshake, sender, routes.clone(), seat));
        }
    }
}
