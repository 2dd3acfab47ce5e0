use nodesleuth_proto::job::JobRecord;
use nodesleuth_proto::job::Outcome::*;
use nodesleuth_schedulers::Skip;
use serde_json::{Value, json};

use crate::*;

/// Returns a failed job, with the fields of `overrides` replaced.
pub fn make_job(overrides: Value) -> Value {
    let mut job = json!({
        "id": 196578644872_u64, "jobid": "ƒ6Aw3Nk7", "username": "ada", "name": "wave",
        "state": "INACTIVE", "result": "FAILED", "t_submit": 1777888700.2, "t_run": 1777888800.5,
        "t_cleanup": 1777889400.5, "t_inactive": 1777889420.1, "nodelist": "n[1-2]",
        "returncode": 3, "exception": {"occurred": false},
    });
    job.as_object_mut().unwrap().extend(overrides.as_object().unwrap().clone());
    job
}

#[test]
fn documents_arrays_and_lines_give_the_same_job() {
    let job = make_job(json!({}));
    let document = json!({"jobs": [job]});
    let expected = JobRecord { alias: "ƒ6Aw3Nk7".into(), ..failed_job("196578644872", "n[1-2]") };
    for text in [document.to_string(), format!("{document:#}"), format!("[{job}]"), job.to_string()]
    {
        assert_eq!(read(&text).jobs, std::slice::from_ref(&expected), "{text}");
    }
}

#[test]
fn results_and_exceptions_become_outcomes() {
    let make_exception = |kind, note| json!({"exception": {"type": kind, "note": note}});
    let jobs = [
        json!({"result": "COMPLETED"}),
        json!({"result": "CANCELED", "returncode": -15}),
        json!({"result": "TIMEOUT", "t_run": "1777888800.5"}),
        make_exception("prolog", ""),
        make_exception("exec", "no such file on n1 (rank 0)"),
        make_exception("node-failure", "lost contact with job shell on n2 (shell rank 1)"),
        make_exception("node-failure", "lost contact with job shell on n9 (shell rank 1)"),
        json!({"state": "RUN", "result": "", "returncode": "", "t_cleanup": 0.0}),
        json!({"result": "CANCELED", "t_run": 0.0, "nodelist": ""}),
    ];
    let history = read(json!({"jobs": jobs.map(make_job)}).to_string());
    let expected = [Completed, Cancelled, TimedOut, LaunchFailed, Failed, NodeFailed, NodeFailed];
    assert_eq!(history.outcomes(), expected);
    let failed_nodes = history.jobs.iter().filter_map(|job| job.failed_node.as_deref());
    assert_eq!(Vec::from_iter(failed_nodes), ["n2"]);
    assert_eq!((history.jobs[1].exit_code, history.jobs[1].signal), (None, Some(15)));
    assert_eq!(history.summary.skipped, [(Skip::NotEnded, 1), (Skip::NeverRan, 1)].into());
}
