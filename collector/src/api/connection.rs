//! One client's connection.
//!
//! Each agent keeps one open, and is silent nearly all the time. HTTP's buffers are most of what a
//! connection costs, so between reports only its TLS state is kept.

use std::future::poll_fn;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Poll;
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use axum::extract::ConnectInfo;
use axum::http::Request;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use nodesleuth_proto::report::REPORT_PATH;
use tokio::io::{self, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::Accept;
use tokio_rustls::server::TlsStream;
use tower::ServiceExt;

use super::limits::Seat;

const TIME_FOR_HANDSHAKE: Duration = Duration::from_secs(10);
/// Also closes a keep-alive connection that is idle between requests other than reports.
pub const HEADER_READ_TIMEOUT: Duration = Duration::from_secs(30);
/// How long an agent's connection may wait for its next report. It is far above their interval.
const IDLE: Duration = Duration::from_secs(120);
/// The longest request line and headers.
const HEAD_BYTES: usize = 32 << 10;

type Stream = TlsStream<TcpStream>;

/// What is needed only now and then is boxed, so that the waiting task stays small.
pub async fn attend(
    handshake: Pin<Box<Accept<TcpStream>>>,
    sender: SocketAddr,
    routes: Router,
    _seat: Seat,
) -> Result<()> {
    let mut stream = timeout(TIME_FOR_HANDSHAKE, handshake).await??;
    stream.get_ref().0.set_nodelay(true)?;
    let mut unread = Vec::new();
    while Box::pin(answer_until_report(&mut stream, &mut unread, sender, &routes)).await? {
        timeout(IDLE, stream.flush()).await??;
        if unread.is_empty() && timeout(IDLE, stream.fill_buf()).await??.is_empty() {
            break;
        }
    }
    Ok(())
}

/// Returns whether the connection is still open. `unread` is what has come of the next request.
async fn answer_until_report(
    stream: &mut Stream,
    unread: &mut Vec<u8>,
    sender: SocketAddr,
    routes: &Router,
) -> Result<bool> {
    let has_reported = Arc::new(AtomicBool::new(false));
    let service = service_fn(|mut request: Request<_>| {
        let (is_report, has_reported) = (request.uri().path() == REPORT_PATH, has_reported.clone());
        has_reported.store(false, Relaxed);
        request.extensions_mut().insert(ConnectInfo(sender));
        let answer = routes.clone().oneshot(request);
        Box::pin(async move {
            // A report that was taken has been read to its end, so what follows is a new request.
            answer.await.inspect(|it| has_reported.store(is_report && it.status() == 200, Relaxed))
        })
    });
    let (mut early, (reader, writer)) = (&unread[..], io::split(stream));
    let mut http = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_READ_TIMEOUT)
        .max_buf_size(HEAD_BYTES)
        .serve_connection(TokioIo::new(io::join((&mut early).chain(reader), writer)), service);
    let is_open = poll_fn(|context| match Pin::new(&mut http).poll(context) {
        Poll::Pending if has_reported.load(Relaxed) => Poll::Ready(Ok(true)),
        state => state.map_ok(|()| false),
    });
    if !is_open.await? {
        return Ok(false);
    }
    Pin::new(&mut http).graceful_shutdown();
    let buffered = http.without_shutdown().await?.read_buf;
    *unread = [&buffered, early].concat();
    Ok(true)
}
