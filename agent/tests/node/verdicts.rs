//! From files, through the agent's reports as they go over the wire, to the engine's verdict.

use std::sync::Arc;
use std::time::Duration;

use nodesleuth_agent::host::Host;
use nodesleuth_agent::report::Reporter;
use nodesleuth_agent::sampler::Sampler;
use nodesleuth_engine::Engine;
use nodesleuth_proto::Time;
use nodesleuth_proto::report::Report;
use nodesleuth_proto::verdict::{Cause, Verdict};
use nodesleuth_render::Renderer;
use serde_json::json;

use crate::tree::{PORT, Tree};

/// More than twice the pace of the sources that these tests feed.
const SWEEPS: u64 = 12;

struct Cluster {
    nodes: Vec<(Tree, Arc<Sampler>, Reporter)>,
    engine: Engine,
    now: Time,
}

impl Cluster {
    /// Nodes n0 to n3, each of which `prepare` may change before its agent starts.
    fn new(prepare: impl Fn(usize, &Tree)) -> Self {
        let node = |number| {
            let tree = Tree::with_infiniband();
            prepare(number, &tree);
            let sampler =
                Sampler::start(Host::new(tree.root(), Vec::new()), Duration::from_millis(10));
            (tree, sampler.clone(), Reporter::new(&format!("n{number}"), sampler))
        };
        let nodes = (0..4).map(node).collect();
        let mut cluster = Self { nodes, engine: Engine::default(), now: 1_800_000_000 };
        cluster.report();
        cluster
    }

    /// Returns whether all were quiet.
    fn report(&mut self) -> bool {
        self.now += 10;
        let mut all_quiet = true;
        for (_, sampler, reporter) in &mut self.nodes {
            sampler.wait_for_sweeps(SWEEPS);
            let wire = serde_json::to_vec(&reporter.report(self.now)).unwrap();
            let report: Report = serde_json::from_slice(&wire).unwrap();
            assert!(report.is_within_limits());
            all_quiet &= report.is_quiet();
            self.engine.add_report(&report);
        }
        all_quiet
    }

    /// Sets files of n2's port to each value in turn, with a report after each.
    fn change(&mut self, file: &str, values: &[&str]) {
        for value in values {
            self.nodes[2].0.put(PORT, &[(file, value)]);
            self.report();
        }
    }

    #[track_caller]
    fn assert_names_n2(&mut self, cause: Cause, evidence: &str) {
        let suspects = Renderer::for_host().render_assessment(self.engine.assess()).suspects;
        let [suspect] = suspects.as_slice() else { panic!("{suspects:#?}") };
        assert_eq!((&*suspect.name, suspect.verdict, suspect.cause), ("n2", Verdict::Bad, cause));
        assert!(suspect.evidence[0].contains(evidence), "{suspect:#?}");
    }

    #[track_caller]
    fn assert_names_none(&mut self) {
        assert_eq!(Renderer::for_host().render_assessment(self.engine.assess()).suspects, []);
    }

    fn said_of_n2(&self) -> String {
        let node = self.engine.get_history().find_node("n2").unwrap();
        Renderer::for_host()
            .render_evidence_list(&self.engine.list_observations(node, None))
            .join("\n")
    }
}

#[test]
fn rising_symbol_errors() {
    let mut cluster = Cluster::new(|_, _| {});
    cluster.change("counters/symbol_error", &["40050", "40100", "40150"]);
    cluster.assert_names_n2(Cause::Link, "symbol_error on mlx5_0/1 rose by 150");
}

#[test]
fn a_flapping_link() {
    let mut cluster = Cluster::new(|_, _| {});
    cluster.change("counters/link_downed", &["32"]);
    cluster.assert_names_none();
    cluster.change("counters/link_downed", &["33", "34"]);
    cluster.assert_names_n2(Cause::Link, "link_downed on mlx5_0/1 rose by 3");
}

#[test]
fn a_flapping_link_whose_counter_is_saturated() {
    let mut cluster = Cluster::new(|_, tree| tree.put(PORT, &[("counters/link_downed", "255")]));
    cluster.change("state", &["1: DOWN", "4: ACTIVE"].repeat(3));
    cluster.assert_names_n2(Cause::Link, "times seen down on mlx5_0/1 rose by 3");
}

#[test]
fn a_link_at_half_its_peers_rate_until_it_is_mended() {
    let mut cluster = Cluster::new(|number, tree| {
        if number == 2 {
            tree.put(PORT, &[("rate", "100 Gb/sec (2X HDR)")]);
        }
    });
    cluster.assert_names_n2(Cause::Link, "100 Gb/s; 3 nodes like this one run it at 200 Gb/s");
    cluster.change("rate", &["200 Gb/sec (4X HDR)"]);
    cluster.assert_names_none();
}

#[test]
fn old_counts_resets_congestion_and_retries_name_no_one() {
    let mut cluster = Cluster::new(|_, _| {});
    assert!(cluster.report(), "a steady node has nothing to say");
    cluster.change("counters/symbol_error", &["0"]);
    cluster.nodes[2].0.put(PORT, &[("hw_counters/local_ack_timeout_err", "9000")]);
    cluster.change("counters/port_xmit_discards", &["5000", "10000", "20000"]);
    cluster.assert_names_none();
    assert!(cluster.said_of_n2().contains("a peer's crash"), "{}", cluster.said_of_n2());
}

#[test]
fn a_limit_that_a_failed_job_ran_into() {
    let files = |number| if number == 2 { "300" } else { "65536" };
    let mut cluster = Cluster::new(|number, tree| {
        tree.process(10, "pbs_mom", 1, 0, ["unlimited", files(number)])
    });
    let tree = &cluster.nodes[2].0;
    // The process must appear whole, as a real one does.
    let staged = Tree::new();
    staged.process(11, "cfd", 10, 500, ["unlimited", "300"]);
    (0..299).for_each(|file| staged.put("proc/11/fd", &[(&file.to_string(), "")]));
    std::fs::rename(staged.place("proc/11"), tree.place("proc/11")).unwrap();
    cluster.report();
    cluster.assert_names_none();
    let job = json!({"id": "7", "user": "ana", "nodes": "n[0-3]", "outcome": "failed",
                     "start": cluster.now - 600, "end": cluster.now + 1});
    cluster.engine.add_job(&serde_json::from_value(job).unwrap()).unwrap();
    cluster.assert_names_n2(Cause::Limits, "Job 7 ran into it");
}

#[test]
fn facts_come_with_the_uptime_of_a_live_host() {
    let sampler = Sampler::start(Host::new("/".as_ref(), vec!["*".into()]), Duration::from_secs(1));
    let mut reporter = Reporter::new("n0", sampler);
    let read_uptime = || {
        let text = std::fs::read_to_string("/proc/uptime").unwrap();
        text.split('.').next().unwrap().parse::<u32>().unwrap()
    };
    let (before, report, after) = (read_uptime(), reporter.report(1_800_000_000), read_uptime());
    assert!((before..=after).contains(&report.uptime_seconds.unwrap()), "{report:?}");
}
