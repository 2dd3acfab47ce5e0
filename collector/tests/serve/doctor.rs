//! Each problem that `doctor` knows is planted, found with its cure, and mended.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::support::*;

/// The text and cure of each problem with this subject.
fn problems(site: &Site, subject: &str) -> String {
    let output = site.command(&["doctor", "--format", "json"]).output().unwrap();
    let checkup: Value = serde_json::from_slice(&output.stdout).unwrap();
    let checks = checkup["checks"].as_array().unwrap().iter();
    let all: Vec<_> = checks.filter(|check| check["grade"] == "problem").collect();
    assert_eq!(output.status.code(), Some(i32::from(!all.is_empty())));
    let wanted = all.iter().filter(|check| check["subject"] == subject);
    wanted.map(|check| check["text"].to_string() + check["cure"].as_str().unwrap()).collect()
}

#[track_caller]
fn finds(site: &Site, subject: &str, parts: &[&str]) {
    let found = eventually(subject, || Some(problems(site, subject)).filter(|it| !it.is_empty()));
    assert_says(&found, parts);
}

#[track_caller]
fn clears(site: &Site, subject: &str) {
    eventually(subject, || problems(site, subject).is_empty().then_some(()));
}

/// Its first report says that the agent has run since before any job.
fn join(collector: &Running, node: &str, sequence: u64, facts: Value) {
    let from = if sequence == 1 { now() - 3 * 3600 } else { now() };
    let more = json!({"from": from, "identity": {}, "facts": facts});
    assert_eq!(collector.report(&report(node, sequence, more)).0, 200);
}

fn receiver() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/hook", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            let _ = stream.write_all(b"HTTP/1.1 405 No\r\nconnection: close\r\n\r\n");
        }
    });
    url
}

#[test]
fn a_collector_that_does_not_run_is_a_problem() {
    finds(&Site::new(), "collector", &["none is running", "systemctl start"]);
}

#[test]
fn a_scheduler_that_cannot_be_read_is_named_with_its_own_words() {
    let site = Site::new();
    install_script(&site.bin.join("sacct"), "echo 'Connection refused' >&2; exit 1");
    install_script(&site.bin.join("sinfo"), "echo n1");
    install_script(&site.bin.join("scontrol"), "");
    let _collector = site.serve(&[]);
    finds(&site, "scheduler", &["sacct", "Connection refused", "/etc/nodesleuth/environment"]);
}

#[test]
fn alerts_must_have_somewhere_to_go() {
    let site = Site::new();
    let collector = site.serve(&[]);
    finds(&site, "alerts", &["go nowhere", "test-alert"]);
    assert_eq!(collector.call("/metrics", "", None).0, 200);
    clears(&site, "alerts");
    drop(collector);

    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let _collector = site.serve(&["--webhook", &format!("http://{closed}/s3cret")]);
    finds(&site, "alerts", &["cannot be reached", &closed.to_string()]);
    assert!(!problems(&site, "alerts").contains("s3cret"));
}

#[test]
fn a_new_site_is_led_to_a_clean_bill() {
    let site = Site::new();
    let collector = site.serve(&["--webhook", &receiver()]);
    finds(&site, "scheduler", &["no scheduler is followed"]);
    let jobs = ["1", "2", "3"].map(|id| job(id, "n[1-3]", "failed"));
    assert_eq!(collector.post_jobs(&jobs).0, 200);
    clears(&site, "scheduler");
    finds(&site, "agents", &["3 nodes (n[1-3])", "join.token"]);
    assert_eq!(problems(&site, "hooks"), "", "without agents, no hook could have reported");

    join(&collector, "n1", 1, json!({}));
    join(&collector, "n2", 1, json!({"clock_offset": -95, "unread": ["rdma mlx5_0"]}));
    join(&collector, "n3", 1, json!({"denied": ["kernel_log", "limits"]}));
    clears(&site, "agents");
    finds(&site, "clocks", &["95 s", "(n2)", "NTP"]);
    finds(
        &site,
        "sources",
        &["rdma mlx5_0 fails or hangs on 1 node (n2)", "CAP_SYSLOG", "hidepid"],
    );
    finds(&site, "hooks", &["3 jobs failed", "slurm-epilog"]);

    join(&collector, "n2", 2, json!({}));
    join(&collector, "n3", 2, json!({}));
    let notes = json!({"notes": [{"job": "3", "output": {"class": "application"}}]});
    assert_eq!(collector.report(&report("n1", 2, notes)).0, 200);
    let last =
        || Some(site.command(&["doctor"]).output().unwrap()).filter(|it| it.status.success());
    let text = String::from_utf8(eventually("a clean bill", last).stdout).unwrap();
    assert_says(&text, &["3 agents reporting", "1 recent job", "No problem found"]);
}

#[test]
fn a_receivers_password_is_taken_only_from_a_file() {
    let (site, url) = (Site::new(), receiver().replace("//", "//ada:hunter2@"));
    let refused =
        refusal(&mut site.command(&["serve", "--listen", "127.0.0.1:0", "--webhook", &url]));
    assert!(refused.contains("in a file") && !refused.contains("hunter2"), "{refused}");
    let file = site.folder.path().join("hook.url");
    std::fs::write(&file, url).unwrap();
    let _collector = site.serve(&["--webhook", file.to_str().unwrap()]);
    assert_eq!(problems(&site, "alerts"), "");
}
