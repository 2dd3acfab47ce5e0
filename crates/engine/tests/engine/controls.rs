//! A verdict of `bad` that rests on outcomes needs a contrast with matched controls.

use nodesleuth_engine::Engine;
use nodesleuth_proto::Time;
use nodesleuth_proto::evidence::Evidence;
use nodesleuth_proto::evidence::guard::{Guard, GuardEvidence};
use nodesleuth_proto::evidence::outcomes::{ControlGroup, OutcomeEvidence};
use nodesleuth_proto::job::{JobRecord, Outcome};
use nodesleuth_proto::note::{Diagnosis, FailureClass, JobNote};
use nodesleuth_proto::verdict::{Suspect, Tally, Verdict};

use crate::rendered::RenderedEngine;
use crate::site::*;

/// The first node that the background jobs do not use.
const NODE: usize = 8;

/// A day of ordinary jobs on eight nodes.
fn build_background() -> Engine {
    engine(&Site { nodes: NODE, sizes: &[1], days: 1, ..SITE }.run(|_, _| None))
}

/// `index` must be unique among the records of one engine.
fn build_record(
    index: usize,
    node: usize,
    start: Time,
    duration: Time,
    outcome: Outcome,
) -> JobRecord<'static> {
    let (id, end) = (10_000 + index, start + duration);
    let job = Job { id, user: 50, nodes: vec![node], start, end, ending: End::Well };
    JobRecord { name: "solver".into(), outcome, ..job.record() }
}

fn add_records(engine: &mut Engine, records: impl IntoIterator<Item = JobRecord<'static>>) {
    for record in records {
        engine.add_job(&record).unwrap();
    }
}

/// Twelve users' jobs on `node`, one after the other, in the partition `partition`.
fn build_series(
    node: usize,
    partition: &'static str,
    outcome: Outcome,
) -> impl Iterator<Item = JobRecord<'static>> {
    (0..12).map(move |index| JobRecord {
        user: format!("member{index}").into(),
        partition: partition.into(),
        ..build_record(100 * node + index, node, index as Time * 2 * HOUR, HOUR, outcome)
    })
}

fn find_suspect(engine: &mut Engine) -> Option<Suspect> {
    engine.render_assessment().suspects.into_iter().find(|suspect| suspect.name == host(NODE))
}

fn get_controls(suspect: &Suspect) -> (ControlGroup, Tally, usize) {
    let controls = suspect.details.iter().find_map(|evidence| match evidence {
        Evidence::Outcome(OutcomeEvidence::JobComparison {
            comparison,
            control_group,
            censored_control_count,
            ..
        }) => Some((*control_group, comparison.elsewhere, *censored_control_count)),
        _ => None,
    });
    controls.expect("the suspect has a job comparison")
}

fn has_guard(suspect: &Suspect, guard: Guard) -> bool {
    suspect.details.contains(&Evidence::Guard(GuardEvidence::Guard { name: guard, user: None }))
}

#[test]
fn the_only_node_of_a_partition_is_suspect_until_controls_succeed() {
    let mut engine = build_background();
    add_records(&mut engine, build_series(NODE, "debug", Outcome::Failed));
    let suspect = find_suspect(&mut engine).unwrap();
    assert_eq!((suspect.verdict, suspect.probability), (Verdict::Suspect, 0.4));
    assert!(has_guard(&suspect, Guard::NoControls), "{suspect:#?}");
    assert_eq!(get_controls(&suspect).0, ControlGroup::None);
    assert!(suspect.next_step.starts_with("Run job 10811 again, with and without n008"));

    add_records(&mut engine, build_series(NODE + 1, "debug", Outcome::Completed));
    let suspect = find_suspect(&mut engine).unwrap();
    assert_eq!(suspect.verdict, Verdict::Bad);
    assert_eq!(get_controls(&suspect), (ControlGroup::SameUsers, Tally { failed: 0, jobs: 12 }, 0));
    assert!(suspect.evidence[0].starts_with("12 of 12 jobs on n008 (100%) failed"), "{suspect:#?}");
    assert!(suspect.evidence[0].ends_with("elsewhere, 0 of 12 (0%)."), "{suspect:#?}");
}

#[test]
fn a_kind_of_job_that_fails_on_other_nodes_too_makes_no_node_bad() {
    let mut engine = build_background();
    add_records(&mut engine, build_series(NODE, "debug", Outcome::Failed));
    for node in NODE + 1..NODE + 5 {
        let records = build_series(node, "debug", Outcome::Failed).take(2);
        let rename = |record: JobRecord<'static>| JobRecord {
            user: format!("guest{}", record.id).into(),
            ..record
        };
        add_records(&mut engine, records.map(rename));
    }
    assert_eq!(bad(&engine.render_assessment()), NOBODY);
}

