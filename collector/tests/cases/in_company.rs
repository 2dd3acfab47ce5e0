//! Torque and MVAPICH2 on InfiniBand: `Got completion with error 9`, from a node that passes
//! benchmarks, single-node jobs and Open MPI jobs, and whose counters all read zero.

use crate::agents::*;
use crate::stage::Stage;
use crate::support::*;
use crate::workload::*;

const WORKLOAD: Workload =
    Workload { nodes: 32, sizes: &[1, 2, 4, 8], libraries: &["MVAPICH2", "Open MPI"], hours: 36 };
const ODD: usize = 11;

fn stage(is_faulty: bool) -> Stage {
    let jobs = WORKLOAD.run(|job, random| {
        if is_faulty && job.is_parallel_on(ODD) && job.library == "MVAPICH2" {
            let rank = random.usize(..8 * job.nodes.len());
            let output = format!(
                "[{rank}] Abort: [] Got completion with error 9, vendor code=8a, dest rank=0\n"
            );
            job.fail(random.i64(20..900), &output);
        }
    });
    let mut stage = Stage::new("torque", WORKLOAD.nodes, &jobs);
    stage.catch_up(&facts("pbs_mom", vec![link("mlx4_0/1", 40, true)]), &jobs, |_, _, _| {});
    stage
}

#[test]
fn the_node_is_named_with_the_library_that_it_fails() {
    let stage = stage(true);
    assert_eq!(stage.bad(), [host(ODD)], "{}", stage.says(&["status"]));
    let told = stage.says(&["node", &host(ODD)]);
    assert_says(
        &told,
        &[
            "MVAPICH2 jobs on n0011 (100%) failed",
            "Jobs with another library, or none, fare better",
        ],
    );
}

#[test]
fn its_healthy_twin_accuses_no_one() {
    stage(false).assert_healthy();
}
