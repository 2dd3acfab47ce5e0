//! LSF in a cloud: no output, and killed after five minutes; nearly always on 16 hosts, and never
//! on one.

use std::fs::File;
use std::io::Write;

use nodesleuth_proto::probe::{Path, ProbeStatus, Share};
use nodesleuth_proto::verdict::Cause;

use crate::agents::*;
use crate::stage::Stage;
use crate::support::*;
use crate::workload::*;

const WORKLOAD: Workload = Workload { nodes: 20, sizes: &[1, 16], libraries: &["MPICH"], hours: 3 };
const FILTERED: usize = 7;
const SMALL_FRAMES: usize = 12;

/// Its last job has just hung, whether or not a host is at fault.
fn stage(is_faulty: bool) -> Stage {
    let hang = |job: &mut Job| {
        (job.ending, job.end, job.output) = (End::Killed, job.start + 300, String::new())
    };
    let mut jobs = WORKLOAD.run(|job, _| {
        if is_faulty && (job.is_parallel_on(FILTERED) || job.is_parallel_on(SMALL_FRAMES)) {
            hang(job);
        }
    });
    let mut last = jobs.pop().unwrap();
    let mut stage = Stage::new("lsf", WORKLOAD.nodes, &jobs);
    stage.catch_up(&facts("sbatchd", vec![link("eth0", 10, false)]), &jobs, |_, _, _| {});
    (last.nodes, last.start) = ((2..18).collect(), now() - 310);
    hang(&mut last);
    let log = stage.site.folder.path().join("accounting/lsb.acct");
    File::options().append(true).open(log).unwrap().write_all(last.lsf().as_bytes()).unwrap();
    stage
}

fn harm(from: usize, to: usize, path: &mut Path) {
    if to == FILTERED {
        (path.connects.arrived, path.small, path.full) = (0, Share::default(), Share::default());
    } else if to == SMALL_FRAMES || from == SMALL_FRAMES {
        path.full.arrived = 0;
    }
}

#[test]
fn probes_name_the_hosts_that_cannot_connect_and_say_why() {
    let mut stage = stage(true);
    let mut news = vec![None; WORKLOAD.nodes];
    eventually("both hosts", || {
        stage.agents.probe(&mut news, harm);
        (stage.bad().len() >= 2).then_some(())
    });
    assert_eq!(stage.bad(), [FILTERED, SMALL_FRAMES].map(host));
    let suspects = stage.assessment().suspects;
    let cause = |node| suspects.iter().find(|suspect| suspect.name == host(node)).unwrap().cause;
    assert_eq!([FILTERED, SMALL_FRAMES].map(cause), [Cause::Firewall, Cause::Mtu]);
}

#[test]
fn its_healthy_twin_is_probed_and_accuses_no_one() {
    let mut stage = stage(false);
    let (mut news, mut tested) = (vec![None; WORKLOAD.nodes], [false; WORKLOAD.nodes]);
    eventually("probes of all the job's hosts", || {
        tested
            .iter_mut()
            .zip(&news)
            .for_each(|(tested, news)| *tested |= matches!(news, Some(ProbeStatus::Results(_))));
        stage.agents.probe(&mut news, |_, _, _| {});
        (!tested[2..18].contains(&false)).then_some(())
    });
    stage.assert_healthy();
}
