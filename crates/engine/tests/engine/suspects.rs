//! Each way of failing is found, and put down to the right part.

use crate::rendered::RenderedEngine;
use nodesleuth_proto::verdict::{Cause, Kind, Verdict};

use crate::site::*;

#[test]
fn a_node_that_kills_some_parallel_jobs_is_bad_from_when_it_began() {
    let jobs = SITE.run(|job, random| {
        strike(job.is_parallel_on(7) && job.start > 3 * DAY, 0.5, End::Midway, random)
    });
    let assessment = engine(&jobs).render_assessment();
    assert_eq!(bad(&assessment), ["n007"]);
    let suspect = &assessment.suspects[0];
    assert!((suspect.since.as_second() - 3 * DAY).abs() < DAY / 2, "{suspect:#?}");
    assert!(!suspect.one_user);

    // The counts in the evidence are those that a person would get from the log.
    let since = |job: &&Job| job.is_parallel_on(7) && job.start >= suspect.since.as_second();
    let failed = jobs.iter().filter(since).filter(|job| job.ending != End::Well).count();
    let counts =
        format!("{failed} of {} multi-node jobs on n007", jobs.iter().filter(since).count());
    assert!(suspect.evidence[0].starts_with(&counts), "{counts}: {suspect:#?}");
    assert!(2 * suspect.jobs.len() > failed);
    for id in &suspect.jobs {
        let job = jobs.iter().find(|job| job.id.to_string() == *id).unwrap();
        assert!(job.uses(7) && job.ending != End::Well);
    }
}

#[test]
fn several_faults_of_different_kinds_do_not_hide_each_other() {
    let jobs = SITE.run(|job, random| {
        (strike(job.uses(3) && job.start > 6 * DAY - 5 * HOUR, 0.97, End::AtLaunch, random))
            .or(strike(job.uses(20) && job.start > 2 * DAY, 0.97, End::Hung, random))
            .or(strike(job.is_parallel_on(21), 0.5, End::Midway, random))
    });
    let assessment = engine(&jobs).render_assessment();
    assert_eq!(bad(&assessment), ["n003", "n020", "n021"]);
    let cause = |name| assessment.suspects.iter().find(|it| it.name == name).unwrap().cause;
    assert_eq!((cause("n003"), cause("n020")), (Cause::Launch, Cause::Hang));
}

#[test]
fn a_shared_node_that_fails_one_user_is_bad_but_marked_so() {
    let site = Site { days: 2, ..SHARED };
    let jobs =
        site.run(|job, random| strike(job.uses(5) && job.user == 0, 0.95, End::Midway, random));
    let assessment = engine(&jobs).render_assessment();
    assert_eq!(bad(&assessment), ["n005"]);
    assert!(assessment.suspects[0].one_user);
    assert!(assessment.suspects[0].evidence.iter().any(|line| line.contains("jobs of user0")));
}

#[test]
fn nodes_that_swallow_nearly_all_of_a_users_jobs_are_bad() {
    for holes in [&[2][..], &[2, 9], &[2, 9, 17], &[2, 9, 13, 17, 30]] {
        let site = Site { nodes: 40, users: 1, slots: 2, days: 1, ..SHARED };
        let mut jobs = site.run(|job, random| {
            let swallows = holes.contains(&job.nodes[0]) && job.start > DAY - 4 * HOUR;
            strike(swallows, 1.0, End::AtLaunch, random)
        });
        jobs.retain(|job| job.start > DAY - 6 * HOUR);
        let names: Vec<_> = holes.iter().copied().map(host).collect();
        assert_eq!(bad(&engine(&jobs).render_assessment()), names);
    }
}

#[test]
fn a_node_that_fails_one_library_is_bad_and_the_library_is_named() {
    let library = |job: &Job| if job.id.is_multiple_of(3) { "MVAPICH2" } else { "Open MPI" };
    let jobs = SITE.run(|job, random| {
        strike(job.is_parallel_on(11) && library(job) == "MVAPICH2", 0.95, End::Midway, random)
    });
    let mut engine = engine(&jobs);
    jobs.iter().for_each(|job| engine.add_note(job.built_with(library(job))));
    let assessment = engine.render_assessment();
    assert_eq!(bad(&assessment), ["n011"]);
    assert!(assessment.suspects[0].evidence[0].contains("MVAPICH2 jobs on n011"));
}

