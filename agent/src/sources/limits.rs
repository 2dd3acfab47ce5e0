//! The limits of the scheduler's daemon, of its jobs and of logins, and jobs that reach theirs.

use std::os::unix::fs::MetadataExt;

use nodesleuth_proto::report::{EventKind, IMPOSED, Limits, Resource, UNLIMITED, UserLimits};
use procfs::FromBufRead;
use procfs::process::LimitValue;

use super::{Kind, Opened, Source, SourceError};
use crate::attribute::text;
use crate::host::Host;
use crate::processes::{Process, Role};
use crate::reading::{Labels, Metric, Reading};

pub static KIND: Kind = Kind { name: "limits", pace: 3, devices: None, open };

/// Job processes whose use is looked at in one read. The next read goes on with the others.
const LOOKS_A_READ: usize = 16;
/// A process needs some room to work in, so it is up against a limit from this share of it on.
const NEAR: f64 = 0.95;
const SPARE_FILES: u64 = 2;

static BYTES: Metric = Metric::gauge("limit_bytes", "Limits on locked memory and the stack.");
static ITEMS: Metric = Metric::gauge("limit_items", "Limits on open files and processes.");
static AT_LIMIT: Metric =
    Metric::counter("job_at_limit_total", "Times that a job was seen up against a limit.");

/// Limits are kept as last seen, while the daemon restarts or no job runs.
#[derive(Default)]
struct Watcher {
    daemon: Option<Limits>,
    users: UserLimits,
    /// Rebuilt when the limits change, or are first seen.
    samples: Reading,
    at_limit: [u64; 4],
    next_look: usize,
}

fn open(host: &Host, _: &str) -> Opened {
    // Mounted with `hidepid`, it shows only this user's own processes.
    if host.is_live() && text(host.path("proc/1/stat")).is_none() {
        return Err(SourceError::Denied);
    }
    if host.path("proc").is_dir() {
        Ok(Box::<Watcher>::default())
    } else {
        Err(SourceError::Absent)
    }
}

impl Source for Watcher {
    fn read(&mut self, host: &Host, out: &mut Reading) -> Result<(), SourceError> {
        let processes = host.processes();
        let with_role = |role| processes.iter().filter(move |process| process.role == role);
        // LSF has two daemons, and `sbatchd` is the one that starts batch jobs.
        let daemon = with_role(Role::Daemon).min_by_key(|one| (one.name == "res", one.started));
        let daemon =
            daemon.and_then(|one| Some(Limits { program: one.name.clone(), ..limits_of(one)? }));
        // The first process of the newest job or login has what the user was given.
        let given = |role| {
            let first = with_role(role).min_by_key(|one| (one.depth, u64::MAX - one.started));
            first.and_then(limits_of)
        };
        let users = UserLimits {
            job: given(Role::Job).or_else(|| self.users.job.clone()),
            login: given(Role::Login).or_else(|| self.users.login.clone()),
        };
        if users != self.users || daemon.is_some() && daemon != self.daemon {
            (self.daemon, self.users) = (daemon.or(self.daemon.take()), users);
            self.samples = self.samples();
        }

        let jobs: Vec<_> = with_role(Role::Job).collect();
        out.runs_a_job = !jobs.is_empty();
        for place in (self.next_look..).take(LOOKS_A_READ.min(jobs.len())) {
            self.look_at(jobs[place % jobs.len()], &jobs, out);
        }
        self.next_look = (self.next_look + LOOKS_A_READ) % jobs.len().max(1);

        out.samples.extend(self.samples.samples.iter().cloned());
        for (resource, count) in
            Resource::ALL.into_iter().zip(self.at_limit).filter(|one| one.1 > 0)
        {
            out.sample(&AT_LIMIT, &Labels::new(&[("resource", resource.word())]), count as f64);
        }
        (out.facts.daemon, out.limits) = (self.daemon.clone(), Some(self.users.clone()));
        Ok(())
    }
}

