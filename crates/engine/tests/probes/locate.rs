//! What one round shows.

use nodesleuth_engine::Engine;
use nodesleuth_proto::component::Component;
use nodesleuth_proto::job::Outcome;
use nodesleuth_proto::report::{Identity, PeerTraffic, Report};
use nodesleuth_proto::topology::TopologyUnit;
use nodesleuth_proto::verdict::Verdict;

use crate::fixture::PathResult::{Clean, Disconnected, Filtered, Lossy, SmallOnly};
use crate::fixture::*;
use crate::rendered::RenderedEngine;

#[test]
fn each_fault_gets_its_component_and_its_cause() {
    assert_eq!(assess_round(fail_inbound(4, Filtered)), ["n4 firewall"]);
    assert_eq!(
        assess_round(|from, to| if from == 4 || to == 4 { SmallOnly } else { Clean }),
        ["n4 mtu"]
    );
    assert_eq!(assess_round(|from, _| Lossy(if from == 4 { 6 } else { 1 })), ["n4 loss"]);
    assert_eq!(assess_round(fail_pair([2, 5], Disconnected)), ["n2~n5 loss"]);
    assert_eq!(
        assess_round(|_, to| if to >= 5 { Filtered } else { Clean }),
        ["n5 firewall", "n6 firewall"]
    );
}

#[test]
fn a_failure_among_most_nodes_is_a_finding() {
    for open_count in 0..=2 {
        let round = build_round(START, |_, to| if to > open_count { Filtered } else { Clean });
        let assessment = build_engine(&round).render_assessment();
        assert_eq!(assessment.suspects, []);
        assert!(assessment.findings[0].summary.contains("high ports"));
    }
    assert!(assess_round(|from, to| Lossy(2 + (from * to % 3) as u16)).is_empty());
}

#[test]
fn an_incomplete_round_shows_nothing() {
    let mut reports = build_round(START, fail_inbound(4, Disconnected));
    reports.remove(3);
    let mut engine = build_engine(&reports);
    assert_eq!(engine.render_assessment().suspects, []);
    assert!(engine.analyze_probe_round(START as u64).is_none());
}

#[test]
fn a_switch_or_block_is_distinguished_from_its_nodes() {
    assert!(assess_round(fail_first_leaf).is_empty());
    for unit in [TopologyUnit::Switch, TopologyUnit::Block] {
        let mut engine = build_engine(&build_round(START, fail_first_leaf));
        engine.set_topology(&build_topology(3, unit));
        assert_eq!(list_bad_suspects(&mut engine), ["leaf1 mtu"]);
        let fault = engine.analyze_probe_round(START as u64).unwrap().faults.remove(0);
        assert_eq!(fault.component, Component::Switch { switch: "leaf1".into(), unit });
    }
}

/// A job on `n1` to `n4` whose connects to `n1` get no answer.
fn build_engine_with_unreachable_first_node(do_others_communicate: bool) -> Engine {
    let get_address = |node: usize| format!("10.0.0.{node}").parse().unwrap();
    let build_peer = |to, segments, lost_count| PeerTraffic {
        address: get_address(to),
        segments,
        retransmits: lost_count,
        timeouts: 0,
        unanswered: lost_count,
        interface: 0,
    };
    let reports = [1, 2, 3, 4].map(|node| {
        let unanswered = (node != 1).then(|| build_peer(1, 25, 10));
        let others = (2..=4).filter(|&to| do_others_communicate && to != node);
        Report {
            from: START - 30,
            identity: Some(Identity { addresses: vec![get_address(node)], ..Identity::default() }),
            peers: unanswered.into_iter().chain(others.map(|to| build_peer(to, 50, 0))).collect(),
            ..build_report(node, START - 5)
        }
    });
    let mut engine = build_engine(&reports);
    add_job(&mut engine, 1, "ana", "n[1-4]", START, Outcome::Failed);
    engine
}

#[test]
fn a_firewall_on_all_nodes_is_not_attributed_to_the_first_node_of_a_job() {
    for do_others_communicate in [false, true] {
        let build = || build_engine_with_unreachable_first_node(do_others_communicate);
        let unprobed = build().render_assessment().suspects.remove(0);
        assert_eq!((unprobed.name.as_str(), unprobed.verdict), ("n1", Verdict::Suspect));

        let mut engine = build();
        add_reports(&mut engine, &build_round(START + 5, fail_inbound(1, Filtered)));
        assert_eq!(list_bad_suspects(&mut engine), ["n1 firewall"]);

        let mut engine = build();
        add_reports(&mut engine, &build_round(START + 5, |_, _| Filtered));
        assert_eq!(engine.render_assessment().suspects, []);
        add_reports(&mut engine, &build_round(START + 500, |_, _| Clean));
        assert_eq!(engine.render_assessment().suspects, [], "after the ports were opened");
    }
}
