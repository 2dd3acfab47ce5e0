use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

const SERVE: [&str; 3] = ["serve", "--listen", "127.0.0.1:0"];

#[test]
fn a_port_in_use_is_named_with_its_cure() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let message = refusal(&mut Site::new().command(&["serve", "--listen", &address]));
    assert_says(&message, &[&address, "in use", "--listen"]);
}

#[test]
fn an_unwritable_folder_is_named_with_its_cure() {
    let mut site = Site::new();
    // Even root cannot make a folder inside a file.
    fs::write(&site.data, "").unwrap();
    site.data.push("inner");
    assert_says(&refusal(&mut site.command(&SERVE)), &["cannot write to", "inner", "--data"]);
}

#[test]
fn a_folder_that_anyone_may_write_to_gets_no_secrets() {
    let site = Site::new();
    fs::create_dir(&site.data).unwrap();
    fs::set_permissions(&site.data, fs::Permissions::from_mode(0o777)).unwrap();
    assert_says(&refusal(&mut site.command(&SERVE)), &["every user may write", "chmod o-w"]);
    assert_eq!(fs::read_dir(&site.data).unwrap().count(), 0);
}

#[test]
fn a_second_collector_on_one_folder_leaves_the_first_serving() {
    let site = Site::new();
    let _first = site.serve(&[]);
    assert_says(&refusal(&mut site.command(&SERVE)), &["is using", "--data"]);
    assert_eq!(site.status()["warnings"], serde_json::json!([]));
}

#[test]
fn a_newer_or_damaged_store_is_refused_untouched() {
    let site = Site::new();
    drop(site.serve(&[]));
    let store = rusqlite::Connection::open(site.store()).unwrap();
    store.execute_batch("UPDATE head SET format = 999").unwrap();
    drop(store);
    let newer = fs::read(site.store()).unwrap();
    for (bytes, cure) in [(newer, "upgrade"), (vec![b'x'; 8192], "restore it")] {
        fs::write(site.store(), &bytes).unwrap();
        assert_says(&refusal(&mut site.command(&SERVE)), &["nodesleuth.db", cure]);
        assert_says(&refusal(&mut site.command(&["status"])), &["nodesleuth.db", cure]);
        assert!(fs::read(site.store()).unwrap() == bytes);
    }
}

#[test]
fn a_damaged_credential_is_named_and_never_used() {
    for file in ["join.token", "read.token", "admin.token", "tls.key", "tls.crt"] {
        let site = Site::new();
        drop(site.serve(&[]));
        fs::write(site.data.join(file), "").unwrap();
        assert_says(&refusal(&mut site.command(&SERVE)), &[file, "damaged", "delete"]);
    }
}

#[test]
fn status_without_a_store_says_what_to_do_and_makes_nothing() {
    let site = Site::new();
    assert_says(&refusal(&mut site.command(&["status"])), &["nodesleuth serve", "--data"]);
    assert!(!site.data.exists());
}

#[test]
fn options_stand_in_a_file_that_rejects_unknown_keys() {
    let site = Site::new();
    let file = site.folder.path().join("site.toml");
    let with_file = |name: &str| {
        let mut command = nodesleuth();
        command.arg(name).arg("--config").arg(&file);
        command
    };
    let serve = "[serve]\nlisten = '127.0.0.1:0'\nscheduler = 'none'";
    fs::write(&file, format!("data = {:?}\nformat = 'json'\n{serve}", site.data)).unwrap();
    let _collector = site.start(&mut with_file("serve"));
    assert_says(&answer(&mut with_file("status")), &["\"jobs\": 0"]);

    fs::write(&file, "[serve]\nlisen = '127.0.0.1:0'").unwrap();
    assert_says(&refusal(&mut with_file("status")), &["site.toml", "lisen", "listen"]);
}
