//! Agents that share a source address are one reporter, unless that is a NAT gateway's.

use serde_json::json;

use crate::support::*;

/// Seven nodes report, from 127.0.0.1, that they lose a fifth of their packets to n0 in five jobs.
fn report_inbound_loss(collector: &Running) {
    for sequence in 1..=7 {
        let end = now() - 6000 + 700 * sequence as i64;
        for node in 0..8 {
            let build_peer = |peer| {
                let retransmits = if peer == 0 && sequence > 2 { 20_000 } else { 0 };
                json!({"address": format!("10.0.0.{peer}"), "segments": 100_000, "retransmits": retransmits})
            };
            let peers: Vec<_> = (0..8).filter(|&peer| peer != node).map(build_peer).collect();
            let identity = json!({"addresses": [format!("10.0.0.{node}")]});
            let fields =
                json!({"identity": identity, "peers": peers, "from": end - 280, "to": end});
            assert_eq!(collector.report(&report(&format!("n{node}"), sequence, fields)).0, 200);
        }
        let mut record = job(&sequence.to_string(), "n[0-7]", "completed");
        (record["start"], record["end"]) = (json!(end - 285), json!(end + 5));
        assert_eq!(collector.post_jobs(&[record]).0, 200);
    }
}

#[test]
fn one_source_address_makes_no_other_node_bad_unless_it_is_a_gateway() {
    let site = Site::new();
    let list_bad_names = || {
        let suspects = site.status()["suspects"].take();
        let bad = suspects.as_array().unwrap().iter().filter(|suspect| suspect["verdict"] == "bad");
        bad.map(|suspect| suspect["name"].clone()).collect::<Vec<_>>()
    };
    let collector = site.start(&mut site.command(&["serve", "--listen", "127.0.0.1:0"]));
    report_inbound_loss(&collector);
    assert!(list_bad_names().is_empty());
    let checkup = site.command(&["doctor"]).output().unwrap();
    assert_says(&String::from_utf8(checkup.stdout).unwrap(), &["one reporter: 8 nodes (n[0-7])"]);
    drop(collector);

    let options = ["serve", "--listen", "127.0.0.1:0", "--nat-gateway", "127.0.0.0/8"];
    let collector = site.start(&mut site.command(&options));
    eventually("the verdict", || (list_bad_names() == ["n0"]).then_some(()));
    drop(collector);
    assert_eq!(list_bad_names(), ["n0"], "with no collector running");
}
