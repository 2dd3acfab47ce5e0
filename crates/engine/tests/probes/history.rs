//! Faults across several rounds.

use nodesleuth_engine::Engine;
use nodesleuth_proto::Time;
use nodesleuth_proto::job::Outcome::{Completed, Failed};
use nodesleuth_proto::topology::TopologyUnit;
use nodesleuth_proto::verdict::{Cause, Verdict};

use crate::fixture::PathResult::{Clean, Disconnected, Filtered, Lossy, SmallOnly};
use crate::fixture::*;
use crate::rendered::RenderedEngine;

/// Evenly spaced jobs up to `START`, of which those on `n4` fail.
fn build_engine_with_failures(job_count: usize, interval_seconds: Time) -> Engine {
    let mut engine = build_engine(&[]);
    for id in 0..job_count {
        let (nodes, outcome) =
            [("n1,n4", Failed), ("n2,n3", Completed), ("n4,n5", Failed), ("n1,n5", Completed)]
                [id % 4];
        let end = START - interval_seconds * (job_count - id) as Time;
        add_job(&mut engine, id, ["ana", "bo", "cy"][id % 3], nodes, end, outcome);
    }
    engine
}

/// Adds more clean rounds among `OTHER_MEMBERS` than the detector stores, one each second.
fn evict_rounds(engine: &mut Engine, start: Time) {
    for offset in 0..2100 {
        add_reports(engine, &build_round_among(&OTHER_MEMBERS, start + offset, |_, _| Clean));
        if offset % 700 == 699 {
            engine.assess();
        }
    }
    assert!(engine.analyze_probe_round(start as u64).is_none());
}

#[test]
fn a_clean_round_clears_the_fault_with_its_lost_jobs() {
    let mut engine = build_engine_with_failures(40, 100);
    add_reports(&mut engine, &build_round(START - 3000, fail_inbound(4, Filtered)));
    assert_eq!(engine.render_assessment().suspects[0].jobs.len(), 20);
    add_reports(&mut engine, &build_round(START, |_, _| Clean));
    assert_eq!(engine.render_assessment().suspects, []);
    evict_rounds(&mut engine, START + 1);
    assert_eq!(engine.render_assessment().suspects, [], "after both rounds were evicted");
}

#[test]
fn a_clean_round_clears_no_fault_that_probes_never_showed() {
    let mut engine = build_engine_with_failures(60, 1000);
    add_reports(&mut engine, &build_round(START - 100, |_, _| Clean));
    assert_eq!(engine.render_assessment().suspects[0].verdict, Verdict::Bad);
    add_reports(&mut engine, &build_round(START, fail_inbound(4, Filtered)));
    add_reports(&mut engine, &build_round(START + 100, |_, _| Clean));
    let suspect = engine.render_assessment().suspects.remove(0);
    assert_eq!((suspect.name.as_str(), suspect.verdict), ("n4", Verdict::Bad));
    assert_ne!(suspect.cause, Cause::Firewall);
}

#[test]
fn open_faults_survive_the_eviction_of_their_rounds_and_still_clear() {
    let topology = build_topology(6, TopologyUnit::Switch);
    let mut engine = build_engine(&build_round(START, fail_first_leaf));
    engine.set_topology(&topology);
    add_reports(
        &mut engine,
        &build_round_among(&[3, 4, 5, 6], START + 1, fail_inbound(4, Filtered)),
    );
    add_reports(
        &mut engine,
        &build_round_among(&[5, 6, 7, 8, 9], START + 2, fail_inbound(6, Lossy(20))),
    );
    let expected = engine.render_assessment().suspects;
    assert_eq!(list_bad_suspects(&mut engine), ["leaf1 mtu", "n4 firewall", "n6 loss"]);

    evict_rounds(&mut engine, START + 10);
    let mut engine = restart_engine(&engine);
    engine.set_topology(&topology);
    assert_eq!(engine.render_assessment().suspects, expected);

    engine.mark_repaired("n6", START + 4000);
    assert_eq!(list_bad_suspects(&mut engine), ["leaf1 mtu", "n4 firewall"]);
    add_reports(&mut engine, &build_round(START + 5000, |_, _| Clean));
    assert_eq!(engine.render_assessment().suspects, []);
}

#[test]
fn a_second_crash_has_its_own_onset() {
    let second_crash_at = START + 86_400;
    let mut engine = build_engine(&build_liveness_round(START, 0));
    add_reports(&mut engine, &build_liveness_round(second_crash_at, 0));
    assert_eq!(engine.render_assessment().suspects[0].since.as_second(), second_crash_at);
}

#[test]
fn the_order_of_arrival_and_a_restart_change_nothing() {
    let fail_n3_n4 = fail_pair([3, 4], Disconnected);
    let mut reports = [
        build_round(START, fail_inbound(2, SmallOnly)),
        build_round(START + 50, &fail_n3_n4),
        build_round(START + 99, |from, to| if to == 6 { Lossy(20) } else { fail_n3_n4(from, to) }),
    ]
    .concat();
    let mut in_order = build_engine(&reports);
    assert_eq!(list_bad_suspects(&mut in_order), ["n3~n4 loss", "n6 loss"]);
    for seed in 0..10 {
        fastrand::Rng::with_seed(seed).shuffle(&mut reports);
        let mut engine = Engine::default();
        add_reports(&mut engine, &reports[..9]);
        let mut engine = restart_engine(&engine);
        add_reports(&mut engine, &reports[9..]);
        assert_eq!(engine.render_assessment(), in_order.render_assessment());
    }
}

#[test]
fn departed_nodes_lose_their_faults_and_other_nodes_keep_theirs() {
    let round = build_round(START, |_, to| if to >= 5 { Filtered } else { Clean });
    let mut engine = build_engine(&round);
    add_reports(&mut engine, &[2, 3, 4, 5].map(|node| build_report(node, START + 100)));
    assert_eq!(engine.remove_departed_nodes(START), [""; 0]);
    assert_eq!(engine.remove_departed_nodes(START + 1), ["n1", "n6"]);
    assert_eq!(list_bad_suspects(&mut engine), ["n5 firewall"]);
    assert!(engine.analyze_probe_round(START as u64).is_none());
    assert_eq!(engine.remove_departed_nodes(START + 1), [""; 0]);
}
