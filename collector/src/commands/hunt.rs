//! `nodesleuth hunt`

use std::path::PathBuf;

use anyhow::{Result, ensure};
use nodesleuth_bisect::MAX_RUNS;

use crate::data::DataDir;
use crate::follow::Scheduler;
use crate::hunt::{self, Journal, Pool, Runner, Template, Timeouts};
use crate::text::Seconds;
use crate::view::Output;
use crate::view::hunt::HuntView;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Host lists, such as 'cn[001-128]', or a failed job's id
    #[arg(value_name = "NODES", required = true)]
    nodes: Vec<String>,
    /// Probe every pair of nodes, and draw the matrix
    #[arg(long, conflicts_with = "run")]
    all_pairs: bool,
    /// Hunt with this shell command instead of probes; {hosts}, {hostfile} and {count} are filled in
    #[arg(long, value_name = "COMMAND")]
    run: Option<Template>,
    /// Alternate this with --run on all the nodes, and say whether it fails more or less often
    #[arg(long, value_name = "COMMAND", requires = "run")]
    versus: Option<Template>,
    /// A run that takes longer is ended, and has failed; time in a queue does not count
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = Seconds::above_zero)]
    timeout: Seconds,
    /// A run that waits longer for its nodes ends the hunt, and counts against no node
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = Seconds::above_zero)]
    queue_timeout: Seconds,
    /// The fewest nodes in a run
    #[arg(long, value_name = "N", default_value_t = 2)]
    min_nodes: usize,
    /// The most nodes in a run [default: all]
    #[arg(long, value_name = "N", conflicts_with = "versus")]
    max_nodes: Option<usize>,
    /// Stop after this many runs
    #[arg(long, value_name = "N", default_value_t = MAX_RUNS as u16,
          value_parser = clap::value_parser!(u16).range(1..=MAX_RUNS as i64))]
    max_runs: u16,
    /// Also run on nodes that are drained, or that run others' jobs
    #[arg(long)]
    all_nodes: bool,
    /// Which scheduler to ask what is free
    #[arg(long, value_enum, default_value_t = Scheduler::Auto, ignore_case = true)]
    scheduler: Scheduler,
    /// Where progress is kept, for the same command to resume [default: in ~/.local/state]
    #[arg(long, value_name = "FILE")]
    journal: Option<PathBuf>,
    #[command(flatten)]
    data: DataDir,
    #[command(flatten)]
    output: Output,
}

pub fn run(args: Args) -> Result<()> {
    let scheduler = args.scheduler.resolve();
    let nodes = hunt::name_nodes(&args.nodes, &args.data, scheduler)?;
    let sizes = args.min_nodes..=args.max_nodes.unwrap_or(usize::MAX).min(nodes.len());
    let subject = (&nodes, args.all_pairs, &args.run, &args.versus, &sizes, args.timeout);
    let journal = Journal::new(args.journal.clone(), &format!("{subject:?}"))?;
    let answer = match &args.run {
        None => hunt::by_probes(&nodes, args.all_pairs, &args.data, &journal)?,
        Some(command) => {
            ensure!(
                args.min_nodes > 0 && !sizes.is_empty(),
                "no run can have from {} to {} nodes; give more nodes, or see --min-nodes and --max-nodes",
                sizes.start(),
                sizes.end()
            );
            let pool = Pool::new(nodes, scheduler, args.all_nodes)?;
            let timeouts = Timeouts { run: args.timeout.into(), queue: args.queue_timeout.into() };
            let (runner, most) = (Runner::new(timeouts)?, args.max_runs.into());
            match &args.versus {
                None => hunt::by_runs(command, &pool, sizes, most, runner, &journal)?,
                Some(other) => hunt::versus([command, other], &pool, most, runner, &journal)?,
            }
        }
    };
    args.output.print(&answer, HuntView(&answer))?;
    journal.finish()
}
