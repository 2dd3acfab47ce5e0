use nodesleuth_proto::job::JobRecord;
use nodesleuth_proto::job::Outcome::*;
use nodesleuth_schedulers::{Reader, Skip};

use crate::*;

pub const START: &str = "05/04/2026 05:00:00;S;7.head.example.org;user=ada jobname=wave \
    start=1777888800 exec_host=n1/0+n1/1+n2/0,2-3+n3.example.org/0*8 \
    Resource_List.walltime=01:00:00";
pub const RERUN: &str = "05/04/2026 05:02:00;R;7.head.example.org;";
const PRO: &str = " exec_vnode=(n1:ncpus=2) account=\"a user=b\"";

pub fn end(status: i32, more: &str) -> String {
    let start = START.replace("05:00:00;S", "05:10:00;E");
    format!("{start}{more} end=1777889400 Exit_status={status}\n")
}

fn expected() -> JobRecord<'static> {
    let job = failed_job("7.head.example.org", "n1,n2,n3.example.org");
    JobRecord { cluster: "head".into(), alias: "7".into(), time_limit_seconds: Some(3600), ..job }
}

#[test]
fn an_end_record_is_an_attempt() {
    assert_eq!(read(format!("{START}\n{}", end(3, ""))).jobs, [expected()]);
    assert_eq!(read(end(3, PRO)).jobs, [expected()]);
    let killed = &read(end(265, "")).jobs[0];
    assert_eq!((killed.exit_code, killed.signal), (None, Some(9)));
}

#[test]
fn negative_codes_depend_on_the_dialect() {
    for (status, torque, pro) in [
        (-1, LaunchFailed, LaunchFailed),
        (-4, NodeFailed, NodeFailed),
        (-10, OverLimit, LaunchFailed),
        (-11, TimedOut, Requeued),
        (-13, LaunchFailed, Failed),
        (-14, Failed, NodeFailed),
        (-27, Failed, OverLimit),
        (-29, Failed, TimedOut),
        (271, Cancelled, Cancelled),
    ] {
        assert_eq!(read(end(status, "") + &end(status, PRO)).outcomes(), [torque, pro], "{status}");
    }
    assert_eq!(read(end(-20, PRO)).jobs[0].failed_node.as_deref(), Some("n1"));
}

#[test]
fn a_kill_is_put_down_to_the_wall_time_or_a_delete_request() {
    let late = " resources_used.walltime=01:00:20";
    let log = end(271, late) + &end(-10, late) + &end(143, late) + &end(0, late);
    assert_eq!(read(log).outcomes(), [TimedOut, TimedOut, TimedOut, Completed]);
    let delete = "05/04/2026 05:09:00;D;7.head.example.org;requestor=ada@head";
    assert_eq!(read(format!("{START}\n{delete}\n{}", end(265, ""))).outcomes(), [Cancelled]);
}

#[test]
fn torque_s_rerun_takes_its_hosts_from_an_earlier_file() {
    let mut reader = Reader::new(options());
    let mut jobs = Vec::new();
    for day in [format!("{START}\n"), format!("{RERUN}\n{RERUN}\n")] {
        reader.read(day.as_bytes(), &mut |job| jobs.push(job.clone().into_owned())).unwrap();
    }
    assert_eq!(
        jobs,
        [JobRecord { end: T0 + 120, outcome: Requeued, exit_code: None, ..expected() }]
    );
}

#[test]
fn pro_s_rerun_keeps_its_cause() {
    let log = (end(-3, PRO) + &end(-14, PRO) + &end(271, PRO)).replace(";E;", ";R;");
    assert_eq!(read(log).outcomes(), [LaunchFailed, NodeFailed, Requeued]);
}

#[test]
fn other_records_and_damage_are_no_attempts() {
    let whole = end(3, "");
    let log = [
        whole.replace(";E;", ";e;"),
        whole.replace(";7.", ";7[]."),
        format!("{}\n", &whole[..120]),
        whole.replace("jobname=wave", "jobname=x exec_host=n9/0"),
        "\0\0\0\n".into(),
        whole,
    ];
    let read = read(log.concat());
    assert_eq!((read.jobs.len(), read.damaged_lines()), (1, vec![3, 4, 5]));
    assert_eq!(read.summary.count(Skip::Step), 1);
}

#[test]
fn qstat_s_json_points_to_the_log() {
    assert!(refusal(r#"{"pbs_version": "22.05", "Jobs": {}}"#).contains("server_priv/accounting"));
}

#[test]
fn a_job_deleted_for_a_down_node_is_a_node_failure() {
    for (down_node, failed_node) in
        [("n1", Some("n1")), ("N2.example.org", Some("n2")), ("", None), ("n9", None)]
    {
        let message = format!("Job deleted, execution node {down_node} down");
        let log = format!("{START}{PRO}\n05/04/2026 05:10:00;D;7.head.example.org;{message}\n");
        let failed_node = failed_node.map(Into::into);
        let expected =
            JobRecord { outcome: NodeFailed, exit_code: None, failed_node, ..expected() };
        assert_eq!(read(log).jobs, [expected]);
    }
}

#[test]
fn only_an_openpbs_rerun_with_status_zero_is_a_node_failure() {
    let read_rerun =
        |status, dialect| read(end(status, dialect).replace(";E;", ";R;")).jobs.remove(0);
    let failed_node = Some("n1".into());
    let expected = JobRecord { outcome: NodeFailed, exit_code: None, failed_node, ..expected() };
    assert_eq!(read_rerun(0, PRO), expected);
    for (status, dialect) in [(-11, PRO), (-18, PRO), (271, PRO), (0, "")] {
        let job = read_rerun(status, dialect);
        assert_eq!((job.outcome, job.failed_node), (Requeued, None), "{status}");
    }
}
