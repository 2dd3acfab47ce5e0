//! What one address may take of the collector, so that the others are still served.

use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use axum::extract::{ConnectInfo, Request, State};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use foldhash::HashMap;

use super::{ApiError, Keyring, access};
use crate::data::Role;
use crate::service::{Topic, Warnings};

/// Users on a node share its address, so what comes without a secret has an allowance of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Use {
    Anonymous,
    Asking,
    Reporting,
    /// The first report under a node's name.
    Joining,
}

pub struct Limits {
    nodes: u32,
    warnings: Arc<Warnings>,
    allowances: Mutex<Allowances>,
    connections: Mutex<HashMap<IpAddr, u32>>,
}

#[derive(Default)]
struct Allowances {
    /// When each will be whole again.
    whole_at: HashMap<(IpAddr, Use), Instant>,
    after_last_sweep: usize,
}

impl Limits {
    /// `nodes` is how many may share one address.
    pub fn new(nodes: u32, warnings: Arc<Warnings>) -> Arc<Self> {
        let (allowances, connections) = Default::default();
        Arc::new(Self { nodes, warnings, allowances, connections })
    }

    /// So many at once, and as many again over this time.
    fn allowance(&self, what: Use) -> (u32, Duration) {
        match what {
            Use::Anonymous | Use::Asking => (500, Duration::from_secs(10)),
            Use::Reporting => (self.nodes.saturating_mul(30), Duration::from_secs(30)),
            Use::Joining => (self.nodes, Duration::from_secs(3600)),
        }
    }

    pub fn take(&self, address: IpAddr, what: Use) -> Result<(), ApiError> {
        let ((count, period), now) = (self.allowance(what), Instant::now());
        let Allowances { whole_at, after_last_sweep } = &mut *lock(&self.allowances);
        if whole_at.len() > 1000 + 2 * *after_last_sweep {
            whole_at.retain(|_, at| *at > now);
            *after_last_sweep = whole_at.len();
        }
        let at = whole_at.entry((address, what)).or_insert(now);
        let next = now.max(*at) + period / count;
        if next <= now + period {
            *at = next;
            return Ok(());
        }
        let (things, cure) = match what {
            Use::Anonymous | Use::Asking => ("requests", "send it again later"),
            Use::Reporting => ("reports", NAT),
            Use::Joining => ("new node names", NAT),
        };
        let message = format!("{address} sent over {count} {things} in {period:?}; {cure}");
        Err(ApiError::new(StatusCode::TOO_MANY_REQUESTS, message))
    }
}

const NAT: &str = "if many nodes share that address, raise the collector's --nodes-per-address";

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub async fn keep_to_rate(
    State((limits, keyring)): State<(Arc<Limits>, Arc<Keyring>)>,
    ConnectInfo(sender): ConnectInfo<SocketAddr>,
    mut request: Request,
    next: Next,
) -> Response {
    let address = sender.ip().to_canonical();
    let what = match access::bearer(request.headers()).and_then(|offered| keyring.role_of(offered))
    {
        None => Use::Anonymous,
        Some(Role::Agent) => Use::Reporting,
        Some(Role::Reader | Role::Admin) => Use::Asking,
    };
    if let Err(refusal) = limits.take(address, what) {
        limits.warnings.raise(Topic::Sender(address), refusal.message().into());
        return refusal.into_response();
    }
    request.extensions_mut().insert(limits);
    next.run(request).await
}

/// Lasts as long as its connection.
pub struct Seat(Arc<Limits>, IpAddr);

impl Limits {
    /// Room for commands and browsers beside the nodes.
    const SPARE_CONNECTIONS: u32 = 24;

    /// None for an address's surplus connections, which are closed before any work is spent on TLS.
    pub fn seat(self: &Arc<Self>, address: IpAddr) -> Option<Seat> {
        let most = self.nodes.saturating_add(Self::SPARE_CONNECTIONS);
        let open = *lock(&self.connections).entry(address).and_modify(|n| *n += 1).or_insert(1);
        let seat = Seat(self.clone(), address);
        if open > most {
            let message = format!("{address} opened over {most} connections; {NAT}");
            self.warnings.raise(Topic::Sender(address), message);
            return None;
        }
        Some(seat)
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut connections = lock(&self.0.connections);
        match connections.get_mut(&self.1) {
            Some(open @ 2..) => *open -= 1,
            _ => drop(connections.remove(&self.1)),
        }
    }
}
