//! A store of every released format opens whole. The samples are never written again.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::store::{is_gone, talk};
use crate::support::*;

fn samples() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/serve/formats")
}

fn serve_sample(sample: &Path) -> (Site, Running) {
    let site = Site::new();
    drop(site.serve(&[]));
    fs::remove_file(site.data.join("nodesleuth.db-wal")).unwrap();
    fs::copy(sample, site.store()).unwrap();
    let collector = site.serve(&[]);
    (site, collector)
}

/// Each suspect's name and cause, sorted.
fn list_causes(status: &Value) -> Vec<String> {
    let suspects = status["suspects"].as_array().unwrap().iter();
    let mut causes: Vec<_> = suspects.map(|it| format!("{} {}", it["name"], it["cause"])).collect();
    causes.sort();
    causes
}

#[test]
fn every_released_store_keeps_its_jobs_notes_verdicts_and_actions() {
    let paths = samples().read_dir().unwrap().map(|file| file.unwrap().path());
    let samples: Vec<_> = paths.filter(|path| path.is_file()).collect();
    assert!(!samples.is_empty());
    for sample in samples {
        let (site, _collector) = serve_sample(&sample);
        let status = site.status();
        assert_eq!((&status["jobs"], &status["warnings"]), (&json!(2), &json!([])), "{sample:?}");
        // Both rest on reports that only the checkpoint still tells of.
        assert_eq!(list_causes(&status), [r#""n0" "loss""#, r#""n5" "link""#], "{sample:?}");
        assert_says(&answer(&mut site.command(&["job", "1"])), &["Connection timed out"]);
        assert_says(&answer(&mut site.command(&["actions"])), &["ack", "n0"]);
    }
}

/// The sample has 24 nodes: n00005 loses packets and is drained, n00009 has a fatal GPU error,
/// n00014 a slow link, and n00020 a name that resolves to loopback.
#[test]
fn a_released_checkpoint_keeps_its_faults_drains_and_findings() {
    let (site, collector) = serve_sample(&samples().join("incidents/0.1.0.db"));
    let has_config_finding = |status: &Value| {
        status["findings"].as_array().unwrap().iter().any(|finding| finding["kind"] == "config")
    };
    let status = site.status();
    assert_eq!((&status["jobs"], &status["warnings"]), (&json!(246), &json!([])));
    let expected = [r#""n00005" "loss""#, r#""n00009" "hardware""#, r#""n00014" "link""#];
    assert_eq!(list_causes(&status), expected);
    assert_eq!(status["drains"][0]["node"], "n00005");
    assert!(has_config_finding(&status));

    let links = json!([{"name": "mlx5_0/1", "rdma": true, "state": "up", "megabits": 200_000}]);
    let corrected = report("n00020", 1, json!({"identity": {}, "facts": {"links": links}}));
    let (secret, body) = (&collector.join.secret, Some(corrected.to_string()));
    assert_eq!(collector.call_from([127, 9, 0, 20], "/v1/reports", secret, body).0, 200);
    eventually("the finding to end", || (!has_config_finding(&site.status())).then_some(()));
}

#[test]
#[ignore = "run by hand for a release, to add its sample"]
fn add_a_sample_of_this_version() {
    let site = Site::new();
    let collector = site.serve(&["--checkpoint-after", "0"]);
    for node in 0..8 {
        let megabits = if node == 5 { 10_000 } else { 25_000 };
        let links = json!([{"name": "eth0", "state": "up", "megabits": megabits, "mtu": 9000}]);
        let facts = json!({"hardware": "2 x 64 cores", "links": links,
                           "routes": [["10.0.0.0/8", "eth0"]]});
        let output = json!({"class": "network", "lines": ["readv failed: Connection timed out"]});
        let notes: Vec<Value> = vec![json!({"job": "1", "output": output})];
        let more = json!({"identity": {"addresses": [format!("10.0.0.{node}")]}, "facts": facts,
                          "notes": notes, "from": now() - 2000, "to": now() - 1990});
        assert_eq!(collector.report(&report(&format!("n{node}"), 1, more)).0, 200);
    }
    (2..=5).for_each(|sequence| talk(&collector, sequence, 0..8, true));
    let mut sequence = 5;
    eventually("two checkpoints", || {
        sequence += 1;
        talk(&collector, sequence, 1..8, false);
        is_gone(&site, 5).then_some(())
    });
    collector.post_jobs(&[job("1", "n[0-7]", "failed"), job("2", "n[1-7]", "completed")]);
    answer(&mut site.command(&["ack", "n0"]));
    let backup = site.folder.path().join("backup");
    answer(&mut site.command(&["store", "backup", backup.to_str().unwrap()]));
    let sample = samples().join(format!("{}.db", env!("CARGO_PKG_VERSION")));
    assert!(!sample.exists(), "this version has its sample");
    fs::copy(backup.join("nodesleuth.db"), sample).unwrap();
}
