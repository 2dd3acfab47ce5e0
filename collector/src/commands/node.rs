//! `nodesleuth node`

use anyhow::Result;

use crate::api::nodes::{self, NodeState};
use crate::client::Client;
use crate::data::DataDir;
use crate::view::Output;
use crate::view::node::NodeView;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The node, with or without its domain
    name: String,
    #[command(flatten)]
    data: DataDir,
    #[command(flatten)]
    output: Output,
}

pub fn run(args: Args) -> Result<()> {
    let node: NodeState = Client::reader(&args.data)?.get(nodes::PATH, &[("name", &args.name)])?;
    args.output.print(&node, NodeView(&node))
}
