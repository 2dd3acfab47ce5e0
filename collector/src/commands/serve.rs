//! `nodesleuth serve`

use nodesleuth_proto::host::IpNet;
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use axum::Router;
use clap::value_parser;
use tokio::signal::unix::{SignalKind, signal};

use crate::api::limits::Limits;
use crate::api::{Keyring, SiteCertificate, server};
use crate::data::{Claim, DataDir, DatabaseArgs, Role};
use crate::follow::{self, Scheduler};
use crate::input::{format_topology_error, read_topology};
use crate::oncall::{OnCall, Settings};
use crate::service::{Collector, Duty, Upkeep, UpkeepArgs, now, systemd};
use crate::store::Evidence;
use crate::web;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    data: DataDir,
    #[command(flatten)]
    database: DatabaseArgs,
    #[command(flatten)]
    upkeep: UpkeepArgs,
    /// Where agents, commands and Prometheus reach the collector
    #[arg(long, value_name = "ADDR:PORT", default_value = "0.0.0.0:9871")]
    listen: SocketAddr,
    /// Whose jobs to follow
    #[arg(long, value_enum, default_value_t = Scheduler::Auto, ignore_case = true)]
    scheduler: Scheduler,
    /// The accounting log of Torque, PBS Pro, LSF or Grid Engine [default: its usual folder]
    #[arg(long, value_name = "PATH")]
    accounting: Option<PathBuf>,
    /// topology.conf, topology.yaml or ibnetdiscover output [default: ask Slurm]
    #[arg(long, value_name = "FILE")]
    topology: Option<PathBuf>,
    #[command(flatten)]
    site: SiteCertificate,
    /// How many nodes may report from one address, as behind NAT. It sets each address's limits
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = value_parser!(u32).range(1..))]
    nodes_per_address: u32,
    /// An address or network that many nodes report from. Elsewhere, one address is one reporter
    #[arg(long, value_name = "ADDRESS", value_parser = parse_network)]
    nat_gateway: Vec<IpNet>,
    /// Whether agents test each other after a suspicious failure, and for `hunt`
    #[arg(long, value_name = "on|off", default_value = "on", action = clap::ArgAction::Set,
          value_parser = clap::builder::BoolishValueParser::new(), hide_possible_values = true)]
    probes: bool,
    #[command(flatten)]
    on_call: Settings,
}

fn parse_network(text: &str) -> Result<IpNet, &'static str> {
    let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
    network.map_err(|_| "give an IP address or a network, such as 10.1.0.1 or 10.1.0.0/24")
}

pub fn run(args: Args) -> Result<()> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).init();
    let server = Server::start(&args)?;
    let join_file = args.data.path.join(Role::Agent.file());
    tracing::info!("listening on {}; agents join with {}", server.address, join_file.display());
    tracing::info!("the pages are at {}; `nodesleuth login` lets you in", server.on_call.url);
    tokio::runtime::Runtime::new()?.block_on(async {
        tokio::spawn(systemd::attend(server.on_call.collector.engine.clone()));
        // All that was acknowledged is durable, so there is nothing to finish.
        tokio::select! {
            ended = server.serve() => ended,
            stopped = stop_signal() => stopped,
        }
    })
}

pub async fn stop_signal() -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        _ = terminate.recv() => Ok(()),
        _ = tokio::signal::ctrl_c() => Ok(()),
    }
}

/// A collector that is ready to answer.
pub struct Server {
    pub address: SocketAddr,
    listener: TcpListener,
    keyring: Arc<Keyring>,
    limits: Arc<Limits>,
    routes: Router,
    on_call: Arc<OnCall>,
    probes: bool,
    _claim: Claim,
}

impl Server {
    pub fn start(args: &Args) -> Result<Self> {
        let data = &args.data;
        args.site.load()?;
        let follower = args.scheduler.follower(args.accounting.clone())?;
        let topology = args.topology.as_deref().map(read_topology).transpose()?;
        let put_on_call = OnCall::prepare(&args.on_call, args.scheduler)?;
        let claim = data.sole_claim()?;
        let listener = server::listen(args.listen)?;
        let address = listener.local_addr()?;
        let store = data.store(&claim, args.database.url()?)?;
        data.make_missing_credentials(&claim)?;
        let keyring = Keyring::load(data, &args.site)?;
        data.announce(&claim, address)?;

        let collector = Collector::start(&store, Duty::Serve(Upkeep::new(args.upkeep.clone())))?;
        if let (Some(path), Some(topology)) = (&args.topology, topology.clone()) {
            let check = collector
                .engine
                .run_query(move |engine, _| engine.check_topology_so_far(&topology));
            let result = tokio::runtime::Builder::new_current_thread()
                .enable_time()
                .build()?
                .block_on(check)?;
            result.map_err(|error| format_topology_error(path, &error))?;
        }
        collector.writer.commit_blocking(Evidence::NatGateways(args.nat_gateway.clone()).into())?;
        let ask_topology = topology.is_none() && args.scheduler.resolve() == Scheduler::Slurm;
        if !ask_topology {
            let topology = Evidence::Topology(topology.unwrap_or_default());
            collector.writer.commit_blocking(topology.into())?;
        }
        match follower {
            Some(follower) => {
                tracing::info!("following {}", follower.name());
                follow::start(follower, ask_topology, collector.clone());
            }
            None => tracing::info!("following no scheduler; jobs come by `import` and the API"),
        }
        if args.scheduler.resolve() == Scheduler::Slurm {
            follow::node_events::start_polling(collector.clone());
        }
        keyring.follow(data.clone(), args.site.clone(), collector.warnings.clone());
        let limits = Limits::new(args.nodes_per_address, collector.warnings.clone());
        let on_call = put_on_call(collector, server::own_url(address));
        let routes = web::router(on_call.clone(), keyring.clone());
        Ok(Self {
            address,
            listener,
            keyring,
            limits,
            routes,
            on_call,
            probes: args.probes,
            _claim: claim,
        })
    }

    pub async fn serve(self) -> Result<()> {
        if self.probes {
            self.on_call.collector.probing.planner().switch_on();
            tokio::spawn(follow_leads(self.on_call.collector.clone()));
        }
        self.on_call.start();
        tokio::select! {
            ended = server::serve(self.listener, self.keyring, self.limits, self.routes) => ended,
            failure = self.on_call.collector.writer.failure() => Err(failure),
        }
    }
}

/// Hands the engine's leads to the planner of probes. Ends only if the engine does.
async fn follow_leads(collector: Arc<Collector>) -> Result<()> {
    loop {
        let vanished = collector.probing.planner().vanished(now());
        let asked = collector.engine.run_query(move |engine, assessment| {
            let began = Instant::now();
            (engine.list_probe_candidates(assessment, &vanished, now()), began.elapsed())
        });
        let (leads, took) = asked.await?;
        collector.probing.planner().plan(&leads, now());
        // Events wait while the query holds its lock.
        tokio::time::sleep(Duration::from_secs(1).max(20 * took)).await;
    }
}
