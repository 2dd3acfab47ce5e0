//! A load generator: simulated nodes that report to a collector over TLS, as agents do.
//!
//! Nodes share connections, each from a loopback address of its own. At the end it prints one line
//! of JSON. `tests/bench/scale.py` and `incident.py` run it.

mod cluster;
mod link;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Parser;
use nodesleuth::api::jobs;
use nodesleuth::data::{DataDir, Role};
use nodesleuth_proto::report::REPORT_PATH;
use serde_json::json;
use tokio::time::{Instant, sleep_until};

use self::cluster::{Cluster, INTERVAL, Scenario, format_node_name};
use self::link::{Link, Target};

#[derive(Parser)]
struct Args {
    /// The folder of a collector that listens on loopback
    #[arg(long)]
    data: PathBuf,
    #[arg(long)]
    connections: usize,
    #[command(flatten)]
    scenario: Scenario,
}

#[derive(Default)]
struct Tally {
    bytes: usize,
    retries: usize,
    /// From when each report was due until it was acknowledged.
    delays: Vec<f32>,
}

/// Sends the reports of every `step`th node from `first` on, each when it is due.
async fn report(
    mut link: Link,
    nodes: impl Iterator<Item = usize> + Clone,
    (cluster, began): (Arc<Cluster>, Instant),
    tally: Arc<Mutex<Tally>>,
) -> Result<()> {
    let Scenario { nodes: node_count, rounds, .. } = cluster.scenario;
    for round in 0..rounds {
        for node in nodes.clone() {
            let due = began + INTERVAL.mul_f64(round as f64 + node as f64 / node_count as f64);
            sleep_until(due).await;
            if cluster.has_gpu_fault(node, round) {
                let delay_seconds = due.elapsed().as_secs_f64();
                println!("{}", json!({"planted": format_node_name(node), "delay": delay_seconds}));
            }
            let body = serde_json::to_vec(&cluster.build_report(node, round))?;
            let retries = link.post(REPORT_PATH, &body).await?;
            let mut tally = tally.lock().expect("no sender panics");
            tally.bytes += body.len();
            tally.retries += retries;
            tally.delays.push(due.elapsed().as_secs_f32());
        }
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let args = Args::parse();
    let data = DataDir { path: args.data };
    let address: Option<SocketAddr> = data.running_collector()?;
    ensure!(address.is_some_and(|at| at.ip().is_loopback()), "no collector listens on loopback");
    let target = Arc::new(Target::new(&data, address.expect("it was checked"))?);
    let cluster = Arc::new(Cluster::new(args.scenario));
    let mut scheduler = Link::new(target.clone(), data.secret(Role::Admin)?, args.connections);
    scheduler.post(jobs::PATH, &serde_json::to_vec(&cluster.list_earlier_jobs())?).await?;

    let (began, secret) = (Instant::now(), data.secret(Role::Agent)?);
    let tally = Arc::new(Mutex::default());
    let sender = |first| {
        let link = Link::new(target.clone(), secret.clone(), first);
        let nodes = (first..args.scenario.nodes).step_by(args.connections);
        tokio::spawn(report(link, nodes, (cluster.clone(), began), tally.clone()))
    };
    let senders: Vec<_> = (0..args.connections).map(sender).collect();
    for round in 0..args.scenario.rounds {
        sleep_until(began + INTERVAL * round as u32).await;
        if Some(round) == args.scenario.fault_round {
            println!("{}", json!({"planted": format_node_name(cluster.get_lossy_node())}));
        }
        scheduler.post(jobs::PATH, &serde_json::to_vec(&cluster.list_ended_jobs(round))?).await?;
    }
    for sender in senders {
        sender.await??;
    }
    let Tally { bytes, retries, delays } = &mut *tally.lock().expect("no sender panics");
    delays.sort_by(f32::total_cmp);
    let delay =
        |share: f64| Duration::from_secs_f32(delays[((delays.len() - 1) as f64 * share) as usize]);
    let [median, p99, worst] = [0.5, 0.99, 1.0].map(|share| delay(share).as_millis());
    let summary = json!({"reports": delays.len(), "bytes": bytes, "retries": retries,
                         "median_ms": median, "p99_ms": p99, "worst_ms": worst});
    println!("{summary}");
    Ok(())
}
