use nodesleuth_proto::job::JobRecord;
use nodesleuth_proto::job::Outcome::*;
use nodesleuth_schedulers::{EXPORT_COMMAND, MAX_LINE, Options, Skip};

use crate::*;

const TIMES: &str = "2026-05-04T10:00:00|2026-05-04T10:10:00";

fn table(header: &str, rows: &[&str]) -> Read {
    read(format!("{header}\n{}\n", rows.join("\n")).replace('@', TIMES))
}

#[test]
fn a_row_keeps_all_that_slurm_knows() {
    let header = "JobID|JobIDRaw|Cluster|User|State|ExitCode|Start|End|NodeList|FailedNode|JobName";
    let expected = JobRecord {
        cluster: "hpc".into(),
        alias: "12_4".into(),
        outcome: NodeFailed,
        signal: Some(9),
        failed_node: Some("n2".into()),
        ..failed_job("15", "n[1-2]")
    };
    assert_eq!(table(header, &["12_4|15|hpc|ada|NODE_FAIL|3:9|@|n[1-2]|n2|wave"]).jobs, [expected]);
}

#[test]
fn states_become_outcomes_and_the_rest_is_counted() {
    let rows = [
        "1|COMPLETED|@|n1",
        "1.batch|COMPLETED|@|n1",
        "2+1|CANCELLED by 1000|@|n1",
        "3|TIMEOUT|@|n1",
        "4|OUT_OF_MEMORY|@|n1",
        "5|BOOT_FAIL|@|n1",
        "6|REQUEUED|@|n1",
        "7|PREEMPTED|@|n1",
        "8|RUNNING|2026-05-04T10:00:00|Unknown|n1",
        "9_[1-99%5]|CANCELLED|None|2026-05-04T10:00:00|None assigned",
    ];
    let read = table("JobID|State|Start|End|NodeList", &rows);
    let outcomes = [Completed, Cancelled, TimedOut, OverLimit, LaunchFailed, Requeued, Cancelled];
    assert_eq!(read.outcomes(), outcomes);
    assert_eq!(
        read.summary.skipped,
        [(Skip::Step, 1), (Skip::NotEnded, 1), (Skip::NeverRan, 1)].into()
    );
}

#[test]
fn names_may_hold_bars_and_line_ends() {
    let rows = [
        "1|a|b||FAILED|@|n1|/home",
        "2|two\nshort\nlines|FAILED|@|n2|/home",
        "3|a|b|FAILED|@|n3|/x|y",
    ];
    let read = table("JobID|JobName|State|Start|End|NodeList|WorkDir", &rows);
    let names: Vec<&str> = read.jobs.iter().map(|job| &*job.name).collect();
    assert_eq!(names, ["a|b|", "two\nshort\nlines", "a|b"]);
    assert_eq!((read.nodes(), read.damaged_lines()), (vec!["n1", "n2", "n3"], vec![]));
}

#[test]
fn a_name_never_passes_for_a_node() {
    let read = table("JobID|State|Start|End|JobName|NodeList|FailedNode", &["1|FAILED|@|a|b|n1|"]);
    assert!(!read.nodes().contains(&"b"));
    let read = table("JobID|State|Start|End|JobName|NodeList|Comment", &["1|FAILED|@|a|b|n1|c"]);
    assert_eq!((read.nodes(), read.damaged_lines()), (vec![], vec![2]));
}

#[test]
fn a_name_cannot_replace_the_header() {
    let rows = ["1|FAILED|@|n1|x\nState|End", "2|FAILED|@|n2|y"];
    assert_eq!(table("JobID|State|Start|End|NodeList|JobName", &rows).nodes(), ["n1", "n2"]);
    let forged = format!("x\nJobID|State|Start|End|NodeList\n9|NODE_FAIL|{TIMES}|n9");
    let text = format!("JobID|State|Start|End|NodeList|JobName\n1|FAILED|{TIMES}|n1|@\n");
    assert_eq!(read(text.replace('|', "\x1f").replace('@', &forged)).nodes(), ["n1"]);
}

