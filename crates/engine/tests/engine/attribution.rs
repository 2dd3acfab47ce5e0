//! What `bad` means, and which jobs are charged to a fault.

use nodesleuth_engine::Engine;
use nodesleuth_proto::job::Outcome;
use nodesleuth_proto::verdict::Verdict;

use crate::rendered::RenderedEngine;
use crate::site::*;

#[test]
fn a_recovering_node_is_not_bad_at_a_low_probability() {
    let jobs = SITE.run(|job, random| {
        strike(job.is_parallel_on(7) && job.start < 3 * DAY, 0.6, End::Midway, random)
    });
    let (mut engine, mut verdicts) = (Engine::default(), Vec::new());
    for job in &jobs {
        add(&mut engine, [job]);
        if job.uses(7) && job.start > 2 * DAY {
            let suspects = engine.assess().suspects.into_iter();
            verdicts.extend(suspects.map(|suspect| (suspect.verdict, suspect.probability)));
        }
    }
    assert_eq!((verdicts[0].0, verdicts[verdicts.len() - 1].0), (Verdict::Bad, Verdict::Suspect));
    let is_consistent =
        |&(verdict, probability): &_| verdict == Verdict::Suspect || probability >= 0.75;
    assert!(verdicts.iter().all(is_consistent), "{verdicts:?}");
}

#[test]
fn a_node_that_crashes_is_not_charged_with_ordinary_failures() {
    // One job in eight fails by itself, on any node.
    let site = Site { nodes: 16, sizes: &[1], ..SITE };
    let jobs = site.run(|_, random| strike(true, 0.09, End::Midway, random));
    let node_jobs = jobs.iter().filter(|job| job.uses(7) && job.ending == End::Well);
    let crashed_ids: Vec<_> = node_jobs.rev().step_by(12).take(8).map(|job| job.id).collect();
    let mut engine = Engine::default();
    for job in &jobs {
        let mut record = job.record();
        if crashed_ids.contains(&job.id) {
            (record.outcome, record.failed_node) = (Outcome::NodeFailed, Some(host(7).into()));
        }
        engine.add_job(&record).unwrap();
    }
    let suspect = engine.render_assessment().suspects.remove(0);
    assert_eq!(suspect.name, host(7));
    let charged = suspect.jobs.iter().zip(&suspect.job_probabilities);
    let (crashes, others): (Vec<_>, Vec<_>) =
        charged.partition(|(id, _)| crashed_ids.contains(&id.parse().unwrap()));
    assert!(
        crashes.len() >= 7 && crashes.iter().all(|(_, probability)| **probability > 0.9),
        "{suspect:#?}"
    );
    assert!(
        others.len() <= 2 && others.iter().all(|(_, probability)| **probability < 0.75),
        "{suspect:#?}"
    );
}
