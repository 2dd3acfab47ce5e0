//! Whole assessments of job histories and of TCP counters.

use crate::rendered::RenderedEngine;
use fastrand::Rng;
use insta::assert_snapshot;
use nodesleuth_engine::Engine;

use crate::counters::cluster::{Cluster, MINUTE};
use crate::counters::network::{Fault, KINDS};
use crate::site::*;
use crate::snapshot::format_engine_output;

#[test]
fn faults_of_several_modes() {
    let jobs = SITE.run(|job, random| {
        (strike(job.uses(3) && job.start > 6 * DAY - 5 * HOUR, 0.97, End::AtLaunch, random))
            .or(strike(job.uses(20) && job.start > 4 * DAY, 0.97, End::Hung, random))
            .or(strike(job.is_parallel_on(21) && job.start > 3 * DAY, 0.5, End::Midway, random))
    });
    assert_snapshot!(format_engine_output(&mut engine(&jobs)));
}

/// Crosses the thresholds of `suspect` and `bad`, one job at a time, and then clears.
#[test]
fn verdicts_over_the_lifetime_of_a_fault() {
    let jobs = SITE.run(|job, random| {
        let is_active = (DAY..3 * DAY).contains(&job.start);
        strike(job.is_parallel_on(7) && is_active, 0.6, End::Midway, random)
    });
    let (mut engine, mut lines) = (Engine::default(), Vec::new());
    for job in &jobs {
        add(&mut engine, [job]);
        if job.uses(7) {
            for suspect in engine.render_assessment().suspects {
                let (name, verdict) = (&suspect.name, suspect.verdict);
                lines.push(format!("job {}: {name} {verdict} {}", job.id, suspect.probability));
            }
        }
    }
    assert_snapshot!(lines.join("\n"));
}

#[test]
fn one_user_on_a_shared_node() {
    let jobs =
        SHARED.run(|job, random| strike(job.uses(5) && job.user == 0, 0.95, End::Midway, random));
    assert_snapshot!(format_engine_output(&mut engine(&jobs)));
}

#[test]
fn faulty_switch() {
    let jobs = SITE.run(|job, random| {
        let below_count = job.nodes.iter().filter(|&node| node / PER_SWITCH == 1).count();
        let crosses_switch = (1..job.nodes.len()).contains(&below_count) && job.start > 5 * DAY;
        strike(crosses_switch, 0.6, End::Midway, random)
    });
    let mut engine = engine(&jobs);
    engine.set_topology(&SITE.topology());
    assert_snapshot!(format_engine_output(&mut engine));
}

#[test]
fn output_that_names_a_node() {
    let is_affected = |job: &Job| job.is_parallel_on(7) && job.start > 6 * DAY - 12 * HOUR;
    let jobs = SITE.run(|job, random| strike(is_affected(job), 0.7, End::Midway, random));
    let mut engine = engine(&jobs);
    for job in jobs.iter().filter(|job| is_affected(job) && job.ending != End::Well) {
        engine.add_note(job.accusing(7));
    }
    assert_snapshot!(format_engine_output(&mut engine));
}

#[test]
fn library_and_outage() {
    let get_library = |job: &Job| if job.id.is_multiple_of(2) { "Open MPI" } else { "Intel MPI" };
    let jobs = SITE.run(|job, random| {
        let is_affected = job.nodes.len() > 1 && get_library(job) == "Open MPI";
        (strike((2 * DAY..2 * DAY + HOUR).contains(&job.start), 0.95, End::AtLaunch, random))
            .or(strike(is_affected, 0.5, End::Midway, random))
    });
    let mut engine = engine(&jobs);
    jobs.iter().for_each(|job| engine.add_note(job.built_with(get_library(job))));
    assert_snapshot!(format_engine_output(&mut engine));
}

#[test]
fn job_size() {
    let site = Site { nodes: 256, users: 30, sizes: &[1, 2, 4, 8, 16, 32, 64], days: 5, ..SITE };
    let jobs = site.run(|job, random| strike(job.nodes.len() >= 32, 0.7, End::Midway, random));
    assert_snapshot!(format_engine_output(&mut engine(&jobs)));
}

#[test]
fn program_that_fails_on_half_the_nodes() {
    let jobs = SHARED
        .run(|job, random| strike(job.user == 0 && job.nodes[0] < 12, 1.0, End::AtLaunch, random));
    assert_snapshot!(format_engine_output(&mut engine(&jobs)));
}

#[test]
fn healthy_cluster() {
    assert_snapshot!(format_engine_output(&mut engine(&SITE.run(|_, _| None))));
}

#[test]
fn packet_loss_of_each_kind() {
    use crate::counters::network::PER_SWITCH;
    let (mut random, mut engine) = (Rng::with_seed(1), Engine::default());
    let create_fault =
        |(index, kind)| Fault::new(kind, index * PER_SWITCH + 3, 20 * MINUTE, &mut random);
    let faults = KINDS.into_iter().enumerate().map(create_fault).collect();
    let mut cluster = Cluster::new(12 * PER_SWITCH, faults, random, &mut engine);
    (0..90).for_each(|_| cluster.run_a_minute(&mut engine));
    assert_snapshot!(format_engine_output(&mut engine));
}
