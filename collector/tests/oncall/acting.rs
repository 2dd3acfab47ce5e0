//! The commands that act on nodes, against a stub Slurm.

use std::fs;

use serde_json::json;

use crate::stage::*;
use crate::support::*;

#[test]
fn one_command_drains_on_a_verdict_and_one_undoes_it_for_good() {
    let site = slurm();
    let collector = site.serve(&[]);
    plant_fault(&site);
    let lists =
        ["lsf", "sge", "lines"].map(|to| answer(&mut site.command(&["exclude", "--syntax", to])));
    assert_eq!(lists, ["select[hname!='sim07']\n", "h=!(sim07)\n", "sim07\n"]);
    answer(site.command(&["drain", "SIM07.test"]).env("SUDO_USER", "ana"));
    assert_says(&calls(&site)[0], &["Reason=nodesleuth: bad node sim07, cause loss"]);
    assert_says(&answer(&mut site.command(&["node", VICTIM])), &["sim07 is drained, by ana"]);

    drop(collector);
    let collector = site.serve(&[]);
    assert_says(
        &answer(&mut site.command(&["repaired", VICTIM, "--resume"])),
        &["afresh", "resumed"],
    );
    drop(collector);
    assert_eq!(answer(&mut site.command(&["exclude", "--suspects"])), "\n");
    assert_says(
        &answer(&mut site.command(&["actions"])),
        &["drain sim07, by ana", "repaired sim07"],
    );
}

#[test]
fn a_bad_order_or_a_silent_scheduler_changes_nothing() {
    let site = slurm();
    assert_says(&refusal(&mut site.command(&["ack", "n1"])), &["nodesleuth serve"]);
    let collector = site.serve(&[]);
    collector.post_jobs(&[job("1", "sim07,all", "completed")]);
    for (arguments, cause) in [
        (&["drain", VICTIM][..], "--reason"),
        (&["drain", VICTIM, "sim77", "--reason=x"], "\"sim77\" is no known node"),
        (&["drain", "sim[1-", "--reason=x"], "host list"),
        (&["drain", "n[1-5000]", "--reason=x"], "1 to 1000"),
        (&["drain", "ALL", "--reason=x"], "could not be done"),
        (&["ack", VICTIM, "--reason= "], "who and why"),
        (&["ack", VICTIM, "--reason=x", "--for=31d"], "30 days"),
    ] {
        assert_says(&refusal(&mut site.command(arguments)), &[cause]);
    }
    fs::remove_file(site.bin.join("state")).unwrap();
    let order = json!({"action": "drain", "target": VICTIM, "who": "ana", "why": "x"});
    let (_, outcome) = collector.call("/v1/actions", &collector.admin, Some(order.to_string()));
    assert_says(&outcome, &["\"done\":false", "state is unknown"]);
    assert!(calls(&site).is_empty());
}

#[test]
fn a_drain_stays_ours_when_slurm_appends_to_its_reason() {
    let site = slurm();
    let collector = site.serve(&[]);
    collector.post_jobs(&[job("1", VICTIM, "completed")]);
    for state in [
        "drained*|nodesleuth: cable : Not responding",
        "reboot^|nodesleuth: cable : reboot issued",
        "inval|nodesleuth: cable",
    ] {
        answer(&mut site.command(&["drain", VICTIM, "--reason=cable"]));
        set_state(&site, state);
        let outcome = answer(&mut site.command(&["resume", VICTIM, "--reason=done"]));
        assert_eq!(outcome, "sim07: resumed (scheduler state: idle)\n", "{state}");
    }
}

#[test]
fn a_resumed_node_that_awaits_a_ping_is_done_only_if_it_responded_before() {
    let site = slurm();
    let collector = site.serve(&[]);
    collector.post_jobs(&[job("1", VICTIM, "completed")]);
    let scontrol = r#"[ "$1" = update ] || exit 0
        case $3 in State=DRAIN) echo "drained|${4#Reason=}" ;; *) echo 'idle*|none' ;; esac >"${0%/*}/state""#;
    install_script(&site.bin.join("scontrol"), scontrol);
    for (state, expected_done) in [("drained", true), ("drained*", false)] {
        answer(&mut site.command(&["drain", VICTIM, "--reason=cable"]));
        set_state(&site, &format!("{state}|nodesleuth: cable"));
        let output = site.command(&["resume", VICTIM, "--reason=done"]).output().unwrap();
        assert_eq!(output.status.success(), expected_done, "{state}");
        assert_says(&String::from_utf8_lossy(&output.stdout), &["scheduler state: idle*"]);
    }
}

#[test]
fn a_verdict_on_one_users_jobs_is_shown_and_not_excluded() {
    let site = Site::new();
    let collector = site.serve(&[]);
    collector.post_jobs(&build_launch_failures("", &["eve"], 5, 0));
    let suspect = site.status()["suspects"][0].take();
    assert_eq!(json!([suspect["name"], suspect["verdict"]]), json!(["cn5", "bad"]));
    assert_eq!(answer(&mut site.command(&["exclude"])), "\n");
    assert_eq!(answer(&mut site.command(&["exclude", "--suspects"])), "\n");
}
