//! A busy site whose jobs end as a test says.

use std::collections::BinaryHeap;

use fastrand::Rng;
use nodesleuth_engine::Engine;
use nodesleuth_proto::Time;
use nodesleuth_proto::job::{JobRecord, Outcome};
use nodesleuth_proto::note::{Diagnosis, FailureClass, JobNote};
use nodesleuth_proto::topology::{Switch, Topology};
use nodesleuth_proto::verdict::{Assessment, Finding, FindingKind, Verdict};

pub const HOUR: Time = 3600;
pub const DAY: Time = 24 * HOUR;
pub const PER_SWITCH: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum End {
    Well,
    AtLaunch,
    Midway,
    Hung,
}

#[derive(Debug, Clone)]
pub struct Job {
    pub id: usize,
    pub user: usize,
    pub nodes: Vec<usize>,
    pub start: Time,
    pub end: Time,
    pub ending: End,
}

impl Job {
    pub fn uses(&self, node: usize) -> bool {
        self.nodes.contains(&node)
    }

    pub fn is_parallel_on(&self, node: usize) -> bool {
        self.uses(node) && self.nodes.len() > 1
    }

    pub fn record(&self) -> JobRecord<'static> {
        let hosts: Vec<_> = self.nodes.iter().copied().map(host).collect();
        JobRecord {
            cluster: "".into(),
            id: self.id.to_string().into(),
            alias: "".into(),
            user: format!("user{}", self.user).into(),
            // A name of its own, so that nothing can rest on names.
            name: format!("run{}", self.id).into(),
            start: self.start,
            end: self.end,
            outcome: match self.ending {
                End::Well => Outcome::Completed,
                End::Hung => Outcome::TimedOut,
                End::AtLaunch | End::Midway => Outcome::Failed,
            },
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

    /// An output that blames the network, and the way to one node.
    pub fn accusing(&self, node: usize) -> JobNote {
        let class = FailureClass::Network;
        let output = Diagnosis { class, suspects: vec![host(node)], ..Diagnosis::default() };
        JobNote { job: self.id.to_string(), output: Some(output), ..JobNote::default() }
    }

    pub fn built_with(&self, library: &str) -> JobNote {
        JobNote { job: self.id.to_string(), library: Some(library.into()), ..JobNote::default() }
    }
}

pub fn host(node: usize) -> String {
    format!("n{node:03}")
}

#[derive(Clone, Copy)]
pub struct Site {
    pub nodes: usize,
    pub users: usize,
    pub sizes: &'static [usize],
    /// Jobs that share a node.
    pub slots: usize,
    pub days: Time,
    pub seed: u64,
}

pub const SITE: Site =
    Site { nodes: 48, users: 10, sizes: &[1, 1, 2, 4, 4, 8], slots: 1, days: 6, seed: 1 };
pub const SHARED: Site = Site { nodes: 24, users: 4, sizes: &[1], slots: 4, days: 1, ..SITE };

impl Site {
    /// The jobs that have ended, in that order. One in 25 that `fault` spares fails by itself.
    pub fn run(self, mut fault: impl FnMut(&Job, &mut Rng) -> Option<End>) -> Vec<Job> {
        let mut random = Rng::with_seed(self.seed);
        let mut free: Vec<_> = (0..self.slots).flat_map(|_| 0..self.nodes).collect();
        let (mut jobs, mut running, mut now) = (Vec::<Job>::new(), BinaryHeap::new(), 0);
        while now < self.days * DAY {
            let size = self.sizes[random.usize(..self.sizes.len())];
            while free.len() < size {
                let (end, index): (Time, usize) = running.pop().unwrap();
                now = now.max(-end);
                free.extend(&jobs[index].nodes);
            }
            now += 1;
            random.shuffle(&mut free);
            let mut job = Job {
                id: jobs.len() + 1,
                user: random.usize(..self.users),
                nodes: free.split_off(free.len() - size),
                start: now,
                end: now + random.i64(HOUR / 2..2 * HOUR),
                ending: End::Well,
            };
            let own = (random.u8(..25) == 0).then_some(End::Midway);
            job.ending = fault(&job, &mut random).or(own).unwrap_or(End::Well);
            job.end = match job.ending {
                End::Well => job.end,
                End::AtLaunch => now + random.i64(5..90),
                End::Midway => random.i64(now + 300..job.end),
                End::Hung => now + 3 * HOUR,
            };
            running.push((-job.end, jobs.len()));
            jobs.push(job);
        }
        jobs.retain(|job| job.end <= self.days * DAY);
        jobs.sort_by_key(|job| job.end);
        jobs
    }

    pub fn topology(self) -> Topology {
        let leaf = |leaf: usize| Switch {
            name: format!("leaf{leaf}"),
            nodes: (leaf * PER_SWITCH..(leaf + 1) * PER_SWITCH).map(host).collect(),
            ..Switch::default()
        };
        Topology { switches: (0..self.nodes / PER_SWITCH).map(leaf).collect() }
    }
}

/// Ends the share `severity` of the jobs that it is applied to.
pub fn strike(applies: bool, severity: f64, ending: End, random: &mut Rng) -> Option<End> {
    (applies && random.f64() < severity).then_some(ending)
}

pub fn engine<'a>(jobs: impl IntoIterator<Item = &'a Job>) -> Engine {
    let mut engine = Engine::default();
    add(&mut engine, jobs);
    engine
}

pub fn add<'a>(engine: &mut Engine, jobs: impl IntoIterator<Item = &'a Job>) {
    for job in jobs {
        engine.add_job(&job.record()).unwrap();
    }
}

/// In the order of the alphabet.
pub fn bad(assessment: &Assessment) -> Vec<&str> {
    let bad = assessment.suspects.iter().filter(|suspect| suspect.verdict == Verdict::Bad);
    let mut names: Vec<_> = bad.map(|suspect| suspect.name.as_str()).collect();
    names.sort_unstable();
    names
}

pub const NOBODY: [&str; 0] = [];

#[track_caller]
pub fn finding(assessment: &Assessment, kind: FindingKind) -> &Finding {
    let found = assessment.findings.iter().find(|finding| finding.kind == kind);
    found.unwrap_or_else(|| panic!("no {kind} finding in {assessment:#?}"))
}
