//! The command line.

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;

use crate::config::Config;
use crate::jobs::hook;
use crate::sampler::Sampler;
use crate::{check, daemon, metrics};

const USUAL_CONFIG: &str = "/etc/nodesleuth/agent.toml";
const BAD_INPUT: u8 = 2;

/// Watches this node's network and limits, for the nodesleuth collector and for Prometheus.
#[derive(Parser)]
#[command(name = "nodesleuth-agent", version)]
struct Cli {
    /// Print one reading as Prometheus text, and exit
    #[arg(long)]
    once: bool,
    #[command(flatten)]
    config: Config,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Print this node's problems and their cures, with no collector; exit 1 if it has any
    Check,
    /// Read an ended job's output and hand the result to this node's agent; for epilogues
    Hook(hook::Args),
}

pub fn main() -> ExitCode {
    let cli = nodesleuth_options::parse(USUAL_CONFIG);
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).init();
    run(cli).unwrap_or_else(|error| {
        eprintln!("nodesleuth-agent: {error:#}");
        ExitCode::from(BAD_INPUT)
    })
}

fn run(cli: Cli) -> anyhow::Result<ExitCode> {
    let config = cli.config;
    if let Some(Command::Hook(args)) = cli.command {
        hook::run(&args, &config.state);
    } else if let Some(Command::Check) = cli.command {
        let (text, has_problem) = check::run(&config)?;
        print(&text)?;
        return Ok(ExitCode::from(u8::from(has_problem)));
    } else if cli.once {
        print(&metrics::render(&Sampler::start(config.host()?, config.interval)))?;
    } else {
        daemon::run(&config)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// A reader that has seen enough, such as `head`, is no error.
fn print(text: &str) -> std::io::Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}
