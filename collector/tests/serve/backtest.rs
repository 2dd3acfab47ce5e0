//! `backtest`, and `--events` on `analyze`.

use std::fs;
use std::ops::Range;
use std::process::Command;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::*;

/// 2026-05-04T00:00:00Z.
const T0: i64 = 1_777_852_800;
const HOUR: i64 = 3600;
const NODE_COUNT: i64 = 16;
const FAILURE_SECONDS: i64 = 9;

/// Each node starts one job an hour for 100 hours, except during its `events`. The jobs of a node
/// in `faults` fail at launch in that range of hours.
struct HistoryFixture {
    directory: tempfile::TempDir,
}

impl HistoryFixture {
    /// An event has a node number, a range of hours, a state and a reason.
    fn new(faults: &[(i64, Range<i64>)], events: &[(i64, Range<i64>, &str)]) -> Self {
        let mut jobs = String::from("JobID|User|State|ExitCode|Start|End|NodeList|JobName\n");
        for id in 0..100 * NODE_COUNT {
            let (hour, node) = (id / NODE_COUNT, id % NODE_COUNT);
            if events.iter().any(|event| event.0 == node && event.1.contains(&hour)) {
                continue;
            }
            let has_failed = faults.iter().any(|fault| fault.0 == node && fault.1.contains(&hour));
            let (state, seconds) =
                if has_failed { ("FAILED|1:0", FAILURE_SECONDS) } else { ("COMPLETED|0:0", 1800) };
            let (start, user) = (T0 + hour * HOUR + node + 1, (hour + node) % 5);
            jobs += &format!("{id}|u{user}|{state}|{start}|{}|n{node}|run\n", start + seconds);
        }
        let fixture = Self { directory: tempfile::tempdir().unwrap() };
        fs::write(fixture.directory.path().join("jobs"), jobs).unwrap();
        let rows = events.iter().map(|(node, hours, state_and_reason)| {
            let [start, end] = [hours.start, hours.end].map(|hour| T0 + hour * HOUR);
            format!("n{node},{start},{end},{state_and_reason}\n")
        });
        fixture.write_events(&rows.collect::<String>());
        fixture
    }

    fn write_events(&self, rows: &str) {
        let text = format!("node,start,end,state,reason\n{rows}");
        fs::write(self.directory.path().join("events"), text).unwrap();
    }

    fn build_command(&self, name: &str, options: &[&str]) -> Command {
        let mut command = nodesleuth();
        command.current_dir(self.directory.path()).env("TZ", "UTC");
        command.args([name, "jobs", "--events", "events"]).args(options);
        command
    }

    fn run_json(&self, name: &str, options: &[&str]) -> Value {
        let mut command = self.build_command(name, options);
        serde_json::from_str(&answer(command.args(["--format", "json"]))).unwrap()
    }
}

fn format_time(time: i64) -> String {
    Timestamp::from_second(time).unwrap().to_string()
}

fn parse_time(value: &Value) -> i64 {
    value.as_str().unwrap().parse::<Timestamp>().unwrap().as_second()
}

fn list_results(entries: &Value, name_field: &str) -> Vec<String> {
    let get_text = |entry: &Value, field| entry[field].as_str().unwrap().to_owned();
    let entries = entries.as_array().unwrap().iter();
    entries.map(|it| format!("{} {}", get_text(it, name_field), get_text(it, "result"))).collect()
}

