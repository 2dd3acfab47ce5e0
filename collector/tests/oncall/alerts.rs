use std::fs;
use std::sync::atomic::Ordering::SeqCst;

use serde_json::Value;

use crate::stage::*;
use crate::support::*;

const AT_ONCE: [&str; 4] = ["--alert-after", "0s", "--resolve-after", "0s"];

/// Sends every kind of alert to one receiver, each to a path of its own.
fn serve(site: &Site, receiver: &Receiver) -> Running {
    let url = &receiver.url;
    let file = |name: &str, text: &str| {
        fs::write(site.folder.path().join(name), text).unwrap();
        site.folder.path().join(name).display().to_string()
    };
    let options = [
        format!("--webhook={url}/hook"),
        format!("--alertmanager={url}/am/"),
        format!("--pagerduty-url={url}/pd"),
        format!("--pagerduty-key-file={}", file("key", "\u{feff}routing-secret\r\n")),
        format!("--slack-url-file={}", file("slack", &format!("{url}/slack-secret\n"))),
        "--url=https://head.test:9871/".into(),
    ];
    site.serve(&options.iter().map(String::as_str).chain(AT_ONCE).collect::<Vec<_>>())
}

fn field(bodies: &[Value], name: &str) -> Vec<String> {
    bodies.iter().map(|body| body[name].as_str().unwrap().into()).collect()
}

