//! Findings: each claim and number, and the evidence that each needs.

use crate::rendered::RenderedEngine;
use nodesleuth_proto::job::{JobRecord, Outcome};
use nodesleuth_proto::text::grouped;
use nodesleuth_proto::verdict::{Assessment, Finding, FindingKind};

use crate::site::*;

const WIDE: Site =
    Site { nodes: 256, users: 30, sizes: &[1, 2, 4, 8, 16, 32, 64], days: 5, ..SITE };

#[test]
fn size_threshold_is_reported() {
    let jobs = WIDE.run(|job, random| strike(job.nodes.len() >= 32, 0.7, End::Midway, random));
    let assessment = engine(&jobs).render_assessment();
    // Every user's large jobs fail, so one user's streak of them is no finding.
    assert_eq!(list_findings(&assessment, FindingKind::Program), [] as [&Finding; 0]);
    assert_eq!(bad(&assessment), NOBODY);
    assert_eq!(
        finding(&assessment, FindingKind::JobSize).summary,
        "From 32 nodes on, jobs fail more than their number of nodes explains."
    );
}

#[test]
fn per_node_risk_is_not_reported_as_a_threshold() {
    let jobs = WIDE.run(|job, random| {
        strike(true, 1.0 - 0.99_f64.powi(job.nodes.len() as i32), End::Midway, random)
    });
    let assessment = engine(&jobs).render_assessment();
    assert_eq!(bad(&assessment), NOBODY);
    assert!(finding(&assessment, FindingKind::JobSize).summary.contains("could explain"));
}

#[test]
fn size_effect_from_faulty_nodes_is_attributed_to_them() {
    let jobs = WIDE.run(|job, random| {
        strike(job.is_parallel_on(7) || job.is_parallel_on(99), 0.9, End::Midway, random)
    });
    let assessment = engine(&jobs).render_assessment();
    assert_eq!(bad(&assessment), ["n007", "n099"]);
    assert!(finding(&assessment, FindingKind::JobSize).summary.contains("mainly because"));
}

#[test]
fn library_effect_is_reported() {
    let library = |job: &Job| if job.id.is_multiple_of(2) { "Open MPI" } else { "Intel MPI" };
    let jobs = SITE.run(|job, random| {
        strike(job.nodes.len() > 1 && library(job) == "Open MPI", 0.5, End::Midway, random)
    });
    let mut engine = engine(&jobs);
    jobs.iter().for_each(|job| engine.add_note(job.built_with(library(job))));
    let assessment = engine.render_assessment();
    assert_eq!(bad(&assessment), NOBODY);
    assert_eq!(
        finding(&assessment, FindingKind::Library).summary,
        "Failures follow Open MPI, not a node."
    );
}

/// Successful single-node jobs of users 0 to 9, one an hour on each of 40 nodes for two days.
fn build_background() -> Vec<Job> {
    let build_job = |id: usize| {
        let start = (id / 40) as i64 * HOUR + (id % 40) as i64;
        let nodes = vec![id % 40];
        Job { id, user: id / 7 % 10, nodes, start, end: start + HOUR / 2, ending: End::Well }
    };
    (0..48 * 40).map(build_job).collect()
}

/// Appends one job of `user` for each node list, at intervals of 10 minutes from `start_hour`.
fn add_series(
    jobs: &mut Vec<Job>,
    user: usize,
    start_hour: i64,
    ending: End,
    node_lists: impl IntoIterator<Item = Vec<usize>>,
) {
    for (index, nodes) in (0..).zip(node_lists) {
        let start = start_hour * HOUR + 600 * index;
        let end = start + if ending == End::AtLaunch { 10 } else { 500 };
        jobs.push(Job { id: jobs.len(), user, nodes, start, end, ending });
    }
}

/// `job_count` lists of `size` consecutive nodes, which cycle through the first `node_count`.
fn build_node_lists(job_count: usize, size: usize, node_count: usize) -> Vec<Vec<usize>> {
    let build_list = |index| (0..size).map(|offset| (index * size + offset) % node_count).collect();
    (0..job_count).map(build_list).collect()
}

