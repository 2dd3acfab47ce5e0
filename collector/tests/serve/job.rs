//! `nodesleuth job`

use serde_json::{Value, json};

use crate::support::{Running, Site, answer, assert_says, job, refusal, report};

fn post(collector: &Running, job: Value, output: Value) {
    let batch = json!({"notes": [{"job": job["id"], "output": output}], "jobs": [job]});
    assert_eq!(collector.call("/v1/jobs", &collector.admin, Some(batch.to_string())).0, 200);
}

fn latest(site: &Site, id: &str) -> Value {
    let text = answer(&mut site.command(&["job", id, "--format", "json"]));
    serde_json::from_str::<Value>(&text).unwrap()["attempts"][0].take()
}

#[test]
fn it_tells_the_program_from_the_cluster() {
    let site = Site::new();
    let collector = site.serve(&[]);
    let cases = [
        ("failed", json!({"class": "application"}), "program"),
        ("failed", json!({"class": "network"}), "probably_cluster"),
        ("failed", json!({"class": "network", "weak": true}), "unclear"),
        ("failed", Value::Null, "unclear"),
        ("timed_out", json!({"class": "resources"}), "unclear"),
        ("node_failed", json!({"class": "application"}), "cluster"),
        ("completed", json!({"class": "launch", "weak": true}), "nothing"),
        ("cancelled", Value::Null, "nothing"),
    ];
    for (id, (outcome, output, blame)) in cases.into_iter().enumerate() {
        post(&collector, job(&id.to_string(), &format!("r{id}n[1-9]"), outcome), output);
        assert_eq!(latest(&site, &id.to_string())["blame"], blame, "case {id}");
    }
    assert_says(&refusal(&mut site.command(&["job", "99"])), &["no ended job", "99"]);
}

#[test]
fn far_ends_become_the_jobs_nodes_or_stay_as_printed() {
    let site = Site::new();
    let collector = site.serve(&[]);
    let agents = [("n1", "127.0.1.1", 7), ("n2", "127.0.1.2", 8), ("far", "127.0.1.3", 8)];
    for (node, address, lid) in agents {
        let identity = json!({"identity": {"addresses": [address, "127.0.9.9"], "lids": [lid]}});
        assert_eq!(collector.report(&report(node, 1, identity)).0, 200);
    }
    let suspects = ["127.0.1.1", "127.0.9.9", "N3-ib0", "a-very-long-name-0", "a-very-long-name-1"];
    let output = json!({"class": "network", "suspects": suspects, "lids": [8, 9],
                        "lines": ["lost \u{1b}[2J"]});
    post(&collector, job("5", "n[1-3],a-very-long-name-[01,10-11]", "failed"), output);
    let output = latest(&site, "5")["output"].take();
    let placed = ["127.0.9.9", "a-very-long-name-01", "a-very-long-name-1", "n1", "n2", "n3"];
    assert_eq!((&output["suspects"], &output["lids"]), (&json!(placed), &json!([9])));
    assert_says(&answer(&mut site.command(&["job", "5"])), &["LID 9", r"lost \u{1b}[2J"]);
}
