//! `explain` and `--logs`, as a user runs them.

mod support;

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::Command;

use flate2::write::GzEncoder;
use serde_json::{Value, json};
use support::{answer, assert_says, nodesleuth, refusal};

const RETRY: &str = "n1:7:9 [0] NCCL WARN NET/IB : Got completion from peer n4<5001> with error 12";

fn json_of(command: &mut Command) -> Value {
    serde_json::from_str(&answer(command.args(["--format", "json"]))).unwrap()
}

fn explain(output: impl AsRef<[u8]>) -> (String, Value) {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(output.as_ref()).unwrap();
    let text = answer(nodesleuth().arg("explain").arg(file.path()));
    (text, json_of(nodesleuth().arg("explain").stdin(File::open(file.path()).unwrap())))
}

fn gzip(text: &str) -> Vec<u8> {
    let mut packer = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(text.as_bytes()).unwrap();
    packer.finish().unwrap()
}

#[test]
fn it_gives_the_class_the_hosts_the_line_its_meaning_and_a_check() {
    for output in [RETRY.into(), gzip(RETRY)] {
        let (text, json) = explain(output);
        assert_says(&text, &["Class network", "Suspects   n4", RETRY, "did not answer", "Check"]);
        assert_eq!(json["class"], "network");
        assert_eq!([&json["suspects"], &json["reporters"]], [&json!(["n4"]), &json!(["n1"])]);
    }
}

#[test]
fn escapes_stay_text() {
    let (text, _) = explain(format!("{RETRY} \x1b]0;title\x07\x1b[2J\u{9b}"));
    assert_says(&text, &[r"\u{1b}]0;title\u{7}\u{1b}[2J\u{9b}"]);
}

#[test]
fn binary_data_and_an_endless_line_hide_nothing_and_are_not_repeated() {
    let mut random = fastrand::Rng::with_seed(4);
    let binary: Vec<u8> = std::iter::repeat_with(|| random.u8(..)).take(1 << 20).collect();
    assert_eq!(explain(&binary).1["class"], "none");
    assert_eq!(explain("").1["class"], "none");
    for padding in [binary, vec![b'x'; 1 << 20]] {
        let (text, json) = explain([&padding, format!(" {RETRY} ").as_bytes(), &padding].concat());
        assert_eq!(json["suspects"], json!(["n4"]));
        assert!(text.len() < 4000, "{text}");
    }
}

#[test]
fn what_cannot_be_read_is_refused_by_name() {
    assert_says(&refusal(nodesleuth().args(["explain", "/no/such.out"])), &["/no/such.out"]);
    assert_says(&refusal(nodesleuth().args(["explain", "/"])), &["directory"]);
}

#[test]
fn a_site_adds_signatures_and_learns_of_its_mistakes() {
    let site = tempfile::tempdir().unwrap();
    let output = site.path().join("job.out");
    fs::write(&output, "scratchfs: server oss3 is gone\n").unwrap();
    let good = "stack = 'scratchfs'\n[[signature]]\ncues = ['scratchfs: server']\n\
                pattern = 'server {suspect} is gone'\nclass = 'node'\nmeans = 'A server died.'\n\
                example = 'scratchfs: server a1 is gone'";
    let with = |text: &str| {
        fs::write(site.path().join("site.toml"), text).unwrap();
        let mut command = nodesleuth();
        command.arg("explain").arg(&output).arg("--signatures").arg(site.path());
        command
    };
    assert_says(&answer(&mut with(good)), &["Class node", "oss3", "A server died."]);
    for (right, wrong, cause) in [
        ("'node'", "'nod'", "`class` of network"),
        ("a1 is", "a1 was", "does not match its example"),
        ("{suspect}", "(", "unclosed group"),
        ("['scratchfs: server']", "['server']", "9 to 200 bytes"),
        ("means", "meaning", "unknown field"),
    ] {
        assert_says(&refusal(&mut with(&good.replace(right, wrong))), &["site.toml", cause]);
    }
}

fn analyze(folder: &Path) -> Command {
    let mut jobs = String::from("JobID|User|State|ExitCode|Start|End|NodeList\n");
    for id in 1..=6 {
        jobs +=
            &format!("{id}|ana|FAILED|1:0|2026-01-0{id}T10:00:00|2026-01-0{id}T11:00:00|n[1-4]\n");
    }
    fs::write(folder.join("sacct.txt"), jobs).unwrap();
    let mut command = nodesleuth();
    command.arg("analyze").arg(folder.join("sacct.txt")).arg("--logs").arg(folder.join("logs"));
    command
}

#[test]
fn a_requeued_jobs_file_is_not_charged_to_its_later_attempt() {
    let directory = tempfile::tempdir().unwrap();
    fs::create_dir(directory.path().join("logs")).unwrap();
    fs::write(directory.path().join("logs/slurm-1.out"), RETRY).unwrap();
    let count_outputs = |first_user: &str| {
        let history = format!(
            "JobID|User|State|ExitCode|Start|End|NodeList\n\
             1|{first_user}|NODE_FAIL|1:0|2026-01-01T10:00:00|2026-01-01T11:00:00|n[1-4]\n\
             1|ana|FAILED|1:0|2026-01-01T12:00:00|2026-01-01T13:00:00|n[5-8]\n"
        );
        fs::write(directory.path().join("sacct.txt"), history).unwrap();
        let data_directory = format!("data-{first_user}");
        let run_command = |arguments: &[&str]| {
            let mut command = nodesleuth();
            json_of(
                command.current_dir(&directory).args(arguments).args(["--data", &data_directory]),
            )
        };
        run_command(&["import", "sacct.txt", "--logs", "logs"]);
        let attempts = run_command(&["job", "1"])["attempts"].take();
        attempts.as_array().unwrap().iter().filter(|attempt| !attempt["output"].is_null()).count()
    };
    assert_eq!(count_outputs("ana"), 0);
    // Another user's job with the same id is not an earlier attempt.
    assert_eq!(count_outputs("bob"), 1);
}

#[test]
fn a_folder_of_outputs_is_matched_to_jobs_whatever_else_lies_in_it() {
    let folder = tempfile::tempdir().unwrap();
    assert_says(&refusal(&mut analyze(folder.path())), &["--logs", "No such file"]);
    let logs = folder.path().join("logs");
    fs::create_dir_all(logs.join("ana")).unwrap();
    fs::write(logs.join("ana/slurm-1.out"), RETRY).unwrap();
    fs::write(logs.join("slurm-2.out.gz"), gzip(RETRY)).unwrap();
    fs::write(logs.join("slurm-3.out"), "done\n").unwrap();
    answer(Command::new("mkfifo").arg(logs.join("slurm-4.out")));
    let huge = File::create(logs.join("slurm-5.out")).unwrap();
    std::os::unix::fs::FileExt::write_all_at(&huge, RETRY.as_bytes(), 1 << 40).unwrap();
    fs::write(logs.join("fit-6.log"), RETRY).unwrap();
    fs::write(logs.join("slurm-99.out"), RETRY).unwrap();

    let counts = |command: &mut Command| {
        let read = json_of(command)["logs"].take();
        ["jobs", "failures", "unmatched", "unreadable"].map(|key| read[key].as_u64().unwrap())
    };
    assert_eq!(counts(&mut analyze(folder.path())), [4, 3, 2, 1]);
    assert_eq!(counts(analyze(folder.path()).args(["--log-name", "%x-%j.log"])), [1, 1, 6, 0]);
    assert_says(&answer(&mut analyze(folder.path())), &["slurm-4.out: it is not a regular file"]);
}
