//! One file for each command, with its `Args` and its `run`.

mod act;
mod analyze;
mod backtest;
mod demo;
mod doctor;
mod exclude;
mod explain;
mod hunt;
mod import;
mod import_events;
mod job;
mod login;
mod node;
mod offline;
mod rotate;
mod serve;
mod status;
mod store;
mod test_alert;

use std::process::ExitCode;

use crate::records::Deed;

/// Names the node, link or switch that makes parallel jobs fail.
#[derive(clap::Parser)]
#[command(name = "nodesleuth", version)]
pub enum Command {
    /// Watch a real collector find a fault in a simulated cluster
    Demo(demo::Args),
    /// Find the bad nodes in a job history, without agents or a collector
    Analyze(analyze::Args),
    /// Replay a job history, and compare the verdicts with your own drain and down records
    Backtest(backtest::Args),
    /// Say why a job failed, from its output alone
    Explain(explain::Args),
    /// Run the collector: take agents' reports, and follow the scheduler
    Serve(Box<serve::Args>),
    /// Add a job history to a collector's store, whether or not it is running
    Import(import::Args),
    /// Show what is to blame, why, and how sure that is
    Status(status::Args),
    /// Show one node's verdict, evidence and recent jobs
    Node(node::Args),
    /// Say whether a job failed from its program or from the cluster
    Job(job::Args),
    /// Find the node or pair that fails in company, by probes or by your own command
    Hunt(hunt::Args),
    /// Print a link that logs a browser in to the pages
    Login(login::Args),
    /// Keep new jobs off nodes, and let running ones finish
    Drain(act::Args),
    /// Put nodes that nodesleuth drained back in service
    Resume(act::Args),
    /// Stop a fault's alert for a while
    Ack(act::AckArgs),
    /// Start the evidence on a node or a switch afresh
    Repaired(act::RepairedArgs),
    /// List the bad nodes, for sbatch --exclude
    Exclude(exclude::Args),
    /// Show who did what to which node, and why
    Actions(act::LogArgs),
    /// Check the installation, and give the cure for each problem
    Doctor(doctor::Args),
    /// Send a test alert to every receiver
    TestAlert(test_alert::Args),
    /// Replace a secret, without a restart and without losing agents
    Rotate(rotate::Args),
    /// Back up, restore, move or print the store
    #[command(subcommand)]
    Store(store::Args),
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Doctor(args) => return doctor::run(args),
            Self::Demo(args) => demo::run(args),
            Self::Analyze(args) => analyze::run(args),
            Self::Backtest(args) => backtest::run(args),
            Self::Explain(args) => explain::run(args),
            Self::Serve(args) => serve::run(*args),
            Self::Import(args) => import::run(args),
            Self::Rotate(args) => rotate::run(args),
            Self::Store(args) => store::run(args),
            Self::Status(args) => status::run(args),
            Self::Node(args) => node::run(args),
            Self::Login(args) => login::run(args),
            Self::Drain(args) => act::run(args, &[Deed::Drain], None),
            Self::Resume(args) => act::run(args, &[Deed::Resume], None),
            Self::Ack(args) => act::ack(args),
            Self::Repaired(args) => act::repaired(args),
            Self::Exclude(args) => exclude::run(args),
            Self::Actions(args) => act::log(args),
            Self::TestAlert(args) => test_alert::run(args),
            Self::Job(args) => job::run(args),
            Self::Hunt(args) => hunt::run(args),
        }?;
        Ok(ExitCode::SUCCESS)
    }
}