#[test]
fn an_alert_outlasts_a_dead_receiver_and_restarts_and_comes_once() {
    let (site, receiver) = (Site::new(), Receiver::start());
    let collector = site.serve(&[]);
    plant_fault(&site);
    drop(collector);

    receiver.status.store(503, SeqCst);
    let collector = serve(&site, &receiver);
    eventually("retries", || (receiver.refused.load(SeqCst) > 8).then_some(()));
    let shown = site.status()["warnings"].to_string() + &site.log();
    assert_says(&shown, &["yet to reach slack", "503"]);
    assert!(!shown.contains("-secret"), "{shown}");
    drop(collector);

    receiver.status.store(200, SeqCst);
    let collector = serve(&site, &receiver);
    eventually("four deliveries", || {
        let told = |record: &&Value| record["body"].as_str().unwrap().contains(r#""told":["#);
        (site.stored("records").iter().filter(told).count() == 4).then_some(())
    });
    drop(collector);

    let _collector = serve(&site, &receiver);
    answer(&mut site.command(&["repaired", VICTIM]));
    let hooks = receiver.wait_for("/hook", 2);
    assert_eq!(field(&hooks, "state"), ["firing", "resolved"]);
    assert_eq!(hooks[0]["id"], hooks[1]["id"]);
    assert_eq!(hooks[0]["link"], "https://head.test:9871/node?name=sim07");
    assert_says(&hooks[0]["next_step"].to_string(), &["nodesleuth drain sim07"]);
    assert_says(&hooks[0]["evidence"].to_string(), &[VICTIM]);

    let events = receiver.wait_for("/pd", 2);
    assert_eq!(field(&events, "event_action"), ["trigger", "resolve"]);
    assert_eq!(field(&events, "routing_key"), ["routing-secret"; 2]);
    assert_eq!(events[0]["dedup_key"], events[1]["dedup_key"]);
    let messages = field(&receiver.wait_for("/slack-secret", 2), "text");
    assert_says(&messages[0], &["Bad node sim07"]);
    assert_eq!(messages[1..], ["Resolved: node sim07"]);
}

#[test]
fn an_ack_silences_each_receiver_until_it_expires() {
    let (site, receiver) = (Site::new(), Receiver::start());
    let collector = site.serve(&[]);
    plant_fault(&site);
    drop(collector);
    let _collector = serve(&site, &receiver);
    let paths = ["/hook", "/pd", "/slack-secret", "/am/api/v2/alerts"];
    let all_have = |count| paths.map(|path| receiver.wait_for(path, count));
    all_have(1);

    let ack = |lasts| {
        site.command(&["ack", VICTIM, "--who=ana", "--reason=<!channel> on it", "--for", lasts])
    };
    answer(&mut ack("1h"));
    let [_, _, slack, alerts] = all_have(2);
    assert_says(slack[1]["text"].as_str().unwrap(), &["by ana", "&lt;!channel&gt;"]);
    let silence = &receiver.wait_for("/am/api/v2/silences", 1)[0];
    assert_eq!(silence["matchers"][0]["value"], alerts[0][0]["labels"]["fault"]);
    assert_says(&answer(&mut site.command(&["status"])), &["sim07 is acknowledged by ana"]);

    answer(&mut ack("1s"));
    eventually("a new page", || {
        let mut events = field(&receiver.bodies("/pd"), "event_action");
        events.dedup();
        (events == ["trigger", "acknowledge", "resolve", "trigger"]).then_some(())
    });
}

#[test]
fn an_ack_whose_answer_was_lost_is_still_undone() {
    let (site, receiver) = (Site::new(), Receiver::start());
    let collector = site.serve(&[]);
    plant_fault(&site);
    drop(collector);
    let collector = serve(&site, &receiver);
    let wait_for_records = |part: &str, count| {
        let holds = |record: &&Value| record["body"].as_str().unwrap().contains(part);
        eventually(part, || {
            (site.stored("records").iter().filter(holds).count() == count).then_some(())
        });
    };
    wait_for_records(r#""told":["#, 4);
    receiver.status.store(504, SeqCst);
    answer(&mut site.command(&["ack", VICTIM]));
    wait_for_records(r#""muted":true"#, 4);
    answer(&mut site.command(&["ack", VICTIM, "--for=1s"]));
    wait_for_records(r#""state":"firing""#, 1);
    drop(collector);

    receiver.status.store(200, SeqCst);
    let _collector = serve(&site, &receiver);
    let events = field(&receiver.wait_for("/pd", 3), "event_action");
    assert_eq!(events, ["trigger", "resolve", "trigger"]);
    let id = &field(&receiver.bodies("/hook"), "id")[0];
    receiver.wait_for(&format!("/am/api/v2/silences?filter=fault%3D%22{id}%22"), 1);
}

#[test]
fn a_test_alert_says_how_it_fared() {
    let (site, receiver) = (Site::new(), Receiver::start());
    assert_says(&refusal(&mut site.command(&["test-alert"])), &["no collector is running"]);
    let collector = site.serve(&[]);
    assert_says(&refusal(&mut site.command(&["test-alert"])), &["no receiver", "--webhook"]);
    drop(collector);
    let _collector = serve(&site, &receiver);
    assert_eq!(answer(&mut site.command(&["test-alert"])).matches(": accepted").count(), 4);
    assert_eq!(receiver.bodies("/hook")[0]["kind"], "test");
    receiver.status.store(404, SeqCst);
    assert_says(&refusal(&mut site.command(&["test-alert"])), &["did not reach"]);
}

#[test]
fn wrong_settings_stop_the_start() {
    for (option, cause) in [
        ("--alertmanager=localhost:9093", "http://"),
        ("--slack-url-file=/nonexistent", "cannot read /nonexistent"),
        ("--pagerduty-key-file=/dev/null", "must hold the secret"),
        ("--alert-after=30", "such as 90s"),
        ("--drain-cap-percent=0", "above 0"),
        ("--auto-drain=on", "needs a scheduler"),
    ] {
        let site = Site::new();
        assert_says(
            &refusal(&mut site.command(&["serve", "--listen=127.0.0.1:0", option])),
            &[cause],
        );
        assert!(!site.data.exists());
    }
}

#[test]
fn a_secret_in_a_url_option_is_refused_and_never_printed() {
    let urls = [
        "https://ana:s3cret@127.0.0.1/",
        "https://s3cret@127.0.0.1/",
        "https://127.0.0.1/?token=s3cret",
        "https://127.0.0.1/#s3cret",
        "https://127.0.0.1/hooks/s3cretQp2LmZ9vKd4RtY1bNc8",
        "htps://ana:s3cret@127.0.0.1/",
        "127.0.0.1/s3cret",
        "//ana:s3cret@127.0.0.1/",
    ];
    let options = ["webhook", "alertmanager", "pagerduty-url", "url", "slack-url-file"];
    let site = Site::new();
    let config = site.bin.join("config.toml");
    for (option, url) in options.iter().flat_map(|option| urls.map(|url| (option, url))) {
        fs::write(&config, format!("[serve]\n{option} = '{url}'")).unwrap();
        for argument in [format!("--{option}={url}"), format!("--config={}", config.display())] {
            let message = refusal(&mut site.command(&["serve", "--listen=127.0.0.1:0", &argument]));
            assert!(message.contains(option) && !message.contains("s3cret"), "{message}");
        }
    }
}

#[test]
fn a_secret_url_is_accepted_from_a_file() {
    let (site, receiver) = (Site::new(), Receiver::start());
    let path = site.bin.join("hook.url");
    fs::write(&path, format!("{}/hook?token=s3cret\n", receiver.url)).unwrap();
    let _collector = site.serve(&["--webhook", path.to_str().unwrap()]);
    answer(&mut site.command(&["test-alert"]));
    assert_eq!(receiver.bodies("/hook?token=s3cret").len(), 1);
}

#[test]
fn nothing_is_sent_until_retry_after_has_elapsed() {
    let (site, receiver) = (Site::new(), Receiver::start());
    let collector = site.serve(&[]);
    report_gpu_fault(&collector, "n1", 1, 2000);
    report_gpu_fault(&collector, "n2", 1, 0);
    drop(collector);

    receiver.status.store(429, SeqCst);
    let _collector = site.serve(&[&["--webhook", &receiver.url], &AT_ONCE[..]].concat());
    assert_eq!(ask(&site, &["exclude"])["hostlist"], "n[1-2]");
    eventually("a warning", || site.status()["warnings"].to_string().contains("429").then_some(()));
    let output = site.command(&["test-alert"]).output().unwrap();
    assert_says(&String::from_utf8_lossy(&output.stdout), &["rate limiting; retry in"]);
    assert_eq!(receiver.refused.load(SeqCst), 1);
}

#[test]
fn a_repair_ends_the_ack_without_a_page_and_the_next_fault_fires() {
    let (site, receiver) = (Site::new(), Receiver::start());
    let collector = site.serve(&[&["--webhook", &receiver.url], &AT_ONCE[..]].concat());
    report_gpu_fault(&collector, "n1", 1, 600);
    receiver.wait_for("/", 1);
    answer(&mut site.command(&["ack", "n1"]));
    receiver.wait_for("/", 2);
    answer(&mut site.command(&["repaired", "n1"]));
    let repaired_at = now();
    assert_eq!(site.status()["acks"], serde_json::json!([]));
    receiver.wait_for("/", 3);

    eventually("a later timestamp", || (now() > repaired_at + 1).then_some(()));
    report_gpu_fault(&collector, "n1", 2, 0);
    let states = field(&receiver.wait_for("/", 4), "state");
    assert_eq!(states, ["firing", "acknowledged", "resolved", "firing"]);
}
