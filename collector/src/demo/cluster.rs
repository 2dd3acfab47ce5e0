//! The simulation: MPI jobs on random nodes, their traffic, and a switch port that may drop it.

use std::net::IpAddr;

use fastrand::Rng;
use nodesleuth_proto::Time;
use nodesleuth_proto::hostlist;
use nodesleuth_proto::job::{JobRecord, Outcome};
use nodesleuth_proto::note::{Diagnosis, FailureClass, JobNote};
use nodesleuth_proto::report::{Identity, PeerTraffic, REPORT_VERSION, Report};

pub const NODES: usize = 32;
const NODES_A_SWITCH: usize = 8;
const MINUTE: Time = 60;
const BACKGROUND_LOSS: f64 = 0.0001;
/// The chance in each minute that loss ends a job.
const DEATH_BY_LOSS: f64 = 0.1;
/// Users' programs, each with its chance in each minute to crash on any node.
const PROGRAMS: [(&str, &str, f64); 4] = [
    ("weather", "forecast", 0.005),
    ("chem", "folding", 0.01),
    ("aero", "wing", 0.005),
    ("student", "debug", 0.15),
];

/// The switch drops this share of the packets on their way to a node.
#[derive(Debug, Clone, Copy)]
pub struct Fault {
    pub node: usize,
    pub loss: f64,
}

/// What happened in some minutes.
pub struct Span {
    /// Each node's, in order.
    pub reports: Vec<Vec<Report>>,
    pub jobs: Vec<JobRecord<'static>>,
    pub notes: Vec<JobNote>,
}

struct Job {
    id: u32,
    program: usize,
    nodes: Vec<usize>,
    start: Time,
    due: Time,
}

pub struct Cluster {
    pub fault: Option<Fault>,
    /// The end of the last simulated minute.
    pub clock: Time,
    random: Rng,
    sequence: u64,
    last_id: u32,
    running: Vec<Job>,
}

impl Cluster {
    pub fn new(random: Rng, clock: Time) -> Self {
        Self { fault: None, random, clock, sequence: 0, last_id: 1000, running: Vec::new() }
    }

    pub fn node_name(node: usize) -> String {
        format!("sim{:02}", node + 1)
    }

    /// As in Slurm's topology.conf.
    pub fn topology() -> String {
        let leaves = (0..NODES).step_by(NODES_A_SWITCH).enumerate().map(|(place, first)| {
            let (leaf, last) = (place + 1, first + NODES_A_SWITCH);
            format!("SwitchName=leaf{leaf} Nodes=sim[{:02}-{last:02}]\n", first + 1)
        });
        leaves.collect()
    }

    pub fn run(&mut self, minutes: Time) -> Span {
        let mut span =
            Span { reports: vec![Vec::new(); NODES], jobs: Vec::new(), notes: Vec::new() };
        for _ in 0..minutes {
            self.fill_idle_nodes();
            self.clock += MINUTE;
            self.sequence += 1;
            for (node, reports) in span.reports.iter_mut().enumerate() {
                reports.push(self.report(node));
            }
            for job in std::mem::take(&mut self.running) {
                let Some((outcome, class)) = self.ending(&job) else {
                    self.running.push(job);
                    continue;
                };
                span.jobs.push(self.record(&job, outcome));
                span.notes.extend(class.map(|class| self.note(&job, class)));
            }
        }
        span
    }

    fn fill_idle_nodes(&mut self) {
        let is_idle = |node: &usize| self.running.iter().all(|job| !job.nodes.contains(node));
        let mut idle: Vec<usize> = (0..NODES).filter(is_idle).collect();
        self.random.shuffle(&mut idle);
        while let Some(left) = idle.len().checked_sub(self.random.usize(3..=6)) {
            self.last_id += 1;
            self.running.push(Job {
                id: self.last_id,
                program: self.random.usize(..PROGRAMS.len()),
                nodes: idle.split_off(left),
                start: self.clock,
                due: self.clock + self.random.i64(3..=8) * MINUTE,
            });
        }
    }

    fn report(&mut self, node: usize) -> Report {
        let job = self.running.iter().find(|job| job.nodes.contains(&node));
        let peers = job.map(|job| job.nodes.clone()).unwrap_or_default();
        let identity = || Identity { addresses: vec![address(node)], ..Identity::default() };
        let peers = peers.into_iter().filter(|&peer| peer != node);
        Report {
            version: REPORT_VERSION,
            node: Self::node_name(node),
            sequence: self.sequence,
            from: self.clock - MINUTE,
            to: self.clock,
            identity: (self.sequence == 1).then(identity),
            peers: peers.map(|peer| self.traffic_to(peer)).collect(),
            ..Report::default()
        }
    }

    fn traffic_to(&mut self, peer: usize) -> PeerTraffic {
        let dropped = self.fault.filter(|fault| fault.node == peer).map_or(0.0, |fault| fault.loss);
        let segments = self.random.u64(1000..3000);
        let lost = (0..segments).filter(|_| self.random.f64() < BACKGROUND_LOSS + dropped);
        let retransmits = lost.count() as u64;
        PeerTraffic {
            address: address(peer),
            segments,
            retransmits,
            timeouts: 0,
            unanswered: 0,
            interface: 0,
        }
    }

    /// Loss and bugs end a job alike, as they do in a real scheduler's record.
    fn ending(&mut self, job: &Job) -> Option<(Outcome, Option<FailureClass>)> {
        let suffers = self.fault.is_some_and(|fault| job.nodes.contains(&fault.node));
        if suffers && self.random.f64() < DEATH_BY_LOSS {
            return Some((Outcome::Failed, Some(FailureClass::Network)));
        }
        if self.random.f64() < PROGRAMS[job.program].2 {
            return Some((Outcome::Failed, Some(FailureClass::Application)));
        }
        (job.due <= self.clock).then_some((Outcome::Completed, None))
    }

    /// Any of its ranks may print the error, which accuses no one.
    fn note(&mut self, job: &Job, class: FailureClass) -> JobNote {
        let host = Self::node_name(job.nodes[self.random.usize(..job.nodes.len())]);
        let line = match class {
            FailureClass::Network => {
                format!("[{host}] mca_btl_tcp_frag_recv: readv failed: Connection timed out (110)")
            }
            _ => format!("[{host}] Signal: Segmentation fault (11)"),
        };
        let output =
            Diagnosis { class, reporters: vec![host], lines: vec![line], ..Diagnosis::default() };
        JobNote { job: job.id.to_string(), output: Some(output), ..JobNote::default() }
    }

    fn record(&self, job: &Job, outcome: Outcome) -> JobRecord<'static> {
        let (user, name, _) = PROGRAMS[job.program];
        let hosts: Vec<String> = job.nodes.iter().copied().map(Self::node_name).collect();
        JobRecord {
            cluster: "".into(),
            id: job.id.to_string().into(),
            alias: "".into(),
            user: user.into(),
            name: name.into(),
            start: job.start,
            end: self.clock,
            outcome,
            exit_code: Some(i32::from(outcome == Outcome::Failed)),
            signal: None,
            nodes: hostlist::collapse(hosts.iter().map(String::as_str)).into(),
            nodes_incomplete: false,
            failed_node: None,
            partition: "".into(),
            time_limit_seconds: None,
            is_interactive: false,
            cpu_seconds: None,
        }
    }
}

/// In the range that is set aside for examples.
fn address(node: usize) -> IpAddr {
    IpAddr::from([192, 0, 2, node as u8 + 1])
}
