//! Unanswered connects without probes: one node's firewall, or every node's.

use nodesleuth_proto::verdict::{Cause, FindingKind};

use super::fixture::{LossFixture, SERVER, select_loss};
use crate::rendered::RenderedEngine;
use crate::site::{End, NOBODY, bad, finding};

const JOBS_ON_N000: [[usize; 4]; 3] = [[0, 1, 3, 4], [0, 2, 5, 6], [0, 3, 5, 7]];

#[test]
fn a_firewall_on_every_node_is_a_finding_until_a_job_communicates() {
    let mut fixture =
        LossFixture { has_only_daemon_traffic: true, ..LossFixture::with_clean_history() };
    for nodes in JOBS_ON_N000.iter().cycle().take(15) {
        let start = fixture.now;
        for _ in 0..3 {
            fixture.send_reports(nodes, |_, receiver| select_loss(receiver == 0, 1.0));
            assert_eq!(fixture.list_bad(), NOBODY);
        }
        fixture.record_job(nodes, start, End::AtLaunch);
        fixture.send_reports(&[], |_, _| 0.0);
        assert_eq!(fixture.list_bad(), NOBODY);
    }
    let assessment = fixture.engine.render_assessment();
    let evidence = &finding(&assessment, FindingKind::Network).evidence[0];
    assert!(evidence.starts_with("Connects to n000 went unanswered in 15 jobs"), "{assessment:#?}");

    // A job that works without the first node shows that the firewall is only on that one.
    fixture.has_only_daemon_traffic = false;
    fixture.run_job(&[1, 2, 3, 4], End::Well, |_, _| 0.0);
    let assessment = fixture.engine.render_assessment();
    assert_eq!(bad(&assessment), ["n000"]);
    assert!(assessment.findings.iter().all(|finding| !finding.summary.contains("firewall")));
}

#[test]
fn a_firewall_on_one_node_is_named() {
    for has_only_daemon_traffic in [false, true] {
        let mut fixture =
            LossFixture { has_only_daemon_traffic, ..LossFixture::with_clean_history() };
        fixture.run_two_jobs_on_n003(End::AtLaunch, |_, receiver| select_loss(receiver == 3, 1.0));
        let assessment = fixture.engine.render_assessment();
        assert_eq!(bad(&assessment), ["n003"]);
        assert_eq!(assessment.suspects[0].cause, Cause::Firewall);
        assert_eq!(assessment.findings, []);
    }
}

#[test]
fn a_fault_of_all_nodes_that_stops_jobs_at_their_first_node_accuses_none() {
    for loss_rate in [1.0, 0.6] {
        let mut fixture =
            LossFixture { fails_at_launch: true, ..LossFixture::with_clean_history() };
        for nodes in [[0, 1, 3, 4], [0, 2, 5, 6], [1, 2, 3, 7], [0, 4, 5, 7]] {
            fixture.run_job(&nodes, End::AtLaunch, |_, receiver| {
                select_loss(receiver != SERVER, loss_rate)
            });
            assert_eq!(fixture.list_bad(), NOBODY);
        }
    }
}

#[test]
fn scattered_connect_failures_accuse_no_node_that_they_hit_twice() {
    let mut fixture = LossFixture::default();
    for nodes in [[0, 1], [2, 3], [4, 5], [6, 7], [3, 6], [1, 3], [3, 4], [5, 0]] {
        fixture.run_job(&nodes, End::AtLaunch, |sender, receiver| {
            select_loss([sender, receiver] == nodes, 1.0)
        });
    }
    assert_eq!(fixture.list_bad(), NOBODY);
}
