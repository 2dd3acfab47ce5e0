//! A simulated cluster, minute by minute: its jobs, and what its agents report.

use std::net::{IpAddr, Ipv4Addr};

use fastrand::Rng;
use nodesleuth_engine::Engine;
use nodesleuth_proto::Time;
use nodesleuth_proto::job::{JobRecord, Outcome};
use nodesleuth_proto::report::{Identity, PeerTraffic, Report};
use nodesleuth_proto::topology::{Switch, Topology};

use super::network::{
    Fault, Kind, Load, PER_SWITCH, node_name, sample_log_uniform, sample_retransmits, switch_name,
};

pub const MINUTE: Time = 60;
const SERVERS: usize = 4;
const SIZES: [usize; 10] = [1, 1, 2, 4, 4, 8, 8, 16, 32, 64];

struct Program {
    size: usize,
    minutes: f64,
    load: Load,
    segments: f64,
    /// The probability that a job crashes of itself.
    crashes: f64,
}

struct Job {
    id: usize,
    program: usize,
    nodes: Vec<usize>,
    start: Time,
    due: Time,
    crashes: bool,
}

pub struct Cluster {
    pub faults: Vec<Fault>,
    /// The jobs that each fault has killed.
    pub lost: Vec<usize>,
    pub now: Time,
    random: Rng,
    programs: Vec<Program>,
    running: Vec<Job>,
    free: Vec<usize>,
    nodes: usize,
    jobs_started: usize,
    /// What each storage server drops; they take turns at being overloaded.
    server_loss: [f64; SERVERS],
}

/// Servers are numbered after the nodes.
fn get_address(host: usize) -> IpAddr {
    Ipv4Addr::from_bits(0x0a00_0001 + host as u32).into()
}

impl Cluster {
    pub fn new(nodes: usize, faults: Vec<Fault>, mut random: Rng, engine: &mut Engine) -> Self {
        let leaf = |first: usize| Switch {
            name: switch_name(first),
            nodes: (first..nodes.min(first + PER_SWITCH)).map(node_name).collect(),
            ..Switch::default()
        };
        let switches = (0..nodes).step_by(PER_SWITCH).map(leaf).collect();
        engine.set_topology(&Topology { switches });
        let names: Vec<_> = (0..nodes).map(node_name).collect();
        engine.add_compute_nodes(names.iter().map(String::as_str));
        let program = |_| Program {
            size: SIZES[random.usize(..SIZES.len())],
            minutes: sample_log_uniform(&mut random, 5.0, 60.0),
            load: Load::sample_load(&mut random),
            segments: sample_log_uniform(&mut random, 300.0, 300_000.0),
            crashes: if random.u8(..10) == 0 {
                0.9
            } else {
                sample_log_uniform(&mut random, 0.005, 0.15)
            },
        };
        Self {
            programs: (0..60).map(program).collect(),
            lost: vec![0; faults.len()],
            faults,
            now: 0,
            random,
            running: Vec::new(),
            free: (0..nodes).collect(),
            nodes,
            jobs_started: 0,
            server_loss: [0.0; SERVERS],
        }
    }

    pub fn run_a_minute(&mut self, engine: &mut Engine) {
        self.start_jobs();
        self.now += MINUTE;
        for loss in &mut self.server_loss {
            if self.random.u8(..20) == 0 {
                *loss = if self.random.bool() {
                    0.0
                } else {
                    sample_log_uniform(&mut self.random, 0.02, 0.2)
                };
            }
        }
        let mut sent = vec![Vec::new(); self.nodes];
        for job in std::mem::take(&mut self.running) {
            let fatal_fault = self.add_job_traffic(&job, &mut sent);
            if fatal_fault.is_none() && job.due > self.now {
                self.running.push(job);
                continue;
            }
            fatal_fault.into_iter().for_each(|fault| self.lost[fault] += 1);
            engine
                .add_job(&self.build_record(&job, fatal_fault.is_some()))
                .expect("a short host list");
            self.free.extend(job.nodes);
        }
        for (node, peers) in sent.into_iter().enumerate() {
            let identity =
                || Identity { addresses: vec![get_address(node)], ..Identity::default() };
            engine.add_report(&Report {
                node: node_name(node),
                sequence: (self.now / MINUTE) as u64,
                from: self.now - MINUTE,
                to: self.now,
                identity: (self.now == MINUTE).then(identity),
                peers,
                ..Report::default()
            });
        }
    }

