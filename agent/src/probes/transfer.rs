//! Connects to a fresh port, as MPI does, and sends a full-size segment beside a small one.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use nodesleuth_proto::probe::{Path, RoundId};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::OwnSockets;

/// So many that heavy loss cannot pass for a firewall, or for a path that drops large frames.
const CONNECTIONS: u32 = 12;
const STAGGER: Duration = Duration::from_millis(20);
/// Each allows for a retransmit or more.
const CONNECT_TIME: Duration = Duration::from_millis(1500);
const TRANSFER_TIME: Duration = Duration::from_secs(2);
const MOST_BYTES: u64 = 128 << 10;
const MOST_ANSWERED_AT_ONCE: usize = 128;

enum Attempt {
    Unanswered,
    Refused,
    Connected { full_size: Option<u32>, arrived: bool },
}

pub async fn measure(round: RoundId, to: SocketAddr, own: &Arc<OwnSockets>, path: &mut Path) {
    let mut attempts = JoinSet::new();
    for place in 0..CONNECTIONS {
        let (own, listened) = (Arc::clone(own), path.listened);
        attempts.spawn(async move {
            sleep(STAGGER * place).await;
            attempt(listened.then_some(round), to, place % 2 == 1, &own).await
        });
    }
    // An error is this host's own, such as a lack of ports, and says nothing of the path.
    for attempt in attempts.join_all().await.into_iter().flatten() {
        path.connects.count(matches!(attempt, Attempt::Connected { .. }));
        match attempt {
            Attempt::Unanswered => {}
            Attempt::Refused => path.refused += 1,
            Attempt::Connected { full_size: None, arrived } => path.small.count(arrived),
            Attempt::Connected { full_size: Some(bytes), arrived } => {
                path.full.count(arrived);
                path.segment_bytes = bytes;
            }
        }
    }
}

/// Without a round, whatever listens there is not ours, and is sent nothing.
async fn attempt(
    round: Option<RoundId>,
    to: SocketAddr,
    full: bool,
    own: &OwnSockets,
) -> io::Result<Attempt> {
    use ErrorKind::{HostUnreachable, NetworkDown, NetworkUnreachable, PermissionDenied, TimedOut};
    let socket = if to.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    own.add(&socket);
    let connected = timeout(CONNECT_TIME, socket.connect(to)).await;
    let stream = match connected.unwrap_or_else(|_| Err(TimedOut.into())) {
        Ok(stream) => stream,
        Err(error) => {
            return match error.kind() {
                ErrorKind::ConnectionRefused => Ok(Attempt::Refused),
                TimedOut | HostUnreachable | NetworkUnreachable | NetworkDown
                | PermissionDenied => Ok(Attempt::Unanswered),
                _ => Err(error),
            };
        }
    };
    let full_size = full.then(|| socket2::SockRef::from(&stream).tcp_mss()).transpose()?;
    let arrived = match round {
        Some(round) => {
            let sent = timeout(TRANSFER_TIME, send(stream, round, full_size.unwrap_or(0))).await;
            matches!(sent, Ok(Ok(_)))
        }
        None => false,
    };
    Ok(Attempt::Connected { full_size, arrived })
}

async fn send(mut stream: TcpStream, round: RoundId, padding: u32) -> io::Result<u8> {
    let mut bytes = round.to_be_bytes().to_vec();
    bytes.resize(bytes.len() + padding as usize, 0);
    stream.write_all(&bytes).await?;
    stream.shutdown().await?;
    stream.read_u8().await
}

pub async fn answer(round: RoundId, listener: TcpListener, own: &OwnSockets) {
    let mut open = JoinSet::new();
    loop {
        while open.try_join_next().is_some() {}
        if open.len() >= MOST_ANSWERED_AT_ONCE {
            open.join_next().await;
        }
        let Ok((stream, _)) = listener.accept().await else {
            sleep(STAGGER).await;
            continue;
        };
        own.add(&stream);
        open.spawn(timeout(2 * TRANSFER_TIME, acknowledge(round, stream)));
    }
}

async fn acknowledge(round: RoundId, mut stream: TcpStream) -> io::Result<()> {
    if stream.read_u64().await? == round {
        tokio::io::copy(&mut (&mut stream).take(MOST_BYTES), &mut tokio::io::sink()).await?;
        stream.write_u8(1).await?;
    }
    Ok(())
}
