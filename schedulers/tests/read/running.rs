//! Jobs that have started and not ended.

use nodesleuth_schedulers::Skip;
use serde_json::json;

use crate::*;

/// Returns the id of each running job, and for how many seconds it is known to have run.
fn read_run_times(inputs: &[&str]) -> Vec<(String, i64)> {
    let mut reader = Reader::new(options());
    for input in inputs {
        let mut check_ended = |job: &JobRecord<'_>| assert_ne!(job.outcome, Outcome::Running);
        let summary = reader.read(input.as_bytes(), &mut check_ended).unwrap();
        assert_eq!(summary.count(Skip::Damaged), 0, "{summary:?}");
    }
    let jobs = reader.take_running_jobs();
    assert!(jobs.iter().all(|job| job.outcome == Outcome::Running && job.exit_code.is_none()));
    jobs.into_iter().map(|job| (job.id.into(), job.end - job.start)).collect()
}

#[test]
fn a_sacct_row_runs_until_the_latest_time_in_its_own_file_unless_far_past_its_limit() {
    let header = "JobID|State|ExitCode|Start|End|Timelimit|NodeList\n";
    let first = format!(
        "{header}1|RUNNING|0:0|{T0}|Unknown|08:00:00|n1\n\
         2|RUNNING|0:0|{T0}|Unknown|00:10:00|n1\n\
         3|RUNNING|0:0|{}|Unknown|UNLIMITED|n1\n\
         4|SUSPENDED|0:0|{T0}|Unknown|08:00:00|n1\n\
         5|COMPLETED|0:0|{T0}|{}|08:00:00|n2\n",
        T0 - 90 * 86_400,
        T0 + 7200
    );
    let second = format!("{header}6|COMPLETED|0:0|{T0}|{}|08:00:00|n2\n", T0 + 9000);
    assert_eq!(read_run_times(&[&first, &second]), [("1".into(), 7200)]);
}

#[test]
fn a_recorded_run_time_is_used_and_an_expected_end_is_not() {
    let slurm_job = |mut job: serde_json::Value| {
        (job["job_id"], job["state"], job["nodes"]) = (json!(7), json!("RUNNING"), json!("n1"));
        json!({"jobs": [job]}).to_string()
    };
    let flux_fields = json!({"id": 7, "state": "RUN", "result": "", "runtime": 90.5});
    for (input, expected) in [
        (format!("JobID|State|Start|Elapsed|NodeList\n7|RUNNING|{T0}|00:01:30|n1\n"), 90),
        (slurm_job(json!({"time": {"start": T0, "end": 0, "elapsed": 90}})), 90),
        (slurm_job(json!({"start_time": T0, "end_time": T0 + 600})), 0),
        (lsf::BJOBS.replace(r#""EXIT""#, r#""RUN", "RUN_TIME": "90 second(s)""#), 90),
        (flux::make_job(flux_fields).to_string(), 90),
    ] {
        assert_eq!(read_run_times(&[&input]), [("7".into(), expected)], "{input}");
    }
}

#[test]
fn a_pbs_job_runs_until_a_record_in_any_later_file_ends_it() {
    let start = |id: &str| pbs::START.replace("7.head.example.org", id) + "\n";
    let first = ["1", "2", "3", "4[]", "7.head.example.org"].map(start).concat()
        + &start("5").replace("1777888800", "1777880000");
    let second = pbs::end(0, "") + "05/04/2026 05:10:00;D;2;\n05/04/2026 05:10:00;A;3;\n";
    assert_eq!(read_run_times(&[&first, &second]), [("1".into(), 600)]);
}
