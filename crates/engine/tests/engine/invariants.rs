//! What holds for any history.

use crate::rendered::RenderedEngine;
use fastrand::Rng;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::site::*;

fn faulty(seed: u64, severity: f64) -> Vec<Job> {
    Site { seed, nodes: 24, days: 4, ..SITE }.run(|job, random| {
        (strike(job.is_parallel_on(7), severity, End::Midway, random)).or(strike(
            job.uses(12) && job.start > 3 * DAY,
            severity,
            End::Hung,
            random,
        ))
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 8,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn order_of_arrival_and_earlier_assessments_change_nothing(seed: u64, severity in 0.2..0.9) {
        let mut jobs = faulty(seed, severity);
        let has_output = |job: &&Job| job.uses(7) && job.ending == End::Midway && job.id.is_multiple_of(2);
        let notes: Vec<_> = jobs.iter().filter(has_output).map(|job| job.accusing(7)).collect();
        let mut at_once = engine(&jobs);
        at_once.set_topology(&SITE.topology());
        notes.iter().for_each(|note| at_once.add_note(note.clone()));

        Rng::with_seed(seed).shuffle(&mut jobs);
        let mut bit_by_bit = engine(&[]);
        notes.into_iter().rev().for_each(|note| bit_by_bit.add_note(note));
        for part in jobs.chunks(jobs.len() / 5) {
            add(&mut bit_by_bit, part.iter().chain(part));
            bit_by_bit.render_assessment();
        }
        bit_by_bit.set_topology(&SITE.topology());
        prop_assert_eq!(bit_by_bit.render_assessment(), at_once.render_assessment());
    }
}

/// A run of successes can lower a verdict for a moment, since it may be a recovery.
#[test]
fn a_lasting_fault_stays_bad_in_99_percent_of_later_assessments() {
    let mut later_verdicts = Vec::new();
    for seed in 1..=8 {
        let jobs = faulty(seed, 0.56 + 0.04 * seed as f64);
        let mut engine = engine(&[]);
        let verdicts = jobs.chunks(12).map(|part| {
            add(&mut engine, part);
            bad(&engine.render_assessment()).contains(&"n007")
        });
        later_verdicts.extend(verdicts.skip_while(|&is_bad| !is_bad));
    }
    let lapse_count = later_verdicts.iter().filter(|&&is_bad| !is_bad).count();
    assert!(later_verdicts.len() >= 250, "{} assessments", later_verdicts.len());
    assert!(100 * lapse_count <= later_verdicts.len(), "{lapse_count} lapses");
}
