//! Counters' increases and lines of the kernel log.

use nodesleuth_proto::component::Component;
use nodesleuth_proto::evidence::guard::Guard;
use nodesleuth_proto::job::Outcome;
use nodesleuth_proto::report::EventKind::*;
use nodesleuth_proto::report::Report;
use nodesleuth_proto::topology::{Switch, Topology};
use nodesleuth_proto::verdict::Verdict;

use crate::fixture::*;

fn create_cluster_with_cable_errors() -> ClusterFixture {
    let mut cluster = ClusterFixture::new(20);
    cluster.send_sustained_events(&["n1"], Cable, "symbol_error", 100);
    cluster
}

#[test]
fn cable_errors_persist_until_error_free_activity() {
    let mut cluster = create_cluster_with_cable_errors();
    cluster.send_heartbeat_after("n1", 90 * DAY);
    assert_eq!(cluster.list_bad_names(), ["n1"]);
    cluster.send_event("n1", CleanWork, "", 1200);
    cluster.assert_no_suspects();
    cluster.send_heartbeat_after("n1", 60);
    cluster.send_event("n1", Cable, "symbol_error", 2);
    cluster.assert_no_suspects();
    cluster.send_sustained_events(&["n1"], Cable, "symbol_error", 100);
    assert_eq!(cluster.list_bad_names(), ["n1"]);
}

#[test]
fn sustained_errors_keep_their_onset() {
    let mut cluster = create_cluster_with_cable_errors();
    let since = cluster.assess_faults().suspects[0].since;
    for _ in 0..300 {
        cluster.now += 600;
        cluster.send_event("n1", Cable, "symbol_error", 100);
    }
    assert_eq!(cluster.assess_faults().suspects[0].since, since);
}

#[test]
fn saturated_counter_and_report_gap_clear_nothing() {
    let mut cluster = create_cluster_with_cable_errors();
    cluster
        .send_facts("n1", build_facts(|facts| facts.links[0].blind = vec!["symbol_error".into()]));
    cluster.now += DAY;
    cluster.send_event("n1", Gap, "", 40);
    cluster.send_event("n1", CleanWork, "", 9600);
    assert_eq!(cluster.list_bad_names(), ["n1"]);
    let observations = cluster.render_node_observations("n1", None);
    assert!(
        observations.contains("blind to symbol_error") && observations.contains("drop 40 reports"),
        "{observations}"
    );
}

#[test]
fn repair_clears_earlier_errors() {
    let mut cluster = create_cluster_with_cable_errors();
    cluster.is_replayable = false;
    cluster.engine.mark_repaired("n1", cluster.now + 10);
    cluster.send_heartbeat_after("n1", 120);
    cluster.assert_no_suspects();
    cluster.send_sustained_events(&["n1"], Cable, "symbol_error", 100);
    assert_eq!(cluster.list_bad_names(), ["n1"]);
}

#[test]
fn low_error_rate_and_single_burst_are_no_fault() {
    let mut cluster = ClusterFixture::new(20);
    for _ in 0..200 {
        cluster.now += 300;
        cluster.send_event("n1", Cable, "symbol_error", 2);
    }
    cluster.send_event("n2", Cable, "symbol_error", 60_000);
    cluster.send_event("n2", Flap, "link_downed", 1);
    cluster.send_sustained_events(&["n3"], Retry, "local_ack_timeout_err", 10_000);
    cluster.send_sustained_events(&["n3"], Congestion, "port_xmit_discards", 10_000);
    cluster.assert_no_suspects();
}

#[test]
fn failed_job_counts_once_whether_or_not_it_overlaps_the_errors() {
    let get_probability = |delay| {
        let mut cluster = ClusterFixture::new(20);
        cluster.add_job("n[0-19]", Outcome::Completed);
        cluster.now += 700;
        cluster.send_event("n1", Cable, "symbol_error", 500);
        cluster.now += delay;
        cluster.add_job("n[0-3]", Outcome::Failed);
        (
            cluster.assess_faults().suspects[0].probability,
            cluster.render_node_observations("n1", Some(1)),
        )
    };
    let (during, before) = (get_probability(5), get_probability(DAY));
    assert_eq!(during.0, before.0);
    assert!(during.1.contains("rose by 500") && before.1.is_empty(), "{during:?} {before:?}");
}

