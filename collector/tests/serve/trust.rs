use std::fs;
use std::os::unix::fs::PermissionsExt;

use nodesleuth::api::Keyring;
use nodesleuth::oncall::OnCall;
use nodesleuth::service::{Collector, Duty};
use nodesleuth::store::Location;
use nodesleuth_proto::report::REPORT_PATH;
use reqwest::Method;
use reqwest::blocking::Response;
use reqwest::redirect::Policy;
use serde_json::{Value, json};

use crate::support::*;

/// Every path that the router has, so that none can be added and left out here.
fn all_paths() -> Vec<String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let collector = Collector::start(&Location::Sqlite(file.path().into()), Duty::Answer).unwrap();
    let router =
        nodesleuth::web::router(OnCall::off_duty(collector), Keyring::of_admin(String::new()));
    let shown = format!("{router:?}");
    let paths = shown.split('"').filter(|text| text.starts_with('/') && !text.contains('{'));
    paths.map(str::to_owned).collect()
}

#[test]
fn each_route_takes_only_its_own_credentials() {
    let site = Site::new();
    let collector = site.serve(&[]);
    collector.post_jobs(&[job("1", "n1", "completed")]);
    let (name, certificate) = (&collector.join.server_name, &collector.join.certificate);
    let http = collector.http(certificate, name).redirect(Policy::none()).build().unwrap();
    let url = |path: &str| format!("https://{name}:{}{path}", collector.address.port());
    let login = http.post(url("/login")).body(format!("secret={}", collector.reader)).send();
    let cookie = login.unwrap().headers()["set-cookie"].to_str().unwrap().to_owned();
    let bearer = |secret: &str| ("authorization", format!("Bearer {secret}"));
    let credentials = [
        ("nobody", ("accept", "*/*".into())),
        ("stranger", bearer(&"0".repeat(64))),
        ("agent", bearer(&collector.join.secret)),
        ("browser", ("cookie", cookie)),
        ("reader", bearer(&collector.reader)),
        ("admin", bearer(&collector.admin)),
    ];
    let mut routes = 0;
    // It would end the browser's session, and shows nothing.
    for path in all_paths().iter().filter(|path| *path != "/logout") {
        for method in [Method::GET, Method::POST, Method::PUT, Method::DELETE] {
            let answers = credentials.clone().map(|(who, (header, value))| {
                (who, http.request(method.clone(), url(path)).header(header, value).send().unwrap())
            });
            let to_login = |answer: &Response| {
                let place = answer.headers().get("location");
                place.is_some_and(|place| place.as_bytes().starts_with(b"/login"))
            };
            let through = answers.iter().filter(|(_, a)| a.status() != 401 && !to_login(a));
            if through.clone().all(|(_, answer)| answer.status() == 405) {
                continue;
            }
            let expected = match (method.as_str(), path.as_str()) {
                ("GET", "/metrics" | "/health") | (_, "/login") => {
                    "nobody stranger agent browser reader admin"
                }
                ("POST", REPORT_PATH) => "agent",
                ("POST", "/v1/tickets") => "reader admin",
                ("GET", path) if path.starts_with("/v1/") => "reader admin",
                ("GET", _) => "browser reader admin",
                _ => "admin",
            };
            let through: Vec<_> = through.map(|(who, _)| *who).collect();
            assert_eq!(through.join(" "), expected, "{method} {path}");
            routes += 1;
        }
    }
    assert!(routes >= 20, "{routes}");
    let pages = ["/metrics", "/health", "/login"].map(|path| collector.call(path, "", None).1);
    let line = fs::read_to_string(format!("/proc/{}/cmdline", collector.child.id())).unwrap();
    let open = pages.concat() + &site.log() + &line;
    assert_says(&open, &["nodesleuth_jobs 1"]);
    let secrets = [&collector.join.secret, &collector.reader, &collector.admin];
    assert!(!secrets.iter().any(|secret| open.contains(*secret)));
    assert!(!open.contains("\"ana\"") && !open.contains("cfd"));
    let kept = answer(&mut site.command(&["store", "dump"]));
    assert!(!secrets.iter().any(|secret| kept.contains(*secret)));
}

