//! Runs the site's command once, within a time limit, and leaves none of its processes behind.

use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nodesleuth_joblog::Signatures;
use nodesleuth_proto::hostlist;
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, kill_process_group, test_kill_process_group, waitid,
};
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{self, SignalKind};

use super::capture::OutputCapture;
use super::{Template, show_progress};

/// For a launcher to end its ranks on other nodes.
const GRACE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(10);
/// The shell's statuses for a command that is missing or may not be run.
const CANNOT_START: [i32; 2] = [126, 127];

#[derive(Clone, Copy)]
pub struct Timeouts {
    /// A run that exceeds it has failed. Time in a queue does not count.
    pub run: Duration,
    /// A run that waits longer for its nodes ends the hunt, and counts against no node.
    pub queue: Duration,
}

pub struct Runner {
    timeouts: Timeouts,
    runtime: Runtime,
    interrupts: [unix::Signal; 3],
    signatures: Signatures,
    folder: tempfile::TempDir,
}

pub struct Ending {
    pub failed: bool,
    could_not_start: bool,
    /// How it failed, with the most telling line of its output.
    pub how: String,
}

impl Runner {
    pub fn new(timeouts: Timeouts) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let listen = |kind| runtime.block_on(async { unix::signal(kind) });
        let interrupts = [
            listen(SignalKind::interrupt())?,
            listen(SignalKind::terminate())?,
            listen(SignalKind::hangup())?,
        ];
        let folder = tempfile::Builder::new().prefix("nodesleuth-hunt-").tempdir()?;
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"/-_.+".contains(byte);
        ensure!(
            folder.path().as_os_str().as_encoded_bytes().iter().all(is_plain),
            "a shell would misread {}; set TMPDIR to a plainer path",
            folder.path().display()
        );
        Ok(Self { timeouts, runtime, interrupts, signatures: Signatures::built_in(), folder })
    }

    /// Once a command has worked, a program that is missing on some node is that node's fault.
    pub fn run(
        &mut self,
        label: &str,
        command: &Template,
        hosts: &[&str],
        has_worked: bool,
    ) -> Result<Ending> {
        let host_file = self.folder.path().join("hosts");
        std::fs::write(&host_file, hosts.join("\n") + "\n")?;
        let began = Instant::now();
        let ending = self.execute(&command.fill(hosts, &host_file.to_string_lossy()))?;
        let result =
            if ending.failed { format!("failed: {}", ending.how) } else { "passed".into() };
        let (nodes, seconds) =
            (hostlist::collapse(hosts.iter().copied()), began.elapsed().as_secs_f64());
        show_progress(&format!(
            "{label}, on {nodes:.80} ({}), {seconds:.1} s: {result:.200}",
            hosts.len()
        ));
        ensure!(has_worked || !ending.could_not_start, "the command cannot start: {}", ending.how);
        Ok(ending)
    }

    fn execute(&mut self, line: &str) -> Result<Ending> {
        let (reader, writer) = io::pipe()?;
        let mut child = (Command::new("/bin/sh").args(["-c", line]))
            .stdin(Stdio::null())
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .process_group(0)
            .spawn()
            .context("the command cannot start; a long list of nodes needs {hostfile}")?;
        let capture = Arc::new(Mutex::new(OutputCapture::new(Instant::now())));
        let reading = std::thread::spawn({
            let capture = Arc::clone(&capture);
            move || capture_pipe(reader, &capture)
        });

        // Until the shell is reaped, no other process can come to hold its group's id.
        let group = Pid::from_child(&child);
        let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let (timeouts, [interrupt, terminate, hangup]) = (self.timeouts, &mut self.interrupts);
        let has_timed_out = || {
            let (capture, now) = (lock_capture(&capture), Instant::now());
            if capture.is_queued() {
                capture.get_queue_time(now) > timeouts.queue
            } else {
                capture.get_run_time(now) > timeouts.run
            }
        };
        let in_time = self.runtime.block_on(async {
            let exits_in_time = async {
                while matches!(waitid(WaitId::Pid(group), peek), Ok(None)) {
                    if has_timed_out() {
                        return false;
                    }
                    tokio::time::sleep(POLL).await;
                }
                true
            };
            tokio::select! {
                biased;
                _ = interrupt.recv() => None,
                _ = terminate.recv() => None,
                _ = hangup.recv() => None,
                in_time = exits_in_time => Some(in_time),
            }
        });
        let was_queued = lock_capture(&capture).is_queued();
        let _ = kill_process_group(group, Signal::TERM);
        let is_gone = || {
            child.try_wait().is_ok_and(|ended| ended.is_some())
                && test_kill_process_group(group).is_err()
        };
        if !wait_until(GRACE, is_gone) {
            let _ = kill_process_group(group, Signal::KILL);
        }
        let status = child.wait()?;
        let Some(in_time) = in_time else {
            bail!("interrupted; the same command resumes the hunt")
        };
        // A process that left the group may hold the pipe open.
        wait_until(100 * POLL, || reading.is_finished());

        let capture = lock_capture(&capture);
        let text = String::from_utf8_lossy(capture.get_tail());
        let last_line = text.lines().rfind(|line| !line.trim().is_empty());
        let last_line = last_line.map(|line| format!("{line:.300}"));
        ensure!(
            in_time || !was_queued,
            "the run was still waiting for its nodes after --queue-timeout ({:?}), which counts \
             against no node; once they are free, the same command resumes the hunt",
            timeouts.queue
        );
        ensure!(
            !in_time || status.success() || !capture.is_queued(),
            "the run ended while still waiting for its nodes ({}), which counts against no node; \
             the same command resumes the hunt",
            last_line.unwrap_or_default()
        );
        let diagnosis = self.signatures.explain(capture.get_tail()).into_diagnosis();
        let cause = diagnosis.lines.into_iter().next().or(last_line);
        let how =
            if in_time { status.to_string() } else { format!("no end within {:?}", timeouts.run) };
        Ok(Ending {
            failed: !(in_time && status.success()),
            could_not_start: status.code().is_some_and(|code| CANNOT_START.contains(&code)),
            how: cause.map_or(how.clone(), |line| format!("{how}; {line}")),
        })
    }
}

fn wait_until(limit: Duration, mut is_done: impl FnMut() -> bool) -> bool {
    let began = Instant::now();
    while !is_done() {
        if began.elapsed() > limit {
            return false;
        }
        std::thread::sleep(POLL);
    }
    true
}

fn capture_pipe(mut pipe: impl Read, capture: &Mutex<OutputCapture>) {
    let mut buffer = [0; 16 << 10];
    while let Ok(length @ 1..) = pipe.read(&mut buffer) {
        lock_capture(capture).append_output(&buffer[..length], Instant::now());
    }
}

fn lock_capture(capture: &Mutex<OutputCapture>) -> MutexGuard<'_, OutputCapture> {
    capture.lock().unwrap_or_else(PoisonError::into_inner)
}
