//! Builds rounds of probes among the nodes `n1` to `n12`.

use nodesleuth_engine::Engine;
use nodesleuth_proto::Time;
use nodesleuth_proto::job::{JobRecord, Outcome};
use nodesleuth_proto::probe::{Path, ProbeStatus, Results, Share};
use nodesleuth_proto::report::Report;
use nodesleuth_proto::topology::{Switch, Topology, TopologyUnit};
use nodesleuth_proto::verdict::Verdict;

use self::PathResult::{Clean, Disconnected, Filtered, Lossy, SmallOnly};
use crate::rendered::RenderedEngine;

pub const MEMBERS: [usize; 6] = [1, 2, 3, 4, 5, 6];
pub const OTHER_MEMBERS: [usize; 6] = [7, 8, 9, 10, 11, 12];
pub const START: Time = 1_000_000;

#[derive(Clone, Copy)]
pub enum PathResult {
    Clean,
    /// TCP is dropped, and UDP passes.
    Filtered,
    Disconnected,
    SmallOnly,
    /// In percent.
    Lossy(u16),
}

pub fn build_path(to: usize, result: PathResult) -> Path {
    let count = |sent, arrived| Share { sent, arrived };
    let (target, interface) = (format!("n{to}"), "eth0".into());
    let closed =
        Path { target, interface, listened: true, connects: count(12, 0), ..Path::default() };
    let open = Path {
        connects: count(12, 12),
        small: count(6, 6),
        full: count(6, 6),
        burst: count(800, 800),
        ..closed.clone()
    };
    match result {
        Clean => open,
        Filtered => Path { burst: open.burst, ..closed },
        Disconnected => closed,
        SmallOnly => Path { full: count(6, 0), ..open },
        Lossy(percent) => Path { burst: count(800, 800 - 8 * percent), ..open },
    }
}

pub fn build_report(node: usize, at: Time) -> Report {
    Report { node: format!("n{node}"), sequence: 9, from: at, to: at, ..Report::default() }
}

/// The round's id is its time.
pub fn build_round_among(
    members: &[usize],
    at: Time,
    get_result: impl Fn(usize, usize) -> PathResult,
) -> Vec<Report> {
    let reports = members.iter().map(|&from| {
        let targets = members.iter().filter(|&&to| to != from);
        let paths = targets.map(|&to| build_path(to, get_result(from, to))).collect();
        let results = Results { round: at as u64, busy: false, paths };
        Report { probe: Some(ProbeStatus::Results(results)), ..build_report(from, at) }
    });
    reports.collect()
}

pub fn build_round(at: Time, get_result: impl Fn(usize, usize) -> PathResult) -> Vec<Report> {
    build_round_among(&MEMBERS, at, get_result)
}

pub fn modify_results(mut reports: Vec<Report>, modify: impl Fn(&mut Results)) -> Vec<Report> {
    for report in &mut reports {
        if let Some(ProbeStatus::Results(results)) = &mut report.probe {
            modify(results);
        }
    }
    reports
}

/// The agent on `n4` is silent, and its host refuses `refused` connects from each of three nodes.
pub fn build_liveness_round(at: Time, refused: u16) -> Vec<Report> {
    let path = Path { listened: false, refused, ..build_path(4, Disconnected) };
    let round = build_round_among(&[1, 2, 3], at, |_, _| Clean);
    let round = modify_results(round, |results| results.paths.push(path.clone()));
    [vec![build_report(4, at - 40)], round].concat()
}

pub fn fail_inbound(node: usize, result: PathResult) -> impl Fn(usize, usize) -> PathResult {
    move |_, to| if to == node { result } else { Clean }
}

pub fn fail_pair(pair: [usize; 2], result: PathResult) -> impl Fn(usize, usize) -> PathResult {
    move |from, to| if pair.contains(&from) && pair.contains(&to) { result } else { Clean }
}

/// Drops full-size frames into and out of `leaf1`.
pub fn fail_first_leaf(from: usize, to: usize) -> PathResult {
    if (from <= 2) != (to <= 2) { SmallOnly } else { Clean }
}

/// `leaf1` is above `n1` and `n2`, and so on.
pub fn build_topology(leaf_count: usize, unit: TopologyUnit) -> Topology {
    let build_leaf = |leaf: usize| Switch {
        name: format!("leaf{leaf}"),
        nodes: [2 * leaf - 1, 2 * leaf].map(|node| format!("n{node}")).into(),
        unit,
        ..Switch::default()
    };
    Topology { switches: (1..=leaf_count).map(build_leaf).collect() }
}

fn add_compute_nodes(engine: &mut Engine) {
    for node in MEMBERS.into_iter().chain(OTHER_MEMBERS) {
        engine.add_compute_nodes([format!("n{node}").as_str()]);
    }
}

pub fn build_engine(reports: &[Report]) -> Engine {
    let mut engine = Engine::default();
    add_compute_nodes(&mut engine);
    add_reports(&mut engine, reports);
    engine
}

pub fn restart_engine(engine: &Engine) -> Engine {
    let checkpoint = rmp_serde::to_vec_named(&engine.get_checkpoint()).unwrap();
    let mut engine = Engine::from_checkpoint(rmp_serde::from_slice(&checkpoint).unwrap());
    add_compute_nodes(&mut engine);
    engine
}

pub fn add_reports(engine: &mut Engine, reports: &[Report]) {
    reports.iter().for_each(|report| engine.add_report(report));
}

/// The job runs for 300 s.
pub fn add_job(
    engine: &mut Engine,
    id: usize,
    user: &str,
    nodes: &str,
    end: Time,
    outcome: Outcome,
) {
    let (cluster, alias, name) = Default::default();
    let (id, user, nodes) = (id.to_string().into(), user.into(), nodes.into());
    let record = JobRecord {
        cluster,
        id,
        alias,
        user,
        name,
        start: end - 300,
        end,
        outcome,
        exit_code: None,
        signal: None,
        nodes,
        nodes_incomplete: false,
        failed_node: None,
        partition: "".into(),
        time_limit_seconds: None,
        is_interactive: false,
        cpu_seconds: None,
    };
    engine.add_job(&record).unwrap();
}

/// Each as its name and cause.
pub fn list_bad_suspects(engine: &mut Engine) -> Vec<String> {
    let suspects = engine.render_assessment().suspects.into_iter();
    let bad = suspects.filter(|suspect| suspect.verdict == Verdict::Bad);
    bad.map(|suspect| format!("{} {}", suspect.name, suspect.cause)).collect()
}

pub fn assess_round(get_result: impl Fn(usize, usize) -> PathResult) -> Vec<String> {
    list_bad_suspects(&mut build_engine(&build_round(START, get_result)))
}
