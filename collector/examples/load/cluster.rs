//! The reports and jobs of the simulated nodes. Each node of a job sends to the job's 20 other nodes.

use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use nodesleuth::service::now;
use nodesleuth_proto::Time;
use nodesleuth_proto::report::{
    Event, EventKind, Facts, Identity, Interface, KERNEL_LOG_SUBJECT, PeerTraffic, REPORT_VERSION,
    Report,
};
use serde_json::{Value, from_value, json};

pub const INTERVAL: Duration = Duration::from_secs(10);
const SECONDS: Time = INTERVAL.as_secs() as Time;
const JOB_NODES: usize = 21;
/// Without an incident, one in this many nodes runs a job.
const NODES_PER_BUSY_NODE: usize = 20;
const FAULTY_LOSS: f64 = 0.03;
const NORMAL_LOSS: f64 = 0.0002;
/// The first round is clean.
const INCIDENT_START_ROUND: u64 = 1;
const GPU_FAULTS_PER_ROUND: usize = 4;

/// Which flows lose 3% of their segments.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Incident {
    /// 5% of all flows, as with a faulty spine link
    Fabric,
    /// All flows from every fifth node
    Senders,
}

#[derive(Clone, Copy, clap::Args)]
pub struct Scenario {
    #[arg(long)]
    pub nodes: usize,
    /// How many times each node reports
    #[arg(long)]
    pub rounds: u64,
    /// How many reports a job lasts, before its traffic moves to other nodes
    #[arg(long, default_value_t = 6)]
    job_rounds: u64,
    /// From this round on, a busy node loses packets
    #[arg(long)]
    pub fault_round: Option<u64>,
    /// Every node runs jobs. This loss begins in the second round, and GPU faults in the third
    #[arg(long)]
    incident: Option<Incident>,
}

pub struct Cluster {
    pub scenario: Scenario,
    started_at: Time,
    /// One for each generation of jobs.
    allocations: Vec<Allocation>,
    facts: Box<Facts>,
}

/// A random permutation of the nodes. Consecutive runs of `JOB_NODES` in it are the jobs.
struct Allocation {
    order: Vec<usize>,
    /// The inverse of `order`.
    indexes: Vec<usize>,
}

impl Allocation {
    fn new(node_count: usize, seed: u64) -> Self {
        let mut order: Vec<_> = (0..node_count).collect();
        fastrand::Rng::with_seed(seed).shuffle(&mut order);
        let mut indexes = vec![0; node_count];
        order.iter().enumerate().for_each(|(index, &node)| indexes[node] = index);
        Self { order, indexes }
    }
}

pub fn format_node_name(node: usize) -> String {
    format!("cn{node:06}")
}

fn get_address(node: usize) -> IpAddr {
    Ipv4Addr::from_bits(Ipv4Addr::new(10, 0, 0, 1).to_bits() + node as u32).into()
}

impl Cluster {
    pub fn new(scenario: Scenario) -> Self {
        let generations = 0..=scenario.rounds / scenario.job_rounds;
        let allocations = generations.map(|seed| Allocation::new(scenario.nodes, seed)).collect();
        Self { scenario, started_at: now(), allocations, facts: build_facts() }
    }

    fn get_allocation(&self, round: u64) -> &Allocation {
        &self.allocations[(round / self.scenario.job_rounds) as usize]
    }

    /// The nodes of each job that runs in `round`.
    fn iter_jobs(&self, round: u64) -> impl Iterator<Item = &[usize]> {
        let Scenario { nodes, incident, .. } = self.scenario;
        let busy_count = if incident.is_some() { nodes } else { nodes / NODES_PER_BUSY_NODE };
        self.get_allocation(round).order.chunks(JOB_NODES).take(busy_count.div_ceil(JOB_NODES))
    }

    /// The node that loses packets from `fault_round` on.
    pub fn get_lossy_node(&self) -> usize {
        self.get_allocation(self.scenario.fault_round.unwrap_or(0)).order[0]
    }

    /// Whether the node's report of `round` has a fatal GPU error. These are evenly spaced in time.
    pub fn has_gpu_fault(&self, node: usize, round: u64) -> bool {
        let Scenario { nodes, incident, .. } = self.scenario;
        // The offset is no multiple of 5, so that the node is not one of `Incident::Senders`.
        incident.is_some()
            && round > INCIDENT_START_ROUND
            && node % (nodes / GPU_FAULTS_PER_ROUND) == 5 * round as usize + 1
    }

