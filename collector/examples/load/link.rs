//! One connection. HTTP is written out here, since the generator shares the collector's cores.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use nodesleuth::data::{DataDir, SERVER_NAME};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpSocket, TcpStream};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

const MOST_RETRIES: usize = 30;

pub struct Target {
    address: SocketAddr,
    tls: TlsConnector,
}

impl Target {
    pub fn new(data: &DataDir, address: SocketAddr) -> Result<Self> {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(data.certificate()?.as_bytes())?)?;
        // As agents do.
        let mut provider = nodesleuth::crypto::provider();
        provider.kx_groups = vec![rustls::crypto::ring::kx_group::X25519];
        let mut tls = rustls::ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        // Each real agent makes its own full handshake.
        tls.resumption = rustls::client::Resumption::disabled();
        Ok(Self { address, tls: Arc::new(tls).into() })
    }
}

pub struct Link {
    target: Arc<Target>,
    secret: String,
    source: Ipv4Addr,
    stream: Option<BufReader<TlsStream<TcpStream>>>,
}

impl Link {
    pub fn new(target: Arc<Target>, secret: String, number: usize) -> Self {
        let source = Ipv4Addr::from_bits(Ipv4Addr::new(127, 1, 0, 0).to_bits() + number as u32);
        Self { target, secret, source, stream: None }
    }

    /// Returns how often it had to send again.
    pub async fn post(&mut self, path: &str, body: &[u8]) -> Result<usize> {
        for retries in 0.. {
            match self.exchange(path, body).await {
                Ok(()) => return Ok(retries),
                Err(error) if retries == MOST_RETRIES => return Err(error),
                Err(_) => tokio::time::sleep(Duration::from_secs(1)).await,
            }
        }
        unreachable!("the retries are counted")
    }

    async fn exchange(&mut self, path: &str, body: &[u8]) -> Result<()> {
        let mut stream = match self.stream.take() {
            Some(stream) => stream,
            None => self.connect().await?,
        };
        let head = format!(
            "POST {path} HTTP/1.1\r\nhost: {SERVER_NAME}\r\nauthorization: Bearer {}\r\n\
             content-type: application/json\r\naccept: */*\r\ncontent-length: {}\r\n\r\n",
            self.secret,
            body.len()
        );
        stream.write_all(&[head.as_bytes(), body].concat()).await?;
        stream.flush().await?;
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            ensure!(stream.read_line(&mut head).await? > 0, "the connection was closed");
        }
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
        let mut answer = vec![0; length.context("the answer has no length")?.parse()?];
        stream.read_exact(&mut answer).await?;
        if !head.starts_with("HTTP/1.1 200") {
            bail!("{}", String::from_utf8_lossy(&answer));
        }
        self.stream = Some(stream);
        Ok(())
    }

    async fn connect(&self) -> Result<BufReader<TlsStream<TcpStream>>> {
        let socket = TcpSocket::new_v4()?;
        socket.set_nodelay(true)?;
        socket.bind((self.source, 0).into())?;
        let stream = socket.connect(self.target.address).await?;
        let stream = self.target.tls.connect(SERVER_NAME.try_into()?, stream).await?;
        Ok(BufReader::with_capacity(512, stream))
    }
}
