//! `nodesleuth test-alert`

use anyhow::{Result, ensure};

use crate::api::actions::TEST_PATH;
use crate::client::Client;
use crate::data::{DataDir, Role};
use crate::oncall::Tested;
use crate::text::Plain;
use crate::view::Output;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    data: DataDir,
    #[command(flatten)]
    output: Output,
}

pub fn run(args: Args) -> Result<()> {
    let results: Vec<Tested> = Client::running(&args.data, Role::Admin)?.post(TEST_PATH, &())?;
    let line = |Tested { receiver, error }: &Tested| {
        format!("{receiver}: {}\n", Plain(error.as_deref().unwrap_or("accepted")))
    };
    args.output.print(&results, results.iter().map(line).collect::<String>())?;
    let all = results.iter().all(|result| result.error.is_none());
    ensure!(all, "the alert did not reach every receiver; check their URLs and secrets");
    Ok(())
}