#[test]
fn verdicts_are_scored_against_the_sites_fault_records() {
    let mut events = vec![
        (3, 50..52, "drain,bad \x1b[2Jcable"),
        (3, 52..54, "down,waiting for a cable"),
        (5, 10..11, "crash,"),
        (6, 14..15, "drain,fan"),
        (7, 16..17, "maintenance,"),
        (8, 18..19, "drain,nodesleuth: test"),
    ];
    events.extend((10..16).map(|node| (node, 5..6, "down,power cut")));
    let fixture = HistoryFixture::new(&[(3, 20..50), (6, 12..13), (9, 70..100)], &events);
    let report = fixture.run_json("backtest", &[]);
    assert_eq!(
        list_results(&report["records"], "node"),
        ["n5 no_failed_jobs", "n6 missed", "n3 early"]
    );
    assert_eq!(list_results(&report["verdicts"], "name"), ["n3 confirmed", "n9 unconfirmed"]);
    let excluded = json!({"planned": 1, "own_drains": 1, "continuations": 1, "cluster_wide": 6,
                          "outside_history": 0});
    assert_eq!(report["excluded_events"], excluded);

    let record = &report["records"][2];
    let bad_at = parse_time(&record["bad_at"]);
    let (lead_seconds, saved_count) = (T0 + 50 * HOUR - bad_at, 49 - (bad_at - T0) / HOUR);
    assert!(saved_count > 15, "{record}");
    assert_eq!(record["lead_seconds"], lead_seconds);
    let node_hours = (saved_count * FAILURE_SECONDS) as f64 / 3600.0;
    assert_eq!(report["saved"]["jobs"], saved_count);
    assert!((report["saved"]["node_hours"].as_f64().unwrap() - node_hours).abs() < 1e-9);
    let open_seconds = parse_time(&report["until"]) - parse_time(&report["verdicts"][1]["bad_at"]);
    let cost_seconds = 3600.0 * report["cost"]["node_hours"].as_f64().unwrap();
    assert_eq!(cost_seconds.round() as i64, lead_seconds + open_seconds);

    // The replay knows what `analyze` knows at the same time, and no more.
    for (until, expected) in [(bad_at + 1 - HOUR, false), (bad_at + 1, true)] {
        let assessment = fixture.run_json("analyze", &["--until", &format_time(until)]);
        assert_eq!(assessment["suspects"][0]["verdict"] == "bad", expected);
    }
    let text = answer(&mut fixture.build_command("backtest", &[]));
    let expected = [
        "Of your 3 fault records, nodesleuth would have named 1 earlier",
        r"n3  2026-05-06 02:00 UTC  bad \u{1b}[2Jcable",
        "1 of 14 jobs failed in the 3 days before",
        "Unconfirmed does not mean wrong",
    ];
    assert_says(&text, &expected);
}

#[test]
fn a_record_confirms_no_verdict_from_its_own_time_or_later() {
    let fixture = HistoryFixture::new(&[(3, 20..100)], &[]);
    let bad_at = parse_time(&fixture.run_json("backtest", &[])["verdicts"][0]["bad_at"]);
    for (start, state) in [(bad_at - 1, "drain"), (bad_at + 1, "drain"), (bad_at + 300, "crash")] {
        fixture.write_events(&format!("n3,{start},{},{state},\n", bad_at + 600));
        let report = fixture.run_json("backtest", &[]);
        assert_eq!(list_results(&report["records"], "node"), ["n3 late"]);
        assert_eq!(list_results(&report["verdicts"], "name")[0], "n3 late");
        assert_eq!(report["saved"]["jobs"], 0);
    }
}

#[test]
fn a_verdict_predicts_no_record_after_the_repair() {
    let events = [(3, 40..42, "drain,cable"), (3, 44..45, "drain,fan")];
    let report = HistoryFixture::new(&[(3, 20..40)], &events).run_json("backtest", &[]);
    assert_eq!(list_results(&report["records"], "node"), ["n3 early", "n3 missed"]);
    assert_eq!(parse_time(&report["verdicts"][0]["cleared_at"]), T0 + 42 * HOUR);
}

#[test]
fn events_follow_the_time_options() {
    let fixture = HistoryFixture::new(&[], &[]);
    fixture
        .write_events("n1,2026-05-05 02:00,2026-05-07 00:00,down,\nx1,2026-05-04 09:00,,down,\n");
    for (zone, expected) in [("UTC", [1, 1, 1]), ("+02:00", [2, 0, 1])] {
        let options = ["--time-zone", zone, "--until", "2026-05-05T01:00Z"];
        let read = &fixture.run_json("analyze", &options)["events"];
        let counts = ["events", "outside_period", "unknown_node_events"].map(|key| &read[key]);
        assert_eq!(json!(counts), json!(expected));
    }
    let report = fixture.run_json("backtest", &["--until", "2026-05-06"]);
    assert_eq!(parse_time(&report["records"][0]["start"]), T0 + 26 * HOUR);
    assert_eq!(report["records"][0]["end"], Value::Null);
}

#[test]
fn missing_or_foreign_events_are_refused() {
    let fixture = HistoryFixture::new(&[], &[]);
    fixture.write_events(&format!("gpu[1-3],{T0},,down,\n"));
    for name in ["analyze", "backtest"] {
        let message = refusal(&mut fixture.build_command(name, &[]));
        assert_says(
            &message,
            &["0 of the 3 nodes in 3 events match the jobs' 16 nodes", "\"gpu1\""],
        );
    }
    assert_says(&refusal(nodesleuth().args(["backtest", "jobs"])), &["needs --events", "sacctmgr"]);
}
