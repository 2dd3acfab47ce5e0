//! Loss on one node for 20 seconds in every 80.

use nodesleuth_engine::Engine;
use nodesleuth_proto::Time;

use super::fixture::{ALL_NODES, LossFixture, REPORT_SECONDS, select_loss};
use crate::rendered::RenderedEngine;
use crate::site::{End, NOBODY};

const NODES: [usize; 5] = [1, 3, 4, 5, 6];

fn get_loss(sender: usize, receiver: usize) -> f64 {
    select_loss(sender == 3 || receiver == 3, 0.2)
}

/// Each period has six clean reports and two lossy ones.
fn run_episodes(episode_count: usize, get_loss: impl Fn(usize, usize) -> f64) -> LossFixture {
    let mut fixture = LossFixture::default();
    for _ in 0..episode_count {
        (0..6).for_each(|_| fixture.send_reports(&NODES, |_, _| 0.0));
        (0..2).for_each(|_| fixture.send_reports(&NODES, &get_loss));
    }
    fixture
}

/// The clean traffic after which no suspect remains.
fn measure_clearing_seconds(fixture: &mut LossFixture) -> Time {
    let report_count = (1..1000).find(|_| {
        fixture.send_reports(&NODES, |_, _| 0.0);
        fixture.engine.assess().suspects.is_empty()
    });
    REPORT_SECONDS * report_count.expect("the fault clears")
}

#[test]
fn the_verdict_holds_from_the_second_episode_in_long_and_short_jobs() {
    let node_lists = [&NODES[..], &[0, 2, 3, 7], &[1, 2, 3, 6], &ALL_NODES];
    for (reports_per_job, loss_rate) in [(usize::MAX, 0.2), (usize::MAX, 0.03), (3, 0.2), (5, 0.03)]
    {
        let (mut fixture, mut start) = (LossFixture::default(), 0);
        for index in 0..120 {
            let nodes = node_lists[fixture.job_count % node_lists.len()];
            fixture.send_reports(nodes, |sender, receiver| {
                select_loss(index % 8 >= 6 && (sender == 3 || receiver == 3), loss_rate)
            });
            if (index + 1) % reports_per_job == 0 {
                fixture.record_job(nodes, start, End::Well);
                start = fixture.now;
            }
            if index >= 15 {
                assert_eq!(fixture.list_bad(), ["n003"], "{reports_per_job} {loss_rate} {index}");
            }
        }
    }
}

#[test]
fn each_recurrence_doubles_the_time_to_clear() {
    let seconds =
        [1, 2, 3, 4].map(|count| measure_clearing_seconds(&mut run_episodes(count, get_loss)));
    assert_eq!(seconds, [10, 300, 600, 1200]);
}

#[test]
fn the_evidence_counts_the_episodes_also_after_a_checkpoint() {
    let mut fixture = run_episodes(4, get_loss);
    fixture.send_reports(&NODES, |_, _| 0.0);
    let assessment = fixture.engine.render_assessment();
    assert_eq!(
        assessment.suspects[0].evidence[2],
        "The loss is intermittent: 4 episodes with clean traffic between them, the last at Thu \
         1970-01-01 00:05 UTC. It clears after 20 minutes of clean traffic, or a repair."
    );
    let checkpoint = rmp_serde::to_vec_named(&fixture.engine.get_checkpoint()).unwrap();
    let mut restored = Engine::from_checkpoint(rmp_serde::from_slice(&checkpoint).unwrap());
    assert_eq!(restored.render_assessment(), assessment);
}

#[test]
fn idle_time_does_not_clear_the_fault_and_a_repair_resets_it() {
    let mut fixture = run_episodes(3, get_loss);
    (0..200).for_each(|_| fixture.send_reports(&[0, 1, 2], |_, _| 0.0));
    fixture.send_reports(&NODES, |_, _| 0.0);
    assert_eq!(fixture.list_bad(), ["n003"]);

    fixture.engine.mark_repaired("n003", fixture.now);
    assert_eq!(fixture.engine.assess().suspects, []);
    (0..6).for_each(|_| fixture.send_reports(&NODES, |_, _| 0.0));
    (0..2).for_each(|_| fixture.send_reports(&NODES, get_loss));
    assert_eq!(measure_clearing_seconds(&mut fixture), 10);
}

#[test]
fn heavy_loss_in_one_direction_adds_up() {
    for is_inbound in [true, false] {
        let mut fixture = run_episodes(2, |sender, receiver| {
            select_loss(if is_inbound { receiver } else { sender } == 3, 0.2)
        });
        (0..6).for_each(|_| fixture.send_reports(&NODES, |_, _| 0.0));
        assert_eq!(fixture.list_bad(), ["n003"], "is_inbound: {is_inbound}");
    }
}

#[test]
fn periodic_incast_congestion_and_one_reporter_accuse_no_node() {
    let scenarios: [fn(usize, usize) -> f64; 3] = [
        |_, receiver| select_loss(receiver == 1, 0.07),
        |_, _| 0.2,
        |sender, receiver| select_loss((sender, receiver) == (1, 3), 0.2),
    ];
    for get_loss in scenarios {
        let mut fixture = run_episodes(8, get_loss);
        assert_eq!(fixture.list_bad(), NOBODY);
        assert_eq!(measure_clearing_seconds(&mut fixture), 10);
    }
}
