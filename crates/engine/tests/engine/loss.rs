//! Retransmits by peer locate a loss, and accuse only the faulty component.

mod firewall;
mod fixture;
#[path = "../../examples/incident/scenario.rs"]
mod incident;
mod interfaces;
mod intermittent;

use nodesleuth_engine::AssessmentScope;
use nodesleuth_proto::evidence::guard::Guard;
use nodesleuth_proto::report::{Event, EventKind, Report};
use nodesleuth_proto::verdict::{Assessment, Cause, FindingKind};

use self::fixture::{LossFixture, SERVER, select_loss};
use self::incident::{Incident, IncidentCluster, ROUND_COUNT};
use crate::counters::network::KINDS;
use crate::counters::trial::run_trial;
use crate::rendered::RenderedEngine;
use crate::site::{End, NOBODY, bad, finding, host};

#[test]
fn inbound_loss_is_distinguished_from_outbound_loss() {
    for (is_inbound, expected) in [(true, "Packets towards n003"), (false, "Packets from n003")] {
        let mut fixture = LossFixture::with_clean_history();
        fixture.run_two_jobs_on_n003(End::Well, |sender, receiver| {
            select_loss(if is_inbound { receiver } else { sender } == 3, 0.05)
        });
        let assessment = fixture.engine.render_assessment();
        assert_eq!(bad(&assessment), ["n003"]);
        assert_eq!(assessment.suspects.len(), 1);
        assert_eq!(assessment.suspects[0].cause, Cause::Loss);
        assert!(assessment.suspects[0].evidence[0].starts_with(expected), "{assessment:#?}");
    }
}

#[test]
fn a_disconnected_pair_is_named_with_its_lost_jobs() {
    let mut fixture = LossFixture::with_clean_history();
    fixture.run_two_jobs_on_n003(End::Hung, |sender, receiver| {
        select_loss(matches!((sender, receiver), (3, 5) | (5, 3)), 1.0)
    });
    let assessment = fixture.engine.render_assessment();
    assert_eq!(bad(&assessment), ["n003~n005"]);
    assert_eq!(assessment.suspects[0].jobs, ["3", "4"]);
}

#[test]
fn stalls_at_one_node_during_heavy_loss_on_all_paths_accuse_none() {
    let mut fixture = LossFixture::with_clean_history();
    for nodes in [[0, 1, 3, 4], [0, 2, 5, 6], [0, 2, 3, 7], [0, 4, 5, 7]] {
        fixture.fails_at_launch = nodes[3] != 6;
        fixture.run_job(&nodes, End::AtLaunch, |_, receiver| if receiver == 0 { 1.0 } else { 0.3 });
        assert_eq!(fixture.list_bad(), NOBODY);
    }
}

#[test]
fn loss_on_all_paths_or_at_a_server_is_a_finding() {
    for (is_server_only, kind) in [(false, FindingKind::Network), (true, FindingKind::Server)] {
        let mut fixture = LossFixture::with_clean_history();
        for _ in 0..4 {
            fixture.run_two_jobs_on_n003(End::Midway, |sender, receiver| {
                let loss_rate = 0.02 + 0.01 * ((sender + 2 * receiver) % 4) as f64;
                select_loss(!is_server_only || receiver == SERVER, loss_rate)
            });
        }
        let assessment = fixture.engine.render_assessment();
        assert_eq!(bad(&assessment), NOBODY);
        finding(&assessment, kind);
    }
}

#[test]
fn incast_at_the_first_node_of_each_job_accuses_none() {
    let mut fixture = LossFixture::default();
    for nodes in [[2, 4, 5, 6], [0, 1, 2, 3], [0, 4, 5, 6], [0, 2, 5, 7], [0, 1, 6, 7]] {
        fixture.run_job(&nodes, End::Well, |_, receiver| select_loss(receiver == nodes[0], 0.04));
        assert_eq!(fixture.engine.render_assessment().suspects, []);
    }
}

#[test]
fn one_reporter_makes_no_other_node_bad() {
    let mut fixture = LossFixture::with_clean_history();
    for _ in 0..5 {
        fixture.run_job(&[1, 3], End::Well, |sender, receiver| {
            select_loss((sender, receiver) == (1, 3), 1.0)
        });
    }
    assert!(!fixture.list_bad().contains(&host(3)));
}

