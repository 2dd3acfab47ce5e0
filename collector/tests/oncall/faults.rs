//! A fault's lost jobs stay the cluster's after its verdict has ended.

use serde_json::{Value, json};

use crate::stage::*;
use crate::support::*;

/// One of the jobs that fail at launch on cn7.
const LOST_JOB_ID: &str = "607";

fn post_launch_failures(collector: &Running) {
    let jobs = build_launch_failures("", &["ana", "ben", "cy", "dee", "eli"], 7, 0);
    assert_eq!(collector.post_jobs(&jobs).0, 200);
}

/// Asserts that cn7 is no suspect, and is still blamed. Returns the lost attempt.
#[track_caller]
fn get_blamed_attempt(site: &Site) -> Value {
    assert_eq!(site.status()["suspects"], json!([]));
    let attempt = ask(site, &["job", LOST_JOB_ID])["attempts"][0].take();
    assert_eq!((&attempt["blame"], &attempt["fault"]["name"]), (&json!("cluster"), &json!("cn7")));
    assert!(attempt["probability"].as_f64().unwrap() >= 0.75, "{attempt}");
    attempt
}

#[test]
fn a_repair_keeps_the_blame_with_or_without_a_collector() {
    for is_collector_running in [true, false] {
        let site = Site::new();
        let collector = site.serve(&[]);
        post_launch_failures(&collector);
        let collector = is_collector_running.then_some(collector);
        answer(&mut site.command(&["repaired", "cn7"]));
        let attempt = get_blamed_attempt(&site);
        assert_says(attempt["answer"].as_str().unwrap(), &["node cn7", "was repaired"]);
        drop(collector);
        let _collector = site.serve(&[]);
        assert_eq!(get_blamed_attempt(&site)["answer"], attempt["answer"]);
        assert_eq!(ask(&site, &["job", "608"])["attempts"][0]["fault"], Value::Null);
    }
}

#[test]
fn a_verdict_that_clears_keeps_the_blame() {
    let site = Site::new();
    let collector = site.serve(&[]);
    post_launch_failures(&collector);
    let wait_for_field = |field: &str| {
        eventually(field, || {
            ask(&site, &["job", LOST_JOB_ID])["attempts"][0]["fault"][field].as_i64()
        })
    };
    let onset = wait_for_field("began_at");
    let successes = (0..200).map(|index| {
        let (start, user) = (now() - 1100 + 5 * index, ["ana", "ben"][index as usize % 2]);
        json!({"id": format!("9{index:03}"), "user": user, "name": "sim", "start": start,
               "end": start + 35, "outcome": "completed", "nodes": "cn7"})
    });
    assert_eq!(collector.post_jobs(&successes.collect::<Vec<_>>()).0, 200);
    assert!(wait_for_field("ended_at") > onset);
    assert_says(get_blamed_attempt(&site)["answer"].as_str().unwrap(), &["was bad until"]);
}

#[test]
fn a_fault_that_a_detector_found_keeps_its_lost_job_after_a_repair() {
    let site = Site::new();
    let collector = site.serve(&[]);
    report_gpu_fault(&collector, "cn7", 1, 100);
    let lost_job = json!({"id": LOST_JOB_ID, "user": "ana", "name": "sim", "start": now() - 600,
                          "end": now() - 95, "outcome": "node_failed", "nodes": "cn[7-8]"});
    assert_eq!(collector.post_jobs(&[lost_job]).0, 200);
    assert_eq!(site.status()["suspects"][0]["cause"], "hardware");
    answer(&mut site.command(&["repaired", "cn7"]));
    drop(collector);
    let _collector = site.serve(&[]);
    let attempt = get_blamed_attempt(&site);
    assert_eq!(attempt["fault"]["cause"], "hardware");
    assert_says(attempt["answer"].as_str().unwrap(), &["node cn7", "was repaired"]);
}
