//! Node events in a collector: from `sacctmgr`, from `import` and by the API.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

fn create_slurm_site(sacctmgr_script: &str) -> Site {
    let site = Site::new();
    install_script(&site.bin.join("sacct"), "exit 0");
    install_script(&site.bin.join("sinfo"), "echo 'n[1-5]'");
    install_script(&site.bin.join("sacctmgr"), sacctmgr_script);
    site
}

fn post_events(collector: &Running, events: Value) -> (u16, String) {
    collector.call("/v1/node-events", &collector.admin, Some(json!({"events": events}).to_string()))
}

#[test]
fn polled_events_are_stored_once_across_restarts() {
    let site = create_slurm_site(r#"cat "$0.rows""#);
    let start = now() - 600;
    let header = "Cluster|NodeName|TimeStart|TimeEnd|State|User|Reason";
    let crash = format!("lab|n1|{start}|{}|DOWN*|slurm(105)|Not responding", start + 60);
    for (drain_end, expected_count) in [("Unknown".to_owned(), 2), ((start + 90).to_string(), 3)] {
        let rows = format!("{header}\n{crash}\nlab|n2|{start}|{drain_end}|DRAIN|root(0)|a|b\n");
        fs::write(site.bin.join("sacctmgr.rows"), rows).unwrap();
        let _collector = site.serve(&[]);
        eventually("the events", || {
            (site.stored("node_events").len() >= expected_count).then_some(())
        });
    }
    let summarize_event = |it: &Value| json!([it["node"], it["kind"], it["end"], it["reason"]]);
    let expected = json!([
        ["n1", "crash", start + 60, "Not responding"],
        ["n2", "fault", null, "a|b"],
        ["n2", "fault", start + 90, "a|b"]
    ]);
    assert_eq!(site.stored("node_events").iter().map(summarize_event).collect::<Value>(), expected);
}

#[test]
fn a_denied_sacctmgr_is_a_note_in_doctor_and_no_warning() {
    let site = create_slurm_site("echo 'Access/permission denied' >&2; exit 1");
    let collector = site.serve(&[]);
    let check = eventually("the note", || {
        let body = collector.call("/v1/checkup", &collector.reader, None).1;
        let checks = serde_json::from_str::<Value>(&body).unwrap()["checks"].take();
        checks.as_array()?.iter().find(|it| it.to_string().contains("permission denied")).cloned()
    });
    assert_eq!(check["grade"], "note");
    assert_says(&check.to_string(), &["PrivateData=events"]);
    assert_eq!(site.status()["warnings"], json!([]));
}

#[test]
fn import_stores_events_without_jobs_and_each_once() {
    let site = Site::new();
    let path = site.folder.path().join("events.csv");
    let rows = "n[1-2],2026-05-04 10:00,offline\nn3,2199-01-01 10:00,offline\n";
    fs::write(&path, format!("node,start,state\n{rows}")).unwrap();
    let arguments = ["import", "--time-zone", "+02:00", "--events", path.to_str().unwrap()];
    let text = answer(&mut site.command(&arguments));
    assert_says(&text, &["Stored 2 new node events", "Left out 1 node event, such as one of n3"]);
    assert_eq!(site.stored("node_events")[1]["start"], 1_777_881_600);
    let _collector = site.serve(&[]);
    assert_says(&answer(&mut site.command(&arguments)), &["Stored 0 new node events"]);
}

#[test]
fn posted_events_are_validated_and_expire() {
    let site = Site::new();
    let collector = site.serve(&["--retention", "3s"]);
    let event = json!({"node": "n1", "start": now(), "kind": "crash"});
    let invalid = json!({"node": "n[1-2]", "start": now(), "kind": "crash"});
    let (status, message) = post_events(&collector, json!([event, invalid]));
    assert_eq!(status, 400);
    assert_says(&message, &["events[1]: its node must be one host name"]);
    assert_eq!(post_events(&collector, json!([event, event])).1, r#"{"added":1,"known":1}"#);
    eventually("the expiry", || site.stored("node_events").is_empty().then_some(()));
    assert_eq!(site.status()["warnings"], json!([]));
}