#[test]
fn a_switch_is_named_and_not_its_nodes() {
    let jobs = SITE.run(|job, random| {
        let below = job.nodes.iter().filter(|&&node| node / PER_SWITCH == 2).count();
        strike(below > 0 && below < job.nodes.len(), 0.5, End::Midway, random)
    });
    let mut engine = engine(&jobs);
    engine.set_topology(&SITE.topology());
    let assessment = engine.render_assessment();
    assert_eq!(bad(&assessment), ["leaf2"]);
    assert_eq!(assessment.suspects[0].nodes.len(), PER_SWITCH);
}

#[test]
fn two_bad_nodes_do_not_convict_their_switch() {
    let jobs = SITE.run(|job, random| {
        strike(job.is_parallel_on(16) || job.is_parallel_on(19), 0.6, End::Midway, random)
    });
    let mut engine = engine(&jobs);
    engine.set_topology(&SITE.topology());
    assert_eq!(bad(&engine.render_assessment()), ["n016", "n019"]);
}

#[test]
fn a_pair_that_cannot_talk_is_named_as_a_pair() {
    let site = Site { nodes: 16, days: 30, ..SITE };
    let jobs =
        site.run(|job, random| strike(job.uses(4) && job.uses(9), 0.95, End::Midway, random));
    let assessment = engine(&jobs).render_assessment();
    assert_eq!(bad(&assessment), ["n004~n009"]);
    assert_eq!(assessment.suspects[0].kind, Kind::Pair);
}

#[test]
fn nodes_that_always_run_together_are_a_group() {
    let site = Site { nodes: 24, ..SITE };
    let mut jobs = site.run(|job, random| strike(job.uses(3), 0.7, End::Midway, random));
    for job in &mut jobs {
        job.nodes = job.nodes.iter().flat_map(|node| [2 * node, 2 * node + 1]).collect();
    }
    let suspects = engine(&jobs).render_assessment().suspects;
    assert_eq!(suspects[0].kind, Kind::Group);
    assert_eq!(suspects[0].nodes, ["n006", "n007"]);
    assert!(suspects[1..].iter().all(|suspect| suspect.verdict != Verdict::Bad));
}

#[test]
fn output_names_a_node_after_a_few_lost_jobs() {
    let mut lost = Vec::new();
    let jobs = SITE.run(|job, random| {
        let is_due = job.is_parallel_on(7) && job.start > 6 * DAY - 8 * HOUR && lost.len() < 4;
        strike(is_due, 0.8, End::Midway, random).inspect(|_| lost.push(job.accusing(7)))
    });
    let last = jobs.iter().rposition(|job| lost.iter().any(|note| note.job == job.id.to_string()));
    let mut engine = engine(&jobs[..=last.unwrap()]);
    assert_eq!(bad(&engine.render_assessment()), NOBODY);
    lost.into_iter().for_each(|note| engine.add_note(note));
    assert_eq!(bad(&engine.render_assessment()), ["n007"]);
}

fn faulty_for_three_days() -> Vec<Job> {
    SITE.run(|job, random| {
        strike(job.is_parallel_on(7) && job.start < 3 * DAY, 0.7, End::Midway, random)
    })
}

#[test]
fn a_recovered_node_clears() {
    let jobs = faulty_for_three_days();
    let (earlier, later) = jobs.split_at(jobs.partition_point(|job| job.end < 3 * DAY));
    let mut engine = engine(earlier);
    assert_eq!(bad(&engine.render_assessment()), ["n007"]);
    add(&mut engine, later);
    assert_eq!(engine.render_assessment().suspects, []);
}

#[test]
fn a_drained_node_stays_bad_until_it_is_called_repaired() {
    let mut jobs = faulty_for_three_days();
    jobs.retain(|job| !(job.uses(7) && job.start >= 3 * DAY));
    let mut engine = engine(&jobs);
    let assessment = engine.render_assessment();
    assert_eq!(bad(&assessment), ["n007"]);
    assert!(
        assessment.suspects[0].evidence.iter().any(|line| line.contains("has run no job since"))
    );
    engine.mark_repaired("N007", 6 * DAY);
    assert_eq!(
        engine.render_assessment().suspects,
        [],
        "nor do its failures fall on its neighbours"
    );
}

#[test]
fn a_repair_that_did_not_help_is_found_out() {
    let jobs = SITE.run(|job, random| strike(job.is_parallel_on(7), 0.7, End::Midway, random));
    let mut engine = engine(&jobs);
    engine.mark_repaired("n007", 3 * DAY);
    let assessment = engine.render_assessment();
    assert_eq!(bad(&assessment), ["n007"]);
    assert!(assessment.suspects[0].since.as_second() >= 3 * DAY);
}
