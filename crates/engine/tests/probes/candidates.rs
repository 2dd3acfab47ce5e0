//! What to probe next.

use nodesleuth_engine::Urgency;
use nodesleuth_proto::job::Outcome::Failed;
use nodesleuth_proto::note::{Diagnosis, FailureClass, JobNote};

use crate::fixture::*;
use crate::rendered::RenderedEngine;

#[test]
fn a_recent_parallel_failure_is_probed_with_controls_that_the_scheduler_knows() {
    let mut engine = build_engine(&[1, 2, 3, 4, 5, 99].map(|node| build_report(node, START)));
    add_job(&mut engine, 1, "ana", "n[1-2]", START - 5000, Failed);
    add_job(&mut engine, 2, "ana", "n3", START, Failed);
    add_job(&mut engine, 3, "ana", "n[4-6]", START, Failed);
    add_job(&mut engine, 4, "bo", "n[1-2]", START, Failed);
    let output = Some(Diagnosis { class: FailureClass::Application, ..Diagnosis::default() });
    engine.add_note(JobNote { job: "4".into(), output, ..JobNote::default() });
    let assessment = engine.render_assessment();
    let mut candidates = engine.list_probe_candidates(&assessment, &[], START + 5);
    let urgencies: Vec<_> = candidates.iter().map(|candidate| candidate.urgency).collect();
    assert_eq!(urgencies, [Urgency::Alarm, Urgency::Hint]);
    assert_eq!(candidates[0].targets, ["n4", "n5"]);
    candidates[0].control_nodes.sort();
    assert_eq!(candidates[0].control_nodes, ["n1", "n2", "n3"]);
}