    pub fn build_report(&self, node: usize, round: u64) -> Report {
        let job_index = self.get_allocation(round).indexes[node] / JOB_NODES;
        let job_nodes = self.iter_jobs(round).nth(job_index).unwrap_or_default();
        let peers = job_nodes.iter().filter(|&&peer| peer != node);
        let (sent, is_first) = (now(), round == 0);
        let build_identity = || {
            let addresses = vec![get_address(node)];
            let interface =
                Interface { name: "eth0".into(), addresses: addresses.clone(), rdma_port: None };
            Identity { addresses, interfaces: vec![interface], ..Identity::default() }
        };
        Report {
            version: REPORT_VERSION,
            node: format_node_name(node),
            stream: fastrand::Rng::with_seed(node as u64).u64(..),
            sequence: round + 1,
            from: sent - SECONDS,
            to: sent,
            sent,
            identity: is_first.then(build_identity),
            facts: is_first.then(|| self.facts.clone()),
            events: Vec::from_iter(self.has_gpu_fault(node, round).then(build_gpu_event)),
            interfaces: Vec::from_iter((!job_nodes.is_empty()).then(|| "eth0".into())),
            peers: peers.map(|&peer| self.build_flow(node, peer, round)).collect(),
            ..Report::default()
        }
    }

    fn is_lossy(&self, sender: usize, receiver: usize, round: u64) -> bool {
        let is_in_incident = match self.scenario.incident {
            // A flow keeps its route, as with ECMP.
            Some(Incident::Fabric) => {
                fastrand::Rng::with_seed((sender * self.scenario.nodes + receiver) as u64).f64()
                    < 0.05
            }
            Some(Incident::Senders) => sender.is_multiple_of(5),
            None => false,
        };
        is_in_incident && round >= INCIDENT_START_ROUND
            || self.scenario.fault_round.is_some_and(|fault_round| round >= fault_round)
                && [sender, receiver].contains(&self.get_lossy_node())
    }

    fn build_flow(&self, sender: usize, receiver: usize, round: u64) -> PeerTraffic {
        let segments = fastrand::u64(2000..20_000);
        let loss = if self.is_lossy(sender, receiver, round) { FAULTY_LOSS } else { NORMAL_LOSS };
        let retransmits = ((0.5 + fastrand::f64()) * loss * segments as f64).round() as u64;
        PeerTraffic {
            address: get_address(receiver),
            segments,
            retransmits,
            timeouts: 0,
            unanswered: 0,
            interface: 0,
        }
    }

    /// A job on every node, from which the collector knows the compute nodes.
    pub fn list_earlier_jobs(&self) -> Value {
        let jobs = self.get_allocation(0).order.chunks(JOB_NODES).enumerate();
        let jobs = jobs.map(|(id, nodes)| build_job(id, self.started_at - 600, 300, nodes));
        json!({"jobs": jobs.collect::<Vec<_>>()})
    }

    /// The jobs that end at the start of `round`.
    pub fn list_ended_jobs(&self, round: u64) -> Value {
        let Scenario { nodes: node_count, job_rounds, .. } = self.scenario;
        let Some(last_round) = round.checked_sub(1).filter(|_| round.is_multiple_of(job_rounds))
        else {
            return json!({"jobs": []});
        };
        let duration = job_rounds as Time * SECONDS;
        let start = self.started_at + round as Time * SECONDS - duration;
        let jobs = (round as usize * node_count..).zip(self.iter_jobs(last_round));
        let jobs = jobs.map(|(id, nodes)| build_job(id, start, duration, nodes));
        json!({"jobs": jobs.collect::<Vec<_>>()})
    }
}

/// One job in twenty fails, independently of its nodes.
fn build_job(id: usize, start: Time, duration: Time, nodes: &[usize]) -> Value {
    let outcome = if fastrand::u8(..20) == 0 { "failed" } else { "completed" };
    json!({"id": id.to_string(), "user": format!("user{}", id % 97), "name": "cfd", "start": start,
           "end": start + duration, "outcome": outcome,
           "nodes": nodes.iter().copied().map(format_node_name).collect::<Vec<_>>().join(",")})
}

fn build_gpu_event() -> Event {
    Event {
        kind: EventKind::Fatal,
        subject: KERNEL_LOG_SUBJECT.into(),
        counter: "gpu_xid".into(),
        count: 1,
        detail: "NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus.".into(),
        ..Event::default()
    }
}

/// About what a node with one Ethernet and one InfiniBand port sends.
fn build_facts() -> Box<Facts> {
    let setting = |n| (format!("net.ipv4.setting_number_{n}"), json!("4096 131072 6291456"));
    let lanes = json!({"width": 16, "megatransfers": 16000});
    from_value(json!({
        "hardware": "2 x 64 cores, 512 GiB",
        "links": [
            {"name": "eth0", "state": "up", "megabits": 25000, "mtu": 9000, "adapter": "mlx5_core"},
            {"name": "mlx5_0/1", "rdma": true, "state": "up", "megabits": 200000, "mtu": 4096}],
        "slots": [{"device": "mlx5_0", "now": lanes, "best": lanes}],
        "settings": (0..30).map(setting).collect::<serde_json::Map<_, _>>(),
        "routes": [["10.0.0.0/8", "eth0"]],
    }))
    .expect("these are facts")
}
