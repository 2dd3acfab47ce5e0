//! The probe detector, reporters and the address map, through the engine's interface.

mod addresses;
mod candidates;
mod fixture;
mod guards;
mod history;
mod locate;
#[path = "../support/rendered.rs"]
mod rendered;
#[path = "../support/snapshot.rs"]
mod snapshot;

use nodesleuth_proto::job::Outcome;

use crate::fixture::PathResult::{Clean, Disconnected, Filtered, Lossy, SmallOnly};
use crate::fixture::*;

#[test]
fn snapshot_of_each_probe_result() {
    let rounds = [
        build_round(START, fail_inbound(4, Filtered)),
        build_round(START, |from, to| if from == 4 || to == 4 { SmallOnly } else { Clean }),
        build_round(START, |from, _| Lossy(if from == 4 { 6 } else { 1 })),
        build_round(START, fail_pair([2, 5], Disconnected)),
        build_round(START, |_, _| Filtered),
    ];
    let outputs = rounds.map(|reports| {
        let mut engine = build_engine(&reports);
        add_job(&mut engine, 1, "ana", "n[2-5]", START - 10, Outcome::Failed);
        snapshot::format_engine_output(&mut engine)
    });
    insta::assert_snapshot!(outputs.join("\n"));
}