    /// As Slurm does, it takes the free nodes with the lowest numbers.
    fn start_jobs(&mut self) {
        self.free.sort_unstable();
        loop {
            let number = self.random.usize(..self.programs.len());
            let program = &self.programs[number];
            if program.size > self.free.len() {
                return;
            }
            let crashes = self.random.f64() < program.crashes;
            let share = if crashes { self.random.f64() } else { 0.8 + 0.4 * self.random.f64() };
            self.jobs_started += 1;
            self.running.push(Job {
                id: self.jobs_started,
                program: number,
                nodes: self.free.drain(..program.size).collect(),
                start: self.now,
                due: self.now + (program.minutes * share) as Time * MINUTE,
                crashes,
            });
        }
    }

    /// Adds a minute of the job's traffic. Returns the fault that killed it, if one did.
    fn add_job_traffic(&mut self, job: &Job, sent: &mut [Vec<PeerTraffic>]) -> Option<usize> {
        let Program { load, segments, .. } = self.programs[job.program];
        let random = &mut self.random;
        let mut is_exposed = vec![false; self.faults.len()];
        for (rank, &sender) in job.nodes.iter().enumerate() {
            // The partners of a recursive-doubling collective, and the first rank.
            let doubling = (0..job.nodes.len().ilog2()).map(|bit| rank ^ (1 << bit));
            let first = (rank.count_ones() > 1).then_some(0);
            for partner in doubling.chain(first) {
                let receiver = job.nodes[partner];
                let segments = (segments * sample_log_uniform(random, 0.5, 2.0)) as u64;
                let mut loss = load.sample_loss(partner == 0, random);
                let mut blocked = None;
                for (fault, is_exposed) in self.faults.iter().zip(&mut is_exposed) {
                    if fault.start < self.now && fault.affects_flow(sender, receiver) {
                        *is_exposed = true;
                        loss += fault.loss;
                        blocked = blocked.or((fault.loss == 1.0).then_some(fault.kind));
                    }
                }
                sent[sender].push(match blocked {
                    Some(Kind::Firewall) if job.start + MINUTE == self.now => {
                        PeerTraffic { unanswered: 1, ..build_flow(receiver, 7, 6) }
                    }
                    Some(Kind::Firewall) => build_flow(receiver, segments, 0),
                    Some(_) => PeerTraffic { timeouts: 1, ..build_flow(receiver, 30, 8) },
                    None => build_lossy_flow(receiver, segments, loss, random),
                });
            }
            let server = random.usize(..SERVERS);
            let (written, loss) = (random.u64(50..20_000), self.server_loss[server]);
            sent[sender].push(build_lossy_flow(self.nodes + server, written, loss, random));
        }
        let kills = |(fault, &is_exposed): (&Fault, &bool)| {
            is_exposed
                && match fault.kind {
                    Kind::Firewall => job.start + MINUTE == self.now,
                    _ => random.f64() < fault.loss,
                }
        };
        self.faults.iter().zip(&is_exposed).position(kills)
    }

    fn build_record(&self, job: &Job, killed: bool) -> JobRecord<'static> {
        let hosts: Vec<_> = job.nodes.iter().copied().map(node_name).collect();
        JobRecord {
            cluster: "".into(),
            id: job.id.to_string().into(),
            alias: "".into(),
            user: format!("user{}", job.program / 2).into(),
            name: format!("program{}", job.program).into(),
            start: job.start,
            end: self.now,
            outcome: if killed || job.crashes { Outcome::Failed } else { Outcome::Completed },
            exit_code: None,
            signal: None,
            nodes: hosts.join(",").into(),
            nodes_incomplete: false,
            failed_node: None,
            partition: "".into(),
            time_limit_seconds: None,
            is_interactive: false,
            cpu_seconds: None,
        }
    }
}

fn build_flow(receiver: usize, segments: u64, retransmits: u64) -> PeerTraffic {
    PeerTraffic {
        address: get_address(receiver),
        segments,
        retransmits,
        timeouts: 0,
        unanswered: 0,
        interface: 0,
    }
}

/// A connection stalls when one segment is lost three times running.
fn build_lossy_flow(receiver: usize, segments: u64, loss: f64, random: &mut Rng) -> PeerTraffic {
    let stalls = random.f64() < segments.min(1000) as f64 * loss.powi(3);
    let lost = sample_retransmits(segments, loss.min(0.9), random);
    PeerTraffic { timeouts: u64::from(stalls), ..build_flow(receiver, segments, lost) }
}