#[test]
fn a_node_that_stopped_reporting_is_listed_with_the_maintenance_guard() {
    let mut fixture = LossFixture::with_clean_history();
    let other_nodes = [0, 1, 2, 4, 5, 6, 7];
    (0..20).for_each(|_| fixture.run_job(&other_nodes, End::Well, |_, _| 0.0));
    fixture.down_node = Some(3);
    for nodes in [[1, 3, 5, 6], [0, 2, 3, 7]] {
        fixture.run_job(&nodes, End::Hung, |_, receiver| select_loss(receiver == 3, 1.0));
        fixture.run_job(&other_nodes, End::Well, |_, _| 0.0);
    }
    assert!(fixture.list_guards("n003").contains(&Guard::Maintenance));
}

#[test]
fn loss_persists_while_the_node_is_idle_and_clears_with_clean_traffic_or_a_repair() {
    for is_repaired in [false, true] {
        let mut fixture = LossFixture::with_clean_history();
        fixture.run_two_jobs_on_n003(End::Well, |sender, _| select_loss(sender == 3, 0.05));
        (0..100).for_each(|_| fixture.run_job(&[0, 1, 5, 6], End::Well, |_, _| 0.0));
        assert_eq!(fixture.list_bad(), ["n003"]);
        if is_repaired {
            fixture.engine.mark_repaired("n003", fixture.now);
        } else {
            fixture.run_job(&[2, 3, 4, 7], End::Well, |_, _| 0.0);
        }
        assert_eq!(fixture.engine.render_assessment().suspects, []);
    }
}

#[test]
fn the_order_of_reports_changes_nothing() {
    let [ascending, descending] = [false, true].map(|is_reversed| {
        let mut fixture = LossFixture { is_reversed, ..LossFixture::default() };
        fixture.run_two_jobs_on_n003(End::Hung, |sender, receiver| {
            select_loss(sender == 3 || receiver == 3, 0.1)
        });
        fixture.engine.render_assessment()
    });
    assert_eq!(bad(&ascending), ["n003"]);
    assert_eq!(ascending, descending);
}

#[test]
fn faults_are_found_in_a_noisy_cluster() {
    let score = run_trial(160, 60, &KINDS[1..3], 1);
    assert_eq!((score.true_positives.len(), score.false_positives.len()), (2, 0), "{score:?}");
    assert!(score.faults.iter().any(|(_, is_timely)| *is_timely), "{score:?}");
}

fn run_incident(incident: Incident) -> (IncidentCluster, Assessment) {
    let mut cluster = IncidentCluster::new(640, incident);
    (0..ROUND_COUNT).for_each(|round| cluster.run_round(round));
    let assessment = cluster.engine.render_assessment();
    (cluster, assessment)
}

#[test]
fn fabric_wide_loss_is_a_finding_without_suspects() {
    let (_, assessment) = run_incident(Incident::Fabric);
    assert_eq!(assessment.suspects, []);
    finding(&assessment, FindingKind::Network);
}

#[test]
fn many_faulty_senders_are_all_named() {
    let (cluster, assessment) = run_incident(Incident::Senders);
    assert_eq!(cluster.count_matches(&bad(&assessment)), (cluster.count_faulty_nodes(), 0));
}

#[test]
fn a_partial_assessment_keeps_the_last_result_on_loss_and_names_other_faults() {
    let mut fixture = LossFixture::with_clean_history();
    fixture.run_two_jobs_on_n003(End::Well, |sender, _| select_loss(sender == 3, 0.2));
    assert_eq!(fixture.list_bad(), [host(3)]);
    for nodes in [[0, 1, 2, 4], [1, 4, 6, 7]] {
        fixture.run_job(&nodes, End::Well, |sender, _| select_loss(sender == 4, 0.2));
    }
    let event =
        Event { kind: EventKind::Fatal, subject: "mlx5_0".into(), count: 1, ..Event::default() };
    let (engine, now) = (&mut fixture.engine, fixture.now);
    engine.add_report(&Report {
        node: host(6),
        sequence: 99,
        from: now,
        to: now,
        events: vec![event],
        ..Report::default()
    });
    for (scope, expected) in [
        (AssessmentScope::ExceptPacketLoss, vec![host(3), host(6)]),
        (AssessmentScope::Full, vec![host(3), host(4), host(6)]),
    ] {
        let mut pending = engine.begin_assessment(scope);
        let suspects = engine.compute_analysis(&mut pending).suspects;
        engine.end_assessment(pending);
        let mut names: Vec<_> = suspects.into_iter().map(|suspect| suspect.name).collect();
        names.sort();
        assert_eq!(names, expected);
    }
}
