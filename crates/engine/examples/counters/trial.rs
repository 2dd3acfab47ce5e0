//! Injects faults into a simulated cluster, and scores what the engine calls `bad`.

use std::collections::BTreeSet;

use fastrand::Rng;
use nodesleuth_engine::Engine;
use nodesleuth_proto::Time;
use nodesleuth_proto::verdict::Verdict;

use super::cluster::{Cluster, MINUTE};
use super::network::{Fault, Kind, PER_SWITCH};

#[derive(Debug, Default)]
pub struct Score {
    /// Each fault that was named or lost two jobs, and whether it was named by the second.
    pub faults: Vec<(Fault, bool)>,
    pub true_positives: BTreeSet<String>,
    pub false_positives: BTreeSet<String>,
}

/// Runs the cluster with a fault of each of these kinds, which begin in the first half.
pub fn run_trial(nodes: usize, minutes: Time, kinds: &[Kind], seed: u64) -> Score {
    let mut random = Rng::with_seed(seed);
    let mut leaves: Vec<_> = (0..nodes / PER_SWITCH).collect();
    random.shuffle(&mut leaves);
    let create_fault = |(&kind, leaf): (&Kind, usize)| {
        let node = leaf * PER_SWITCH + random.usize(..PER_SWITCH);
        Fault::new(kind, node, random.i64(minutes / 8..minutes / 2) * MINUTE, &mut random)
    };
    let faults: Vec<_> = kinds.iter().zip(leaves).map(create_fault).collect();
    let mut is_timely = vec![None; faults.len()];
    let mut engine = Engine::default();
    let mut cluster = Cluster::new(nodes, faults, random, &mut engine);
    let mut score = Score::default();
    for _ in 0..minutes {
        cluster.run_a_minute(&mut engine);
        let mut bad = engine.assess().suspects;
        bad.retain(|suspect| suspect.verdict == Verdict::Bad);
        for suspect in &bad {
            let is_match =
                |fault: &Fault| fault.start < cluster.now && fault.format_name() == suspect.name;
            let right = cluster.faults.iter().any(is_match);
            if right { &mut score.true_positives } else { &mut score.false_positives }
                .insert(suspect.name.clone());
        }
        for ((fault, &lost), is_timely) in
            cluster.faults.iter().zip(&cluster.lost).zip(&mut is_timely)
        {
            let named = bad.iter().any(|suspect| suspect.name == fault.format_name());
            *is_timely = is_timely.or((named || lost >= 2).then_some(named));
        }
    }
    let decided = cluster.faults.into_iter().zip(is_timely);
    score.faults = decided.filter_map(|(fault, is_timely)| Some((fault, is_timely?))).collect();
    score
}
