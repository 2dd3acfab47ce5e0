//! Simulated agents, which speak the real protocol and send no packets but their reports.

use std::net::{IpAddr, Ipv4Addr};

use nodesleuth_joblog::Signatures;
use nodesleuth_proto::note::JobNote;
use nodesleuth_proto::probe::{Order, Path, ProbeStatus, Results, Share};
use nodesleuth_proto::report::*;

use crate::support::{Running, now};
use crate::workload::{End, HOUR, Job, host};

pub fn address(node: usize) -> IpAddr {
    Ipv4Addr::from_bits(0x0a00_0001 + node as u32).into()
}

pub fn link(name: &str, gigabits: u32, rdma: bool) -> Link {
    let (name, megabits) = (name.into(), Some(1000 * gigabits));
    Link { name, rdma, megabits, state: LinkState::Up, ..Link::default() }
}

pub fn limits(program: &str, memlock: u64) -> Limits {
    let all = [memlock, 65_536, UNLIMITED, UNLIMITED];
    Limits { program: program.into(), soft: all, hard: all }
}

pub fn facts(daemon: &str, links: Vec<Link>) -> Facts {
    Facts { links, daemon: Some(limits(daemon, UNLIMITED)), ..Facts::default() }
}

pub fn event(kind: EventKind, subject: &str, counter: &str, count: u64) -> Event {
    Event { kind, subject: subject.into(), counter: counter.into(), count, ..Event::default() }
}

/// Traffic that all got through, or with `is_answered` false, a connect that did not.
pub fn traffic(to: usize, is_answered: bool) -> PeerTraffic {
    let (segments, retransmits, unanswered) = if is_answered { (90_000, 4, 0) } else { (6, 5, 1) };
    PeerTraffic {
        address: address(to),
        segments,
        retransmits,
        timeouts: 0,
        unanswered,
        interface: 0,
    }
}

pub struct Agents {
    http: reqwest::blocking::Client,
    url: String,
    secret: String,
    sequences: Vec<u64>,
}

impl Agents {
    pub fn new(collector: &Running, nodes: usize) -> Self {
        let JoinFile { certificate, server_name, secret } = collector.join.clone();
        Self {
            http: collector.http(&certificate, &server_name).build().unwrap(),
            url: format!("https://{server_name}:{}{REPORT_PATH}", collector.address.port()),
            secret,
            sequences: vec![0; nodes],
        }
    }

    /// Sends what each node saw of its jobs, after its facts. `saw` fills in a node's report on a job.
    pub fn catch_up(
        &mut self,
        facts: &Facts,
        jobs: &[Job],
        saw: impl Fn(&Job, usize, &mut Report),
    ) {
        let began = jobs[0].start - HOUR;
        let first = |node| Report {
            from: began,
            to: began,
            identity: Some(Identity { addresses: vec![address(node)], ..Identity::default() }),
            facts: Some(facts.clone().into()),
            ..Report::default()
        };
        let mut reports: Vec<_> = (0..self.sequences.len()).map(|node| vec![first(node)]).collect();
        let signatures = Signatures::built_in();
        for job in jobs {
            for &node in &job.nodes {
                let mut report = Report { from: job.start, to: job.end, ..Report::default() };
                saw(job, node, &mut report);
                if node == job.nodes[0] {
                    let read = || signatures.explain(job.output.as_bytes()).into_diagnosis();
                    report.notes.push(JobNote {
                        job: job.id.to_string(),
                        output: (job.ending != End::Well).then(read),
                        library: (job.nodes.len() > 1).then(|| job.library.into()),
                        ..JobNote::default()
                    });
                }
                reports[node].extend((!report.is_quiet()).then_some(report));
            }
        }
        self.send_all(reports);
    }

    /// Every agent reports once, and answers its last order. `harm` spoils a path's clean result.
    pub fn probe(
        &mut self,
        news: &mut [Option<ProbeStatus>],
        harm: impl Fn(usize, usize, &mut Path),
    ) {
        let report = |news: &mut Option<ProbeStatus>| {
            vec![Report { from: now(), to: now(), probe: news.take(), ..Report::default() }]
        };
        let receipts = self.send_all(news.iter_mut().map(report).collect());
        for (node, receipt) in receipts.into_iter().enumerate() {
            news[node] = match receipt.probe {
                Some(Order::Listen { round }) => Some(ProbeStatus::Listening {
                    round,
                    port: 40_000,
                    addresses: vec![address(node)],
                }),
                Some(Order::Probe { round, targets }) => {
                    let paths = targets.into_iter().map(|target| {
                        let (to, mut path) =
                            (target.node[1..].parse().unwrap(), clean(target.node));
                        harm(node, to, &mut path);
                        path
                    });
                    Some(ProbeStatus::Results(Results {
                        round,
                        busy: false,
                        paths: paths.collect(),
                    }))
                }
                _ => None,
            };
        }
    }

    /// Each node's reports in order, many nodes at once. Returns each node's last receipt.
    fn send_all(&mut self, mut reports: Vec<Vec<Report>>) -> Vec<Receipt> {
        for (node, own) in reports.iter_mut().enumerate() {
            for report in own {
                self.sequences[node] += 1;
                (report.version, report.node) = (REPORT_VERSION, host(node));
                (report.stream, report.sequence) = (7, self.sequences[node]);
            }
        }
        let send = |report: &Report| -> Receipt {
            let report = Report { sent: now(), ..report.clone() };
            let request = self.http.post(&self.url).bearer_auth(&self.secret).json(&report);
            request.send().unwrap().error_for_status().unwrap().json().unwrap()
        };
        let send_own = |own: &Vec<Report>| own.iter().fold(Receipt::default(), |_, it| send(it));
        std::thread::scope(|scope| {
            let shares = reports.chunks(reports.len().div_ceil(16));
            let start = |share: &'_ [Vec<Report>]| share.iter().map(send_own).collect::<Vec<_>>();
            let senders: Vec<_> = shares.map(|share| scope.spawn(move || start(share))).collect();
            senders.into_iter().flat_map(|sender| sender.join().unwrap()).collect()
        })
    }
}

fn clean(target: String) -> Path {
    let all = |sent| Share { sent, arrived: sent };
    Path {
        target,
        interface: "eth0".into(),
        listened: true,
        connects: all(12),
        small: all(6),
        full: all(6),
        segment_bytes: 1448,
        burst: all(800),
        ..Path::default()
    }
}
