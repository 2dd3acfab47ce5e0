//! Logins, metrics and the file from `analyze`. The suite `tests/web` meets a real browser.

use std::fs;

use reqwest::blocking::Response;
use serde_json::{Value, json};

use crate::stage::*;
use crate::support::*;

fn visit(collector: &Running, path: &str, cookie: &str, form: Option<String>) -> Response {
    let name = &collector.join.server_name;
    let http = collector.http(&collector.join.certificate, name).build().unwrap();
    let url = format!("https://{name}:{}{path}", collector.address.port());
    let request = match form {
        Some(form) => http.post(url).body(form),
        None => http.get(url),
    };
    request.header("cookie", cookie).send().unwrap()
}

fn header(response: &Response, name: &str) -> String {
    response.headers().get(name).map_or("", |value| value.to_str().unwrap()).into()
}

#[test]
fn a_session_reads_pages_alone_and_ends_with_a_logout_or_a_new_secret() {
    let site = Site::new();
    let collector = site.serve(&[]);
    let log_in = |secret: &str, next: &str| {
        visit(&collector, "/login", "", Some(format!("secret={secret}&next={next}")))
    };
    for wrong in ["", "wrong", &collector.join.secret] {
        let refused = log_in(wrong, "/");
        assert_eq!((refused.status().as_u16(), header(&refused, "set-cookie")), (403, "".into()));
    }
    for (next, goes_to) in [
        ("/loss", "/loss"),
        ("//a.test", "/"),
        ("/%5Ca.test", "/"),
        ("/%09/a", "/"),
        ("https://a.test", "/"),
    ] {
        assert_eq!(header(&log_in(&collector.reader, next), "location"), goes_to);
    }
    let [first, second] = [(); 2].map(|()| header(&log_in(&collector.reader, "/"), "set-cookie"));
    assert_says(&first, &["Secure", "HttpOnly", "SameSite=Lax"]);
    assert_eq!(visit(&collector, "/v1/status", &first, None).status(), 401);
    visit(&collector, "/logout", &first, Some(String::new()));
    drop(collector);

    let statuses = |collector: Running| {
        [&first, &second].map(|cookie| visit(&collector, "/", cookie, None).status())
    };
    assert_eq!(statuses(site.serve(&[])), [303, 200]);
    fs::remove_file(site.data.join("read.token")).unwrap();
    assert_eq!(statuses(site.serve(&[])), [303, 303]);
}

#[test]
fn a_link_works_once() {
    let site = Site::new();
    let collector = site.serve(&[]);
    let link = answer(&mut site.command(&["login"]));
    let path = link.trim().strip_prefix(&format!("https://{}", collector.address)).unwrap();
    let ticket = path.split_once('=').unwrap().1;
    assert!(!site.stored("records").iter().any(|body| body.to_string().contains(ticket)));
    assert_eq!(visit(&collector, "/", &format!("__Host-nodesleuth={ticket}"), None).status(), 303);
    assert_eq!([(); 2].map(|()| visit(&collector, path, "", None).status()), [303, 403]);
}

#[test]
fn metrics_name_the_fault_and_no_user_and_targets_list_the_agents() {
    let site = Site::new();
    let collector = site.serve(&[]);
    plant_fault(&site);
    let (_, metrics) = collector.call("/metrics", "", None);
    let info =
        r#"suspect_info{cause="loss",kind="node",name="sim07",one_user="false",verdict="bad"} 1"#;
    assert_says(
        &metrics,
        &[info, r#"nodesleuth_agents{state="reporting"} 32"#, r#"to="sim07"} 0.0"#],
    );
    assert!(!["weather", "student", "forecast"].iter().any(|word| metrics.contains(word)));

    let (_, targets) = collector.call("/v1/targets?port=9100", &collector.reader, None);
    let targets: Vec<Value> = serde_json::from_str(&targets).unwrap();
    let victim = json!({"targets": ["127.0.0.1:9100"], "labels": {"node": VICTIM, "switch": ""}});
    assert!(targets.len() == 32 && targets.contains(&victim));
}

#[test]
fn analyze_writes_one_file_and_never_over_a_history() {
    let folder = tempfile::tempdir().unwrap();
    let mut history = "JobID|User|State|ExitCode|Start|End|NodeList|JobName\n".to_owned();
    for id in 0..400 {
        let (start, node) = (1_780_000_000 + 600 * id, id % 8);
        let state = if node == 3 && id > 150 { "FAILED|1:0" } else { "COMPLETED|0:0" };
        history += &format!("{id}|u{}|{state}|{start}|{}|n{node}|<script>\n", id % 5, start + 300);
    }
    fs::write(folder.path().join("jobs"), &history).unwrap();
    let analyze = |page| {
        let mut command = nodesleuth();
        command.current_dir(&folder).args([
            "analyze",
            "jobs",
            "--include-user-data",
            "--html",
            page,
        ]);
        command
    };
    assert_says(&answer(&mut analyze("report.html")), &["BAD node n3"]);
    let page = fs::read_to_string(folder.path().join("report.html")).unwrap();
    assert_says(&page, &["1 fault found", "Node n3", "Job 395", "&lt;script&gt;"]);
    for target in page.split("href=\"").skip(1).map(|rest| rest.split('"').next().unwrap()) {
        let is_here =
            target.strip_prefix('#').is_some_and(|id| page.contains(&format!("id=\"{id}\"")));
        assert!(is_here || target == "data:,", "{target}");
    }
    assert_says(&refusal(&mut analyze("jobs")), &["would overwrite jobs"]);
    assert_says(&refusal(&mut analyze("absent/report.html")), &["cannot write absent"]);
}
