//! A fault, a receiver of alerts, and a Slurm that only keeps one node's state.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicU16, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use nodesleuth::client::Client;
use nodesleuth::data::{DataDir, Role};
use nodesleuth::demo::{self, Cluster, Fault};
use serde_json::{Value, json};

use crate::support::*;

pub const VICTIM: &str = "sim07";

/// Reports half an hour in which packets to the victim are lost.
pub fn plant_fault(site: &Site) {
    let data = DataDir { path: site.data.clone() };
    let mut cluster = Cluster::new(fastrand::Rng::with_seed(3), now() - 31 * 60);
    cluster.fault = Some(Fault { node: 6, loss: 0.05 });
    let [agent, admin] =
        [Role::Agent, Role::Admin].map(|role| Client::running(&data, role).unwrap());
    demo::send(cluster.run(30), &agent, &admin).unwrap();
    assert_eq!(answer(&mut site.command(&["exclude"])), format!("{VICTIM}\n"));
}

/// 720 jobs that cycle through cn0 to cn23. Every job on `bad_node` fails at launch.
pub fn build_launch_failures(
    cluster: &str,
    users: &[&str],
    bad_node: usize,
    offset: i64,
) -> Vec<Value> {
    let jobs = (0..720).map(|index: usize| {
        let (node, user) = (index % 24, users[index % users.len()]);
        let start = now() - 30_000 + 40 * index as i64 + offset;
        let (outcome, seconds) = if node == bad_node { ("failed", 3) } else { ("completed", 35) };
        json!({"cluster": cluster, "id": index.to_string(), "user": user, "name": "sim",
               "start": start, "end": start + seconds, "outcome": outcome,
               "nodes": format!("cn{node}")})
    });
    jobs.collect()
}

/// Reports a fatal GPU error, which makes `node` bad at once.
pub fn report_gpu_fault(collector: &Running, node: &str, sequence: u64, age_seconds: i64) {
    let event = json!({"kind": "fatal", "subject": "kernel log", "counter": "gpu_xid", "count": 1,
                       "ago": [0, 0], "detail": "NVRM: Xid (PCI:0000:3b:00): 79"});
    let end = now() - age_seconds;
    let fields = json!({"from": end - 1, "to": end, "events": [event]});
    assert_eq!(collector.report(&report(node, sequence, fields)).0, 200);
}

/// Waits until the collector has read `node` from the scheduler's list.
pub fn wait_for_node(site: &Site, node: &str) {
    eventually(node, || {
        site.command(&["node", node]).output().unwrap().status.success().then_some(())
    });
}

pub fn ask(site: &Site, arguments: &[&str]) -> Value {
    serde_json::from_str(&answer(site.command(arguments).args(["--format", "json"]))).unwrap()
}

pub struct Receiver {
    pub url: String,
    /// The status to answer with. A 429 asks for a delay of 600 s.
    pub status: AtomicU16,
    pub refused: AtomicUsize,
    accepted: Mutex<Vec<(String, Value)>>,
}

impl Receiver {
    pub fn start() -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (status, refused) = (200.into(), 0.into());
        let receiver = Arc::new(Self { url, status, refused, accepted: Mutex::default() });
        let served = receiver.clone();
        std::thread::spawn(move || {
            listener.incoming().flatten().for_each(|stream| drop(served.answer(stream)));
        });
        receiver
    }

    fn answer(&self, mut stream: TcpStream) -> anyhow::Result<()> {
        let mut reader = BufReader::new(&stream);
        let lines = reader.by_ref().lines().map_while(Result::ok);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: "));
        let body = serde_json::from_reader(reader.take(length.unwrap_or("0").parse()?))
            .unwrap_or_default();
        let status = self.status.load(SeqCst);
        if status == 200 {
            self.accepted.lock().unwrap().push((head[0].split(' ').nth(1).unwrap().into(), body));
        } else {
            self.refused.fetch_add(1, SeqCst);
        }
        let retry_after = if status == 429 { "retry-after: 600\r\n" } else { "" };
        Ok(write!(
            stream,
            "HTTP/1.1 {status} \r\n{retry_after}connection: close\r\ncontent-length: 2\r\n\r\n[]"
        )?)
    }

    pub fn bodies(&self, path: &str) -> Vec<Value> {
        let accepted = self.accepted.lock().unwrap();
        accepted.iter().filter(|post| post.0 == path).map(|post| post.1.clone()).collect()
    }

    pub fn wait_for(&self, path: &str, count: usize) -> Vec<Value> {
        eventually(path, || Some(self.bodies(path)).filter(|bodies| bodies.len() >= count))
    }
}

/// The victim's state and reason are in the file `state`, and `calls` lists the changes asked for.
pub fn slurm() -> Site {
    let site = Site::new();
    let header = "JobIDRaw~JobID~User~State~ExitCode~Submit~Start~End~NodeList~JobName";
    let sacct = format!(r#"for last; do :; done; echo '{header}' | sed "s/~/${{last#*=}}/g""#);
    install_script(&site.bin.join("sacct"), &sacct);
    let sinfo = r#"case "$*" in
        *%E*) state=$(cat "${0%/*}/state") && echo "sim07|$state" ;;
        *) echo 'sim[01-32]' ;; esac"#;
    install_script(&site.bin.join("sinfo"), sinfo);
    let scontrol = r#"cd "${0%/*}"; [ "$1" = update ] || exit 0
        echo "$*" >>calls
        case $3 in State=DRAIN) echo "drained|${4#Reason=}" ;; *) echo 'idle|none' ;; esac >next
        mv next state"#;
    install_script(&site.bin.join("scontrol"), scontrol);
    set_state(&site, "idle|none");
    site
}

pub fn set_state(site: &Site, state: &str) {
    fs::write(site.bin.join("state"), state).unwrap();
}

pub fn calls(site: &Site) -> Vec<String> {
    let text = fs::read_to_string(site.bin.join("calls")).unwrap_or_default();
    text.lines().map(String::from).collect()
}
