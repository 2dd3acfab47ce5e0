//! `--versus`: alternates two commands on the same nodes.

use anyhow::{Result, ensure};
use nodesleuth_bisect::compute_rate_bayes_factor;
use nodesleuth_proto::verdict::Tally;
use serde::{Deserialize, Serialize};

use super::{Answer, Conclusion, Journal, Pool, Runner, Template};

const DIFFER: f64 = 50.0;
const ALIKE: f64 = 0.25;
/// So many of each that a rate of a quarter shows against none.
const ENOUGH: usize = 40;
const OPTIONS: [&str; 2] = ["--run", "--versus"];

#[derive(Default, Serialize, Deserialize)]
struct Progress {
    nodes: Vec<usize>,
    tallies: [Tally; 2],
    last_failures: [Option<String>; 2],
}

pub fn versus(
    commands: [&Template; 2],
    pool: &Pool,
    most_runs: usize,
    mut runner: Runner,
    journal: &Journal,
) -> Result<Answer> {
    let mut obstacles = pool.obstacles()?;
    let left_out = obstacles.left_out(pool);
    let mut progress: Progress = journal.load()?;
    if progress.nodes.is_empty() {
        progress.nodes = obstacles.free(pool, pool.names.len().min(2))?;
    }
    let hosts = pool.names_of(&progress.nodes);
    let odds = loop {
        let [one, other] = progress.tallies;
        let (runs, odds) = (one.jobs + other.jobs, compute_rate_bayes_factor(one, other));
        if runs >= most_runs.min(2 * ENOUGH) || runs % 2 == 0 && odds >= DIFFER {
            break odds;
        }
        ensure!(
            progress.nodes.iter().all(|&node| obstacles.is_free(node)),
            "some of the nodes are no longer free; the same command resumes the hunt"
        );
        // Each goes first in turn, so that neither always meets what the other left behind.
        let side = runs.div_ceil(2) % 2;
        let tally = &mut progress.tallies[side];
        let label = format!("Run {} ({})", runs + 1, OPTIONS[side]);
        let ending = runner.run(&label, commands[side], &hosts, tally.failed < tally.jobs)?;
        tally.jobs += 1;
        if ending.failed {
            tally.failed += 1;
            progress.last_failures[side] = Some(ending.how);
        }
        journal.save(&progress)?;
        obstacles = pool.obstacles()?;
    };

    let [one, other] = progress.tallies;
    let worse = usize::from(other.failed * one.jobs > one.failed * other.jobs);
    let (conclusion, summary) = match odds {
        _ if one.failed + other.failed == 0 => (Conclusion::Nothing, "Neither command failed.".into()),
        DIFFER.. => (
            Conclusion::RatesDiffer,
            format!("The {} command fails more often, so the fault lies in what only it uses.", OPTIONS[worse]),
        ),
        ..=ALIKE => (
            Conclusion::RatesAlike,
            "Both fail about as often, so the fault lies in what they share: if one is a trivial program, the launcher.".into(),
        ),
        _ => (Conclusion::Undecided, "These runs do not show whether the rates differ.".into()),
    };
    let sides = OPTIONS.iter().zip(progress.tallies).zip(progress.last_failures);
    let evidence = sides.map(|((option, Tally { failed, jobs }), last)| {
        let last = last.map(|how| format!(" The last: {how}")).unwrap_or_default();
        format!("{option} failed {failed} of {jobs} runs.{last}")
    });
    Ok(Answer {
        conclusion,
        summary,
        runs: one.jobs + other.jobs,
        evidence: evidence
            .chain([format!("The odds that the rates differ are {odds:.2} to 1.")])
            .collect(),
        reproduce: (conclusion != Conclusion::Nothing)
            .then(|| commands[worse].by_hand(&hosts))
            .into_iter()
            .collect(),
        left_out,
        ..Answer::default()
    })
}