fn assess_records(records: impl Iterator<Item = JobRecord<'static>>) -> Assessment {
    let mut engine = engine(&[]);
    for record in records {
        engine.add_job(&record).unwrap();
    }
    engine.render_assessment()
}

fn list_findings(assessment: &Assessment, kind: FindingKind) -> Vec<&Finding> {
    assessment.findings.iter().filter(|finding| finding.kind == kind).collect()
}

#[track_caller]
fn assert_evidence_contains(finding: &Finding, expected: &str) {
    assert!(finding.evidence.iter().any(|line| line.contains(expected)), "{finding:#?}");
}

#[test]
fn program_finding_counts_the_successes_and_timeouts_in_its_period() {
    let mut jobs = build_background();
    add_series(&mut jobs, 99, 10, End::AtLaunch, build_node_lists(40, 1, 20));
    add_series(&mut jobs, 99, 13, End::Well, [vec![30]]);
    add_series(&mut jobs, 99, 14, End::Hung, [vec![31]]);
    let assessment = engine(&jobs).render_assessment();
    let program = finding(&assessment, FindingKind::Program);
    assert_eq!(program.summary, "40 jobs of user99 failed, on 20 nodes in all.");
    assert_evidence_contains(program, "40 of 41 (98%) failed, 40 of them within 120 s");
    assert_evidence_contains(program, "Not counted: 1 job ");
}

#[test]
fn program_finding_on_three_nodes_says_so_and_gives_other_users_results() {
    let mut jobs = build_background();
    add_series(&mut jobs, 99, 10, End::AtLaunch, build_node_lists(30, 1, 3));
    let assessment = engine(&jobs).render_assessment();
    let program = finding(&assessment, FindingKind::Program);
    assert_eq!(program.summary, "30 jobs of user99 failed, on 3 nodes in all.");
    assert_evidence_contains(program, "other users' jobs on these nodes then, 0 of 15 ");
}

#[test]
fn failures_on_three_nodes_that_no_other_user_ran_on_are_no_program_finding() {
    let mut jobs = build_background();
    add_series(&mut jobs, 99, 10, End::AtLaunch, (0..30).map(|index| vec![50 + index % 3]));
    let assessment = engine(&jobs).render_assessment();
    assert_eq!(list_findings(&assessment, FindingKind::Program), [] as [&Finding; 0]);
}

#[test]
fn jobs_that_succeed_or_still_run_on_other_nodes_refute_a_program_finding() {
    let mut jobs = build_background();
    add_series(&mut jobs, 99, 40, End::AtLaunch, build_node_lists(30, 1, 3));
    let first_control_id = jobs.len();
    add_series(&mut jobs, 99, 40, End::Well, (0..30).map(|index| vec![10 + index]));
    for outcome in [Outcome::Completed, Outcome::Running] {
        let assessment = assess_records(jobs.iter().map(|job| match job.id {
            id if id < first_control_id => job.record(),
            _ => JobRecord { outcome, end: 48 * HOUR, ..job.record() },
        }));
        let is_program_streak =
            |finding: &Finding| finding.summary.contains("jobs of user99 failed");
        assert!(!assessment.findings.iter().any(is_program_streak), "{assessment:#?}");
    }
}

#[test]
fn program_finding_says_that_the_smaller_jobs_succeeded() {
    let mut jobs = build_background();
    add_series(&mut jobs, 99, 10, End::AtLaunch, build_node_lists(20, 8, 40));
    add_series(&mut jobs, 99, 10, End::Well, build_node_lists(15, 2, 40));
    let assessment = engine(&jobs).render_assessment();
    let program = finding(&assessment, FindingKind::Program);
    assert_eq!(
        program.summary,
        "20 jobs of user99 with 8 nodes or more failed, on 40 nodes in all."
    );
    assert_evidence_contains(program, "Of the smaller jobs, 0 of 15 ");
}

