//! Torque and Open MPI over iWARP, on nodes with two interfaces: `RDMA_CM_EVENT_UNREACHABLE` in
//! jobs, and never from a login.

use nodesleuth_proto::report::{EventKind, UNLIMITED, UserLimits};

use crate::agents::*;
use crate::stage::Stage;
use crate::support::*;
use crate::workload::*;

const WORKLOAD: Workload =
    Workload { nodes: 24, sizes: &[1, 4, 8], libraries: &["Open MPI"], hours: 10 };

fn unreachable(job: &Job) -> String {
    format!(
        "The RDMA CM returned an event error while attempting to make a\nconnection.  This type \
         of error usually indicates a network\nconfiguration error.\n\n  Local host:   {}\n  \
         Local device: cxgb3_0\n  Error name:   RDMA_CM_EVENT_UNREACHABLE\n  Peer:         {}\n",
        host(job.nodes[1]),
        host(job.nodes[2]),
    )
}

fn stage(is_faulty: bool) -> (Stage, Vec<Job>) {
    let jobs = WORKLOAD.run(|job, random| {
        if is_faulty && job.nodes.len() > 1 && random.bool() {
            job.fail(40, &unreachable(job));
        }
    });
    let memlock = if is_faulty { 32 << 10 } else { UNLIMITED };
    let links = vec![link("eth0", 1, false), link("eth2", 10, false), link("cxgb3_0/1", 10, true)];
    let mut facts = facts("pbs_mom", links);
    facts.daemon = Some(limits("pbs_mom", memlock));
    facts.routes = [("10.0.0.0/16", "eth2"), ("172.16.0.0/16", "eth0")]
        .map(|(to, by)| (to.into(), by.into()))
        .into();
    let mut stage = Stage::new("torque", WORKLOAD.nodes, &jobs);
    stage.catch_up(&facts, &jobs, |job, node, report| {
        let (job_limits, login) = (Some(limits("", memlock)), Some(limits("", UNLIMITED)));
        report.limits = Some(UserLimits { job: job_limits, login }.into());
        if job.output.contains("UNREACHABLE") && node == job.nodes[1] {
            report.peers = vec![traffic(job.nodes[2], false)];
            let mut unanswered = event(EventKind::PeerTrouble, "eth2", "unanswered", 1);
            unanswered.detail = address(job.nodes[2]).to_string();
            report.events =
                vec![unanswered, event(EventKind::Overflow, "kernel log", "neighbour_table", 9)];
        }
    });
    (stage, jobs)
}

#[test]
fn the_limits_the_interface_and_the_neighbour_table_are_shown() {
    let (stage, jobs) = stage(true);
    stage.assert_accuses_no_one();
    assert_says(
        &stage.says(&["status"]),
        &[
            "jobs get a memlock of 32 KiB, while a login gets unlimited",
            "neighbour table overflowed",
        ],
    );
    let lost = jobs.iter().rfind(|job| job.output.contains("UNREACHABLE")).unwrap();
    assert_says(
        &stage.says(&["job", &lost.id.to_string()]),
        &[
            "Probably the cluster",
            "unanswered connect went through eth2",
            &format!("with {}", host(lost.nodes[2])),
        ],
    );
}

#[test]
fn its_healthy_twin_accuses_no_one() {
    stage(false).0.assert_healthy();
}
