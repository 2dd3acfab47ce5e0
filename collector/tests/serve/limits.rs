//! Past each limit the refusal is prompt, and other agents are still served.

use std::io::{Read, Write};
use std::net::TcpStream;

use nodesleuth_proto::report::{MAX_REPORT_BYTES, REPORT_PATH};
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::json;

use crate::support::*;

fn client(collector: &Running) -> Client {
    collector.http(&collector.join.certificate, &collector.join.server_name).build().unwrap()
}

fn url(collector: &Running, path: &str) -> String {
    format!("https://{}:{}{path}", collector.join.server_name, collector.address.port())
}

fn reporting(collector: &Running, http: &Client) -> RequestBuilder {
    http.post(url(collector, REPORT_PATH)).bearer_auth(&collector.join.secret)
}

fn another_is_served(collector: &Running) {
    let body = Some(report("other", 1, json!({})).to_string());
    assert_eq!(
        collector.call_from([127, 0, 0, 2], REPORT_PATH, &collector.join.secret, body).0,
        200
    );
}

#[test]
fn gzip_is_taken_up_to_the_limit_unpacked() {
    let site = Site::new();
    let collector = site.serve(&[]);
    let send = |padding: usize, cut: usize| {
        let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        write!(packed, "{}{}", report("n1", 1, json!({})), " ".repeat(padding)).unwrap();
        let mut packed = packed.finish().unwrap();
        packed.truncate(packed.len() - cut);
        assert!(packed.len() < MAX_REPORT_BYTES);
        reporting(&collector, &client(&collector)).body(packed).send().unwrap().status()
    };
    assert_eq!([send(1000, 0), send(20 * MAX_REPORT_BYTES, 0), send(1000, 9)], [200, 413, 400]);
}

#[test]
fn long_headers_are_refused() {
    let site = Site::new();
    let collector = site.serve(&[]);
    let request = client(&collector).get(url(&collector, "/health"));
    let answer = request.header("padding", "x".repeat(100 << 10)).send();
    assert!(answer.map_or(true, |answer| answer.status() == 431));
    another_is_served(&collector);
}

#[test]
fn an_agent_that_floods_or_invents_names_is_refused_alone() {
    let site = Site::new();
    let collector = site.serve(&["--nodes-per-address", "2"]);
    let http = client(&collector);
    let send = |node| {
        let report = report(node, 1, json!({"from": 0, "to": 10}));
        reporting(&collector, &http).json(&report).send().unwrap()
    };
    assert_eq!(["n1", "n2", "n3", "n1"].map(|node| send(node).status()), [200, 200, 429, 200]);
    let refusal = (0..5000).map(|_| send("n1")).find(|answer| answer.status() != 200).unwrap();
    assert!(refusal.status() == 429 && refusal.headers().contains_key("retry-after"));
    another_is_served(&collector);
    assert_says(&site.status()["warnings"].to_string(), &["127.0.0.1", "--nodes-per-address"]);
}

#[test]
fn a_user_who_floods_leaves_the_agent_of_the_same_node_its_allowance() {
    let site = Site::new();
    let collector = site.serve(&[]);
    let http = client(&collector);
    let mut answers = (0..20_000).map(|_| http.get(url(&collector, "/health")).send().unwrap());
    assert!(answers.any(|answer| answer.status() == 429));
    assert_eq!(collector.report(&report("n1", 1, json!({}))).0, 200);
    assert_eq!(site.status()["agents"]["reporting"], 1);
}

#[test]
fn an_address_has_only_so_many_connections_and_idle_ones_end() {
    let site = Site::new();
    let collector = site.serve(&["--nodes-per-address", "1"]);
    let idle: Vec<_> = (0..40).map(|_| TcpStream::connect(collector.address).unwrap()).collect();
    eventually("a warning", || site.log().contains("over 25 connections").then_some(()));
    another_is_served(&collector);
    for mut connection in idle {
        assert_eq!(connection.read(&mut [0]).unwrap_or(0), 0);
    }
    assert_eq!(collector.report(&report("n1", 1, json!({}))).0, 200);
}

#[test]
fn a_body_that_never_ends_is_given_up() {
    struct Stalled(std::sync::mpsc::Receiver<()>);
    impl Read for Stalled {
        fn read(&mut self, _: &mut [u8]) -> std::io::Result<usize> {
            Ok(self.0.recv().map_or(0, |()| 0))
        }
    }
    let site = Site::new();
    let collector = site.serve(&[]);
    let (release, stalled) = std::sync::mpsc::channel();
    let body = reqwest::blocking::Body::new(b"{".chain(Stalled(stalled)));
    let request = reporting(&collector, &client(&collector)).body(body);
    let sender = std::thread::spawn(|| request.timeout(std::time::Duration::from_secs(90)).send());
    another_is_served(&collector);
    eventually("the refusal", || site.log().contains("to arrive").then_some(()));
    drop(release);
    drop(sender.join());
}
