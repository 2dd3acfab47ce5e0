//! Answers one round's probes, on a port that is open for that round alone.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use nodesleuth_proto::probe::{ProbeStatus, RoundId};
use socket2::{Domain, Socket, Type};
use tokio::net::{TcpListener, UdpSocket};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::{OwnSockets, Ports, burst, transfer};
use crate::sources::addresses;

/// Longer than the collector lets a round last.
const LIFETIME: Duration = Duration::from_secs(90);
const TRIES: usize = 20;
const BACKLOG: i32 = 512;
const MOST_ADDRESSES: usize = 16;

pub struct Responder {
    pub round: RoundId,
    port: u16,
    /// Dropping it closes the port.
    _tasks: JoinSet<()>,
}

impl Responder {
    /// Nothing if probes are off, or no port is free.
    pub fn open(round: RoundId, ports: &Ports, own: &Arc<OwnSockets>) -> Option<Self> {
        let mut tries = (0..TRIES).map_while(|_| ports.pick());
        let (port, (tcp, udp)) = tries.find_map(|port| Some((port, bind_both(port).ok()?)))?;
        let (mut tasks, own) = (JoinSet::new(), Arc::clone(own));
        tasks.spawn(async move {
            let both = async {
                tokio::join!(transfer::answer(round, tcp, &own), burst::answer(round, udp))
            };
            let _ = timeout(LIFETIME, both).await;
        });
        Some(Self { round, port, _tasks: tasks })
    }

    pub fn news(&self) -> ProbeStatus {
        let addresses =
            addresses::own().unwrap_or_default().into_keys().take(MOST_ADDRESSES).collect();
        ProbeStatus::Listening { round: self.round, port: self.port, addresses }
    }
}

fn bind_both(port: u16) -> io::Result<(TcpListener, UdpSocket)> {
    let (tcp, udp) = (bind(port, Type::STREAM)?, bind(port, Type::DGRAM)?);
    tcp.listen(BACKLOG)?;
    udp.set_recv_buffer_size(burst::BUFFER_BYTES)?;
    Ok((TcpListener::from_std(tcp.into())?, UdpSocket::from_std(udp.into())?))
}

/// On every address, of both families where the kernel has IPv6.
fn bind(port: u16, kind: Type) -> io::Result<Socket> {
    let (socket, any) = match Socket::new(Domain::IPV6, kind, None) {
        Ok(socket) => (socket.set_only_v6(false).map(|()| socket)?, IpAddr::from([0u8; 16])),
        Err(_) => (Socket::new(Domain::IPV4, kind, None)?, IpAddr::from([0u8; 4])),
    };
    // A site may allow a single port, whose last connections still linger.
    socket.set_reuse_address(kind == Type::STREAM)?;
    socket.set_nonblocking(true)?;
    socket.bind(&SocketAddr::new(any, port).into())?;
    Ok(socket)
}

#[cfg(test)]
mod tests {
    use nodesleuth_proto::probe::{Path, Share};

    use super::*;

    async fn probe(round: RoundId, port: u16) -> Path {
        let address = SocketAddr::from(([127, 0, 0, 1], port));
        let mut path = Path { listened: true, ..Path::default() };
        transfer::measure(round, address, &Arc::default(), &mut path).await;
        Path { burst: burst::send(round, address, true).await.unwrap(), ..path }
    }

    #[tokio::test]
    async fn it_answers_its_own_round_alone_and_only_while_it_lasts() {
        let open = Responder::open(7, &"20000-30000".parse().unwrap(), &Arc::default()).unwrap();
        let (member, stranger) = (probe(7, open.port).await, probe(8, open.port).await);
        for share in [member.connects, member.small, member.full, member.burst] {
            assert!(share.arrived > 0, "{member:?}");
        }
        assert_eq!((stranger.small.arrived, stranger.burst), (0, Share::default()));
        let port = open.port;
        drop(open);
        tokio::task::yield_now().await;
        let closed = probe(7, port).await;
        assert!(closed.refused > 0 && closed.small.arrived == 0, "{closed:?}");
    }
}
