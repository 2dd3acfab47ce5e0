//! `nodesleuth backtest`: measures the verdicts against a site's own drain and down records.

use anyhow::{Result, ensure};
use nodesleuth_schedulers::events::EXPORT_COMMAND;
use serde::Serialize;

use super::offline::{InputSummary, OfflineArgs};
use crate::backtest::{self, BacktestReport, Timeline};
use crate::view::Output;
use crate::view::backtest::BacktestView;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    offline: OfflineArgs,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Answer<'a> {
    #[serde(flatten)]
    report: &'a BacktestReport,
    #[serde(flatten)]
    summary: &'a InputSummary,
}

pub fn run(args: Args) -> Result<()> {
    ensure!(
        args.offline.events.has_files(),
        "backtest needs --events FILE, with your drain and down records: a table with the header \
         node,start,end,state,reason, or on Slurm, the output of:\n  {EXPORT_COMMAND}"
    );
    let mut jobs = Vec::new();
    let (history, inputs) = args.offline.read_inputs(|job| jobs.push(job.clone().into_owned()))?;
    ensure!(!history.attempts().is_empty(), "no job ended in the chosen period");
    let timeline = Timeline::new(jobs, &inputs.notes, &inputs.events, &history);
    let topology = inputs.topology.as_ref().map(|(_, topology)| topology);
    // Refuses a wrong topology before the replay, which may take minutes.
    topology.map(|_| inputs.assess_history(history)).transpose()?;
    let report = backtest::run_backtest(&timeline, topology)?;
    let text = format!("{}\n{}", BacktestView(&report), inputs.summary);
    args.output.print(&Answer { report: &report, summary: &inputs.summary }, text)
}
