use nodesleuth_proto::job::JobRecord;
use nodesleuth_proto::job::Outcome::*;
use nodesleuth_schedulers::Skip;

use crate::*;

pub const OLD_JOB: &str = r#"{"job_id": 15, "cluster": "hpc", "user": "ada", "name": "wave",
  "array": {"job_id": 12, "task_id": 4}, "het": {"job_id": 0, "job_offset": null},
  "state": {"current": "FAILED"}, "exit_code": {"status": "ERROR", "return_code": 3},
  "time": {"start": 1777888800, "end": 1777889400}, "nodes": "n[1-2]", "steps": [{"id": 1}]}"#;
const NEW_JOB: &str = r#"{"job_id": 15, "cluster": "hpc", "user": "ada", "name": "wave",
  "array": {"job_id": 12, "task_id": {"set": true, "infinite": false, "number": 4}},
  "state": {"current": ["FAILED"]}, "failed_node": "",
  "exit_code": {"return_code": {"set": true, "number": 3}, "signal": {"id": {"set": false, "number": 0}}},
  "time": {"start": 1777888800, "end": 1777889400}, "nodes": "n[1-2]"}"#;
const CONTROLLER_JOB: &str = r#"{"job_id": 15, "cluster": "hpc", "user_name": "ada", "name": "wave",
  "array_job_id": 12, "array_task_id": 4, "job_state": "FAILED", "exit_code": 768,
  "start_time": {"set": true, "number": 1777888800}, "end_time": 1777889400, "nodes": "n[1-2]"}"#;
pub const JOBCOMP: &str = "JobId=15 UserId=ada(1000) GroupId=lab(100) Name=wave JobState=FAILED \
    Partition=batch TimeLimit=60 StartTime=2026-05-04T10:00:00 EndTime=2026-05-04T10:10:00 \
    NodeList=n[1-2] NodeCnt=2 ProcCnt=8 WorkDir=/home/ada/my Cluster=x NodeList=y ReservationName= \
    Tres=cpu=8 Account= QOS= WcKey= Cluster=hpc SubmitTime=2026-05-04T09:00:00 \
    EligibleTime=2026-05-04T09:00:00 ArrayJobId=12 ArrayTaskId=4 DerivedExitCode=0:0 ExitCode=3:0 \n";

fn expected() -> JobRecord<'static> {
    JobRecord { cluster: "hpc".into(), alias: "12_4".into(), ..failed_job("15", "n[1-2]") }
}

pub fn document(jobs: &[&str]) -> String {
    format!("{{\"meta\": {{}},\n\"jobs\": [\n{}\n], \"errors\": []}}\n", jobs.join(",\n"))
}

#[test]
fn json_reads_alike_in_every_shape() {
    for job in [OLD_JOB, NEW_JOB, CONTROLLER_JOB] {
        for text in [document(&[job]), format!("[{job}]"), job.replace('\n', "")] {
            assert_eq!(read(&text).jobs, [expected()], "{text}");
        }
    }
}

#[test]
fn json_flags_say_more_than_the_base_state() {
    let with = |state: &str| NEW_JOB.replace(r#"["FAILED"]"#, state);
    let states = [r#"["PENDING", "REQUEUED"]"#, r#"["FAILED", "LAUNCH_FAILED"]"#, r#"["RUNNING"]"#];
    let read = read(document(&states.map(with).each_ref().map(String::as_str)));
    assert_eq!(read.outcomes(), [Requeued, LaunchFailed]);
    assert_eq!(read.summary.count(Skip::NotEnded), 1);
}

#[test]
fn pasted_joined_and_cut_documents_keep_their_whole_jobs() {
    let one = document(&[OLD_JOB, "{\"job_id\": null}", OLD_JOB]);
    let cut = &one[..one.len() - 60];
    let read = read(format!("[ada@head ~]$ sacct --json\n{one}$ again\n\u{feff}{cut}"));
    assert_eq!((read.jobs.len(), read.damaged_lines()), (3, vec![8, 21, 25]));
}

#[test]
fn broken_json_is_refused_with_its_line() {
    let message = refusal(document(&[OLD_JOB, "{\"job_id\" 3}", OLD_JOB]));
    assert!(message.starts_with("line 7: the JSON is broken"), "{message}");
}

#[test]
fn jobcomp_reads_keys_only_where_slurm_puts_them() {
    let expected =
        JobRecord { partition: "batch".into(), time_limit_seconds: Some(3600), ..expected() };
    assert_eq!(read(JOBCOMP).jobs, std::slice::from_ref(&expected));
    let name = "my JobState=COMPLETED NodeList=n9";
    assert_eq!(
        read(JOBCOMP.replace("wave", name)).jobs,
        [JobRecord { name: name.into(), ..expected }]
    );
    assert_eq!(read(JOBCOMP.replace("FAILED", "PENDING")).outcomes(), [Requeued]);
    let run_together = format!("{}{JOBCOMP}", JOBCOMP.trim_end());
    assert_eq!(read(run_together).damaged_lines(), [1]);
}
