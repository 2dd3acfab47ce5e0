//! Seeded searches for simulated faults.
//!
//! `cargo test --release -p nodesleuth-bisect -- --ignored --nocapture` prints the figures in
//! docs/hunt.md.

use std::collections::BTreeSet;

use fastrand::Rng;
use nodesleuth_bisect::{Conclusion, Run, Search, compute_rate_bayes_factor};
use nodesleuth_proto::verdict::Tally;
use rayon::prelude::*;

#[derive(Debug, Clone, Copy)]
enum Fault {
    BadNodes(usize),
    /// Like a firewall, which does not affect the rank that connects to the others.
    BadUnlessFirst,
    BadPair,
    SizeThreshold(usize),
    /// The failure probability is proportional to the run's size.
    ProportionalToSize,
}

const FAILS_EVERYWHERE: Fault = Fault::SizeThreshold(2);

#[derive(Debug, Clone, Copy)]
struct Scenario {
    node_count: usize,
    fault: Fault,
    /// The share of the runs that contain the fault which fail.
    failure_rate: f64,
    /// The share of all runs that fail without a cause.
    background_rate: f64,
}

fn build_scenario(node_count: usize, fault: Fault, failure_rate: f64) -> Scenario {
    Scenario { node_count, fault, failure_rate, background_rate: 0.0 }
}

struct TrialResult {
    is_correct: bool,
    is_false_positive: bool,
    /// The run after which a faulty node first was the candidate.
    runs_to_find: usize,
    run_count: usize,
}

fn run_trial(scenario: Scenario, mut rng: Rng) -> TrialResult {
    let Scenario { node_count, fault, failure_rate, background_rate } = scenario;
    let faulty_count = match fault {
        Fault::BadNodes(count) => count,
        Fault::BadUnlessFirst => 1,
        Fault::BadPair => 2,
        Fault::SizeThreshold(_) | Fault::ProportionalToSize => 0,
    };
    let faulty: BTreeSet<_> =
        rng.choose_multiple(0..node_count, faulty_count).into_iter().collect();
    let (mut search, mut runs_to_find) = (Search::new(node_count, 2..=node_count), None);
    while search.find_conclusion().is_none()
        && let Some(nodes) = search.select_next_run(|_| true)
    {
        let present_count = faulty.iter().filter(|node| nodes.contains(node)).count();
        let contains_fault = match fault {
            Fault::BadNodes(_) => present_count > 0,
            Fault::BadUnlessFirst => present_count > 0 && !faulty.contains(&nodes[0]),
            Fault::BadPair => present_count == 2,
            Fault::SizeThreshold(size) => nodes.len() >= size,
            Fault::ProportionalToSize => rng.usize(..node_count) < nodes.len(),
        };
        let failed = contains_fault && rng.f64() < failure_rate || rng.f64() < background_rate;
        search.record_run(Run { nodes, failed });
        let confirmed = search.get_bad_nodes().first().map(|&(node, _)| node);
        let candidate = confirmed.or(search.find_candidate().map(|(nodes, _)| nodes[0]));
        if candidate.is_some_and(|node| faulty.contains(&node)) {
            runs_to_find.get_or_insert(search.get_runs().len());
        }
    }
    let mut named: BTreeSet<_> = search.get_bad_nodes().iter().map(|&(node, _)| node).collect();
    let conclusion = search.find_conclusion().map(|(conclusion, _)| conclusion);
    if let Some(Conclusion::BadPair(first, second)) = conclusion {
        named.extend([first, second]);
    }
    let is_expected_conclusion = match (fault, conclusion) {
        (Fault::BadNodes(_) | Fault::BadUnlessFirst, Some(Conclusion::NoFault))
        | (Fault::BadPair, Some(Conclusion::BadPair(..)))
        | (Fault::SizeThreshold(2), Some(Conclusion::FailsEverywhere)) => true,
        (Fault::SizeThreshold(size), Some(Conclusion::SizeThreshold(range))) => {
            range.contains(&size)
        }
        _ => false,
    };
    let run_count = search.get_runs().len();
    TrialResult {
        is_correct: is_expected_conclusion && named == faulty,
        is_false_positive: !named.is_subset(&faulty),
        runs_to_find: runs_to_find.unwrap_or(run_count),
        run_count,
    }
}

#[derive(Debug)]
struct Summary {
    correct_count: usize,
    false_positive_count: usize,
    /// Each is the median and the maximum.
    runs_to_find: [usize; 2],
    run_count: [usize; 2],
}

fn run_trials(trial_count: u64, scenario: Scenario) -> Summary {
    let results: Vec<_> = (0..trial_count)
        .into_par_iter()
        .map(|seed| run_trial(scenario, Rng::with_seed(seed)))
        .collect();
    let get_median_and_max = |get_value: fn(&TrialResult) -> usize| {
        let mut values: Vec<_> = results.iter().map(get_value).collect();
        values.sort_unstable();
        [values[values.len() / 2], values[values.len() - 1]]
    };
    let summary = Summary {
        correct_count: results.iter().filter(|result| result.is_correct).count(),
        false_positive_count: results.iter().filter(|result| result.is_false_positive).count(),
        runs_to_find: get_median_and_max(|result| result.runs_to_find),
        run_count: get_median_and_max(|result| result.run_count),
    };
    println!("{trial_count} trials of {scenario:?}: {summary:?}");
    summary
}

