//! What keeps a failed test from a verdict of `bad`.

use nodesleuth_engine::Engine;
use nodesleuth_proto::evidence::Evidence;
use nodesleuth_proto::evidence::guard::{Guard, GuardEvidence};
use nodesleuth_proto::evidence::probes::{ProbeAlternative, ProbeEvidence};
use nodesleuth_proto::job::Outcome;
use nodesleuth_proto::topology::TopologyUnit;
use nodesleuth_proto::verdict::{Cause, Verdict};

use crate::fixture::PathResult::{Clean, Disconnected, Filtered, Lossy};
use crate::fixture::*;
use crate::rendered::RenderedEngine;

fn build_guard(name: Guard) -> Evidence {
    Evidence::Guard(GuardEvidence::Guard { name, user: None })
}

/// Asserts that nothing is `bad`, and that the first fault of the round at `START` ends in `reason`.
fn assert_limited_by(engine: &mut Engine, reason: &Evidence) {
    assert_eq!(list_bad_suspects(engine), [""; 0]);
    let fault = engine.analyze_probe_round(START as u64).unwrap().faults.remove(0);
    assert_eq!((fault.verdict, fault.evidence.last()), (Verdict::Suspect, Some(reason)));
}

fn assert_ambiguous(mut engine: Engine, alternative: ProbeAlternative) {
    assert_limited_by(&mut engine, &Evidence::Probe(ProbeEvidence::ProbeAmbiguity { alternative }));
}

fn set_source(engine: &mut Engine, nodes: &[usize], address: &str) {
    for node in nodes {
        engine.set_source_address(&format!("n{node}"), address.parse().unwrap());
    }
}

#[test]
fn moderate_loss_towards_a_busy_node_may_be_congestion() {
    let round = build_round(START, fail_inbound(4, Lossy(8)));
    let round = modify_results(round, |results| results.busy = true);
    assert_ambiguous(build_engine(&round), ProbeAlternative::Congestion);
}

#[test]
fn a_secondary_network_may_be_unused() {
    let round = modify_results(build_round(START, fail_inbound(4, Filtered)), |results| {
        results.paths.iter_mut().for_each(|path| path.network = "10.1.0.0/16".into());
    });
    assert_ambiguous(build_engine(&round), ProbeAlternative::UnusedNetwork);
}

#[test]
fn a_node_that_passes_with_one_peer_may_have_faulty_routes() {
    let round = build_round(START, |from, to| if to == 4 && from != 1 { Filtered } else { Clean });
    assert_ambiguous(build_engine(&round), ProbeAlternative::IndividualPaths);
}

#[test]
fn a_node_with_no_neighbour_in_the_round_may_have_a_faulty_uplink() {
    let mut engine =
        build_engine(&build_round_among(&[1, 2, 4, 5, 6], START, fail_inbound(4, Filtered)));
    engine.set_topology(&build_topology(3, TopologyUnit::Switch));
    assert_ambiguous(engine, ProbeAlternative::Uplink);
}

#[test]
fn the_two_sides_of_a_cut_are_indistinguishable() {
    let mut engine = build_engine(&build_round_among(&[1, 2, 3, 4], START, fail_first_leaf));
    engine.set_topology(&build_topology(2, TopologyUnit::Switch));
    assert_ambiguous(engine, ProbeAlternative::OtherSwitch);
}

#[test]
fn a_node_that_is_down_is_bad_only_with_a_lost_job() {
    assert_eq!(build_engine(&build_liveness_round(START, 12)).render_assessment().suspects, []);
    let mut engine = build_engine(&build_liveness_round(START, 0));
    assert_limited_by(&mut engine, &build_guard(Guard::Maintenance));
    let suspect = engine.render_assessment().suspects.remove(0);
    assert_eq!(suspect.cause, Cause::Down);
    assert!(suspect.details.contains(&build_guard(Guard::Maintenance)), "{suspect:?}");

    add_job(&mut engine, 1, "ana", "n[1-4]", START + 20, Outcome::NodeFailed);
    let suspect = engine.render_assessment().suspects.remove(0);
    assert!(
        suspect.name == "n4" && suspect.probability > 0.99 && suspect.jobs == ["1"],
        "{suspect:?}"
    );
    add_reports(&mut engine, &[build_report(4, START + 200)]);
    assert_eq!(engine.render_assessment().suspects, []);
}

#[test]
fn one_agent_can_accuse_only_its_own_node() {
    let round =
        build_round(START, |from, to| if (from, to) == (4, 1) { Disconnected } else { Clean });
    assert_limited_by(&mut build_engine(&round), &build_guard(Guard::SingleReporter));
    assert_eq!(
        assess_round(|from, _| if from == 1 { Disconnected } else { Clean }),
        ["n1 firewall"]
    );
}

#[test]
fn agents_with_one_source_address_are_one_reporter_unless_it_is_a_nat_gateway() {
    let mut engine = build_engine(&build_round(START, fail_inbound(4, Filtered)));
    set_source(&mut engine, &[1, 2, 3], "192.0.2.66");
    set_source(&mut engine, &[5, 6], "::ffff:192.0.2.66");
    let mut engine = restart_engine(&engine);
    assert_limited_by(&mut engine, &build_guard(Guard::SingleReporter));

    add_job(&mut engine, 1, "ana", "n[3-4]", START - 10, Outcome::Failed);
    let suspect = engine.render_assessment().suspects.remove(0);
    assert_eq!((suspect.name.as_str(), suspect.verdict), ("n4", Verdict::Suspect));
    assert!(suspect.details.contains(&build_guard(Guard::SingleReporter)), "{suspect:?}");

    engine.set_nat_gateways(vec!["192.0.2.64/30".parse().unwrap()]);
    assert_eq!(list_bad_suspects(&mut engine), ["n4 firewall"]);
    engine.set_nat_gateways(vec!["192.0.2.65/32".parse().unwrap()]);
    assert_eq!(list_bad_suspects(&mut engine), [""; 0]);
    set_source(&mut engine, &[6], "192.0.2.6");
    assert_eq!(list_bad_suspects(&mut engine), ["n4 firewall"]);
}

#[test]
fn one_source_address_makes_no_switch_or_pair_bad() {
    let rounds =
        [build_round(START, fail_first_leaf), build_round(START, fail_pair([2, 5], Disconnected))];
    for round in rounds {
        let mut engine = build_engine(&round);
        engine.set_topology(&build_topology(3, TopologyUnit::Switch));
        set_source(&mut engine, &MEMBERS, "127.0.0.1");
        assert_limited_by(&mut engine, &build_guard(Guard::SingleReporter));
    }
}
