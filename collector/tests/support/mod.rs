//! Runs the real binary as a collector, and talks to it as agents and schedulers do.
#![allow(dead_code, reason = "each test program uses a part")]

use std::fs::{self, File};
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nodesleuth_proto::report::{JoinFile, REPORT_PATH};
use reqwest::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

pub fn nodesleuth() -> Command {
    Command::new(env!("CARGO_BIN_EXE_nodesleuth"))
}

/// Returns what a command printed, which must succeed.
pub fn answer(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Returns the message of a command that must end as bad input does.
pub fn refusal(command: &mut Command) -> String {
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let ended = poll(|| child.try_wait().unwrap());
    child.kill().unwrap();
    let message = String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap();
    assert_eq!(ended.and_then(|status| status.code()), Some(2), "{message}");
    message
}

#[track_caller]
pub fn assert_says(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "expected {parts:?} in: {text}");
}

fn poll<T>(mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + Duration::from_secs(90);
    while Instant::now() < deadline {
        if let Some(found) = attempt() {
            return Some(found);
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    None
}

#[track_caller]
pub fn eventually<T>(what: &str, attempt: impl FnMut() -> Option<T>) -> T {
    poll(attempt).unwrap_or_else(|| panic!("waited in vain for {what}"))
}

pub fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

pub fn job(id: &str, nodes: &str, outcome: &str) -> Value {
    let start = now() / 3600 * 3600 - 3600;
    json!({"id": id, "user": "ana", "name": "cfd", "start": start, "end": start + 60,
           "outcome": outcome, "nodes": nodes})
}

/// A quiet report, with the fields of `more` added.
pub fn report(node: &str, sequence: u64, more: Value) -> Value {
    let mut report = json!({"version": 1, "node": node, "stream": 7, "sequence": sequence,
                            "from": now() - 10, "to": now(), "sent": now()});
    report.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    report
}

/// A scratch folder that holds a data folder, a log, and `bin`, the collector's whole PATH.
pub struct Site {
    pub folder: TempDir,
    pub data: PathBuf,
    pub bin: PathBuf,
}

impl Site {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let (data, bin) = (folder.path().join("data"), folder.path().join("bin"));
        fs::create_dir(&bin).unwrap();
        Self { folder, data, bin }
    }

    /// The binary with these arguments and `--data`.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = nodesleuth();
        command.args(arguments).arg("--data").arg(&self.data).env("PATH", &self.bin);
        command
    }

    pub fn status(&self) -> Value {
        serde_json::from_str(&answer(&mut self.command(&["status", "--format", "json"]))).unwrap()
    }

    /// Most tests send every node's reports from 127.0.0.1.
    pub fn serve(&self, options: &[&str]) -> Running {
        self.start(
            self.command(&["serve", "--listen", "127.0.0.1:0", "--nat-gateway", "127.0.0.1"])
                .args(options),
        )
    }

    pub fn start(&self, command: &mut Command) -> Running {
        let log = File::create(self.folder.path().join("log")).unwrap();
        let mut child = command.stderr(log).spawn().unwrap();
        eventually("the collector", || {
            assert!(child.try_wait().unwrap().is_none(), "{}", self.log());
            self.log().contains("listening on").then_some(())
        });
        let read = |name| fs::read_to_string(self.data.join(name)).unwrap().trim().to_owned();
        Running {
            child,
            address: read("address").parse().unwrap(),
            join: toml::from_str(&read("join.token")).unwrap(),
            reader: read("read.token"),
            admin: read("admin.token"),
        }
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    pub fn store(&self) -> PathBuf {
        self.data.join("nodesleuth.db")
    }

    /// The store's `jobs`, `notes`, `reports` or `records`.
    pub fn stored(&self, kinds: &str) -> Vec<Value> {
        let dump = answer(&mut self.command(&["store", "dump"]));
        let lines = dump.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        lines.filter_map(|line| line.get(kinds.trim_end_matches('s')).cloned()).collect()
    }
}

/// A collector, which is killed without warning when this is dropped.
pub struct Running {
    pub child: Child,
    pub address: SocketAddr,
    pub join: JoinFile,
    pub reader: String,
    pub admin: String,
}

impl Running {
    /// Trusts only `certificate`, and calls the collector `name`.
    pub fn http(&self, certificate: &str, name: &str) -> reqwest::blocking::ClientBuilder {
        nodesleuth::crypto::install();
        reqwest::blocking::Client::builder()
            .tls_certs_only([reqwest::Certificate::from_pem(certificate.as_bytes()).unwrap()])
            .resolve(name, self.address)
            .redirect(reqwest::redirect::Policy::none())
            .no_proxy()
    }

    /// A `POST` if there is a body, or else a `GET`. Returns the status and the answer.
    pub fn call(&self, path: &str, secret: &str, body: Option<String>) -> (u16, String) {
        self.call_from([127, 0, 0, 1], path, secret, body)
    }

    pub fn call_from(
        &self,
        source: [u8; 4],
        path: &str,
        secret: &str,
        body: Option<String>,
    ) -> (u16, String) {
        let JoinFile { certificate, server_name, .. } = &self.join;
        let http = self.http(certificate, server_name).local_address(IpAddr::from(source));
        let url = format!("https://{server_name}:{}{path}", self.address.port());
        let method = if body.is_some() { Method::POST } else { Method::GET };
        let request = http.build().unwrap().request(method, url).bearer_auth(secret);
        let response = request.body(body.unwrap_or_default()).send().unwrap();
        (response.status().as_u16(), response.text().unwrap())
    }

    pub fn report(&self, report: &Value) -> (u16, String) {
        self.call(REPORT_PATH, &self.join.secret, Some(report.to_string()))
    }

    pub fn post_jobs(&self, jobs: &[Value]) -> (u16, String) {
        self.call("/v1/jobs", &self.admin, Some(json!({"jobs": jobs}).to_string()))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

/// Written by another process: a file that one of our threads holds open cannot be run.
pub fn install_script(path: &Path, body: &str) {
    let write = r#"printf '#!/bin/sh\nPATH=/usr/bin:/bin\n%s\n' "$2" >"$1" && chmod +x "$1""#;
    answer(Command::new("sh").args(["-c", write, "sh"]).arg(path).arg(body));
}
