//! Two clusters in one store, with the same host names and job ids.

use serde_json::json;

use crate::stage::*;
use crate::support::*;

const USERS: [&str; 5] = ["ana", "bo", "cy", "di", "ed"];
const NO_BAD_NODE: usize = usize::MAX;

fn post_clusters(collector: &Running, alpha_bad_node: usize, beta_bad_node: usize) {
    collector.post_jobs(&build_launch_failures("alpha", &USERS, alpha_bad_node, 0));
    collector.post_jobs(&build_launch_failures("beta", &USERS, beta_bad_node, 100));
}

#[test]
fn another_clusters_job_is_no_earlier_attempt() {
    let site = Site::new();
    post_clusters(&site.serve(&[]), 5, NO_BAD_NODE);
    let summarize_job = |id| {
        let job = ask(&site, &["job", id]);
        let nodes = job["attempts"].as_array().unwrap().iter().map(|attempt| &attempt["nodes"]);
        json!([job["cluster"], Vec::from_iter(nodes), job["other_clusters"]])
    };
    assert_eq!(summarize_job("5"), json!(["beta", ["beta:cn5"], ["alpha"]]));
    assert_eq!(summarize_job("Alpha:5"), json!(["alpha", ["alpha:cn5"], ["beta"]]));
    assert_says(&answer(&mut site.command(&["job", "5"])), &["This is beta:5", "id: alpha:5."]);
    assert_says(&refusal(&mut site.command(&["job", "gamma:5"])), &["no ended job"]);
}

#[test]
fn exclude_lists_one_clusters_host_names() {
    let site = Site::new();
    post_clusters(&site.serve(&[]), 5, NO_BAD_NODE);
    assert_eq!(answer(&mut site.command(&["exclude"])), "cn5\n");
    assert_eq!(answer(&mut site.command(&["exclude", "--cluster=beta"])), "\n");

    let site = Site::new();
    post_clusters(&site.serve(&[]), 5, 7);
    assert_says(&refusal(&mut site.command(&["exclude"])), &["alpha, beta", "--cluster"]);
    assert_eq!(answer(&mut site.command(&["exclude", "--cluster=BETA"])), "cn7\n");
    assert_says(&refusal(&mut site.command(&["exclude", "--cluster=gamma"])), &["gamma"]);
}

#[test]
fn only_the_followed_clusters_nodes_are_excluded_and_drained() {
    let site = slurm();
    let sinfo =
        r#"case "$*" in *%E*) echo "cn5|$(cat "${0%/*}/state")" ;; *) echo 'cn[0-23]' ;; esac"#;
    install_script(&site.bin.join("sinfo"), sinfo);
    let collector = site.serve(&[]);
    wait_for_node(&site, "cn5");
    answer(&mut site.command(&["drain", "cn5", "--reason=cable"]));
    post_clusters(&collector, 5, 7);
    assert_eq!(answer(&mut site.command(&["exclude"])), "cn5\n");
    assert_eq!(ask(&site, &["job", "5"])["cluster"], "alpha");
    refusal(&mut site.command(&["resume", "beta:cn5", "--reason=done"]));
    assert_says(&answer(&mut site.command(&["resume", "cn5", "--reason=done"])), &["resumed"]);
    answer(&mut site.command(&["drain", "alpha:cn5"]));
    assert_eq!(calls(&site).len(), 3);
}

#[test]
fn clusters_with_distinct_host_names_are_kept_apart() {
    let site = Site::new();
    let collector = site.serve(&[]);
    collector.post_jobs(&build_launch_failures("alpha", &USERS, 5, 0));
    let mut jobs = build_launch_failures("beta", &USERS, 7, 100);
    for job in &mut jobs {
        job["nodes"] = job["nodes"].as_str().unwrap().replace("cn", "gpu").into();
    }
    collector.post_jobs(&jobs);
    let job = ask(&site, &["job", "alpha:5"]);
    assert_eq!(job["attempts"].as_array().unwrap().len(), 1);
    assert_eq!(job["other_clusters"], json!(["beta"]));
    assert_eq!(answer(&mut site.command(&["exclude", "--cluster=beta"])), "gpu7\n");
}
