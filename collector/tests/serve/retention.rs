//! What expires in the store leaves the running collector too.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn expired_jobs_notes_and_agents_leave_without_a_restart() {
    let site = Site::new();
    let collector = site.serve(&["--retention", "5s"]);
    let get_text = |path| collector.call(path, &collector.reader, None).1;
    let batch = json!({"jobs": [job("1", "n[1-2]", "failed")],
                       "notes": [{"job": "1", "library": "MPICH"}]});
    assert_eq!(collector.call("/v1/jobs", &collector.admin, Some(batch.to_string())).0, 200);
    assert_eq!(collector.report(&report("n1", 1, json!({}))).0, 200);
    assert_says(&get_text("/v1/job?id=1"), &["MPICH"]);
    assert_says(&get_text("/v1/targets"), &["n1"]);

    let mut sequence = 0;
    eventually("the job and the agent to expire", || {
        sequence += 1;
        assert_eq!(collector.report(&report("n2", sequence, json!({}))).0, 200);
        let status: Value = serde_json::from_str(&get_text("/v1/status")).unwrap();
        (status["jobs"] == 0 && !get_text("/v1/targets").contains("n1")).then_some(())
    });
    assert_says(&get_text("/v1/targets"), &["n2"]);
    assert_says(&get_text("/v1/job?id=1"), &["no ended job"]);

    assert_says(&collector.post_jobs(&[job("1", "n[2-3]", "failed")]).1, &["\"added\":1"]);
    let state: Value = serde_json::from_str(&get_text("/v1/job?id=1")).unwrap();
    let attempt = &state["attempts"][0];
    assert_eq!((&attempt["nodes"], &attempt["library"]), (&json!("n[2-3]"), &Value::Null));
}
