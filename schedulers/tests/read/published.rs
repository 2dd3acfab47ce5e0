//! Tables as data sets publish them: other column names, serialized lists and float ids.

use nodesleuth_proto::job::JobRecord;
use nodesleuth_proto::job::Outcome::*;
use nodesleuth_schedulers::Skip;

use crate::*;

const TIMES: &str = "1777888800,1777889400";

fn read_node_column(column_name: &str, value: &str) -> Read {
    let quoted_value = value.replace('"', "\"\"");
    read(format!("JobID,State,Start,End,{column_name}\n7,FAILED,{TIMES},\"{quoted_value}\"\n"))
}

#[test]
fn serialized_lists_become_host_lists() {
    for (value, expected) in [
        ("['n1', 'n2']", "n1,n2"),
        ("[\"n1\",\"n2\"]", "n1,n2"),
        ("['n1' 'n2'\n 'n3']", "n1,n2,n3"),
        ("[u'n1', u'n2']", "n1,n2"),
        ("['n[1-2,4]', 'm7']", "n[1-2,4],m7"),
        ("('n1',)", "n1"),
        ("c(\"n1\", \"n2\")", "n1,n2"),
        ("{n1,n2}", "n1,n2"),
        ("[n1, n2]", "n1,n2"),
        ("[n1]", "n1"),
        ("[900 915]", "900,915"),
        ("n1 n2", "n1,n2"),
        ("n1;n2", "n1,n2"),
        ("[01-04]", "[01-04]"),
        ("n[1, 3]", "n[1, 3]"),
    ] {
        assert_eq!(read_node_column("nodes", value).nodes(), [expected], "{value}");
    }
    let unquoted = format!("JobID,State,Start,End,NodeList\n7,FAILED,{TIMES},['n1', 'n2']\n");
    assert_eq!(read(unquoted).nodes(), ["n1,n2"]);
}

#[test]
fn incomplete_lists_and_node_counts_yield_no_hosts() {
    for (value, expected) in [
        ("[]", Skip::NeverRan),
        ("nan", Skip::NeverRan),
        ("['None assigned']", Skip::NeverRan),
        ("['n1' 'n2' ... 'n9']", Skip::CutShort),
        ("['n1', 'n2", Skip::Damaged),
        ("['n1', n2]", Skip::Damaged),
        ("two words", Skip::Damaged),
        ("4", Skip::Damaged),
        ("4.0", Skip::Damaged),
    ] {
        assert_eq!(
            read_node_column("nodes", value).summary.skipped,
            [(expected, 1)].into(),
            "{value}"
        );
    }
    assert_eq!(read_node_column("NodeList", "4").nodes(), ["4"]);
}

#[test]
fn other_column_names_are_recognized() {
    for header in [
        "JobId,UserName,Name,JobState,ExitCode,StartTime,EndTime,Nodes",
        "job_id,user_hash,name_hash,job_state,exit_code,start_time,end_time,node_list",
        "id,owner,job_name,status,exit_status,started_at,ended_at,hosts",
    ] {
        let jobs = read(format!("{header}\n7,ada,wave,FAILED,3,{TIMES},n1\n")).jobs;
        assert_eq!(jobs, [failed_job("7", "n1")], "{header}");
    }
}

#[test]
fn sacct_column_names_take_precedence() {
    let header = "id,nodes,status,name,uid,JobIDRaw,User,JobName,State,ExitCode,Start,End,NodeList";
    let jobs = read(format!("{header}\n1,2,ok,x,1000,7,ada,wave,FAILED,3:0,{TIMES},n1\n")).jobs;
    assert_eq!(jobs, [failed_job("7", "n1")]);
}

#[test]
fn numeric_states_are_decoded_only_for_the_job_table() {
    let header = "id_job,id_user,job_name,state,exit_code,time_start,time_end,nodelist";
    let rows = [3, 5, 7, 11, 1024].map(|state| format!("7,ada,wave,{state},768,{TIMES},n1\n"));
    let table = read(format!("{header}\n{}", rows.concat()));
    assert_eq!(table.outcomes(), [Completed, Failed, NodeFailed, OverLimit, Requeued]);
    assert_eq!(table.jobs[1], failed_job("7", "n1"));
    let other_table = read(format!("{}\n{}", header.replace("id_job", "job_id"), rows.concat()));
    assert_eq!(other_table.summary.skipped, [(Skip::Damaged, 5)].into());
}

#[test]
fn float_ids_are_jobs_and_step_ids_are_not() {
    let read_ids = |ids: &[&str]| {
        let rows = ids.iter().map(|id| format!("{id},FAILED,3.0,1777888800.0,1777889400.0,n1\n"));
        read(format!("JobID,State,ExitCode,Start,End,NodeList\n{}", String::from_iter(rows))).jobs
    };
    let make_job = |id| JobRecord { user: "".into(), name: "".into(), ..failed_job(id, "n1") };
    assert_eq!(read_ids(&["100001.0", "100002.0"]), ["100001", "100002"].map(make_job));
    assert_eq!(read_ids(&["100001.0", "100001", "100002.0"]), [make_job("100001")]);
    assert_eq!(read_ids(&["100001.0", "100001.batch"]), []);
    let step = read(format!("JobID,User,State,Start,End,NodeList\n7.0,,FAILED,{TIMES},n1\n"));
    assert_eq!(step.summary.skipped, [(Skip::Step, 1)].into());
}

#[test]
fn expediting_is_a_requeue() {
    let table = read(format!("JobID,State,Start,End,NodeList\n7,EXPEDITING,{TIMES},n1\n"));
    assert_eq!((table.outcomes(), table.damaged_lines()), (vec![Requeued], vec![]));
}

#[test]
fn relative_times_are_refused() {
    for stamp in ["1 Sep 00:00", "Ystday 12:00", "Tue 12:00", "12:34:56", "09/01-12:00"] {
        let rows = format!("6|FAILED|1 Sep 2025|60|n1\n7|FAILED|{stamp}|60|n1\n");
        let message = refusal(format!("JobID|State|Start|Elapsed|NodeList\n{rows}"));
        assert!(message.contains("SLURM_TIME_FORMAT") && message.contains(stamp), "{message}");
    }
}

#[test]
fn scontrol_output_is_refused_by_name() {
    let record = "JobId=7 JobName=wave UserId=ada(1000) JobState=FAILED NodeList=n1";
    for text in [record.to_owned(), record.replace(" UserId", "\n   UserId")] {
        assert!(refusal(&text).contains("scontrol show job"), "{text}");
    }
}
