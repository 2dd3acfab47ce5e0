//! `hunt --run`, with shell commands that fail as a fault would. The nodes are loopback addresses,
//! and nothing is sent to them.

mod support;

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use support::{Site, answer, assert_says, eventually, install_script, job, refusal};

const NODES: &str = "127.0.1.[1-40]";
const BAD_NODE: &str = "! grep -qx 127.0.1.23 {hostfile}";

fn hunt(site: &Site, arguments: &[&str]) -> Command {
    let mut command = site.command(&["hunt"]);
    command.args(arguments).current_dir(site.folder.path());
    command
        .env("XDG_STATE_HOME", site.folder.path())
        .env("PATH", format!("{}:/usr/bin:/bin", site.bin.display()));
    if !arguments.contains(&"--scheduler") {
        command.args(["--scheduler", "none"]);
    }
    command
}

fn found(site: &Site, arguments: &[&str]) -> Value {
    serde_json::from_str(&answer(hunt(site, arguments).args(["--format", "json"]))).unwrap()
}

fn is_running(pid: &str) -> bool {
    fs::read_to_string(format!("/proc/{}/stat", pid.trim()))
        .is_ok_and(|stat| !stat.contains(") Z "))
}

#[test]
fn it_names_the_node_and_a_command_that_does_reproduce_the_fault() {
    let site = Site::new();
    let found = found(&site, &[NODES, "--run", BAD_NODE]);
    assert_eq!(
        (&found["conclusion"], &found["suspects"][0]["name"]),
        (&json!("found"), &json!("127.0.1.23"))
    );
    let mut again = Command::new("sh");
    again.args(["-c", found["reproduce"][0].as_str().unwrap()]).current_dir(site.folder.path());
    assert_eq!(again.status().unwrap().code(), Some(1));
    assert_eq!(
        fs::read_to_string(site.folder.path().join("hunt.hosts")).unwrap().lines().count(),
        2
    );
}

#[test]
fn other_patterns_get_their_own_conclusions() {
    for (command, conclusion, kind) in [
        ("true {hosts}", "nothing", Value::Null),
        ("false {hosts}", "everywhere", Value::Null),
        ("test {count} -lt 9 # {hosts}", "size", Value::Null),
        ("test $(grep -cx '127.0.1.[37]' {hostfile}) != 2", "found", json!("pair")),
    ] {
        let found = found(&Site::new(), &[NODES, "--run", command]);
        assert_eq!(
            (found["conclusion"].as_str(), &found["suspects"][0]["kind"]),
            (Some(conclusion), &kind)
        );
    }
}

#[test]
fn versus_says_which_command_fails_more() {
    for (other, conclusion) in [("true {hosts}", "rates_differ"), (BAD_NODE, "rates_alike")] {
        let found = found(&Site::new(), &[NODES, "--run", BAD_NODE, "--versus", other]);
        assert_eq!(found["conclusion"], conclusion);
    }
}

#[test]
fn a_run_that_hangs_has_failed_and_leaves_no_process() {
    let site = Site::new();
    let command = "sleep 600 & echo $! >pid; printf '\\033[2J{hosts}'; wait";
    let text = answer(&mut hunt(&site, &[NODES, "--run", command, "--timeout=2s", "--max-runs=1"]));
    assert_says(&text, &["cannot settle", "no end within 2s", r"\u{1b}[2J"]);
    assert!(!is_running(&fs::read_to_string(site.folder.path().join("pid")).unwrap()));
}

const QUEUED: &str = "echo 'srun: job 7 queued and waiting for resources'";
const STARTED: &str = "echo 'srun: job 7 has been allocated resources'";

#[test]
fn a_run_that_never_left_the_queue_counts_against_no_node() {
    for ending in ["sleep 600", "exit 1"] {
        let command = format!("{QUEUED}; {ending} # {{hosts}}");
        let options = [NODES, "--queue-timeout=1s", "--max-runs=1", "--run", &command];
        assert_says(&refusal(&mut hunt(&Site::new(), &options)), &["still waiting"]);
    }
}

#[test]
fn the_timeout_runs_only_outside_the_queue() {
    for (program, expected) in [("true", "0 of 1 run failed"), ("sleep 600", "1 of 1 run failed")] {
        let command = format!("{QUEUED}; sleep 4; {STARTED}; {program} # {{hosts}}");
        let options = [NODES, "--timeout=3s", "--max-runs=1", "--run", &command];
        assert_says(&answer(&mut hunt(&Site::new(), &options)), &[expected]);
    }
}

