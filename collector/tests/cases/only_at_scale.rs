//! 3,000 nodes of 16 cores on Ethernet: Open MPI's `readv failed` above 500 cores, while Intel MPI
//! is unaffected.

use fastrand::Rng;
use nodesleuth_proto::report::EventKind;

use crate::agents::*;
use crate::stage::Stage;
use crate::support::*;
use crate::workload::*;

const WORKLOAD: Workload = Workload {
    nodes: 3000,
    sizes: &[2, 4, 8, 16, 32, 64, 128],
    libraries: &["Open MPI", "Intel MPI"],
    hours: 8,
};

fn stage(is_struck: impl Fn(&Job, &mut Rng) -> bool) -> Stage {
    let jobs = WORKLOAD.run(|job, random| {
        if is_struck(job, random) {
            let victim = host(*random.choice(&job.nodes).unwrap());
            let place =
                "[[511,1],7][btl_tcp_frag.c:216:mca_btl_tcp_frag_recv] mca_btl_tcp_frag_recv";
            let output = format!("[{victim}]{place}: readv failed: Connection timed out (110)\n");
            job.fail(random.i64(200..1500), &output);
        }
    });
    let mut stage = Stage::new("slurm", WORKLOAD.nodes, &jobs);
    stage.catch_up(&facts("slurmd", vec![link("eth0", 10, false)]), &jobs, |job, node, report| {
        if job.output.contains("readv") && node == job.nodes[0] {
            report.events = vec![event(EventKind::Overflow, "", "ListenOverflows", 400)];
        }
    });
    stage
}

#[test]
fn size_itself_the_library_and_the_backlog_are_named() {
    let stage = stage(|job, random| {
        job.nodes.len() >= 32 && job.library == "Open MPI" && random.u8(..10) < 9
    });
    stage.assert_accuses_no_one();
    let findings = [
        "From 32 nodes on, jobs fail more than their number of nodes explains",
        "Failures follow Open MPI, not a node",
        "overflowed, which large jobs bring about",
    ];
    assert_says(&stage.says(&["status"]), &findings);
}

#[test]
fn its_healthy_twin_accuses_no_one() {
    stage(|_, _| false).assert_healthy();
}