/// The witnesses, and nobody else, say that `n0` does not answer.
fn accuse(site: &Site, witnesses: &[&str]) -> Vec<Value> {
    let collector = site.serve(&[]);
    collector.post_jobs(&[job("1", "n[0-7]", "completed")]);
    let address = |node: &str| format!("10.0.{}.{}", node.as_bytes()[0], &node[1..]);
    let honest = ["n0", "n1", "n2", "n3", "n4", "n5", "n6", "n7"];
    for sequence in 1..=6 {
        for &node in honest.iter().filter(|node| !witnesses.contains(node)).chain(witnesses) {
            let peer = |peer: &&str| {
                if *peer == "n0" && witnesses.contains(&node) {
                    json!({"address": address(peer), "segments": 20, "retransmits": 20, "unanswered": 5})
                } else {
                    json!({"address": address(peer), "segments": 9000})
                }
            };
            let peers: Vec<_> = honest.iter().filter(|&&other| other != node).map(peer).collect();
            // Unanswered connects convict on a second occasion.
            let to = now() - if sequence <= 3 { 1000 } else { 100 } + 10 * sequence as i64;
            let more = json!({"identity": {"addresses": [address(node)]}, "peers": peers,
                              "from": to - 10, "to": to});
            assert_eq!(collector.report(&report(node, sequence, more)).0, 200);
        }
    }
    drop(collector);
    let mut suspects = site.status()["suspects"].as_array().unwrap().clone();
    suspects.retain(|one| one["verdict"] == "bad" && one["name"] == "n0");
    suspects
}

#[test]
fn neither_one_agent_nor_names_unknown_to_the_scheduler_convict_a_node() {
    assert_eq!(accuse(&Site::new(), &["n1", "n2", "n3", "n4", "n5", "n6", "n7"]).len(), 1);
    assert_eq!(accuse(&Site::new(), &["n1"]), [] as [Value; 0]);
    let strangers = ["x1", "x2", "x3", "x4", "x5", "x6", "x7"];
    assert_eq!(accuse(&Site::new(), &strangers), [] as [Value; 0]);
}

#[test]
fn another_collectors_secret_gets_the_cure_at_both_ends() {
    let (site, elsewhere) = (Site::new(), Site::new());
    let (collector, other) = (site.serve(&[]), elsewhere.serve(&[]));
    let body = report("n1", 1, json!({})).to_string();
    let (status, message) = collector.call(REPORT_PATH, &other.join.secret, Some(body));
    assert_eq!(status, 401);
    for text in [message, site.log(), site.status()["warnings"].to_string()] {
        assert_says(&text, &["not this collector's", "copy join.token"]);
    }
}

#[test]
fn only_the_address_and_certificate_are_public_and_a_restart_keeps_the_join_file() {
    let site = Site::new();
    let first = site.serve(&[]).join.clone();
    let collector = site.serve(&[]);
    assert!(collector.join == first);
    let files = fs::read_dir(&site.data).unwrap().map(Result::unwrap);
    let open = files.filter(|file| file.metadata().unwrap().permissions().mode() & 0o077 != 0);
    let mut names: Vec<_> = open.map(|file| file.file_name()).collect();
    names.sort();
    assert_eq!(names, ["address", "tls.crt"]);
}

#[test]
fn a_second_claim_to_a_name_is_refused_and_shown_even_after_a_restart() {
    let site = Site::new();
    assert_eq!(site.serve(&[]).report(&report("n1", 1, json!({}))).0, 200);
    let collector = site.serve(&[]);
    let claim = report("N1.example.org", 1, json!({"stream": 8, "identity": {}})).to_string();
    let (status, message) =
        collector.call_from([127, 0, 0, 2], REPORT_PATH, &collector.join.secret, Some(claim));
    assert_eq!(status, 409);
    for text in [message, answer(&mut site.command(&["status"]))] {
        assert_says(&text, &["127.0.0.2 claims the name n1", "at 127.0.0.1"]);
    }
    assert_eq!(site.stored("reports").len(), 1);
    assert_eq!(collector.report(&report("n1", 2, json!({}))).0, 200);
}
