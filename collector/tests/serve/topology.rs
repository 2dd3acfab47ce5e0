//! Topologies that do not match the nodes, and topologies of blocks.

use std::fs;

use serde_json::{Value, json};

use crate::import::{history, import, switches};
use crate::support::*;

fn write_topology(site: &Site, text: &str) -> String {
    let path = site.data.with_file_name("topology.conf");
    fs::write(&path, text).unwrap();
    path.to_str().unwrap().into()
}

/// Returns the evidence of the finding on a refused topology.
fn find_mismatch(status: &Value) -> Option<String> {
    let mut findings = status["findings"].as_array().unwrap().iter();
    let finding = findings.find(|finding| finding["summary"].to_string().contains("topology"))?;
    Some(finding["evidence"].to_string())
}

#[test]
fn analyze_and_serve_refuse_a_topology_of_few_nodes() {
    let site = Site::new();
    let jobs = history(&site, 1..300);
    import(&site, &[&jobs]);
    for (text, expected) in [
        (switches().replace("=n[", "=cn["), "matches only 0 of 32 nodes"),
        ("SwitchName=a Nodes=n[1-2]\nSwitchName=b Nodes=n[3-4]".into(), "only 4 of 32 nodes"),
    ] {
        let option = ["--topology", &write_topology(&site, &text)];
        assert_says(&refusal(nodesleuth().args(["analyze", &jobs]).args(option)), &[expected]);
        let mut serve = site.command(&["serve", "--listen", "127.0.0.1:0"]);
        assert_says(&refusal(serve.args(option)), &[expected]);
        assert_eq!(find_mismatch(&site.status()), None, "the refused topology was stored");
    }
}

#[test]
fn a_collector_checks_the_topology_as_nodes_appear() {
    let site = Site::new();
    let collector = site.serve(&["--topology", &write_topology(&site, &switches())]);
    collector.post_jobs(&[job("9001", "login[1-2]", "completed")]);
    assert_eq!(find_mismatch(&site.status()), None);

    collector.post_jobs(&[job("9002", "gpu[1-20]", "completed")]);
    assert_says(&find_mismatch(&site.status()).unwrap(), &["only 0 of 22 nodes"]);
    let doctor = site.command(&["doctor"]).output().unwrap();
    assert_says(&String::from_utf8_lossy(&doctor.stdout), &["only 0 of 22 nodes"]);

    import(&site, &[&history(&site, 1..1500)]);
    let status = site.status();
    assert_eq!((find_mismatch(&status), &status["suspects"][0]["name"]), (None, &json!("leaf0")));
}

#[test]
fn a_mismatched_topology_from_slurm_is_reported_on_each_suspect() {
    let site = Site::new();
    import(&site, &[&history(&site, 1..1500)]);
    install_script(&site.bin.join("sinfo"), "echo 'n[1-32]'");
    let topology = switches().replace("=n[", "=cn[");
    install_script(&site.bin.join("scontrol"), &format!("printf '{topology}'"));
    let _collector = site.serve(&["--scheduler", "slurm"]);
    assert_says(&eventually("the finding", || find_mismatch(&site.status())), &["0 of 32 nodes"]);
    assert_says(&site.status()["suspects"][0]["evidence"].to_string(), &["matches too few nodes"]);
}

#[test]
fn a_topology_of_one_partition_is_accepted_with_a_cluster_column() {
    let site = Site::new();
    let jobs = history(&site, 1..1500);
    let other_partition = format!("9001|u1|COMPLETED|{}|{}|serial[1-99]\n", now() - 99, now() - 9);
    let table = (fs::read_to_string(&jobs).unwrap() + &other_partition).replace('\n', "|hpc\n");
    fs::write(&jobs, table.replacen("|hpc", "|Cluster", 1)).unwrap();
    let topology = write_topology(&site, &switches());
    let text = answer(nodesleuth().args(["analyze", &jobs, "--topology", &topology]));
    assert_says(&text, &["on 131 nodes", "BAD switch leaf0", " n[1-4]\n"]);
}

#[test]
fn a_block_is_not_called_a_switch() {
    let site = Site::new();
    let topology = write_topology(&site, &switches().replace("SwitchName=leaf", "BlockName=rack"));
    let arguments = ["analyze", &history(&site, 1..1500), "--topology", &topology];
    let text = answer(nodesleuth().args(arguments));
    assert!(text.contains("BAD block rack0") && !text.contains("switch"), "{text}");
    let json = answer(nodesleuth().args(arguments).args(["--format", "json"]));
    let suspect = &serde_json::from_str::<Value>(&json).unwrap()["suspects"][0];
    assert_eq!([&suspect["kind"], &suspect["topology_unit"]], ["switch", "block"]);
}