#[test]
fn the_torque_and_lsf_scripts_report_their_time_in_the_queue() {
    let site = Site::new();
    // A job is queued for five seconds. Then it runs until the file `exit` exists.
    install_script(
        &site.bin.join("qsub"),
        "cat >/dev/null; echo $(($(date +%s) + 5)) >start; echo 7.head",
    );
    install_script(
        &site.bin.join("bsub"),
        "echo $(($(date +%s) + 5)) >start; sleep 5; [ -e exit ] || sleep 600",
    );
    let is_queued = r#"[ ! -s start ] || [ "$(date +%s)" -lt "$(cat start)" ]"#;
    install_script(
        &site.bin.join("qstat"),
        &format!(
            "if {is_queued}; then echo '    job_state = Q'; else echo '    job_state = R'; [ ! -e exit ] || echo '    exit_status = 0'; fi"
        ),
    );
    install_script(
        &site.bin.join("bjobs"),
        &format!("if {is_queued}; then echo '7 ana PEND'; else echo '7 ana RUN'; fi"),
    );
    for program in ["qdel", "bkill"] {
        install_script(&site.bin.join(program), "true");
    }
    for expected in ["1 of 1 run failed", "0 of 1 run failed"] {
        for script in ["torque.sh", "lsf.sh"] {
            let command =
                format!("{}/../deploy/hunt/{script} {{hosts}} ./solve", env!("CARGO_MANIFEST_DIR"));
            let options = [NODES, "--timeout=3s", "--max-runs=1", "--run", &command];
            assert_says(&answer(&mut hunt(&site, &options)), &[expected]);
            fs::remove_file(site.folder.path().join("start")).unwrap();
        }
        fs::write(site.folder.path().join("exit"), "").unwrap();
    }
}

#[test]
fn a_node_is_only_suspect_until_luck_is_ruled_out() {
    let found = found(&Site::new(), &["127.0.[1-4].[0-255]", "--run", BAD_NODE, "--max-runs=15"]);
    let suspect = &found["suspects"][0];
    assert_eq!((&suspect["name"], &suspect["verdict"]), (&json!("127.0.1.23"), &json!("suspect")));
}

#[test]
fn an_interrupted_hunt_cleans_up_and_resumes() {
    let site = Site::new();
    let file = |name: &str| fs::read_to_string(site.folder.path().join(name)).unwrap_or_default();
    let stall = "echo >>runs; if [ $(wc -l <runs) = 4 ]; then echo $$ >pid; exec sleep 600; fi";
    let command = format!("{stall}; {BAD_NODE}");
    let mut first = hunt(&site, &[NODES, "--run", &command]).stderr(Stdio::null()).spawn().unwrap();
    eventually("the fourth run", || file("pid").ends_with('\n').then_some(()));
    let pid = rustix::process::Pid::from_child(&first);
    rustix::process::kill_process(pid, rustix::process::Signal::INT).unwrap();
    assert!(!first.wait().unwrap().success() && !is_running(&file("pid")));
    let found = found(&site, &[NODES, "--run", &command]);
    assert_eq!(found["suspects"][0]["name"], "127.0.1.23");
    assert_eq!(found["runs"], file("runs").lines().count() - 1);
    assert_eq!(fs::read_dir(site.folder.path().join("nodesleuth")).unwrap().count(), 0);
}

fn install_slurm(bin: &Path) {
    install_script(&bin.join("sinfo"), "seq -f 'n%g idle' 6; echo 'n7 drained'; echo 'n8 down*'");
    install_script(&bin.join("squeue"), "echo 'someone-else n[1-2]'; echo \"$(id -un) n3\"");
}

#[test]
fn nodes_that_are_busy_drained_or_down_are_left_out() {
    let site = Site::new();
    install_slurm(&site.bin);
    let arguments = ["n[1-8]", "--scheduler", "slurm", "--run", "! grep -q 'n[1278]' {hostfile}"];
    let found = found(&site, &arguments);
    let left_out: Vec<_> = found["left_out"].as_object().unwrap().values().collect();
    assert_eq!(left_out, [&json!(["n8"]), &json!(["n7"]), &json!(["n1", "n2"])]);
    assert_eq!(found["conclusion"], "nothing");
}

#[test]
fn a_jobs_id_stands_for_its_nodes() {
    let site = Site::new();
    let collector = site.serve(&[]);
    collector.post_jobs(&[job("71", "127.0.1.[20-27]", "failed")]);
    assert_eq!(found(&site, &["71", "--run", BAD_NODE])["suspects"][0]["name"], "127.0.1.23");
    let probed = found(&site, &["71", "nowhere"]);
    assert_eq!((&probed["conclusion"], &probed["suspects"]), (&json!("undecided"), &json!([])));
    assert_eq!(probed["left_out"]["the scheduler does not know it"], json!(["nowhere"]));
    assert_eq!(probed["left_out"]["no agent runs on it"].as_array().unwrap().len(), 8);
}

#[test]
fn bad_input_is_refused_and_accuses_no_one() {
    let site = Site::new();
    install_slurm(&site.bin);
    let cases: [(&[&str], &str); 7] = [
        (&[NODES, "--run", "no-such-program {hosts}"], "cannot start"),
        (&[NODES, "--run", "true"], "{hosts}"),
        (&["n1,n2;reboot", "--run", "true {hosts}"], "no host"),
        (&["n[3-9]", "--scheduler", "slurm", "--run", "true {hosts}"], "n9 is unknown"),
        (&["n[1-3]", "--scheduler", "slurm", "--run", "true {hosts}"], "others' jobs"),
        (&["127.0.1.1", "--run", "true {hosts}"], "--min-nodes"),
        (&[NODES], "no collector"),
    ];
    for (arguments, cause) in cases {
        assert_says(&refusal(&mut hunt(&site, arguments)), &[cause]);
    }
}
