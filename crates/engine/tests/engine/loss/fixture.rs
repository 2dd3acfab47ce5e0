//! A cluster of eight nodes whose agents report every ten seconds.

use std::net::IpAddr;

use nodesleuth_engine::Engine;
use nodesleuth_proto::Time;
use nodesleuth_proto::evidence::Evidence;
use nodesleuth_proto::evidence::guard::{Guard, GuardEvidence};
use nodesleuth_proto::report::{Identity, PeerTraffic, Report};

use crate::rendered::RenderedEngine;
use crate::site::{End, Job, bad, host};

pub const ALL_NODES: [usize; 8] = [0, 1, 2, 3, 4, 5, 6, 7];
pub const SERVER: usize = 100;
pub const REPORT_SECONDS: Time = 10;
const SEGMENT_COUNT: u64 = 2000;

#[derive(Default)]
pub struct LossFixture {
    pub engine: Engine,
    pub now: Time,
    pub job_count: usize,
    /// The nodes report in descending order.
    pub is_reversed: bool,
    /// Jobs get no further than their nodes connecting to the first.
    pub fails_at_launch: bool,
    /// Flows without loss carry only the batch daemons' messages.
    pub has_only_daemon_traffic: bool,
    /// Its agent does not report.
    pub down_node: Option<usize>,
}

impl LossFixture {
    /// With a program that has run twice without loss.
    pub fn with_clean_history() -> Self {
        let mut fixture = Self::default();
        (0..2).for_each(|_| fixture.run_job(&ALL_NODES, End::Well, |_, _| 0.0));
        fixture
    }

    /// One report of each agent. `get_loss` gives the loss rate from a sender to a receiver.
    pub fn send_reports(&mut self, nodes: &[usize], get_loss: impl Fn(usize, usize) -> f64) {
        let mut senders = ALL_NODES;
        if self.is_reversed {
            senders.reverse();
        }
        let receivers = if self.fails_at_launch { &nodes[..nodes.len().min(1)] } else { nodes };
        for sender in senders.into_iter().filter(|&node| Some(node) != self.down_node) {
            let peers = (receivers.iter().chain(&[SERVER]))
                .filter(|&&receiver| nodes.contains(&sender) && receiver != sender)
                .map(|&receiver| self.build_flow(receiver, get_loss(sender, receiver)));
            let report = Report {
                node: host(sender),
                sequence: (self.now / REPORT_SECONDS + 1) as u64,
                from: self.now,
                to: self.now + REPORT_SECONDS,
                identity: Some(Identity {
                    addresses: vec![get_address(sender)],
                    ..Default::default()
                }),
                peers: peers.collect(),
                ..Report::default()
            };
            self.engine.add_report(&report);
        }
        self.now += REPORT_SECONDS;
    }

    /// Adds the record of a job that ends now.
    pub fn record_job(&mut self, nodes: &[usize], start: Time, ending: End) {
        self.job_count += 1;
        let (id, user) = (self.job_count, 0);
        let mut record =
            Job { id, user, nodes: nodes.into(), start, end: self.now, ending }.record();
        record.name = "solver".into();
        self.engine.add_job(&record).unwrap();
    }

    /// An all-to-all job of 30 seconds, and 10 idle seconds.
    pub fn run_job(
        &mut self,
        nodes: &[usize],
        ending: End,
        get_loss: impl Fn(usize, usize) -> f64,
    ) {
        let start = self.now;
        (0..3).for_each(|_| self.send_reports(nodes, &get_loss));
        self.record_job(nodes, start, ending);
        self.send_reports(&[], &get_loss);
    }

    pub fn run_two_jobs_on_n003(&mut self, ending: End, get_loss: impl Fn(usize, usize) -> f64) {
        self.run_job(&[1, 3, 5, 6], ending, &get_loss);
        self.run_job(&[0, 3, 5, 7], ending, &get_loss);
    }

    pub fn list_bad(&mut self) -> Vec<String> {
        bad(&self.engine.render_assessment()).into_iter().map(str::to_owned).collect()
    }

    /// The guards that limit the suspect `name`.
    pub fn list_guards(&mut self, name: &str) -> Vec<Guard> {
        let suspects = self.engine.assess().suspects.into_iter();
        let evidence =
            suspects.filter(|suspect| suspect.name == name).flat_map(|suspect| suspect.evidence);
        let get_guard = |evidence| match evidence {
            Evidence::Guard(GuardEvidence::Guard { name, .. }) => Some(name),
            _ => None,
        };
        evidence.filter_map(get_guard).collect()
    }

    /// A `loss_rate` of 1 is an unanswered connect.
    fn build_flow(&self, receiver: usize, loss_rate: f64) -> PeerTraffic {
        let (segments, retransmits, unanswered) = match loss_rate {
            1.0 => (4, 3, 1),
            _ if self.has_only_daemon_traffic => (8, 0, 0),
            _ => (SEGMENT_COUNT, 1 + (SEGMENT_COUNT as f64 * loss_rate) as u64, 0),
        };
        PeerTraffic {
            address: get_address(receiver),
            segments,
            retransmits,
            timeouts: 0,
            unanswered,
            interface: 0,
        }
    }
}

fn get_address(node: usize) -> IpAddr {
    IpAddr::from([192, 0, 2, node as u8 + 1])
}

pub fn select_loss(is_affected: bool, loss_rate: f64) -> f64 {
    if is_affected { loss_rate } else { 0.0 }
}
