//! Checkpoints, retention, backup and restore. `tests/run stores` covers PostgreSQL too.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

const NODES: u64 = 8;

/// All nodes talk to each other, and `n0` loses one packet in ten if `lossy`.
pub fn talk(collector: &Running, sequence: u64, nodes: std::ops::Range<u64>, lossy: bool) {
    for node in nodes.clone() {
        let peer = |peer: u64| {
            let lost = if lossy && node * peer == 0 { 500 } else { 0 };
            json!({"address": format!("10.0.0.{peer}"), "segments": 5000, "retransmits": lost})
        };
        let peers: Vec<_> = nodes.clone().filter(|&other| other != node).map(peer).collect();
        let to = now() - 1000 + 10 * sequence as i64;
        let more = json!({"identity": {"addresses": [format!("10.0.0.{node}")]}, "peers": peers,
                          "from": to - 10, "to": to});
        assert_eq!(collector.report(&report(&format!("n{node}"), sequence, more)).0, 200);
    }
}

pub fn is_gone(site: &Site, sequence: u64) -> bool {
    site.stored("reports").iter().all(|report| report["sequence"] != sequence)
}

#[test]
fn an_idle_bad_nodes_verdict_outlasts_its_reports_a_kill_and_a_restore() {
    let site = Site::new();
    let collector = site.serve(&["--checkpoint-after", "0"]);
    (1..=4).for_each(|sequence| talk(&collector, sequence, 0..NODES, true));
    // The node is drained, and the others go on without it.
    let mut sequence = 4;
    eventually("two checkpoints", || {
        sequence += 1;
        assert!(sequence < 100);
        talk(&collector, sequence, 1..NODES, false);
        std::thread::sleep(std::time::Duration::from_millis(300));
        is_gone(&site, 4).then_some(())
    });
    collector.post_jobs(&[job("1", "n[0-7]", "failed")]);
    let verdicts = |site: &Site| site.status()["suspects"].clone();
    let before = verdicts(&site);
    assert_eq!((&before[0]["name"], &before[0]["verdict"]), (&json!("n0"), &json!("bad")));

    let backup = site.folder.path().join("backup").display().to_string();
    answer(&mut site.command(&["store", "backup", &backup]));
    let join = collector.join.clone();
    drop(collector);
    assert_eq!(verdicts(&site), before);

    let restored = Site::new();
    answer(&mut restored.command(&["store", "restore", &backup]));
    let collector = restored.serve(&[]);
    assert!(collector.join == join);
    assert_eq!(verdicts(&restored), before);
    talk(&collector, 4, 0..NODES, true);
    assert!(is_gone(&restored, 4), "a report that was sent again counts once");
}

#[test]
fn a_restore_never_overwrites() {
    let site = Site::new();
    site.serve(&[]).post_jobs(&[job("1", "n1", "failed")]);
    let backup = site.folder.path().join("backup");
    let with_backup = |site: &Site, verb| site.command(&["store", verb, backup.to_str().unwrap()]);
    answer(&mut with_backup(&site, "backup"));
    assert_says(&refusal(&mut with_backup(&site, "backup")), &["not empty"]);
    assert_says(&refusal(&mut with_backup(&site, "restore")), &["not empty"]);
}

#[test]
fn every_command_reports_a_corrupt_page_and_keeps_the_other_pages() {
    let site = Site::new();
    let collector = site.serve(&[]);
    for id in ["1", "2", "3"] {
        collector.post_jobs(&[job(id, "n1", "failed")]);
    }
    drop(collector);
    let sql = "UPDATE journal SET body = substr(body, 1, 20)
               WHERE place = (SELECT max(place) - 1 FROM journal)";
    rusqlite::Connection::open(site.store()).unwrap().execute_batch(sql).unwrap();

    let backup = site.folder.path().join("backup").display().to_string();
    let restored = Site::new();
    for mut command in [
        site.command(&["store", "dump"]),
        site.command(&["store", "backup", &backup]),
        restored.command(&["store", "restore", &backup]),
    ] {
        let output = command.output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{stderr}");
        assert_says(&stderr, &["damaged", "journal page"]);
    }
    for site in [&site, &restored] {
        let ids: Vec<_> = site.stored("jobs").iter().map(|job| job["id"].clone()).collect();
        assert_eq!(ids, ["1", "3"]);
    }
    assert_says(&site.status()["warnings"].to_string(), &["damaged", "journal page"]);
    let _collector = restored.serve(&[]);
    assert_eq!(restored.status()["warnings"], json!([]));
}

#[test]
fn retention_counts_from_when_a_job_was_stored() {
    let site = Site::new();
    let mut old: Value = job("1", "n1", "failed");
    (old["start"], old["end"]) = (json!(1_000_000_000), json!(1_000_000_060));
    site.serve(&[]).post_jobs(&[old]);
    drop(site.serve(&[]));
    assert_eq!(site.status()["jobs"], 1);
    let _collector = site.serve(&["--retention", "1s"]);
    eventually("the job to expire", || site.stored("jobs").is_empty().then_some(()));
}

#[test]
fn a_torn_write_ahead_log_loses_only_its_last_commit() {
    let site = Site::new();
    let collector = site.serve(&[]);
    let log = site.data.join("nodesleuth.db-wal");
    collector.post_jobs(&[job("1", "n1", "failed")]);
    let whole = fs::metadata(&log).unwrap().len();
    collector.post_jobs(&[job("2", "n1", "failed")]);
    drop(collector);
    fs::File::options().write(true).open(&log).unwrap().set_len(whole + 1000).unwrap();
    let collector = site.serve(&[]);
    assert_eq!((&site.status()["jobs"], &site.status()["warnings"]), (&json!(1), &json!([])));
    assert_says(&collector.post_jobs(&[job("2", "n1", "failed")]).1, &["\"added\":1"]);
}

#[test]
fn a_database_password_is_refused_where_users_can_read_it_and_never_shown() {
    let site = Site::new();
    let socket = site.folder.path().display().to_string().replace('/', "%2F");
    let url = format!("postgresql://ada:hunter2@{socket}/jobs");
    let serve = ["serve", "--listen", "127.0.0.1:0"];
    let on_line = refusal(site.command(&serve).args(["--database", &url]));
    assert_says(&on_line, &["PGPASSWORD", "database.url"]);
    let config = site.folder.path().join("site.toml");
    fs::write(&config, format!("database = '{url}'")).unwrap();
    assert_eq!(refusal(site.command(&serve).arg("--config").arg(config)), on_line);
    fs::write(site.data.join("database.url"), &url).unwrap();
    let unreachable = refusal(&mut site.command(&serve));
    assert_says(&unreachable, &["jobs on PostgreSQL", "cannot connect"]);
    assert!(!(on_line + &unreachable).contains("hunter2"));
}
