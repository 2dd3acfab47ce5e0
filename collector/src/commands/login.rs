//! `nodesleuth login`

use anyhow::Result;

use crate::api::passes::{TICKET_PATH, Ticket};
use crate::client::Client;
use crate::data::{DataDir, Role};
use crate::view::Output;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    data: DataDir,
    #[command(flatten)]
    output: Output,
}

pub fn run(args: Args) -> Result<()> {
    let ticket: Ticket = Client::running(&args.data, Role::Reader)?.post(TICKET_PATH, &())?;
    args.output.print(&ticket, format!("{}\n", ticket.link))
}
