//! An agent's connection outlasts its reports, however the requests on it are cut and timed.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use nodesleuth_proto::report::REPORT_PATH;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use serde_json::json;

use crate::support::*;

struct Connection(BufReader<StreamOwned<ClientConnection, TcpStream>>);

impl Connection {
    fn to(collector: &Running) -> Self {
        let (join, mut roots) = (&collector.join, RootCertStore::empty());
        roots.add(CertificateDer::from_pem_slice(join.certificate.as_bytes()).unwrap()).unwrap();
        let config = ClientConfig::builder_with_provider(nodesleuth::crypto::provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth();
        let name = join.server_name.clone().try_into().unwrap();
        let socket = TcpStream::connect(collector.address).unwrap();
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(90))).unwrap();
        let tls = ClientConnection::new(config.into(), name).unwrap();
        Self(BufReader::new(StreamOwned::new(tls, socket)))
    }

    fn send(&mut self, text: &str) {
        self.0.get_mut().write_all(text.as_bytes()).unwrap();
        self.0.get_mut().flush().unwrap();
    }

    /// Reads one answer.
    fn status(&mut self) -> u16 {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert!(self.0.read_line(&mut head).unwrap() > 0, "the connection was closed");
        }
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
        self.0.read_exact(&mut vec![0; length.parse().unwrap()]).unwrap();
        head[9..12].parse().unwrap()
    }
}

fn request(collector: &Running, sequence: u64) -> String {
    let body = report("n1", sequence, json!({})).to_string();
    let (secret, length) = (&collector.join.secret, body.len());
    format!(
        "POST {REPORT_PATH} HTTP/1.1\r\nhost: head\r\nauthorization: Bearer {secret}\r\n\
         content-length: {length}\r\n\r\n{body}"
    )
}

#[test]
fn one_connection_takes_reports_in_pieces_and_other_requests_between_them() {
    let site = Site::new();
    let collector = site.serve(&[]);
    let mut connection = Connection::to(&collector);
    for sequence in 1..=20 {
        let request = request(&collector, sequence);
        let (first, second) = request.split_at(request.len() * sequence as usize / 21);
        connection.send(first);
        std::thread::sleep(Duration::from_millis(20));
        connection.send(second);
        assert_eq!(connection.status(), 200);
        if sequence % 3 == 0 {
            connection.send("GET /health HTTP/1.1\r\nhost: head\r\n\r\n");
            assert_eq!(connection.status(), 200);
        }
    }
    assert_eq!(site.stored("reports").len(), 20);
}

#[test]
fn reports_that_are_sent_without_waiting_are_all_answered() {
    let site = Site::new();
    let collector = site.serve(&[]);
    let mut connection = Connection::to(&collector);
    let requests: String = (1..=5).map(|sequence| request(&collector, sequence)).collect();
    let (first, second) = requests.split_at(requests.len() * 4 / 5 + 10);
    connection.send(first);
    assert_eq!([(); 4].map(|()| connection.status()), [200; 4]);
    connection.send(second);
    assert_eq!(connection.status(), 200);
    assert_eq!(site.stored("reports").len(), 5);
}