impl Watcher {
    fn samples(&self) -> Reading {
        let mut out = Reading::default();
        let all =
            [("daemon", &self.daemon), ("job", &self.users.job), ("login", &self.users.login)];
        for (of, limits) in all.into_iter().filter_map(|(of, limits)| Some((of, limits.as_ref()?)))
        {
            for (bound, values) in [("soft", limits.soft), ("hard", limits.hard)] {
                for (resource, value) in Resource::ALL.into_iter().zip(values) {
                    let labels = Labels::new(&[
                        ("of", of),
                        ("program", &limits.program),
                        ("resource", resource.word()),
                        ("bound", bound),
                    ]);
                    let metric = if resource.is_in_bytes() { &BYTES } else { &ITEMS };
                    out.sample(
                        metric,
                        &labels,
                        if value == UNLIMITED { f64::INFINITY } else { value as f64 },
                    );
                }
            }
        }
        out
    }

    fn look_at(&mut self, process: &Process, jobs: &[&Process], out: &mut Reading) {
        let Some(limits) = limits_of(process) else { return };
        let status = text(process.folder.join("status")).unwrap_or_default();
        let field = |name: &str| -> u64 {
            let value =
                status.split_once(name).and_then(|(_, rest)| rest.split_whitespace().next());
            value.and_then(|value| value.parse().ok()).unwrap_or(0)
        };
        for resource in Resource::ALL {
            let limit = limits.soft[resource as usize];
            let used = match resource {
                // RDMA's registered memory is pinned, and counts against the same limit.
                Resource::LockedMemory => {
                    field("\nVmLck:").max(field("\nVmPin:")).saturating_mul(1024)
                }
                Resource::OpenFiles => open_files(process),
                Resource::Processes => {
                    let own = jobs.iter().filter(|other| other.uid == process.uid).count() as u64;
                    own.saturating_add(field("\nThreads:")) - 1
                }
                Resource::Stack => field("\nVmStk:").saturating_mul(1024),
            };
            let spare = if resource == Resource::OpenFiles { SPARE_FILES } else { 0 };
            // Far above its limit, a process is exempt from it, as with CAP_IPC_LOCK.
            let near = NEAR * limit as f64..=(limit + spare) as f64;
            if used > 0 && near.contains(&(used.saturating_add(spare) as f64)) {
                self.at_limit[resource as usize] += 1;
                let imposed =
                    self.daemon.as_ref().is_some_and(|daemon| daemon.ceiling(resource) == limit);
                let (used, limit) = (resource.show(used), resource.show(limit));
                let detail = format!("a process used {used} of {limit}");
                let subject = if imposed { IMPOSED } else { "" };
                out.event(EventKind::AtLimit, subject, resource.word(), 1, detail);
            }
        }
    }
}

/// Since Linux 6.2, anyone can read the count as the folder's size.
fn open_files(process: &Process) -> u64 {
    let folder = process.folder.join("fd");
    let is_live = process.folder.starts_with("/proc");
    match folder.metadata().map(|folder| folder.size()) {
        Ok(count) if count > 0 && is_live => count,
        _ => folder.read_dir().map_or(0, |files| files.count() as u64),
    }
}

fn limits_of(process: &Process) -> Option<Limits> {
    let text = text(process.folder.join("limits"))?;
    let all = procfs::process::Limits::from_buf_read(text.as_bytes()).ok()?;
    let wanted = [all.max_locked_memory, all.max_open_files, all.max_processes, all.max_stack_size];
    let number = |value| match value {
        LimitValue::Value(value) => value.min(UNLIMITED),
        LimitValue::Unlimited => UNLIMITED,
    };
    Some(Limits {
        program: String::new(),
        soft: wanted.map(|limit| number(limit.soft_limit)),
        hard: wanted.map(|limit| number(limit.hard_limit)),
    })
}
