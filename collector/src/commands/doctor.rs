//! `nodesleuth doctor`

use std::process::ExitCode;

use anyhow::{Result, anyhow};

use crate::api::checkup;
use crate::client::Client;
use crate::data::{DataDir, Role};
use crate::doctor::Checkup;
use crate::view::Output;
use crate::view::checkup::CheckupView;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    data: DataDir,
    #[command(flatten)]
    output: Output,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let asked = match args.data.running_collector()? {
        Some(address) => {
            Client::connect(&args.data, address, Role::Reader)?.get(checkup::PATH, &[])
        }
        None => Err(anyhow!("none is running on {}", args.data.path.display())),
    };
    let checkup = asked.unwrap_or_else(|cause| Checkup::without_collector(&cause));
    args.output.print(&checkup, CheckupView(&checkup))?;
    Ok(if checkup.problems() == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
