use nodesleuth_proto::job::JobRecord;
use nodesleuth_proto::job::Outcome::*;
use nodesleuth_schedulers::Skip;

use crate::*;

pub fn finish(hosts: &str, state: u32, index: u32, reason: u32) -> String {
    let usage = "-1 ".repeat(19);
    format!(
        r#""JOB_FINISH" "10.1" 1777889400 7 1000 33554450 4 1777888000 0 0 1777888800 "ada" "normal" "" "" "" "login" "/home/ada" "" "" "" "1777888000.7" 1 "asked" {hosts} {state} 60.0 "wave" "echo ""a b"";run" {usage}"" "default" 768 4 "" "" {index} 0 0 "" "" "" "" 0 "" {reason} "" -1
"#
    )
}

fn make_expected_job(id: &'static str, nodes: &'static str) -> JobRecord<'static> {
    JobRecord { partition: "normal".into(), ..failed_job(id, nodes) }
}

#[test]
fn hosts_come_once_or_once_a_slot() {
    for hosts in [r#"4 "n1" "n1" "n2" "n2""#, r#"2 "2*n1" "2*n2""#, r#"2 "n1" "n2@far""#] {
        assert_eq!(read(finish(hosts, 32, 0, 0)).jobs, [make_expected_job("7", "n1,n2")]);
    }
    assert_eq!(read(finish(r#"1 "n1""#, 32, 4, 0)).jobs, [make_expected_job("7[4]", "n1")]);
}

#[test]
fn the_exit_reason_gives_the_outcome() {
    let log = [(64, 0), (192, 0), (32, 5), (32, 16), (32, 14), (32, 10), (32, 19), (32, 28)];
    let log = log.map(|(state, reason)| finish(r#"1 "n1""#, state, 0, reason));
    let outcomes =
        [Completed, Completed, TimedOut, OverLimit, Cancelled, Requeued, NodeFailed, LaunchFailed];
    assert_eq!(read(log.concat()).outcomes(), outcomes);
}

#[test]
fn a_line_end_in_a_string_is_text_and_a_cut_record_is_damage() {
    let whole = finish(r#"1 "n1""#, 32, 0, 0);
    let log = [
        whole.replace(";run", "\n\"\"run\"\"\nmore"),
        format!("{}\n", whole.split_once("echo").unwrap().0),
        "\"JOB_RESIZE\" \"10.1\" 1777889400 7\n".into(),
        finish("0", 32, 0, 14),
        finish(r#"99999999999 "n1""#, 32, 0, 0),
        whole,
    ];
    let read = read(log.concat());
    assert_eq!((read.jobs.len(), read.damaged_lines()), (2, vec![4, 7]));
    assert_eq!(read.summary.count(Skip::NeverRan), 1);
}

pub const BJOBS: &str = r#"{"COMMAND": "bjobs", "JOBS": 1, "RECORDS": [
  {"JOBID": "7", "USER": "ada", "JOB_NAME": "wave", "STAT": "EXIT", "EXIT_CODE": "3",
   "EXEC_HOST": "n1:n1:4*n2", "START_TIME": "May  4 10:00", "FINISH_TIME": "May  4 10:10 L"}]}"#;

#[test]
fn bjobs_stamps_get_the_latest_year_that_fits() {
    assert_eq!(read(BJOBS).jobs, [failed_job("7", "n1,n2")]);
    let new_year =
        BJOBS.replace("May  4 10:00", "Dec 31 23:50").replace("May  4 10:10", "Jan  1 00:10");
    let job = &read(new_year).jobs[0];
    assert_eq!((job.end, job.end - job.start), (1_767_226_200, 1200));
}

#[test]
fn bjobs_gives_indexes_reasons_and_the_command_for_what_it_lacks() {
    let text = BJOBS.replace(r#""wave""#, r#""wave[4]", "EXIT_REASON": "TERM_RUNLIMIT: killed""#);
    let expected =
        JobRecord { name: "wave[4]".into(), outcome: TimedOut, ..failed_job("7[4]", "n1,n2") };
    assert_eq!(read(text).jobs, [expected]);
    let damage = read(BJOBS.replace("EXEC_HOST", "FROM_HOST")).summary.damage;
    assert!(damage[0].reason.contains("no EXEC_HOST; use bjobs -a"), "{damage:?}");
}
