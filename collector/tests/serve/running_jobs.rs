//! Running jobs are never stored, and the details of ended ones are.

use std::fs;

use serde_json::json;

use crate::import::import;
use crate::support::*;

#[test]
fn import_stores_the_details_of_ended_jobs_and_no_running_job() {
    let site = Site::new();
    let (path, start) = (site.folder.path().join("jobs"), now() - 1000);
    let table = format!(
        "JobID|State|Start|End|NodeList|Partition|Timelimit|TotalCPU|JobName\n\
         1|FAILED|{start}|{}|n1|gpu|01:00:00|01:02.5|interactive\n\
         2|RUNNING|{start}|Unknown|n2|gpu|01:00:00||wave\n\
         3|FAILED|{start}|{}|n3|gpu|01:00:00||wave\n",
        start + 100,
        start + 900
    );
    fs::write(&path, table).unwrap();
    let result = import(&site, &[path.to_str().unwrap(), "--until", &(start + 500).to_string()]);
    assert_eq!((&result["added"], &result["refused"]), (&json!(1), &json!(0)));
    let [stored] = &site.stored("jobs")[..] else { panic!("expected one stored job") };
    let keys = ["partition", "time_limit_seconds", "is_interactive", "cpu_seconds"];
    assert_eq!(json!(keys.map(|key| &stored[key])), json!(["gpu", 3600, true, 62]));
}

#[test]
fn a_posted_running_job_is_refused() {
    let site = Site::new();
    let collector = site.serve(&[]);
    let (status, body) = collector.post_jobs(&[job("1", "n1", "running")]);
    assert_eq!(status, 400);
    assert_says(&body, &["post it when it has ended"]);
}
