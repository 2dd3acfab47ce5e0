//! A cluster in which many flows become lossy at once.

use std::net::{IpAddr, Ipv4Addr};

use fastrand::Rng;
use nodesleuth_engine::Engine;
use nodesleuth_proto::Time;
use nodesleuth_proto::job::{JobRecord, Outcome};
use nodesleuth_proto::report::{Identity, PeerTraffic, Report};
use nodesleuth_proto::topology::{Switch, Topology};

pub const ROUND_COUNT: usize = 6;
const CLEAN_ROUND_COUNT: usize = 2;
const ROUND_SECONDS: Time = 300;
const LEAF_NODES: usize = 40;
const JOB_NODES: usize = 64;
const PEER_COUNT: usize = 20;

/// Which flows lose 3% of their segments.
#[derive(Debug, Clone, Copy)]
pub enum Incident {
    /// A random 5% of all flows, as with a faulty spine link.
    Fabric,
    /// All flows from a random 20% of the nodes.
    Senders,
}

pub struct IncidentCluster {
    pub engine: Engine,
    /// By node index.
    pub is_faulty: Vec<bool>,
    incident: Incident,
    rng: Rng,
}

pub fn format_node_name(node: usize) -> String {
    format!("n{node:06}")
}

fn get_address(node: usize) -> IpAddr {
    Ipv4Addr::from_bits(0x0a00_0001 + node as u32).into()
}

impl IncidentCluster {
    pub fn new(node_count: usize, incident: Incident) -> Self {
        let (mut engine, mut rng) = (Engine::default(), Rng::with_seed(1));
        let names: Vec<_> = (0..node_count).map(format_node_name).collect();
        let build_leaf = |(index, nodes): (usize, &[String])| Switch {
            name: format!("leaf{index}"),
            nodes: nodes.into(),
            ..Switch::default()
        };
        let switches = names.chunks(LEAF_NODES).enumerate().map(build_leaf).collect();
        engine.set_topology(&Topology { switches });
        engine.add_compute_nodes(names.iter().map(String::as_str));
        for (index, node) in names.into_iter().enumerate() {
            let identity = Identity { addresses: vec![get_address(index)], ..Identity::default() };
            engine.add_report(&Report { node, identity: Some(identity), ..Report::default() });
        }
        let is_faulty =
            (0..node_count).map(|_| matches!(incident, Incident::Senders) && rng.f64() < 0.2);
        Self { engine, is_faulty: is_faulty.collect(), incident, rng }
    }

    /// Fills the cluster with jobs on random nodes. Each agent reports once.
    pub fn run_round(&mut self, round: usize) {
        let (start, end) = (ROUND_SECONDS * round as Time, ROUND_SECONDS * (round + 1) as Time);
        let mut nodes: Vec<_> = (0..self.is_faulty.len()).collect();
        self.rng.shuffle(&mut nodes);
        for (job_index, job_nodes) in nodes.chunks(JOB_NODES).enumerate() {
            for &sender in job_nodes {
                let others = job_nodes.iter().copied().filter(|&node| node != sender);
                let receivers = self.rng.choose_multiple(others, PEER_COUNT).into_iter();
                let peers = receivers.map(|receiver| self.build_flow(round, sender, receiver));
                let report = Report {
                    node: format_node_name(sender),
                    sequence: round as u64 + 2,
                    from: start + 10,
                    to: end - 10,
                    peers: peers.collect(),
                    ..Report::default()
                };
                self.engine.add_report(&report);
            }
            let names: Vec<_> = job_nodes.iter().copied().map(format_node_name).collect();
            let job = JobRecord {
                cluster: "".into(),
                id: format!("{round}.{job_index}").into(),
                alias: "".into(),
                user: format!("user{}", job_index % 50).into(),
                name: "solver".into(),
                start: start + 5,
                end: end - 5,
                outcome: Outcome::Completed,
                exit_code: None,
                signal: None,
                nodes: names.join(",").into(),
                nodes_incomplete: false,
                failed_node: None,
                partition: "".into(),
                time_limit_seconds: None,
                is_interactive: false,
                cpu_seconds: None,
            };
            self.engine.add_job(&job).expect("a host list of 64 names is valid");
        }
    }

    fn build_flow(&mut self, round: usize, sender: usize, receiver: usize) -> PeerTraffic {
        let is_lossy = match self.incident {
            _ if round < CLEAN_ROUND_COUNT => false,
            Incident::Fabric => self.rng.f64() < 0.05,
            Incident::Senders => self.is_faulty[sender],
        };
        PeerTraffic {
            address: get_address(receiver),
            segments: 100_000,
            retransmits: if is_lossy { 3000 } else { 0 },
            timeouts: 0,
            unanswered: 0,
            interface: 0,
        }
    }

    /// How many of `names` are faulty nodes, and how many are not.
    pub fn count_matches(&self, names: &[&str]) -> (usize, usize) {
        let is_faulty =
            |name: &&&str| name[1..].parse().is_ok_and(|node: usize| self.is_faulty[node]);
        let true_count = names.iter().filter(is_faulty).count();
        (true_count, names.len() - true_count)
    }

    pub fn count_faulty_nodes(&self) -> usize {
        self.is_faulty.iter().filter(|&&is_faulty| is_faulty).count()
    }
}
