//! Runs a scheduler's commands, which can hang when its servers do.

use std::io::ErrorKind;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::process::Command;

/// Settings in an administrator's shell, which would hide jobs and nodes or change their format.
const SLURM_HABITS: [&str; 3] = ["SACCT_", "SINFO_", "SQUEUE_"];

pub fn is_on_path(name: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).any(|folder| folder.join(name).is_file())
}

pub struct CommandOutput {
    pub stdout: String,
    stderr: String,
}

impl CommandOutput {
    /// The first two lines of stderr or, if that is empty, of stdout.
    pub fn summarize(&self) -> String {
        let text = if self.stderr.trim().is_empty() { &self.stdout } else { &self.stderr };
        text.trim().lines().take(2).collect::<Vec<_>>().join(" ")
    }
}

/// Returns the command's stdout.
pub fn run(name: &str, arguments: &[&str], timeout: Duration) -> Result<String> {
    Ok(capture_output(name, arguments, timeout)?.stdout)
}

/// Fails unless the command exits with status 0 within `timeout`.
pub fn capture_output(name: &str, arguments: &[&str], timeout: Duration) -> Result<CommandOutput> {
    let mut command = Command::new(name);
    for (key, _) in std::env::vars_os() {
        if SLURM_HABITS.iter().any(|start| key.to_string_lossy().starts_with(start)) {
            command.env_remove(key);
        }
    }
    command.env("TZ", "UTC").env("SLURM_TIME_FORMAT", "%s");
    command.args(arguments).stdin(Stdio::null()).kill_on_drop(true);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let ended = runtime.block_on(async { tokio::time::timeout(timeout, command.output()).await });
    let output = match ended {
        Err(_) => bail!("{name} gave no answer in {timeout:?}; check the scheduler's servers"),
        Ok(Err(error)) if error.kind() == ErrorKind::NotFound => bail!(
            "{name} is not on PATH; install the scheduler's client commands on this host, or give \
             --scheduler none"
        ),
        Ok(output) => output.with_context(|| format!("cannot run {name}"))?,
    };
    let decode = |bytes| String::from_utf8_lossy(bytes).into_owned();
    let captured = CommandOutput { stdout: decode(&output.stdout), stderr: decode(&output.stderr) };
    ensure!(
        output.status.success(),
        "{name} failed ({}): {}; make it work for the collector's user",
        output.status,
        captured.stderr.lines().take(2).collect::<Vec<_>>().join(" ")
    );
    Ok(captured)
}
