//! `nodesleuth-agent hook` on bad input, with a stand-in for the agent.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

const FAILURE: &str = "srun: error: Node failure on n4\n";

/// Returns what the hook complained of. It must succeed all the same.
fn hook(folder: &Path, arguments: &[&str]) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_nodesleuth-agent"));
    // Anyone but root stays who they are.
    command.args(["hook", "--state", ".", "--job=7", "--user=root"]).args(arguments);
    let ended = command.current_dir(folder).output().unwrap();
    assert!(ended.status.success() && ended.stdout.is_empty(), "{ended:?}");
    String::from_utf8(ended.stderr).unwrap()
}

fn handed_over(folder: &Path, arguments: &[&str]) -> String {
    receive_message(folder, || assert_eq!(hook(folder, arguments), ""))
}

/// Returns what a mock agent in `state_directory` receives during `run_hook`.
fn receive_message(state_directory: &Path, run_hook: impl FnOnce()) -> String {
    let _ = fs::remove_file(state_directory.join("hook.sock"));
    let listener = UnixListener::bind(state_directory.join("hook.sock")).unwrap();
    let agent = std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        let message = io::read_to_string(&stream).unwrap();
        stream.write_all(b"taken").unwrap();
        message
    });
    run_hook();
    agent.join().unwrap()
}

#[test]
fn only_the_matched_lines_of_a_huge_binary_file_leave_it() {
    let folder = tempfile::tempdir().unwrap();
    let file = File::create(folder.path().join("out")).unwrap();
    file.write_all_at(b"private results\n\xff\xfe", 0).unwrap();
    file.write_all_at(format!("\n{FAILURE}private too\n").as_bytes(), 1 << 40).unwrap();
    let message = handed_over(folder.path(), &["out", "./out"]);
    assert!(!message.contains("private"), "{message}");
    let output = &serde_json::from_str::<Value>(&message).unwrap()["output"];
    assert_eq!((&output["class"], &output["suspects"][0]), (&"node".into(), &"n4".into()));
}

#[test]
fn what_is_no_regular_file_is_passed_over() {
    let folder = tempfile::tempdir().unwrap();
    assert!(Command::new("mkfifo").arg(folder.path().join("fifo")).status().unwrap().success());
    let arguments = ["--host-file=fifo", "fifo", "/dev/zero", ".", "absent", ""];
    let message: Value = serde_json::from_str(&handed_over(folder.path(), &arguments)).unwrap();
    assert!(message["output"].is_null() && message["hosts"] == serde_json::json!([]), "{message}");
}

#[test]
fn an_agent_that_is_gone_or_stuck_does_not_fail_or_hang_it() {
    let folder = tempfile::tempdir().unwrap();
    assert!(hook(folder.path(), &[]).contains("no agent listens"));
    let _stuck = UnixListener::bind(folder.path().join("hook.sock")).unwrap();
    assert!(hook(folder.path(), &[]).contains("gave up"));
}

/// A directory with copies of `deploy/hooks`, which look for their commands beside themselves.
struct HookFixture(tempfile::TempDir);

impl HookFixture {
    fn new() -> Self {
        let fixture = Self(tempfile::tempdir().unwrap());
        let directory = fixture.0.path();
        for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/hooks")).unwrap()
        {
            let entry = entry.unwrap();
            fs::copy(entry.path(), directory.join(entry.file_name())).unwrap();
        }
        let agent = env!("CARGO_BIN_EXE_nodesleuth-agent");
        let record = r"JobId=71 JobName=fit\n   StdOut=%s/all.log\n";
        for (name, script) in [
            (
                "nodesleuth-agent",
                format!(r#"shift; exec {agent} hook --state . --snapshots run $OPTIONS "$@""#),
            ),
            ("scontrol", format!(r#"printf '{record}' "$PWD""#)),
            ("logger", "cat >/dev/null".into()),
        ] {
            fs::write(directory.join(name), format!("#!/bin/sh\n{script}\n")).unwrap();
            fs::set_permissions(directory.join(name), fs::Permissions::from_mode(0o755)).unwrap();
        }
        fixture
    }

    fn run_script(&self, script: &str) {
        let slurm_environment = "export SLURM_JOB_ID=71 SLURM_JOB_USER=root SLURM_NODELIST=n1 \
             SLURMD_NODENAME=n1 SLURM_JOB_WORK_DIR=$PWD SLURM_JOB_STDOUT=all.log";
        let mut command = Command::new("sh");
        command.arg("-ec").arg(format!("{slurm_environment}; {script}")).env("FAILURE", FAILURE);
        assert!(command.current_dir(&self.0).status().unwrap().success());
    }

    /// Returns the class that `script` sends to the agent, and whether it is cumulative.
    fn get_result(&self, script: &str) -> (Value, Value) {
        let message = receive_message(self.0.path(), || self.run_script(script));
        let message: Value = serde_json::from_str(&message).unwrap();
        (message["output"]["class"].clone(), message["cumulative"].clone())
    }
}

#[test]
fn slurm_reads_only_what_follows_the_prologs_snapshot() {
    let fixture = HookFixture::new();
    for (job_script, expected) in [
        ("echo finished >>all.log", "none"),
        ("true", "none"),
        ("echo \"KeyError: 'lr'\" >>all.log", "application"),
        ("echo \"$FAILURE\" >>all.log", "node"),
        ("truncate -s +9M all.log; echo finished >>all.log", "none"),
        // Truncation, with output that is identical, longer and shorter.
        ("echo \"$FAILURE\" >all.log", "node"),
        ("echo \" $FAILURE\" >all.log", "node"),
        ("echo \"KeyError: 'lr'\" >all.log", "application"),
    ] {
        fixture
            .run_script(r#"echo "$FAILURE" >all.log; touch -d @1000 all.log; sh ./slurm-prolog"#);
        let result = fixture.get_result(&format!("{job_script}; sh ./slurm-epilog"));
        assert_eq!(result, (expected.into(), false.into()), "{job_script}");
    }
    // The epilog has consumed the snapshot, so the file is not read again.
    assert_eq!(fixture.get_result("sh ./slurm-epilog").0, Value::Null);
}

#[test]
fn without_a_snapshot_only_a_file_with_the_job_id_is_read() {
    let fixture = HookFixture::new();
    fixture.run_script(r#"echo "$FAILURE" | tee out.71.4 out.171.4 out.71 >all.log"#);
    for (script, shared_file) in [
        ("SLURM_JOB_STDOUT=$(echo $1 | sed s/[.]71/.%j/) sh ./slurm-epilog", "all.log"),
        ("SGE_TASK_ID=4 SGE_STDOUT_PATH=$1 sh ./grid-engine-epilog 71 root", "out.71"),
        ("sh ./pbs-epilogue '71[4].head' root >>$1", "out.171.4"),
        (
            "OPTIONS=--user=root LS_SUBCWD=$PWD LSB_JOBID=71 LSB_JOBINDEX=4 LSB_OUTPUTFILE=$1 \
             sh ./lsf-post-exec",
            "out.71",
        ),
    ] {
        let result = fixture.get_result(&format!("set -- out.71.4; {script}"));
        assert_eq!(result, ("node".into(), true.into()), "{script}");
        let result = fixture.get_result(&format!("set -- {shared_file}; {script}"));
        assert_eq!(result.0, Value::Null, "{script}");
    }
}
