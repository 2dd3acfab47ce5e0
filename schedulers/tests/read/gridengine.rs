use nodesleuth_proto::job::JobRecord;
use nodesleuth_proto::job::Outcome::*;
use nodesleuth_schedulers::Skip;

use crate::*;

pub fn row(host: &str, failed: u32, exit: u32, slots: u32, task: &str) -> String {
    let usage = "0:".repeat(18);
    format!(
        "all.q:{host}:lab:ada:wave:7:sge:0:1777888000:1777888800:1777889400:{failed}:{exit}:{usage}\
         NONE:defaultdepartment:mpi:{slots}:0:0.1:0.1:0.1:-l h_rt=3600:0.000000:{task}:2306048:0:0\n"
    )
}

fn make_expected_job(nodes: &'static str) -> JobRecord<'static> {
    let (time_limit_seconds, cpu_seconds) = (Some(3600), Some(0));
    JobRecord {
        partition: "all.q".into(),
        time_limit_seconds,
        cpu_seconds,
        ..failed_job("7", nodes)
    }
}

#[test]
fn seconds_milliseconds_and_json_read_alike() {
    let seconds = format!("# Version: 8.1.9\n# \n{}", row("n1", 0, 3, 1, "NONE"));
    let milliseconds = seconds.replace("1777888800:1777889400", "1777888800123:1777889400456");
    let json = r#"{"job_number":7,"task_number":0,"start_time":1777888800000001,"end_time":1777889400000002,"owner":"ada","hostname":"n1","slots":1,"job_name":"wave","failed":0,"exit_status":3,"qname":"all.q","category":"-l h_rt=3600","usage":{"usage":{"cpu":0.1}}}"#;
    for text in [&seconds, &milliseconds, json] {
        assert_eq!(read(text).jobs, [make_expected_job("n1")]);
    }
}

#[test]
fn colons_in_a_name_or_category_shift_nothing() {
    let text = row("n1", 0, 3, 1, "NONE").replace("wave", "a:b").replace("3600", "1:00:00 -pe x 1");
    assert_eq!(read(text).jobs, [JobRecord { name: "a:b".into(), ..make_expected_job("n1") }]);
}

#[test]
fn a_parallel_job_is_complete_only_with_its_tasks() {
    let master = row("n1", 0, 3, 8, "NONE");
    let read = read(row("n3", 0, 0, 8, "1.n3") + &row("n2", 0, 0, 8, "1.n2") + &master + &master);
    let alone = JobRecord { nodes_incomplete: true, ..make_expected_job("n1") };
    assert_eq!(read.jobs, [make_expected_job("n1,n2,n3"), alone]);
    assert_eq!(read.summary.count(Skip::Step), 2);
}

#[test]
fn the_system_s_verdict_comes_before_the_script_s() {
    for (failed, exit, outcome) in [
        (0, 0, Completed),
        (8, 0, LaunchFailed),
        (15, 0, Completed),
        (19, 0, NodeFailed),
        (25, 99, Requeued),
        (28, 0, Failed),
        (37, 137, OverLimit),
        (100, 137, Cancelled),
        (100, 139, Failed),
    ] {
        assert_eq!(read(row("n1", failed, exit, 1, "NONE")).outcomes(), [outcome], "{failed}");
    }
    assert_eq!(
        read(row("n1", 100, 137, 1, "NONE").replace("=3600", "=600")).outcomes(),
        [TimedOut]
    );
}

#[test]
fn a_failed_launch_counts_if_it_has_any_time() {
    let unstarted = row("n1", 8, 0, 1, "NONE").replace("1777888800:1777889400", "0:0");
    let read = read(unstarted.replace("1777888000", "0") + &unstarted + &unstarted[..50]);
    assert_eq!((read.outcomes(), read.jobs[0].start), (vec![LaunchFailed], T0 - 800));
    assert_eq!(read.summary.skipped, [(Skip::NeverRan, 1), (Skip::Damaged, 1)].into());
}

#[test]
fn an_exit_status_of_any_size_is_read() {
    let text = row("n1", 100, 3, 1, "NONE").replace(":100:3:", &format!(":100:{}:", i64::MIN));
    let job = &read(text).jobs[0];
    assert_eq!((job.outcome, job.exit_code, job.signal), (Failed, None, None));
}
