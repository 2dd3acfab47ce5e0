//! The options, each of which can also stand in a TOML file.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use jiff::SignedDuration;

use crate::host::Host;
use crate::report::Address;

const INTERVALS: RangeInclusive<Duration> = Duration::from_millis(10)..=Duration::from_secs(60);

#[derive(Debug, clap::Args)]
pub struct Config {
    /// Collector to report to, or several to choose from [default: none, so only /metrics is served]
    #[arg(long, value_name = "HOST:PORT,...", value_delimiter = ',')]
    pub collector: Vec<Address>,
    /// Copy of the collector's join.token
    #[arg(long, value_name = "FILE", default_value = "/etc/nodesleuth/join.token")]
    pub join_file: PathBuf,
    /// Folder for the agent's own files
    #[arg(long, global = true, value_name = "DIR", default_value = "/var/lib/nodesleuth-agent")]
    pub state: PathBuf,
    /// The most that reports may take up in the state folder while no collector takes them
    #[arg(long, value_name = "KIB", default_value_t = 65_536, value_parser = clap::value_parser!(u32).range(4..))]
    pub spool_kib: u32,
    /// Where to serve /metrics, or "off" [default: 0.0.0.0:9872]
    #[arg(long, value_name = "ADDR:PORT")]
    pub metrics: Option<String>,
    /// Time between readings; slow sources take a multiple of it
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = parse_interval)]
    pub interval: Duration,
    /// Ports on which this node may answer other agents' probes, or "off"
    #[arg(long, value_name = "LOW-HIGH", default_value = "32768-60999")]
    pub probe_ports: crate::probes::Ports,
    /// This node's name in the scheduler [default: the host name]
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// Read DIR/sys and DIR/proc instead of the running kernel
    #[arg(long, global = true, value_name = "DIR", default_value = "/")]
    root: PathBuf,
    /// Sources, devices and interfaces never to read; a final * matches any ending
    #[arg(long, global = true, value_name = "NAME,...", value_delimiter = ',')]
    exclude: Vec<String>,
}

impl Config {
    pub fn node(&self) -> anyhow::Result<String> {
        let name = self.node.clone().or_else(|| sysinfo::System::host_name().ok());
        name.filter(|name| !name.is_empty()).context("this node has no name; give one with --node")
    }

    pub fn host(&self) -> anyhow::Result<Host> {
        ensure!(
            ["sys", "proc"].iter().any(|folder| self.root.join(folder).is_dir()),
            "{} holds neither sys/ nor proc/; give --root the folder above them",
            self.root.display()
        );
        Ok(Host::new(&self.root, self.exclude.clone()))
    }
}

fn parse_interval(text: &str) -> Result<Duration, &'static str> {
    let interval = text.parse::<SignedDuration>().ok().and_then(|time| time.try_into().ok());
    interval
        .filter(|time| INTERVALS.contains(time))
        .ok_or("give a time from 10ms to 60s, with its unit")
}
