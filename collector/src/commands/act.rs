//! `nodesleuth drain`, `resume`, `ack` and `repaired`, and `actions`, their log.

use anyhow::{Result, ensure};

use crate::api::actions;
use crate::client::Client;
use crate::data::DataDir;
use crate::oncall::Order;
use crate::records::{Action, Deed};
use crate::text::Seconds;
use crate::view::Output;
use crate::view::actions::{LogView, OutcomesView};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Nodes, as in cn[01-04], or a suspect's name
    #[arg(required = true, value_name = "NAME")]
    targets: Vec<String>,
    /// Why, for the log and the scheduler [default: the verdict, if there is one]
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Who, for the log [default: the user, even through sudo]
    #[arg(long, value_name = "NAME")]
    who: Option<String>,
    #[command(flatten)]
    data: DataDir,
    #[command(flatten)]
    output: Output,
}

#[derive(Debug, clap::Args)]
pub struct AckArgs {
    #[command(flatten)]
    common: Args,
    /// When it may page again, such as 30m or 2d
    #[arg(long = "for", value_name = "TIME", default_value = "4h")]
    lasts: Seconds,
}

#[derive(Debug, clap::Args)]
pub struct RepairedArgs {
    #[command(flatten)]
    common: Args,
    /// Also put it back in service
    #[arg(long)]
    resume: bool,
}

#[derive(Debug, clap::Args)]
pub struct LogArgs {
    /// Only the actions on this node or suspect
    name: Option<String>,
    /// How many entries to show
    #[arg(long, value_name = "N", default_value_t = 50)]
    most: usize,
    #[command(flatten)]
    data: DataDir,
    #[command(flatten)]
    output: Output,
}

pub fn ack(args: AckArgs) -> Result<()> {
    run(args.common, &[Deed::Ack], Some(args.lasts))
}

pub fn repaired(args: RepairedArgs) -> Result<()> {
    let deeds = [Deed::Repaired, Deed::Resume];
    run(args.common, &deeds[..1 + usize::from(args.resume)], None)
}

pub fn run(args: Args, deeds: &[Deed], lasts: Option<Seconds>) -> Result<()> {
    // It would make a store where there is none.
    if args.data.running_collector()?.is_none() {
        args.data.existing_store()?;
    }
    let client = Client::admin(&args.data)?;
    let who = args.who.unwrap_or_else(user);
    let mut entries: Vec<Action> = Vec::new();
    let mut target = args.targets.join(",");
    for &action in deeds {
        let why = args.reason.clone().or_else(|| entries.first().map(|_| "repaired".into()));
        let order = Order { action, target, who: who.clone(), why, seconds: lasts.map(|s| s.0) };
        entries.extend(client.post::<Vec<Action>>(actions::PATH, &order)?);
        // A pair's name means nothing once its verdict is gone.
        target = entries.iter().map(|entry| entry.target.as_str()).collect::<Vec<_>>().join(",");
    }
    args.output.print(&entries, OutcomesView(&entries))?;
    let undone = entries.iter().filter(|entry| !entry.done).count();
    ensure!(undone == 0, "{undone} of {} could not be done", entries.len());
    Ok(())
}

pub fn log(args: LogArgs) -> Result<()> {
    let most = args.most.to_string();
    let mut query = vec![("most", most.as_str())];
    query.extend(args.name.as_deref().map(|name| ("target", name)));
    let entries: Vec<Action> = Client::reader(&args.data)?.get(actions::PATH, &query)?;
    args.output.print(&entries, LogView(&entries))
}

fn user() -> String {
    let named =
        ["SUDO_USER", "USER", "LOGNAME"].into_iter().filter_map(|key| std::env::var(key).ok());
    let mut named = named.filter(|name| !name.is_empty());
    named.next().unwrap_or_else(|| format!("uid {}", rustix::process::getuid().as_raw()))
}
