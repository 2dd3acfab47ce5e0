//! `import` and `analyze`, and the topology.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

/// Pairs of nodes in turn. A job fails if it crosses from `n1`-`n4` to the other nodes.
pub fn history(site: &Site, ids: std::ops::Range<i64>) -> String {
    let mut text = String::from("JobID|User|State|Start|End|NodeList\n");
    let mut random = fastrand::Rng::with_seed(ids.start as u64);
    for id in ids {
        let first = random.u32(0..32);
        let second = (first + random.u32(1..32)) % 32;
        let state = if (first < 4) == (second < 4) { "COMPLETED" } else { "FAILED" };
        let start = now() / 86_400 * 86_400 - 10 * 86_400 + 300 * id;
        let nodes = format!("n{},n{}", first + 1, second + 1);
        text += &format!("{id}|u{}|{state}|{start}|{}|{nodes}\n", id % 5, start + 200);
    }
    let path = site.folder.path().join(format!("jobs-{}", text.len()));
    fs::write(&path, text).unwrap();
    path.to_str().unwrap().into()
}

pub fn import(site: &Site, arguments: &[&str]) -> Value {
    let text = answer(site.command(&["import", "--format", "json"]).args(arguments));
    serde_json::from_str(&text).unwrap()
}

#[test]
fn jobs_are_imported_once_with_or_without_a_collector() {
    let site = Site::new();
    let (first, both) = (history(&site, 1..101), history(&site, 1..151));
    assert_eq!(import(&site, &[&first])["added"], 100);
    assert_eq!(site.status()["jobs"], 100);

    let _collector = site.serve(&[]);
    let second = import(&site, &[&both]);
    assert_eq!((&second["added"], &second["known"]), (&json!(50), &json!(100)));
    assert_eq!(site.status()["jobs"], 150);
    assert_says(&answer(&mut site.command(&["import", &both])), &["known already", "0 new jobs"]);
}

#[test]
fn a_wrong_file_leaves_nothing_and_a_job_from_the_future_is_named() {
    let site = Site::new();
    let file = site.folder.path().join("jobs");
    let import = || site.command(&["import", file.to_str().unwrap()]);
    fs::write(&file, "JobID|State\n1|FAILED\n").unwrap();
    assert_says(&refusal(&mut import()), &["NodeList", "sacct -a -D"]);
    assert!(!site.data.exists());

    let rows = "1|FAILED|2026-01-01T00:00|2026-01-01T01:00|n1\n\
                2|FAILED|2126-01-01T00:00|2126-01-01T01:00|n1\n";
    fs::write(&file, format!("JobID|State|Start|End|NodeList\n{rows}")).unwrap();
    assert_says(&answer(&mut import()), &["job 2: it ends in the future", "Stored 1 new job."]);
}

#[test]
fn outputs_are_imported_with_their_jobs() {
    let site = Site::new();
    let logs = site.folder.path().join("logs");
    fs::create_dir(&logs).unwrap();
    let line = "srun: error: Node failure on n3\n";
    fs::write(logs.join("slurm-7.out"), line).unwrap();
    let read = import(&site, &[&history(&site, 1..11), "--logs", logs.to_str().unwrap()]);
    assert_eq!(read["logs"]["failures"], 1);
    let notes = site.stored("notes");
    assert_eq!(notes.len(), 1);
    assert_eq!((&notes[0]["job"], &notes[0]["output"]["suspects"]), (&json!("7"), &json!(["n3"])));
}

pub fn switches() -> String {
    let leaf = |n: u32| format!("SwitchName=leaf{n} Nodes=n[{}-{}]\n", 4 * n + 1, 4 * n + 4);
    (0..8).map(leaf).collect()
}

fn names_the_switch(answer: &Value) -> Option<()> {
    let suspect = &answer["suspects"][0];
    (suspect["kind"] == "switch" && suspect["name"] == "leaf0").then_some(())
}

#[test]
fn a_switch_is_named_from_a_file_alike_by_analyze_and_the_collector() {
    let site = Site::new();
    let jobs = history(&site, 1..1500);
    let file = site.folder.path().join("topology.conf");
    fs::write(&file, switches()).unwrap();
    let topology = ["--topology", file.to_str().unwrap()];
    let analysis = answer(nodesleuth().args(["analyze", &jobs, "--format", "json"]).args(topology));
    let analysis: Value = serde_json::from_str(&analysis).unwrap();
    assert!(names_the_switch(&analysis).is_some(), "{analysis}");

    let collector = site.serve(&topology);
    import(&site, &[&jobs]);
    assert!(names_the_switch(&site.status()).is_some());
    drop(collector);
    assert!(names_the_switch(&site.status()).is_some());
}

#[test]
fn slurm_is_asked_for_its_switches() {
    let site = Site::new();
    import(&site, &[&history(&site, 1..1500)]);
    install_script(&site.bin.join("sinfo"), "echo 'n[1-32]'");
    install_script(&site.bin.join("scontrol"), &format!("printf '{}'", switches()));
    let _collector = site.serve(&["--scheduler", "slurm"]);
    eventually("the switch", || names_the_switch(&site.status()));
}

#[test]
fn analyze_import_and_the_api_share_one_limit_on_node_counts() {
    let expected = ["more than the limit of 20000000 plus 2000 for each job"];
    let site = Site::new();
    let path = site.data.with_file_name("jobs.txt");
    let rows = (1..=3000).map(|id| format!("{id}|FAILED|1777888800|1777889400|n[1-10000]\n"));
    fs::write(&path, format!("JobID|State|Start|End|NodeList\n{}", String::from_iter(rows)))
        .unwrap();
    assert_says(&refusal(nodesleuth().arg("analyze").arg(&path)), &expected);
    assert_says(&refusal(site.command(&["import"]).arg(&path)), &expected);
    assert!(!site.data.exists());

    let collector = site.serve(&[]);
    let post_jobs = |ids: std::ops::Range<u32>| {
        let jobs = ids.map(|id| job(&id.to_string(), "n[1-10000]", "cancelled"));
        collector.post_jobs(&Vec::from_iter(jobs))
    };
    for first_id in (0..2500).step_by(500) {
        assert_eq!(post_jobs(first_id..first_id + 500).0, 200);
    }
    let (status, message) = post_jobs(2500..2600);
    assert_eq!(status, 413);
    assert_says(&message, &expected);
    assert_eq!(site.status()["jobs"], 2500);
}

#[test]
fn text_reads_correctly_without_a_user_column() {
    let site = Site::new();
    let path = site.data.with_file_name("jobs.txt");
    let analyze = |is_failure: fn(i64, i64) -> bool| {
        let rows = (0..400).map(|id| {
            let (node, start) = (id % 16, 1_777_888_800 + 3600 * id);
            let state = if is_failure(id, node) { "FAILED" } else { "COMPLETED" };
            format!("{id}|{state}|{start}|{}|n{node}\n", start + 600)
        });
        fs::write(&path, format!("JobID|State|Start|End|NodeList\n{}", String::from_iter(rows)))
            .unwrap();
        answer(nodesleuth().arg("analyze").arg(&path))
    };
    let node_fault = analyze(|_, node| node == 3);
    assert_says(
        &node_fault,
        &["25 of 25 jobs on n3 (100%) failed", "; similar jobs elsewhere", "names no user"],
    );
    let program_fault = analyze(|id, _| (300..340).contains(&id));
    assert_says(&program_fault, &["40 jobs failed, on 16 nodes in all", "Read the output of job "]);
}
