//! More faults than the limit on those that rest on job outcomes.

use nodesleuth_engine::Engine;
use nodesleuth_proto::job::Outcome;
use nodesleuth_proto::report::{Event, EventKind, Report};

use crate::rendered::RenderedEngine;
use crate::site::*;

const FAULT_COUNT: usize = 2100;

#[test]
fn every_node_with_a_fatal_error_is_named() {
    let mut engine = Engine::default();
    for node in 0..5 * FAULT_COUNT {
        // The onsets are apart, so that they have no common cause.
        let to = 1_000_000 + 100 * node as i64;
        let event = Event {
            kind: EventKind::Fatal,
            counter: "edac_ue".into(),
            count: 1,
            ..Event::default()
        };
        let events = if node % 5 == 0 { vec![event] } else { Vec::new() };
        let facts = Some(Box::default());
        engine.add_report(&Report {
            node: host(node),
            from: to,
            to,
            events,
            facts,
            ..Report::default()
        });
    }
    assert_eq!(bad(&engine.render_assessment()).len(), FAULT_COUNT);
}

#[test]
fn reaching_the_limit_is_reported() {
    let mut engine = Engine::default();
    // Every fourth job uses one of the faulty nodes, and the scheduler loses that node.
    for id in 0..16 * FAULT_COUNT {
        let (faulty_node, start) = ((id % 4 == 0).then_some(id / 16), 7200 * id as i64);
        let nodes = (9000..9030).chain(faulty_node).collect();
        let job = Job { id, user: id, nodes, start, end: start + 600, ending: End::Well };
        let mut record = job.record();
        if let Some(node) = faulty_node {
            (record.outcome, record.failed_node) = (Outcome::NodeFailed, Some(host(node).into()));
        }
        engine.add_job(&record).unwrap();
    }
    let assessment = engine.render_assessment();
    assert_eq!(assessment.suspects.len(), 2000);
    assert!(
        assessment
            .findings
            .iter()
            .any(|finding| finding.summary.contains("more than 2,000 faults"))
    );
}
