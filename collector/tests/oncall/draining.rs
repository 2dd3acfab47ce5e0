//! That the policy is wired to the scheduler. Its guards are tested beside it.

use crate::stage::*;
use crate::support::*;

/// A site whose store holds the fault, with no collector running.
fn faulty() -> Site {
    let site = slurm();
    let _collector = site.serve(&["--drain-after=0s"]);
    plant_fault(&site);
    site
}

fn wait_for_entry(site: &Site, outcome: &str) {
    eventually(outcome, || answer(&mut site.command(&["actions"])).contains(outcome).then_some(()));
}

#[test]
fn a_dry_run_only_logs_and_the_real_one_lifts_its_drain_after_a_repair() {
    let site = faulty();
    let collector = site.serve(&["--drain-after=0s", "--auto-drain=dry-run"]);
    wait_for_entry(&site, "dry run");
    assert!(calls(&site).is_empty());
    drop(collector);

    let options = ["--drain-after=0s", "--auto-drain=on"];
    let collector = site.serve(&options);
    wait_for_entry(&site, "running jobs will finish");
    drop(collector);
    answer(&mut site.command(&["repaired", VICTIM]));
    let _collector = site.serve(&options);
    wait_for_entry(&site, "resumed");
    let calls = calls(&site);
    assert_eq!(calls[1..], ["update NodeName=sim07 State=UNDRAIN"], "{calls:?}");
}

#[test]
fn over_the_cap_it_alerts_and_drains_none() {
    let (site, receiver) = (faulty(), Receiver::start());
    let hook = format!("--webhook={}/hook", receiver.url);
    let _collector = site.serve(&[
        "--drain-after=0s",
        "--alert-after=0s",
        "--auto-drain=on",
        "--drain-cap=0",
        &hook,
    ]);
    let alerts = receiver.wait_for("/hook", 2);
    let cap = alerts.iter().find(|alert| alert["kind"] == "cap").unwrap();
    assert_says(&cap["summary"].to_string(), &["stopped", "the cap is 0"]);
    assert!(calls(&site).is_empty());
}

#[test]
fn an_administrators_drain_is_left_alone() {
    let site = faulty();
    set_state(&site, "drained|new fan");
    let _collector = site.serve(&["--drain-after=0s", "--auto-drain=on"]);
    wait_for_entry(&site, "someone else drained it (new fan)");
    assert!(calls(&site).is_empty());
}

#[test]
fn a_refused_drain_does_not_block_the_others() {
    let site = slurm();
    let sinfo = r#"cd "${0%/*}"; for node in n1 n2 n3; do
        case "$*" in *%E*) echo "$node|$(cat $node 2>/dev/null || echo 'idle|none')" ;;
        *) echo 'n[1-99]' ;; esac; done"#;
    install_script(&site.bin.join("sinfo"), sinfo);
    let scontrol = r#"[ "$1" = update ] || exit 0
        [ "$2" != NodeName=n1 ] || { echo 'Invalid node state specified' >&2; exit 1; }
        [ "$2" = NodeName=n2 ] || echo "drained|${4#Reason=}" >"${0%/*}/${2#*=}""#;
    install_script(&site.bin.join("scontrol"), scontrol);
    let collector = site.serve(&[]);
    // The cap of 5% allows three drains only if it counts the nodes without an agent.
    for index in 4..=24 {
        collector.report(&report(&format!("n{index}"), 1, serde_json::json!({"facts": {}})));
    }
    wait_for_node(&site, "n99");
    for (node, age_seconds) in [("n1", 2000), ("n2", 1400), ("n3", 800)] {
        report_gpu_fault(&collector, node, 1, age_seconds);
    }
    drop(collector);

    let options = ["--drain-after=0s", "--auto-drain=on"];
    let _collector = site.serve(&options);
    let warning =
        eventually("a warning", || site.status()["warnings"][0].as_str().map(String::from));
    assert_says(&warning, &["cannot drain n1", "Invalid node state", "cannot drain n2"]);
    let drains = site.status()["drains"].take();
    assert_eq!(Vec::from_iter(drains.as_array().unwrap().iter().map(|one| &one["node"])), ["n3"]);
}
