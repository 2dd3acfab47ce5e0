//! Addresses and LIDs in a job's output resolve to the node that held them during the job.

use nodesleuth_engine::Engine;
use nodesleuth_proto::Time;
use nodesleuth_proto::job::Outcome::Failed;
use nodesleuth_proto::report::{Identity, Report};

use crate::fixture::*;

const ADDRESS: &str = "192.0.2.5";
const LID: u32 = 7;

/// `node` reports `ADDRESS` and `LID` every 10 s, between these offsets from `START`.
fn hold_address(engine: &mut Engine, node: usize, offsets: std::ops::Range<Time>) {
    let addresses = vec![ADDRESS.parse().unwrap()];
    let mut identity = Some(Identity { addresses, lids: vec![LID], ..Identity::default() });
    for offset in offsets.step_by(10) {
        engine.add_report(&Report {
            identity: identity.take(),
            ..build_report(node, START + offset)
        });
    }
}

/// Adds a job, and returns the nodes that `ADDRESS` and `LID` in its output resolve to, or `-`.
fn resolve_in_job(engine: &mut Engine, nodes: &str, start_offset: Time) -> String {
    let job = engine.get_all_jobs().len();
    add_job(engine, job, "ana", nodes, START + start_offset + 300, Failed);
    engine.assess();
    let resolved =
        [engine.resolve_job_host(job as u32, ADDRESS), engine.resolve_job_lid(job as u32, LID)];
    resolved.map(|node| node.map_or("-", |node| engine.get_history().node_name(node))).join(" ")
}

#[test]
fn output_from_before_a_handover_is_not_attributed_to_the_new_holder() {
    let mut engine = build_engine(&[]);
    hold_address(&mut engine, 1, 0..1000);
    hold_address(&mut engine, 2, 5000..6000);
    let mut engine = restart_engine(&engine);
    assert_eq!(resolve_in_job(&mut engine, "n[1-3]", 100), "n1 n1");
    assert_eq!(resolve_in_job(&mut engine, "n[2-3]", 100), "- -");
    assert_eq!(resolve_in_job(&mut engine, "n[2-3]", 4900), "- -");
    assert_eq!(resolve_in_job(&mut engine, "n[2-3]", 5100), "n2 n2");
}

#[test]
fn an_address_on_two_live_nodes_names_neither_but_a_lid_is_local_to_its_subnet() {
    let mut engine = build_engine(&[]);
    hold_address(&mut engine, 1, 0..1000);
    hold_address(&mut engine, 2, 0..1000);
    assert_eq!(resolve_in_job(&mut engine, "n[2-3]", 100), "- n2");
    assert_eq!(resolve_in_job(&mut engine, "n[1-3]", 100), "- -");
}

#[test]
fn a_job_from_before_the_agents_resolves_to_the_only_holder_until_it_departs() {
    let mut engine = build_engine(&[]);
    hold_address(&mut engine, 1, 0..100);
    assert_eq!(resolve_in_job(&mut engine, "n[1-3]", -9000), "n1 n1");
    engine.remove_departed_nodes(START + 1000);
    assert_eq!(resolve_in_job(&mut engine, "n[1-3]", -9000), "- -");
}
