//! `nodesleuth status`

use anyhow::Result;

use crate::api::status::{self, Status};
use crate::client::Client;
use crate::data::DataDir;
use crate::view::Output;
use crate::view::status::StatusView;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    data: DataDir,
    #[command(flatten)]
    output: Output,
}

pub fn run(args: Args) -> Result<()> {
    let client = Client::reader(&args.data)?;
    let mut status: Status = client.get(status::PATH, &[])?;
    if !client.collector_is_running() {
        let stale = "no collector is running, so this is what was stored; start `nodesleuth serve`";
        status.warnings.push(stale.into());
    }
    args.output.print(&status, StatusView(&status))
}