#[test]
fn simultaneous_flaps_are_a_common_mode_fault() {
    let mut cluster = ClusterFixture::new(40);
    cluster.send_sustained_events(&["n30"], Flap, "link_downed", 1);
    cluster.now += 900;
    cluster.send_sustained_events(&["n0", "n1", "n2", "n3"], Flap, "link_downed", 1);
    assert_eq!(cluster.list_bad_names(), ["n30"]);
    cluster.assert_finding("On 4 nodes, a link flapped");

    let switch = |name: &str, nodes: std::ops::Range<usize>| Switch {
        name: name.into(),
        nodes: nodes.map(|node| format!("n{node}")).collect(),
        ..Switch::default()
    };
    cluster.is_replayable = false;
    cluster
        .engine
        .set_topology(&Topology { switches: vec![switch("s0", 0..6), switch("s1", 6..40)] });
    let names: Vec<_> =
        cluster.assess_faults().suspects.into_iter().map(|suspect| suspect.name).collect();
    assert_eq!(names, ["n30", "s0"]);
    let switch = cluster.assess_faults().suspects.remove(1);
    assert_eq!(switch.verdict, Verdict::Suspect);
    assert!(switch.details.contains(&build_guard(Guard::Maintenance)), "{switch:#?}");
    for (node, is_guarded) in [("n0", true), ("n30", false)] {
        let node = cluster.engine.get_history().find_node(node).unwrap();
        let observations = cluster.engine.list_observations(node, None);
        assert_eq!(observations.contains(&build_guard(Guard::CommonMode)), is_guarded);
    }
}

#[test]
fn tables_that_overflow_on_many_nodes_are_a_finding() {
    let mut cluster = ClusterFixture::new(20);
    cluster.send_sustained_events(&["n1", "n2", "n3"], Overflow, "table_fulls", 50);
    cluster.assert_no_suspects();
    cluster.assert_finding("On 3 nodes, the neighbour table overflowed");
    cluster.send_heartbeat_after("n1", 2 * DAY);
    assert_eq!(cluster.assess_faults().findings, []);
}

#[test]
fn gpu_errors_name_the_gpu() {
    let build_gpu = |address: Option<&str>| Component::Gpu {
        node: "n1".into(),
        device: address.map(Into::into),
    };
    for (topic, line, expected) in [
        (
            "gpu_xid",
            "NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus.",
            build_gpu(Some("0000:3b:00")),
        ),
        (
            "amdgpu",
            "amdgpu 0000:c1:00.0: amdgpu: GPU reset(2) failed",
            build_gpu(Some("0000:c1:00.0")),
        ),
        ("gpu_xid", "Xid 79 at 12:30:00", build_gpu(None)),
        (
            "machine_check",
            "EDAC MC0: 1 UE memory read error",
            Component::Node { node: "n1".into() },
        ),
    ] {
        let mut cluster = ClusterFixture::new(4);
        let events = vec![build_kernel_event(Fatal, topic, line)];
        cluster.send_report("n1", Report { events, ..Report::default() });
        assert_eq!(cluster.assess_faults().suspects[0].components, [expected]);
    }
}

#[test]
fn two_flaps_and_one_failed_job_cannot_page() {
    let mut cluster = ClusterFixture::new(20);
    for _ in 0..60 {
        cluster.now += 30;
        cluster.add_user_job("eve", "n[8-9]", Outcome::Completed);
    }
    cluster.now += 1000;
    for _ in 0..2 {
        cluster.now += 100;
        cluster.send_event("n5", Flap, "carrier_changes", 1);
    }
    cluster.now += 150;
    cluster.add_user_job("eve", "n[5-6]", Outcome::Failed);
    let suspects = cluster.assess_faults().suspects;
    assert_eq!(suspects[0].name, "n5");
    assert!(
        suspects.iter().all(|suspect| suspect.verdict != Verdict::Bad || suspect.one_user),
        "{suspects:#?}"
    );
}

#[test]
fn last_evidence_is_old_for_old_errors_and_recent_for_a_link_that_is_down() {
    let mut cluster = create_cluster_with_cable_errors();
    let errors_end = cluster.now;
    let get_last_evidence_time = |cluster: &mut ClusterFixture| {
        cluster.assess_faults().suspects[0].last_evidence_at.as_second()
    };
    cluster.send_heartbeat_after("n1", 21 * DAY);
    assert_eq!(get_last_evidence_time(&mut cluster), errors_end);
    cluster.send_event("n1", Cable, "symbol_error", 1);
    assert_eq!(get_last_evidence_time(&mut cluster), errors_end);

    cluster.send_facts("n1", build_down_link_facts());
    cluster.send_heartbeat_after("n1", 21 * DAY);
    let last_report_at = cluster.now;
    cluster.send_heartbeat_after("n2", DAY);
    assert_eq!(get_last_evidence_time(&mut cluster), last_report_at);
}
