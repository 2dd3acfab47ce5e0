use serde_json::{Value, json};

use crate::support::*;

#[test]
fn posted_jobs_count_once_and_survive_a_kill() {
    let site = Site::new();
    let collector = site.serve(&[]);
    let jobs = [job("1", "n[1-3]", "completed"), job("2", "N3.example.org,n4", "failed")];
    assert_eq!(collector.post_jobs(&jobs[..1]), (200, r#"{"added":1,"known":0}"#.into()));
    assert_eq!(collector.post_jobs(&jobs), (200, r#"{"added":1,"known":1}"#.into()));
    let counts = |status: Value| (status["jobs"].clone(), status["nodes"].clone());
    assert_eq!(counts(site.status()), (json!(2), json!(4)));

    drop(collector);
    assert_eq!(counts(site.status()), (json!(2), json!(4)));
    assert_says(&answer(&mut site.command(&["status"])), &["2 jobs on 4 nodes", "no collector"]);
    let collector = site.serve(&[]);
    assert_eq!(collector.post_jobs(&jobs).1, r#"{"added":0,"known":2}"#);
    assert_eq!(counts(site.status()), (json!(2), json!(4)));
}

#[test]
fn a_bad_job_is_named_and_its_batch_is_not_stored() {
    let site = Site::new();
    let collector = site.serve(&[]);
    for (field, value, cause) in [
        ("nodes", json!("n[1-"), "host list"),
        ("nodes", json!(""), "host list"),
        ("nodes", json!("n[1-999999999]"), "more than"),
        ("end", json!(now() * 1000), "seconds since 1970"),
        ("end", json!(5), "no later than it ended"),
        ("start", json!(0), "must have started"),
        ("id", json!(""), "its id"),
        ("outcome", json!("exploded"), "expected one of"),
    ] {
        let mut bad = job("2", "n1", "failed");
        bad[field] = value;
        let (status, message) = collector.post_jobs(&[job("1", "n1", "completed"), bad]);
        assert_eq!(status, 400, "{message}");
        assert_says(&message, &[cause]);
    }
    let wide: Vec<_> = (0..51).map(|id| job(&id.to_string(), "n[1-100000]", "failed")).collect();
    assert_eq!(collector.post_jobs(&wide).0, 413);
    assert_eq!(site.status()["jobs"], 0);
}

#[test]
fn node_shows_recent_jobs_with_their_text_as_text() {
    let site = Site::new();
    let collector = site.serve(&[]);
    let mut hostile = job("41", "n[1-2]", "timed_out");
    hostile["name"] = json!("\u{1b}[2J\nn1: bad");
    collector.post_jobs(&[hostile, job("42", "n2", "completed")]);

    let text = answer(&mut site.command(&["node", "N1.example.org"]));
    assert_says(&text, &["n1: nothing points to it", "41  timed out", r"\u{1b}[2J\nn1: bad"]);
    let json = answer(&mut site.command(&["node", "n2", "--format", "json"]));
    let node: Value = serde_json::from_str(&json).unwrap();
    assert_eq!(node["recent_jobs"].as_array().unwrap().len(), 2);
    assert_says(&refusal(&mut site.command(&["node", "n9 &x=/"])), &["n9 &x=/", "spelling"]);
}

#[test]
fn the_openapi_description_says_what_the_route_requires() {
    let site = Site::new();
    let collector = site.serve(&[]);
    let (_, text) = collector.call("/v1/openapi.json", &collector.reader, None);
    let description: Value = serde_json::from_str(&text).unwrap();
    assert!(description["paths"]["/v1/jobs"]["post"]["responses"]["413"].is_object());
    let required =
        description["components"]["schemas"]["JobRecord"]["required"].as_array().unwrap();
    let mut least = job("1", "n1", "completed");
    least.as_object_mut().unwrap().retain(|field, _| required.contains(&json!(field)));
    assert_eq!(collector.post_jobs(std::slice::from_ref(&least)).0, 200);
    for field in required {
        let mut lacking = least.clone();
        lacking.as_object_mut().unwrap().remove(field.as_str().unwrap());
        assert_eq!(collector.post_jobs(&[lacking]).0, 400, "{field}");
    }
}