#[test]
fn a_node_that_always_fails_is_found_in_logarithmic_time() {
    let summary = run_trials(30, build_scenario(1024, Fault::BadNodes(1), 1.0));
    assert_eq!(summary.correct_count, 30);
    assert!(summary.runs_to_find[1] <= 15 && summary.run_count[1] <= 22);
}

#[test]
fn a_node_that_fails_half_the_time_is_found() {
    let summary = run_trials(20, build_scenario(1024, Fault::BadNodes(1), 0.5));
    assert_eq!(summary.correct_count, 20);
    assert!(summary.runs_to_find[0] <= 45 && summary.run_count[0] <= 70);
}

/// A false-positive rate of 1% among these 500 trials would give about five false positives.
#[test]
fn other_faults_are_found_with_at_most_one_false_positive() {
    let scenarios = [
        build_scenario(32, Fault::BadNodes(0), 1.0),
        build_scenario(32, Fault::BadNodes(2), 1.0),
        build_scenario(32, Fault::BadNodes(2), 0.5),
        build_scenario(32, Fault::BadNodes(4), 1.0),
        build_scenario(32, Fault::BadUnlessFirst, 1.0),
        build_scenario(32, Fault::BadPair, 1.0),
        build_scenario(32, Fault::BadPair, 0.5),
        build_scenario(32, FAILS_EVERYWHERE, 1.0),
        build_scenario(32, Fault::SizeThreshold(10), 1.0),
        Scenario { background_rate: 0.05, ..build_scenario(32, Fault::BadNodes(1), 1.0) },
    ];
    let summaries = scenarios.map(|scenario| run_trials(50, scenario));
    for (scenario, summary) in scenarios.iter().zip(&summaries) {
        // No hypothesis locates four nodes at once, so such a search often stays undecided.
        let min_correct = if matches!(scenario.fault, Fault::BadNodes(4)) { 10 } else { 45 };
        assert!(summary.correct_count >= min_correct, "{scenario:?}: {summary:?}");
    }
    assert!(summaries.iter().map(|summary| summary.false_positive_count).sum::<usize>() <= 1);
}

/// The e-value bounds the rate at 1 in 200, or 6 of these 1,200 trials on average.
#[test]
fn random_failures_name_a_node_in_at_most_one_search_of_200() {
    let scenarios = [
        build_scenario(12, FAILS_EVERYWHERE, 0.5),
        build_scenario(12, FAILS_EVERYWHERE, 0.2),
        build_scenario(12, Fault::ProportionalToSize, 1.0),
        build_scenario(32, FAILS_EVERYWHERE, 0.5),
    ];
    let counts = scenarios.map(|scenario| run_trials(300, scenario).false_positive_count);
    assert!(counts.iter().sum::<usize>() <= 6, "{counts:?}");
}

#[test]
#[ignore = "takes minutes, and prints the figures in docs/hunt.md"]
fn documented_scenarios_stay_within_the_false_positive_bound() {
    for (trial_count, scenario) in [
        (200, build_scenario(1024, Fault::BadNodes(1), 1.0)),
        (200, build_scenario(1024, Fault::BadNodes(1), 0.5)),
        (10, build_scenario(1024, Fault::BadNodes(2), 1.0)),
        (10, build_scenario(1024, Fault::BadPair, 1.0)),
        (1000, build_scenario(1024, FAILS_EVERYWHERE, 0.5)),
        (60, build_scenario(1024, FAILS_EVERYWHERE, 0.2)),
        (1000, build_scenario(12, FAILS_EVERYWHERE, 0.5)),
        (1000, build_scenario(12, FAILS_EVERYWHERE, 0.2)),
        (1000, build_scenario(12, Fault::ProportionalToSize, 1.0)),
    ] {
        assert!(run_trials(trial_count, scenario).false_positive_count as u64 <= trial_count / 200);
    }
}

#[test]
fn runs_have_an_allowed_size_and_only_free_nodes() {
    let mut search = Search::new(12, 2..=2);
    while search.get_bad_nodes().is_empty() {
        let nodes = search.select_next_run(|node| node != 3).unwrap();
        assert!(nodes.len() == 2 && !nodes.contains(&3), "{nodes:?}");
        search.record_run(Run { failed: nodes.contains(&7), nodes });
    }
    assert_eq!(search.get_bad_nodes()[0].0, 7);
}

#[test]
fn two_nodes_alone_cannot_be_distinguished() {
    let mut search = Search::new(2, 2..=2);
    while let Some(nodes) = search.select_next_run(|_| true) {
        search.record_run(Run { nodes, failed: true });
    }
    assert!(search.get_bad_nodes().is_empty() && search.find_conclusion().is_none());
    assert!(search.get_runs().len() < 20);
}

#[test]
fn rates_differ_only_after_enough_runs() {
    let compute_factor = |first, second, jobs| {
        compute_rate_bayes_factor(Tally { failed: first, jobs }, Tally { failed: second, jobs })
    };
    assert!((compute_factor(5, 0, 5) - 77.0).abs() < 1e-6);
    assert!(compute_factor(2, 0, 3) < 5.0 && compute_factor(20, 18, 40) < 1.0);
}
