//! What one round shows by itself, for `hunt`.

use nodesleuth_proto::component::Component;
use nodesleuth_proto::evidence::{Direction, Evidence, Pattern};
use nodesleuth_proto::verdict::{Cause, Kind, Verdict};
use serde::{Deserialize, Serialize};

use super::evidence::{describe_fault, find_pattern, list_evidence};
use super::locate::{LocatedFault, locate_faults};
use super::round::{ProbeTest, Round};
use crate::guards::build_guard_evidence;
use crate::inventory::Inventory;

#[derive(Debug, Default)]
pub struct RoundAnalysis {
    /// Each path of the connect test, and each failed path of the other tests.
    pub paths: Vec<PathSummary>,
    pub faults: Vec<RoundFault>,
    pub patterns: Vec<Pattern>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PathSummary {
    pub from: String,
    pub to: String,
    /// `firewall` is any failed connect, and `down` is no answer from a node with a silent agent.
    #[serde(rename = "trouble")]
    pub failure: Option<Cause>,
}

#[derive(Debug)]
pub struct RoundFault {
    pub kind: Kind,
    pub name: String,
    pub nodes: Vec<String>,
    pub component: Component,
    pub verdict: Verdict,
    pub cause: Cause,
    pub direction: Direction,
    pub evidence: Vec<Evidence>,
}

pub fn analyze_round(inventory: &Inventory, round: &Round) -> RoundAnalysis {
    let mut analysis = RoundAnalysis::default();
    for mut graph in round.build_test_graphs(inventory) {
        let cause = match graph.test {
            ProbeTest::Liveness => Cause::Down,
            ProbeTest::Connect => Cause::Firewall,
            ProbeTest::FullSize => Cause::Mtu,
            ProbeTest::Burst => Cause::Loss,
        };
        let listed_edges = (graph.iter_tested_edges())
            .filter(|edge| edge.has_failed || graph.test == ProbeTest::Connect);
        analysis.paths.extend(listed_edges.map(|edge| PathSummary {
            from: inventory.get_node_name(edge.from).into(),
            to: inventory.get_node_name(edge.to).into(),
            failure: edge.has_failed.then_some(cause),
        }));
        let faults = locate_faults(inventory, round, &mut graph);
        analysis
            .faults
            .extend(faults.iter().map(|fault| build_round_fault(inventory, round, fault)));
        analysis.patterns.extend(find_pattern(inventory, round, &graph).map(Pattern::Probe));
    }
    analysis
}

fn build_round_fault(inventory: &Inventory, round: &Round, fault: &LocatedFault<'_>) -> RoundFault {
    let mut evidence = list_evidence(describe_fault(inventory, round, fault), fault.confidence);
    evidence
        .extend(fault.confidence.iter_guards().map(|(guard, _)| build_guard_evidence(guard, None)));
    RoundFault {
        kind: fault.component.get_kind(),
        name: inventory.format_component_name(fault.component),
        nodes: inventory.list_owned_node_names(inventory.list_members(fault.component)),
        component: inventory.describe_component(fault.component),
        verdict: if fault.confidence.is_conclusive() { Verdict::Bad } else { Verdict::Suspect },
        cause: fault.cause,
        direction: fault.direction,
        evidence,
    }
}
