//! Torque, mpiexec and MPICH: `p4_error: Timeout` at random. The launcher, or some nodes?

use crate::agents::*;
use crate::stage::Stage;
use crate::support::*;
use crate::workload::*;

const WORKLOAD: Workload =
    Workload { nodes: 24, sizes: &[1, 4, 4, 6], libraries: &["MPICH"], hours: 12 };
const DEAF: usize = 17;
const TIMEOUT: &str =
    "p2_8813:  p4_error: Timeout in establishing connection to remote process: 0\n";

fn stage(share: f64) -> (Stage, Vec<Job>) {
    let jobs = WORKLOAD.run(|job, random| {
        if job.is_parallel_on(DEAF) && random.f64() < share {
            job.fail(300, TIMEOUT);
        }
    });
    let mut stage = Stage::new("torque", WORKLOAD.nodes, &jobs);
    stage.catch_up(&facts("pbs_mom", vec![link("eth0", 1, false)]), &jobs, |job, node, report| {
        let peers = job.nodes.iter().filter(|&&peer| peer != node);
        report.peers = peers.map(|&to| traffic(to, to != DEAF || job.output != TIMEOUT)).collect();
    });
    (stage, jobs)
}

#[test]
fn the_failures_follow_one_node_and_a_launcher_test_clears_the_launcher() {
    let (stage, jobs) = stage(0.5);
    assert_eq!(stage.bad(), [host(DEAF)], "{}", stage.says(&["status"]));
    let lost = jobs.iter().rfind(|job| job.output == TIMEOUT).unwrap().id.to_string();
    assert_says(&stage.says(&["job", &lost]), &["The cluster", &host(DEAF), "unanswered connect"]);

    // A launcher that starts anything, on a network that fails programs which talk.
    let launcher = stage.site.bin.join("mpiexec");
    install_script(&launcher, &format!("case $2:$1 in solver:*{}*) exit 1; esac", host(DEAF)));
    let [solver, trivial] =
        ["solver", "true"].map(|it| format!("{} {{hosts}} {it}", launcher.display()));
    let mut hunt = stage.site.command(&["hunt", &lost, "--run", &solver, "--versus", &trivial]);
    hunt.args(["--scheduler", "none", "--journal"]).arg(stage.site.folder.path().join("hunt"));
    assert_says(
        &answer(hunt.env("PATH", "/usr/bin:/bin")),
        &["The --run command fails more often"],
    );
}

#[test]
fn its_healthy_twin_accuses_no_one() {
    stage(0.0).0.assert_healthy();
}
