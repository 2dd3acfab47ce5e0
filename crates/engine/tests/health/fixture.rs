//! A simulated cluster whose reports and jobs a test scripts.

use crate::rendered::RenderedEngine;
use nodesleuth_engine::Engine;
use nodesleuth_proto::Time;
use nodesleuth_proto::evidence::Evidence;
use nodesleuth_proto::evidence::guard::{Guard, GuardEvidence};
use nodesleuth_proto::job::{JobRecord, Outcome};
use nodesleuth_proto::report::*;
use nodesleuth_proto::verdict::{Assessment, Verdict};

pub const LINK: &str = "mlx5_0/1";
pub const DAY: Time = 86_400;

pub struct ClusterFixture {
    pub engine: Engine,
    pub now: Time,
    reports: Vec<Report>,
    jobs: Vec<JobRecord<'static>>,
    /// Whether `reports` and `jobs` are the engine's whole input, so that they can be replayed.
    pub is_replayable: bool,
}

pub fn build_healthy_facts() -> Facts {
    let (name, adapter) = (LINK.into(), "HDR".into());
    let link = Link {
        name,
        adapter,
        rdma: true,
        state: LinkState::Up,
        megabits: Some(200_000),
        ..Link::default()
    };
    let daemon = Limits { program: "slurmd".into(), soft: [UNLIMITED; 4], hard: [UNLIMITED; 4] };
    Facts { hardware: "plain".into(), links: vec![link], daemon: Some(daemon), ..Facts::default() }
}

pub fn build_facts(modify: impl FnOnce(&mut Facts)) -> Facts {
    let mut facts = build_healthy_facts();
    modify(&mut facts);
    facts
}

pub fn build_slow_link_facts() -> Facts {
    build_facts(|facts| facts.links[0].megabits = Some(100_000))
}

pub fn build_down_link_facts() -> Facts {
    build_facts(|facts| (facts.links[0].state, facts.links[0].megabits) = (LinkState::Down, None))
}

pub fn build_limited_facts(resource: Resource, limit: u64) -> Facts {
    build_facts(|facts| facts.daemon.as_mut().unwrap().hard[resource as usize] = limit)
}

pub fn build_kernel_event(kind: EventKind, topic: &str, line: &str) -> Event {
    let (subject, counter, detail) = (KERNEL_LOG_SUBJECT.into(), topic.into(), line.into());
    Event { kind, subject, counter, count: 1, ago: (1, 1), detail }
}

pub fn build_guard(name: Guard) -> Evidence {
    Evidence::Guard(GuardEvidence::Guard { name, user: None })
}

impl ClusterFixture {
    /// Creates healthy nodes n0, n1 and so on.
    pub fn new(nodes: usize) -> Self {
        let (engine, now) = (Engine::default(), 1_800_000_000);
        let mut cluster =
            Self { engine, now, reports: Vec::new(), jobs: Vec::new(), is_replayable: true };
        (0..nodes).for_each(|node| cluster.send_facts(&format!("n{node}"), build_healthy_facts()));
        cluster.now += 3600;
        cluster
    }

    pub fn send_report(&mut self, node: &str, report: Report) {
        let (node, sequence) = (node.to_owned(), self.reports.len() as u64 + 2);
        self.reports.push(Report { node, sequence, from: self.now - 5, to: self.now, ..report });
        self.engine.add_report(self.reports.last().unwrap());
    }

    pub fn send_facts(&mut self, node: &str, facts: Facts) {
        self.send_report(node, Report { facts: Some(facts.into()), ..Report::default() });
    }

    pub fn send_event(&mut self, node: &str, kind: EventKind, counter: &str, count: u64) {
        let subject = if kind == EventKind::Overflow { "arp_cache" } else { LINK }.into();
        let age_seconds = if kind == EventKind::CleanWork { count as u32 } else { 5 };
        let event = Event {
            kind,
            subject,
            counter: counter.into(),
            count,
            ago: (age_seconds, 0),
            ..Event::default()
        };
        self.send_report(node, Report { events: vec![event], ..Report::default() });
    }

    /// Each of these nodes has the event in three reports in a row.
    pub fn send_sustained_events(
        &mut self,
        nodes: &[&str],
        kind: EventKind,
        counter: &str,
        count: u64,
    ) {
        for _ in 0..3 {
            self.now += 5;
            nodes.iter().for_each(|node| self.send_event(node, kind, counter, count));
        }
    }

    /// Advances the clock by `seconds`, and sends an empty report.
    pub fn send_heartbeat_after(&mut self, node: &str, seconds: Time) {
        self.now += seconds;
        self.send_report(node, Report::default());
    }

    pub fn mark_repaired(&mut self, name: &str) {
        self.is_replayable = false;
        self.engine.mark_repaired(name, self.now);
    }

    pub fn add_job(&mut self, nodes: &'static str, outcome: Outcome) {
        self.add_user_job("ana", nodes, outcome);
    }

    /// Adds a job that ran for the last ten minutes.
    pub fn add_user_job(&mut self, user: &'static str, nodes: &'static str, outcome: Outcome) {
        self.jobs.push(JobRecord {
            cluster: "".into(),
            id: (self.jobs.len() + 1).to_string().into(),
            alias: "".into(),
            user: user.into(),
            name: "cfd".into(),
            start: self.now - 600,
            end: self.now,
            outcome,
            exit_code: None,
            signal: None,
            nodes: nodes.into(),
            nodes_incomplete: false,
            failed_node: None,
            partition: "".into(),
            time_limit_seconds: None,
            is_interactive: false,
            cpu_seconds: None,
        });
        self.engine.add_job(self.jobs.last().unwrap()).unwrap();
    }

    /// Also asserts that shuffled reports and a restored checkpoint give the same assessment.
    #[track_caller]
    pub fn assess_faults(&mut self) -> Assessment {
        let assessment = self.engine.render_assessment();
        for seed in (0..4).filter(|_| self.is_replayable) {
            let (mut other, mut reports) = (Engine::default(), self.reports.clone());
            fastrand::Rng::with_seed(seed).shuffle(&mut reports);
            for report in &reports {
                other.add_report(report);
                if seed % 2 == 0 {
                    other.render_assessment();
                }
            }
            if seed == 3 {
                let checkpoint = rmp_serde::to_vec_named(&other.get_checkpoint()).unwrap();
                other = Engine::from_checkpoint(rmp_serde::from_slice(&checkpoint).unwrap());
            }
            self.jobs.iter().for_each(|job| _ = other.add_job(job).unwrap());
            assert_eq!(other.render_assessment(), assessment, "in the order of seed {seed}");
        }
        assessment
    }

    #[track_caller]
    pub fn list_bad_names(&mut self) -> Vec<String> {
        let suspects = self.assess_faults().suspects.into_iter();
        suspects
            .filter(|suspect| suspect.verdict == Verdict::Bad)
            .map(|suspect| suspect.name)
            .collect()
    }

    #[track_caller]
    pub fn assert_no_suspects(&mut self) {
        assert_eq!(self.assess_faults().suspects, []);
    }

    #[track_caller]
    pub fn assert_finding(&mut self, text: &str) {
        let findings = self.assess_faults().findings;
        assert!(findings.iter().any(|finding| finding.summary.contains(text)), "{findings:#?}");
    }

    /// With `job`, only the observations during that attempt.
    pub fn render_node_observations(&mut self, node: &str, job: Option<u32>) -> String {
        self.engine.render_assessment();
        self.engine
            .render_observations(self.engine.get_history().find_node(node).unwrap(), job)
            .join("\n")
    }
}
