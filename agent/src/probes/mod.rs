//! Tests the paths to other agents, and answers their tests, when the collector orders it.

mod burst;
mod mailbox;
mod ports;
mod responder;
mod route;
mod transfer;

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use nodesleuth_proto::probe::{MAX_MEMBERS, Order, Path, ProbeStatus, Results, RoundId, Target};
use parking_lot::Mutex;
use tokio::task::JoinSet;

pub use self::mailbox::Mailbox;
pub use self::ports::Ports;
use self::responder::Responder;
use crate::processes::Role;
use crate::sampler::Sampler;

/// Between reports, while a round gathers.
const PAUSE: Duration = Duration::from_millis(700);
/// More than a round opens.
const SOCKETS_REMEMBERED: usize = 2048;

/// The probes' own sockets, whose trouble must not count a second time as a job's.
#[derive(Default)]
pub struct OwnSockets(Mutex<BTreeSet<u64>>);

impl OwnSockets {
    fn add(&self, socket: impl AsFd) {
        let mut cookies = self.0.lock();
        cookies.extend(rustix::net::sockopt::socket_cookie(socket));
        if cookies.len() > SOCKETS_REMEMBERED {
            cookies.pop_first();
        }
    }

    pub fn holds(&self, cookie: u64) -> bool {
        self.0.lock().contains(&cookie)
    }
}

pub async fn serve(ports: Ports, sampler: Arc<Sampler>) {
    let mailbox = &sampler.outbox().probes;
    let sockets = &sampler.host().probe_sockets;
    let (mut responder, mut probed) = (None::<Responder>, None);
    loop {
        match mailbox.next_order().await {
            Order::Wait => {
                tokio::time::sleep(PAUSE).await;
                mailbox.hurry();
            }
            Order::Listen { round } => {
                if responder.as_ref().is_some_and(|open| open.round == round) {
                    tokio::time::sleep(PAUSE).await;
                } else {
                    responder = Responder::open(round, &ports, sockets);
                }
                mailbox.tell(responder.as_ref().map_or(ProbeStatus::Declined, Responder::news));
            }
            Order::Probe { round, targets } => {
                let listens = responder.as_ref().is_some_and(|open| open.round == round);
                if listens && probed.replace(round) != Some(round) {
                    let paths = probe_all(round, targets, &ports, sockets).await;
                    let busy = runs_a_job(Arc::clone(&sampler)).await;
                    mailbox.tell(ProbeStatus::Results(Results { round, busy, paths }));
                }
            }
        }
    }
}

async fn runs_a_job(sampler: Arc<Sampler>) -> bool {
    let look = move || sampler.host().processes().iter().any(|process| process.role == Role::Job);
    let look = tokio::time::timeout(PAUSE, tokio::task::spawn_blocking(look));
    !matches!(look.await, Ok(Ok(false)))
}

/// All targets at once, and each one's networks in turn.
async fn probe_all(
    round: RoundId,
    targets: Vec<Target>,
    ports: &Ports,
    sockets: &Arc<OwnSockets>,
) -> Vec<Path> {
    let interfaces = if_addrs::get_if_addrs().unwrap_or_default();
    let mut probes = JoinSet::new();
    for target in targets.into_iter().take(MAX_MEMBERS) {
        let Some(port) = target.port.or_else(|| ports.pick()) else { continue };
        let (routes, sockets) = (route::all_to(&target, &interfaces), Arc::clone(sockets));
        probes.spawn(async move {
            let mut paths = Vec::new();
            for (address, mut path) in routes {
                let address = SocketAddr::new(address, port);
                let listened = path.listened;
                let burst =
                    async { burst::send(round, address, listened).await.unwrap_or_default() };
                let transfers = transfer::measure(round, address, &sockets, &mut path);
                path.burst = tokio::join!(burst, transfers).0;
                paths.push(path);
            }
            paths
        });
    }
    probes.join_all().await.concat()
}
