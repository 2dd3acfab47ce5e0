//! `--run`: runs the command on the nodes that the search picks, until it is sure.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use anyhow::{Result, ensure};
use nodesleuth_bisect::{Run, Search};
use serde::{Deserialize, Serialize};

use super::telling::Telling;
use super::{Answer, Journal, Pool, Runner, Template};

#[derive(Default, Serialize, Deserialize)]
struct Progress {
    /// The pool's nodes that were free at the start. Runs give places in this list.
    field: Vec<usize>,
    runs: Vec<Run>,
    last_failure: Option<String>,
}

pub fn by_runs(
    command: &Template,
    pool: &Pool,
    sizes: RangeInclusive<usize>,
    most_runs: usize,
    mut runner: Runner,
    journal: &Journal,
) -> Result<Answer> {
    let mut obstacles = pool.obstacles()?;
    let mut left_out = obstacles.left_out(pool);
    let mut progress: Progress = journal.load()?;
    if progress.runs.is_empty() {
        progress.field = obstacles.free(pool, *sizes.start())?;
    }
    let field = progress.field.clone();
    let names = pool.names_of(&field);
    let mut hunt = Search::new(field.len(), sizes);
    progress.runs.iter().for_each(|run| hunt.record_run(run.clone()));

    while hunt.find_conclusion().is_none() && hunt.get_runs().len() < most_runs {
        let Some(nodes) = hunt.select_next_run(|node| obstacles.is_free(field[node])) else {
            let wait =
                "the nodes left to test are no longer free; the same command resumes the hunt";
            ensure!(hunt.select_next_run(|_| true).is_none(), wait);
            break;
        };
        let hosts: Vec<_> = nodes.iter().map(|&node| names[node]).collect();
        let has_worked = hunt.get_runs().iter().any(|run| !run.failed);
        let label = Telling { hunt: &hunt, names: &names, command }.label();
        let ending = runner.run(&label, command, &hosts, has_worked)?;
        let run = Run { nodes, failed: ending.failed };
        progress.last_failure = ending.failed.then_some(ending.how).or(progress.last_failure);
        progress.runs.push(run.clone());
        journal.save(&progress)?;
        hunt.record_run(run);
        obstacles = pool.obstacles()?;
    }
    let mut answer = Telling { hunt: &hunt, names: &names, command }.answer();
    answer.evidence.extend(progress.last_failure.map(|how| format!("The last failure: {how}")));
    let hunted: HashSet<_> = names.into_iter().collect();
    left_out.values_mut().for_each(|nodes| nodes.retain(|node| !hunted.contains(node.as_str())));
    left_out.retain(|_, nodes| !nodes.is_empty());
    Ok(Answer { left_out, ..answer })
}
