use std::fs;

use nodesleuth_proto::report::{JoinFile, REPORT_PATH, Receipt};
use serde_json::json;

use crate::support::*;

/// `None` if the certificate or the secret is refused.
fn report_with(collector: &Running, join: &JoinFile) -> Option<Receipt> {
    let http = collector.http(&join.certificate, &join.server_name).build().unwrap();
    let url = format!("https://{}:{}{REPORT_PATH}", join.server_name, collector.address.port());
    let request = http.post(url).bearer_auth(&join.secret).json(&report("n1", 1, json!({})));
    request.send().ok()?.error_for_status().ok()?.json().ok()
}

fn join_file(site: &Site) -> JoinFile {
    toml::from_str(&fs::read_to_string(site.data.join("join.token")).unwrap()).unwrap()
}

#[test]
fn agents_are_handed_a_new_join_file_and_the_old_one_works_until_it_is_retired() {
    let site = Site::new();
    let collector = site.serve(&[]);
    let old = collector.join.clone();
    let printed = answer(&mut site.command(&["rotate", "join"]));
    let new = join_file(&site);
    assert!(new.secret != old.secret && new.certificate != old.certificate);
    assert!(report_with(&collector, &old).unwrap().join == Some(new.clone()));
    assert!(report_with(&collector, &new).unwrap().join.is_none());
    assert_says(&site.status()["warnings"].to_string(), &["old join file", "n1"]);
    assert_says(&refusal(&mut site.command(&["rotate", "join"])), &["--finish"]);
    assert!(!(printed + &site.log()).contains(&new.secret));

    drop(collector);
    let collector = site.serve(&[]);
    assert!(report_with(&collector, &old).is_some());
    answer(&mut site.command(&["rotate", "join", "--finish"]));
    eventually("the refusal", || report_with(&collector, &old).is_none().then_some(()));
    assert!(report_with(&collector, &JoinFile { secret: old.secret, ..new.clone() }).is_none());
    assert!(report_with(&collector, &new).is_some());
}

#[test]
fn a_leaked_join_file_earns_no_new_one() {
    let site = Site::new();
    let collector = site.serve(&[]);
    answer(&mut site.command(&["rotate", "join", "--leaked"]));
    let (old, new) = (&collector.join, join_file(&site));
    assert!(report_with(&collector, old).is_none());
    let old_secret = JoinFile { secret: old.secret.clone(), ..new.clone() };
    assert!(report_with(&collector, &old_secret).is_none());
    assert!(report_with(&collector, &new).is_some());
}

#[test]
fn a_rotation_that_was_cut_short_is_completed_at_the_next_start() {
    let site = Site::new();
    let old = site.serve(&[]).join.clone();
    fs::copy(site.data.join("tls.key"), site.data.join("retiring.key")).unwrap();
    fs::rename(site.data.join("join.token"), site.data.join("retiring.token")).unwrap();
    fs::remove_file(site.data.join("tls.crt")).unwrap();
    let collector = site.serve(&[]);
    assert!(report_with(&collector, &old).unwrap().join == Some(collector.join.clone()));
}

#[test]
fn peoples_secrets_are_replaced_at_once_and_a_damaged_file_changes_nothing() {
    let site = Site::new();
    let collector = site.serve(&[]);
    let status = |secret: &str| collector.call("/v1/status", secret, None);
    answer(&mut site.command(&["rotate", "read"]));
    assert_eq!((status(&collector.reader).0, status(&collector.admin).0), (401, 200));

    fs::write(site.data.join("read.token"), "").unwrap();
    eventually("a warning", || status(&collector.admin).1.contains("read.token").then_some(()));
    assert_eq!(status("").0, 401);
    fs::write(site.data.join("read.token"), &collector.reader).unwrap();
    answer(&mut site.command(&["rotate", "admin"]));
    assert_eq!(status(&collector.admin).0, 401);
    assert!(report_with(&collector, &collector.join).is_some());
}

#[test]
fn a_sites_certificate_is_served_beside_the_pinned_one_and_renewed_without_a_restart() {
    let site = Site::new();
    let path = |name| site.folder.path().join(name).display().to_string();
    let issue = || {
        let made = rcgen::generate_simple_self_signed(["head.test".to_owned()]).unwrap();
        fs::write(path("crt"), made.cert.pem()).unwrap();
        fs::write(path("key"), made.signing_key.serialize_pem()).unwrap();
        made.cert.pem()
    };
    let first = issue();
    let collector = site.serve(&["--tls-certificate", &path("crt"), "--tls-key", &path("key")]);
    let url = format!("https://head.test:{}/health", collector.address.port());
    let visit = |pem: &str| collector.http(pem, "head.test").build().unwrap().get(&url).send().ok();
    assert!(visit(&first).is_some());
    let second = issue();
    eventually("the new certificate", || visit(&second));
    assert!(report_with(&collector, &collector.join).is_some());
}