#[test]
fn random_streaks_of_a_user_who_often_fails_are_no_program_finding() {
    let jobs = SITE.run(|job, random| strike(job.user == 0, 0.65, End::Midway, random));
    let assessment = engine(&jobs).render_assessment();
    assert_eq!(list_findings(&assessment, FindingKind::Program), [] as [&Finding; 0]);
}

#[test]
fn node_set_finding_gives_the_rates_on_the_nodes_and_elsewhere() {
    let site = Site { days: 2, ..SHARED };
    let jobs = site.run(|job, _| (job.user == 0 && job.nodes[0] < 10).then_some(End::Midway));
    let assessment = engine(&jobs).render_assessment();
    let [node_set] = list_findings(&assessment, FindingKind::Program)[..] else {
        panic!("expected one program finding in {assessment:#?}")
    };
    assert!(node_set.summary.ends_with("and mostly succeed on others."), "{node_set:#?}");
    assert_evidence_contains(node_set, "%) elsewhere.");
    assert_evidence_contains(node_set, "Of other users' jobs on them, ");
}

#[test]
fn size_finding_needs_ten_failures() {
    for (job_count, expected_count) in [(3, 0), (12, 1)] {
        let mut jobs = build_background();
        for (index, nodes) in build_node_lists(job_count, 8, 40).into_iter().enumerate() {
            add_series(&mut jobs, index % 10, 3 * index as i64, End::Midway, [nodes]);
        }
        let assessment = engine(&jobs).render_assessment();
        let findings = list_findings(&assessment, FindingKind::JobSize);
        assert_eq!(findings.len(), expected_count, "{assessment:#?}");
        for finding in findings {
            assert_evidence_contains(finding, "8 nodes or more, 12 of 12 (100%) failed");
            assert_evidence_contains(finding, "those of 10 users");
        }
    }
}

#[test]
fn size_finding_from_one_user_needs_that_users_small_jobs() {
    for (user, expected_count) in [(99, 0), (0, 1)] {
        let mut jobs = build_background();
        add_series(&mut jobs, user, 10, End::Midway, build_node_lists(30, 8, 40));
        let assessment = engine(&jobs).render_assessment();
        assert_eq!(list_findings(&assessment, FindingKind::JobSize).len(), expected_count);
    }
}

#[test]
fn library_that_only_one_failing_user_has_is_no_finding() {
    let jobs = SITE.run(|job, random| strike(job.user == 0, 0.95, End::Midway, random));
    let mut engine = engine(&jobs);
    for job in &jobs {
        engine.add_note(job.built_with(if job.user == 0 { "Open MPI" } else { "Intel MPI" }));
    }
    let assessment = engine.render_assessment();
    assert_eq!(list_findings(&assessment, FindingKind::Library), [] as [&Finding; 0]);
}

#[test]
fn outage_finding_counts_its_nodes_and_the_jobs_that_ended_in_it() {
    let mut jobs = build_background();
    for job in jobs.iter_mut().filter(|job| job.start / HOUR == 20 && job.nodes[0] != 7) {
        job.ending = End::Midway;
    }
    let assessment = engine(&jobs).render_assessment();
    let outage = finding(&assessment, FindingKind::Outage);
    assert!(outage.summary.starts_with("Jobs failed on 39 of 40 nodes from "), "{outage:#?}");
    assert_evidence_contains(outage, "39 of 40 (98%) failed");
}

#[test]
fn history_without_users_says_so_with_or_without_a_suspect() {
    for faulty_node in [None, Some(7)] {
        let jobs =
            SITE.run(|job, _| faulty_node.filter(|&node| job.uses(node)).map(|_| End::AtLaunch));
        let expected =
            format!("names no user for {0} of the latest {0} jobs", grouped(jobs.len() as u64));
        let has_statement =
            |assessment: Assessment| assessment.advice.iter().any(|line| line.contains(&expected));
        let records = jobs.iter().map(|job| JobRecord { user: "".into(), ..job.record() });
        assert!(has_statement(assess_records(records)));
        assert!(!has_statement(engine(&jobs).render_assessment()));
    }
}
