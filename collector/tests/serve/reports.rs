use nodesleuth_proto::report::{MAX_REPORT_BYTES, REPORT_PATH};
use serde_json::{Value, json};

use crate::support::*;

fn traffic() -> Value {
    json!({"peers": [{"address": "10.0.0.2", "segments": 900, "retransmits": 3}]})
}

#[test]
fn a_report_sent_twice_counts_once_even_across_a_kill() {
    let site = Site::new();
    let mut sent = report("n1", 1, traffic());
    sent["notes"] = json!([{"job": "7", "at": now()}]);
    for _ in 0..2 {
        let collector = site.serve(&[]);
        assert_eq!(collector.report(&sent).0, 200);
        assert_eq!(collector.report(&sent).0, 200);
    }
    assert_eq!((site.stored("reports").len(), site.stored("notes").len()), (1, 1));
}

#[test]
fn quiet_reports_are_heard() {
    let site = Site::new();
    let collector = site.serve(&[]);
    for sequence in 1..4 {
        assert_eq!(collector.report(&report("n1", sequence, json!({}))).0, 200);
    }
    assert_eq!(site.status()["agents"], json!({"reporting": 1, "silent": 0}));
}

#[test]
fn facts_are_asked_for_until_they_are_stored() {
    let site = Site::new();
    let asks = |collector: &Running, sequence, more| {
        let (_, receipt) = collector.report(&report("n1", sequence, more));
        serde_json::from_str::<Value>(&receipt).unwrap()["resend_facts"] == true
    };
    let collector = site.serve(&[]);
    assert!(asks(&collector, 1, traffic()));
    assert!(!asks(&collector, 2, json!({"identity": {"addresses": ["10.0.0.1"]}})));
    assert!(!asks(&collector, 3, traffic()));
    drop(collector);
    assert!(!asks(&site.serve(&[]), 4, traffic()));
}

#[test]
fn a_newer_agents_report_is_taken() {
    let site = Site::new();
    let mut sent = report("n1", 1, traffic());
    (sent["version"], sent["novelty"], sent["peers"][0]["jitter"]) =
        (json!(9), json!({}), json!(3));
    assert_eq!(site.serve(&[]).report(&sent).0, 200);
    assert_eq!(site.stored("reports")[0]["peers"][0]["retransmits"], 3);
}

#[test]
fn a_wrong_clock_is_corrected() {
    let site = Site::new();
    let collector = site.serve(&[]);
    let (before, clock) = (now(), 1_000_000);
    let mut sent = report("n1", 1, traffic());
    for (field, time) in [("from", clock - 110), ("to", clock - 100), ("sent", clock)] {
        sent[field] = json!(time);
    }
    sent["notes"] = json!([{"job": "7", "at": clock - 105}]);
    collector.report(&sent);
    let to = site.stored("reports")[0]["to"].as_i64().unwrap();
    assert!((before - 100..=now() - 100).contains(&to));
    assert_eq!(site.stored("notes")[0]["at"], to - 5);
}

#[test]
fn bad_reports_get_their_cause_and_the_collector_serves_on() {
    let site = Site::new();
    let collector = site.serve(&[]);
    collector.report(&report("n1", 1, traffic()));
    let with = |more| report("n1", 2, more).to_string();
    for (body, status, cause) in [
        (String::new(), 400, "malformed"),
        (r#"{"version": 1, "node": "#.into(), 400, "malformed"),
        ("[".repeat(100_000), 400, "malformed"),
        (with(json!({"peers": [{"address": "x".repeat(9000)}]})), 400, "malformed"),
        (with(json!({"version": 0})), 400, "upgrade"),
        (with(json!({"node": "\u{1b}[2J"})), 400, "no host name"),
        (with(json!({"sent": i64::MIN})), 400, "clock"),
        (with(json!({"padding": "x".repeat(8 * MAX_REPORT_BYTES)})), 413, "in parts"),
    ] {
        let (got, message) = collector.call(REPORT_PATH, &collector.join.secret, Some(body));
        assert_eq!(got, status, "{message}");
        assert_says(&message, &[cause]);
        assert!(message.len() < 1000);
    }
    assert_eq!(collector.report(&report("n1", 2, traffic())).0, 200);
    assert_eq!(site.stored("reports").len(), 2);
    assert_says(&answer(&mut site.command(&["status"])), &["a report from 127.0.0.1 was refused"]);
    let (_, metrics) = collector.call("/metrics", "", None);
    assert_says(&metrics, &["nodesleuth_reports_total{code=\"400\"} 7"]);
}

#[test]
fn what_cannot_be_stored_is_not_acknowledged() {
    let site = Site::new();
    let collector = site.serve(&[]);
    let other = rusqlite::Connection::open(site.store()).unwrap();
    let fail =
        "CREATE TRIGGER full BEFORE INSERT ON journal BEGIN SELECT raise(ABORT, 'full'); END";
    other.execute_batch(fail).unwrap();
    let sent = report("n1", 1, traffic());
    let (status, message) = collector.report(&sent);
    assert_eq!((status, collector.call("/health", "", None).0), (503, 503));
    assert_says(&message, &["cannot write to the store", "space"]);

    other.execute_batch("DROP TRIGGER full").unwrap();
    eventually("health with no sender", || {
        (collector.call("/health", "", None).0 == 200).then_some(())
    });
    assert_eq!(collector.report(&sent).0, 200);
    assert_eq!(site.stored("reports").len(), 1);
}

#[test]
fn a_blocked_commit_returns_its_error_before_an_agents_timeout() {
    let site = Site::new();
    let collector = site.serve(&[]);
    let lock_holder = rusqlite::Connection::open(site.store()).unwrap();
    lock_holder.execute_batch("BEGIN IMMEDIATE").unwrap();
    let sent = report("n1", 1, traffic());
    let (status, message) = collector.report(&sent);
    assert_eq!((status, collector.call("/health", "", None).0), (503, 503));
    // An agent with several collectors has a timeout of 8 s.
    assert_says(&message, &["did not commit within 6s"]);

    lock_holder.execute_batch("ROLLBACK").unwrap();
    assert_eq!(collector.report(&sent).0, 200);
    assert_eq!(site.stored("reports").len(), 1);
}
