//! What misleads a count of failures accuses no one.

use crate::rendered::RenderedEngine;
use nodesleuth_proto::verdict::FindingKind;

use crate::site::*;

#[test]
fn a_healthy_site_gets_advice_on_missing_data() {
    for seed in 1..=5 {
        let assessment = engine(&Site { seed, ..SITE }.run(|_, _| None)).render_assessment();
        assert_eq!(bad(&assessment), NOBODY);
        assert_eq!(assessment.findings, []);
        assert!(assessment.advice.iter().any(|line| line.contains("--logs")));
    }
}

#[test]
fn a_broken_program_that_lands_on_the_same_free_slots_accuses_none_of_them() {
    let mut jobs = SHARED.run(|_, _| None);
    for index in 0..600 {
        let start = DAY - 2 * HOUR + 10 * index as i64;
        let (id, nodes) = (100_000 + index, vec![index % 3]);
        jobs.push(Job { id, user: 99, nodes, start, end: start + 5, ending: End::AtLaunch });
    }
    let assessment = engine(&jobs).render_assessment();
    assert_eq!(assessment.suspects, []);
    assert!(finding(&assessment, FindingKind::Program).summary.starts_with("600 jobs of user99"));
}

#[test]
fn a_program_that_is_fixed_and_then_runs_elsewhere_accuses_no_one() {
    let mut jobs = SHARED.run(|_, _| None);
    for index in 0..120 {
        let start = DAY - 4 * HOUR + 20 * index as i64;
        let (node, ending, took) = if index < 90 {
            (index % 3, End::AtLaunch, 5)
        } else {
            (3 + index % 20, End::Well, HOUR)
        };
        jobs.push(Job {
            id: 100_000 + index,
            user: 99,
            nodes: vec![node],
            start,
            end: start + took,
            ending,
        });
    }
    assert_eq!(bad(&engine(&jobs).render_assessment()), NOBODY);
}

#[test]
fn an_outage_is_a_finding() {
    let during = |job: &Job| (6 * DAY - 2 * HOUR..6 * DAY - HOUR).contains(&job.start);
    let jobs = SITE.run(|job, random| strike(during(job), 0.9, End::AtLaunch, random));
    let assessment = engine(&jobs).render_assessment();
    assert_eq!(bad(&assessment), NOBODY);
    assert!(finding(&assessment, FindingKind::Outage).evidence[0].contains("against no node"));
}

#[test]
fn the_first_jobs_to_end_after_a_common_start_are_no_outage() {
    let job = |id: usize| {
        let (ending, end) =
            if id.is_multiple_of(4) { (End::Midway, 900) } else { (End::Well, HOUR) };
        Job { id, user: id % 21, nodes: vec![id], start: 0, end, ending }
    };
    let jobs: Vec<_> = (0..100).map(job).collect();
    assert_eq!(engine(&jobs).render_assessment().findings, []);
}

#[test]
fn one_users_output_alone_makes_no_node_bad() {
    let jobs = SITE.run(|job, random| strike(job.user == 0, 0.8, End::Midway, random));
    let mut engine = engine(&jobs);
    let framing = jobs.iter().filter(|job| job.user == 0 && job.ending != End::Well && job.uses(7));
    assert!(framing.clone().count() >= 5);
    framing.for_each(|job| engine.add_note(job.accusing(7)));
    assert_eq!(bad(&engine.render_assessment()), NOBODY);
}

#[test]
fn a_program_that_needs_what_half_the_nodes_lack_is_a_finding() {
    let site = Site { days: 2, ..SHARED };
    let jobs = site.run(|job, _| (job.user == 0 && job.nodes[0] < 10).then_some(End::Midway));
    let assessment = engine(&jobs).render_assessment();
    assert_eq!(bad(&assessment), NOBODY);
    assert!(finding(&assessment, FindingKind::Program).summary.contains("user0 fail on"));
}

#[test]
fn a_job_whose_other_hosts_are_unknown_counts_against_no_node() {
    let jobs = SITE.run(|job, _| job.uses(7).then_some(End::Midway));
    let mut engine = engine(&[]);
    for job in &jobs {
        let mut record = job.record();
        record.nodes_incomplete = job.uses(7);
        engine.add_job(&record).unwrap();
    }
    assert_eq!(engine.render_assessment().suspects, []);
}
