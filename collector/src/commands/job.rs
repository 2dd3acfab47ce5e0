//! `nodesleuth job`

use anyhow::Result;

use crate::api::job::{self, JobState};
use crate::client::Client;
use crate::data::DataDir;
use crate::view::Output;
use crate::view::job::JobView;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The job's id, as the scheduler shows it, or CLUSTER:ID
    id: String,
    #[command(flatten)]
    data: DataDir,
    #[command(flatten)]
    output: Output,
}

pub fn run(args: Args) -> Result<()> {
    let job: JobState = Client::reader(&args.data)?.get(job::PATH, &[("id", &args.id)])?;
    args.output.print(&job, JobView(&job))
}
