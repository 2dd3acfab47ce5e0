//! `analyze --html` is sent to vendors, so it holds no user data unless that is requested.

use std::fs;

use crate::support::*;

#[test]
fn the_report_has_pseudonyms_and_no_output_by_default() {
    let directory = tempfile::tempdir().unwrap();
    let log_directory = directory.path().join("logs");
    fs::create_dir(&log_directory).unwrap();
    let mut history = "JobID|User|State|ExitCode|Start|End|NodeList|JobName\n".to_owned();
    for id in 0..600 {
        let (start, node) = (1_780_000_000 + 600 * id, id % 8);
        // n3 fails one user's jobs, and another user's program fails on every node.
        let (user, has_failed) =
            if id % 11 == 0 { ("secret_b", true) } else { ("secret_a", node == 3 && id > 300) };
        let state = if has_failed { "FAILED|1:0" } else { "COMPLETED|0:0" };
        history += &format!("{id}|{user}|{state}|{start}|{}|n{node}|secret_model\n", start + 60);
        if has_failed && user == "secret_a" {
            let output = "srun: error: Task launch for StepId=7.0 failed on node secret-pod: Communication connection failure\n";
            fs::write(log_directory.join(format!("slurm-{id}.out")), output).unwrap();
        }
    }
    fs::write(directory.path().join("jobs"), history).unwrap();
    let analyze = |options: &[&str]| {
        let mut command = nodesleuth();
        command.current_dir(&directory).args([
            "analyze",
            "jobs",
            "--logs=logs",
            "--html=report.html",
        ]);
        assert_says(&answer(command.args(options)), &["node n3", "secret_a", "secret_b"]);
        fs::read_to_string(directory.path().join("report.html")).unwrap()
    };
    let page = analyze(&[]);
    assert_says(&page, &["Node n3", "one user, user-2", "of user-1 named", "name-1", "Its output"]);
    assert!(!page.contains("secret"), "{page}");
    let page = analyze(&["--include-user-data"]);
    assert_says(&page, &["Node n3", "secret_a", "secret_b", "secret_model", "secret-pod"]);
}
