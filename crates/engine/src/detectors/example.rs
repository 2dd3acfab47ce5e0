//! A complete detector, which exists only in tests: this file and one line in the registry.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use foldhash::HashSet;
use nodesleuth_proto::evidence::outcomes::{JobScope, OutcomeEvidence, OutcomeRemediation};
use nodesleuth_proto::evidence::{Evidence, Remediation};
use nodesleuth_proto::history::NodeId;
use nodesleuth_proto::report::{Event, Report};
use nodesleuth_proto::verdict::{Cause, Verdict};
use nodesleuth_proto::{Time, TimeMap};
use serde::{Deserialize, Serialize};

use super::Detector;
use crate::Engine;
use crate::component::ComponentId;
use crate::inventory::Inventory;
use crate::signal::{CorrelationGroup, DetectorOutput, FaultSignal, LogRatio};

const COUNTER: &str = "example_fan_failures";
const EVIDENCE: Evidence = Evidence::Outcome(OutcomeEvidence::SchedulerFailedNode { job_count: 0 });

/// When each node first reported [`COUNTER`].
#[derive(Default, Serialize, Deserialize)]
pub struct ExampleDetector(BTreeMap<NodeId, Time>);

impl Detector for ExampleDetector {
    fn ingest_report(&mut self, _: &mut Inventory, node: NodeId, report: &Report) {
        if report.events.iter().any(|event| event.counter == COUNTER) {
            self.0.entry(node).or_insert(report.to);
        }
    }

    fn detect_faults(&self, _: &Inventory) -> DetectorOutput {
        let build_signal = |(&node, &since)| FaultSignal {
            component: ComponentId::Node(node),
            device: None,
            cause: Cause::Hardware,
            since,
            last_observed_at: since,
            log_likelihood_ratio: LogRatio(10.0),
            correlation_group: CorrelationGroup::NodeState,
            refutable_by_successes: false,
            located_at: None,
            evidence: vec![EVIDENCE],
            remediation: Remediation::Outcome(OutcomeRemediation { scope: JobScope::All }),
        };
        DetectorOutput { signals: self.0.iter().map(build_signal).collect(), ..Default::default() }
    }

    fn remap_times(&mut self, map_time: TimeMap<'_>) {
        self.0.values_mut().for_each(|time| *time = map_time(*time));
    }

    fn remove_nodes(&mut self, _: &Inventory, nodes: &HashSet<NodeId>) {
        self.0.retain(|node, _| !nodes.contains(node));
    }

    fn list_observations(
        &self,
        _: &Inventory,
        node: NodeId,
        _: Option<RangeInclusive<Time>>,
    ) -> Vec<Evidence> {
        self.0.get(&node).map(|_| EVIDENCE).into_iter().collect()
    }
}

#[test]
fn a_registered_detector_reaches_verdicts_observations_checkpoints_and_repairs() {
    let mut engine = Engine::default();
    let events = vec![Event { counter: COUNTER.into(), count: 1, ..Event::default() }];
    engine.add_report(&Report { node: "n1".into(), to: 1000, events, ..Report::default() });

    let checkpoint = rmp_serde::to_vec_named(&engine.get_checkpoint()).unwrap();
    let mut engine = Engine::from_checkpoint(rmp_serde::from_slice(&checkpoint).unwrap());
    let suspect = engine.assess().suspects.remove(0);
    assert_eq!((suspect.name.as_str(), suspect.verdict), ("n1", Verdict::Bad));
    assert_eq!((suspect.cause, suspect.evidence), (Cause::Hardware, vec![EVIDENCE]));
    assert!(engine.list_observations(0, None).contains(&EVIDENCE));

    engine.mark_repaired("n1", 2000);
    assert_eq!(engine.assess().suspects, []);
}
