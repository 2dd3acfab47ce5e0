//! `nodesleuth demo`

use std::convert::Infallible;
use std::ffi::OsString;
use std::io::{IsTerminal, Write};
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use clap::{Args as _, FromArgMatches};
use fastrand::Rng;
use nodesleuth_proto::Time;
use nodesleuth_proto::verdict::{Assessment, Verdict};
use tokio::runtime::Runtime;
use tokio::sync::oneshot;

use super::serve::{self, Server};
use crate::api::actions;
use crate::api::passes::{TICKET_PATH, Ticket};
use crate::api::status::{self, Status};
use crate::client::Client;
use crate::data::{DataDir, Role};
use crate::demo::{self, Cluster, Fault, NODES};
use crate::records::{Action, Deed};
use crate::service::now;
use crate::text::{Seconds, count};
use crate::view::assessment::AssessmentView;

const HEALTHY_MINUTES: Time = 40;
const FAULTY_MINUTES: Time = 40;
const MINUTES_A_LINE: Time = 10;
const LOSS: f64 = 0.03;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Chooses the jobs and the faulty node [default: at random]
    #[arg(long)]
    seed: Option<u64>,
    /// How long to go on serving the pages [default: an hour on a terminal, or else not at all]
    #[arg(long, value_name = "TIME")]
    stay: Option<Seconds>,
    /// Options for its collector, such as --alertmanager URL
    #[arg(last = true, value_name = "SERVE OPTIONS")]
    serve_options: Vec<OsString>,
}

pub fn run(args: Args) -> Result<()> {
    let seed = args.seed.unwrap_or_else(|| fastrand::u64(..1_000_000));
    let mut random = Rng::with_seed(seed);
    let fault = Fault { node: random.usize(..NODES), loss: LOSS };

    let folder = tempfile::tempdir()?;
    let data = DataDir { path: folder.path().into() };
    let runtime = Runtime::new()?;
    let address = start_collector(&data, &args.serve_options, &runtime)?;
    let agent = Client::connect(&data, address, Role::Agent)?;
    let admin = Client::connect(&data, address, Role::Admin)?;

    let mut out = std::io::stdout();
    writeln!(out, "This cluster of {NODES} nodes is simulated (--seed {seed}).")?;
    writeln!(out, "Its agents and scheduler report over TLS to a real collector at {address}.\n")?;
    let minutes = HEALTHY_MINUTES + FAULTY_MINUTES;
    let mut cluster = Cluster::new(random, now() - 60 * minutes);
    let mut assessment = Assessment::default();
    for minute in (0..minutes).step_by(MINUTES_A_LINE as usize) {
        if minute == HEALTHY_MINUTES {
            cluster.fault = Some(fault);
            writeln!(out, "  A switch port starts to drop packets. The collector is not told.")?;
        }
        demo::send(cluster.run(MINUTES_A_LINE), &agent, &admin)?;
        assessment = admin.get::<Status>(status::PATH, &[])?.assessment;
        writeln!(out, "  minute {}: {}", minute + MINUTES_A_LINE, progress(&assessment))?;
    }
    writeln!(out, "\n$ nodesleuth status\n{}", AssessmentView(&assessment))?;
    let (share, node) = (100.0 * fault.loss, Cluster::node_name(fault.node));
    writeln!(out, "The planted fault: {share:.0}% of the packets to {node} were dropped.\n")?;

    let Some(stay) = args.stay.or(out.is_terminal().then_some(Seconds(3600))) else {
        return Ok(writeln!(out, "For a link to its web pages, run it with --stay 1h.")?);
    };
    let ticket: Ticket = admin.post(TICKET_PATH, &())?;
    writeln!(out, "Its web pages, whose certificate is self-signed:\n  {}", ticket.link)?;
    let folder = data.path.display();
    writeln!(out, "To mend the port:\n  nodesleuth repaired {node} --data {folder}")?;
    writeln!(out, "The cluster runs on in real time. Ctrl-C ends it.")?;
    let (error_sender, error_receiver) = oneshot::channel();
    std::thread::spawn(move || {
        let Err(error) = simulate_in_real_time(cluster, &node, &agent, &admin);
        error_sender.send(error)
    });
    runtime.block_on(async {
        tokio::select! {
            result = tokio::time::timeout(stay.into(), serve::stop_signal()) => {
                result.unwrap_or(Ok(()))
            }
            error = error_receiver => Err(error?.context("the simulated cluster stopped")),
        }
    })
}

/// Keeps the simulated clock within a minute of the wall clock, also after the host was suspended.
fn simulate_in_real_time(
    mut cluster: Cluster,
    faulty_node: &str,
    agent: &Client,
    admin: &Client,
) -> Result<Infallible> {
    loop {
        while now() < cluster.clock + 60 {
            std::thread::sleep(Duration::from_secs(1));
        }
        let log: Vec<Action> = admin.get(actions::PATH, &[("target", faulty_node)])?;
        if log.iter().any(|entry| entry.action == Deed::Repaired) {
            cluster.fault = None;
        }
        demo::send(cluster.run(1), agent, admin)?;
    }
}

/// Starts it as `serve` does, on a free port of this host alone.
fn start_collector(data: &DataDir, options: &[OsString], runtime: &Runtime) -> Result<SocketAddr> {
    let topology = data.path.join("topology.conf");
    std::fs::write(&topology, Cluster::topology())?;
    let fixed =
        ["serve", "--listen", "127.0.0.1:0", "--scheduler", "none", "--nat-gateway", "127.0.0.1"]
            .map(OsString::from);
    let paths = ["--data".into(), data.path.clone().into(), "--topology".into(), topology.into()];
    let line = fixed.iter().chain(&paths).chain(options);
    let matches =
        serve::Args::augment_args(clap::Command::new("serve")).try_get_matches_from(line)?;
    let server = Server::start(&serve::Args::from_arg_matches(&matches)?)?;
    let address = server.address;
    runtime.spawn(server.serve());
    Ok(address)
}

fn progress(assessment: &Assessment) -> String {
    let bad = assessment.suspects.iter().filter(|suspect| suspect.verdict == Verdict::Bad);
    let names: Vec<&str> = bad.map(|suspect| suspect.name.as_str()).collect();
    let names = if names.is_empty() { "none".into() } else { names.join(", ") };
    format!("{} ended; bad: {names}", count(assessment.jobs, "job"))
}