#[test]
fn damage_costs_only_its_own_row() {
    let rows = [
        "1|wave|FAI",
        "2|wave|FAILED|@|n2",
        "3|wave|FAILED|noon|later|n3",
        "4|wave|FAILED|2026-05-04T10:00:00|2026-05-03T10:00:00|n4",
        "5|wave|FAILED|@|n[1-999999999]",
        "6|wave|SLEEPY|@|n6",
        "7|wave|FAILED|@|n[1-",
        "1.23457E+07|wave|FAILED|@|n8",
        "9|wave|FAILED|@|n9",
    ];
    let read = table("JobID|JobName|State|Start|End|NodeList", &rows);
    assert_eq!((read.nodes(), read.damaged_lines()), (vec!["n2", "n9"], vec![2, 4, 5, 6, 7, 8, 9]));
    assert!(read.summary.damage[3].reason.contains("more than 200000 hosts"));
}

#[test]
fn fixed_width_never_expands_what_it_cut() {
    let read = read(
        "[ada@head ~]$ sacct -o jobid,user,jobname,state,start,elapsed,nodelist
JobID         User    JobName      State               Start    Elapsed        NodeList
------------ ----- ---------- ---------- ------------------- ---------- ---------------
41             ada  två  ord OUT_OF_ME+ 2026-05-04T10:00:00 1-00:00:05       cn[01-04]
41.batch                batch     FAILED 2026-05-04T10:00:00   00:10:00            cn01
12345678_10+            batch     FAILED 2026-05-04T10:00:00   00:10:00            cn01
42             ada       wave CANCELLED+ 2026-05-04T10:00:00   00:10:00 cn01,cn02,cn03+
43             ada       wave CANCELLED+                None   00:00:00   None assigned
",
    );
    let job = &read.jobs[0];
    assert_eq!((&*job.name, job.outcome, job.end), ("två  ord", OverLimit, T0 + 86_405));
    assert_eq!((read.nodes(), read.damaged_lines()), (vec!["cn[01-04]"], vec![7]));
    assert_eq!(
        read.summary.skipped,
        [(Skip::Step, 2), (Skip::NeverRan, 1), (Skip::CutShort, 1)].into()
    );
}

#[test]
fn a_file_without_a_header_needs_its_columns() {
    let text = format!("7|ada|FAILED|3:0|{TIMES}|n1|wave|\n");
    assert!(refusal(&text).contains("--columns"));
    let with = |names: &str| {
        try_read(
            &text,
            Options { columns: names.split(',').map(Into::into).collect(), ..options() },
        )
    };
    let read = with("jobid,User,State,ExitCode,Start,End,NodeList%40,JobName").unwrap();
    assert_eq!(read.jobs, [failed_job("7", "n1")]);
    let error = with("JobID,State,Start,End,NodeList").err().unwrap().to_string();
    assert!(error.contains("names 5 columns"), "{error}");
}

#[test]
fn the_default_columns_get_the_command_for_better_ones() {
    let message = refusal(
        "JobID           JobName  Partition      State ExitCode \n\
         ------------ ---------- ---------- ---------- -------- \n",
    );
    assert!(message.contains("Start, End, NodeList") && message.contains(EXPORT_COMMAND));
}

#[test]
fn an_endless_line_is_refused() {
    let text = format!("JobID|State|Start|End|NodeList\n{}", "x".repeat(MAX_LINE + 1));
    assert_eq!(refusal(text), "line 2 is longer than the limit of 16 MiB");
}

#[test]
fn local_stamps_survive_the_clocks_going_back() {
    let zone = jiff::tz::TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
    let text = "JobID|State|Start|End|NodeList
1|FAILED|2026-05-04T12:00:00|2026-05-04T12:10:00|n1
2|FAILED|2026-10-25T02:50:00|2026-10-25T02:10:00|n1
3|FAILED|2026-10-25T01:00:00|2026-10-25T04:00:00|n1";
    let jobs = try_read(text, Options { zone, ..options() }).unwrap().jobs;
    assert_eq!(jobs[0].start, T0);
    assert_eq!(Vec::from_iter(jobs.iter().map(|job| job.end - job.start)), [600, 1200, 14_400]);
}