/// One user's 30 jobs on `NODE`, which fail after ten minutes.
fn build_failures() -> impl Iterator<Item = JobRecord<'static>> {
    (0..30).map(|index| build_record(index, NODE, index as Time * 1200, 600, Outcome::Failed))
}

/// That user's 30 jobs on other nodes, one after each failure, up to the time `end`.
fn build_controls(outcome: Outcome, end: Time) -> impl Iterator<Item = JobRecord<'static>> {
    (0..30).map(move |index| {
        let start = index as Time * 1200 + 300;
        build_record(100 + index, index % NODE, start, end - start, outcome)
    })
}

#[test]
fn running_jobs_that_outlived_the_lost_jobs_are_controls() {
    let mut engine = build_background();
    add_records(&mut engine, build_failures());
    assert_eq!(bad(&engine.render_assessment()), NOBODY);

    add_records(&mut engine, build_controls(Outcome::Running, DAY));
    let suspect = find_suspect(&mut engine).unwrap();
    assert_eq!(suspect.verdict, Verdict::Bad);
    assert_eq!(
        get_controls(&suspect),
        (ControlGroup::SameUsers, Tally { failed: 0, jobs: 30 }, 30)
    );
}

#[test]
fn output_that_blames_the_program_does_not_veto_a_contrast() {
    for class in [FailureClass::Application, FailureClass::Resources] {
        let mut engine = build_background();
        add_records(&mut engine, build_failures().chain(build_controls(Outcome::Completed, DAY)));
        for record in build_failures() {
            let output = Some(Diagnosis { class, ..Diagnosis::default() });
            engine.add_note(JobNote { job: record.id.into(), output, ..JobNote::default() });
        }
        assert_eq!(bad(&engine.render_assessment()), [host(NODE)], "{class:?}");
    }
}

#[test]
fn launch_retries_of_one_job_are_one_observation() {
    for (job_count, expected) in [(1, vec![]), (8, vec![host(NODE)])] {
        let mut engine = build_background();
        add_records(&mut engine, build_controls(Outcome::Completed, DAY));
        let build_attempt = |index: usize| {
            let start = 5 * HOUR + 700 * (index / (40 / job_count)) as Time + 5 * index as Time;
            build_record(index / (40 / job_count), NODE, start, 1, Outcome::LaunchFailed)
        };
        add_records(&mut engine, (0..40).map(build_attempt));
        assert_eq!(bad(&engine.render_assessment()), expected, "{job_count} jobs");
    }
}

#[test]
fn overdue_running_jobs_keep_a_hang_active() {
    let mut engine = build_background();
    add_records(&mut engine, build_series(NODE, "", Outcome::TimedOut));
    add_records(&mut engine, build_series(NODE + 1, "", Outcome::Completed));
    let build_later_job = |index: usize, duration, outcome| {
        build_record(index, NODE, DAY + index as Time * 600, duration, outcome)
    };
    add_records(&mut engine, (0..3).map(|index| build_later_job(index, 300, Outcome::Completed)));
    assert_eq!(bad(&engine.render_assessment()), NOBODY);

    add_records(&mut engine, (3..15).map(|index| build_later_job(index, HOUR, Outcome::Running)));
    assert_eq!(bad(&engine.render_assessment()), [host(NODE)]);
}

#[test]
fn failed_launches_need_controls_like_other_failures() {
    let mut engine = build_background();
    add_records(&mut engine, build_series(NODE, "debug", Outcome::LaunchFailed));
    let suspect = find_suspect(&mut engine).unwrap();
    assert_eq!(suspect.verdict, Verdict::Suspect);
    assert!(has_guard(&suspect, Guard::NoControls), "{suspect:#?}");
}

#[test]
fn sporadic_failures_of_single_node_jobs_need_a_stronger_contrast() {
    for (job_count, expected) in [(10, Verdict::Suspect), (36, Verdict::Bad)] {
        let mut engine = build_background();
        let build_pair = |index: usize| {
            let outcome =
                [Outcome::LaunchFailed, Outcome::Completed][usize::from(index.is_multiple_of(2))];
            [(NODE, outcome), (NODE + 1, Outcome::Completed)].map(|(node, outcome)| JobRecord {
                user: format!("member{index}").into(),
                ..build_record(100 * node + index, node, index as Time * HOUR / 2, 60, outcome)
            })
        };
        add_records(&mut engine, (0..job_count).flat_map(build_pair));
        let suspect = find_suspect(&mut engine).unwrap();
        assert_eq!(suspect.verdict, expected, "{suspect:#?}");
        assert_eq!(has_guard(&suspect, Guard::WeakContrast), expected == Verdict::Suspect);
    }
}
