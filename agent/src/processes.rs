//! Finds the scheduler's daemon, its jobs and the logins among the node's processes.

use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use procfs::FromRead;
use procfs::process::{Stat, StatFlags};
use rustix::time::ClockId;

use crate::attribute::{self, Attribute};
use crate::clock;

/// Slurm, Torque and PBS Pro, LSF, and Grid Engine.
const DAEMONS: [&str; 5] = ["slurmd", "pbs_mom", "sbatchd", "res", "sge_execd"];
/// These start jobs, and need not be children of their daemon.
const SHEPHERDS: [&str; 2] = ["slurmstepd", "sge_shepherd"];
const LOGIN_SERVERS: [&str; 2] = ["sshd", "sshd-session"];
/// A new process is read this many times, since it may yet change its program or its user.
const LOOKS: u8 = 3;
/// Listing `/proc` is dear, so the next listing waits this many times as long as the last took.
const REST: u32 = 2000;
const LONGEST_REST: Duration = Duration::from_millis(2900);
const MAX_DEPTH: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// The scheduler's daemon on this node.
    Daemon,
    /// A user's process below the scheduler.
    Job,
    /// A user's process below the SSH server.
    Login,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Process {
    pub pid: u32,
    /// Clock ticks after boot. With the id, it tells one process from every other.
    pub started: u64,
    pub uid: u32,
    pub name: String,
    pub role: Role,
    /// The nearest daemon, shepherd or SSH server above it; for a daemon, itself.
    pub ancestor: u32,
    /// Its distance from that ancestor.
    pub depth: usize,
    /// Its folder under `proc/`.
    pub folder: PathBuf,
}

struct Entry {
    /// Changes when the id passes to another process.
    inode: u64,
    looks: u8,
    /// Nothing for kernel threads.
    details: Option<Details>,
}

struct Details {
    name: String,
    parent: u32,
    uid: u32,
    started: u64,
}

pub(crate) struct ProcessTable {
    proc: PathBuf,
    loadavg: Attribute,
    /// The count of tasks and the newest id: while both stand, no process came or went.
    census: Option<String>,
    entries: HashMap<u32, Entry>,
    found: Arc<[Process]>,
    rests_until: Instant,
}

impl ProcessTable {
    pub fn new(proc: PathBuf) -> Self {
        let loadavg = Attribute::new(proc.join("loadavg"));
        Self {
            proc,
            loadavg,
            census: None,
            entries: HashMap::default(),
            found: Arc::default(),
            rests_until: Instant::now(),
        }
    }

    /// The next scan lists `/proc` afresh.
    pub fn end_rest(&mut self) {
        self.rests_until = Instant::now();
    }

    pub fn scan(&mut self) -> Arc<[Process]> {
        if Instant::now() < self.rests_until {
            return Arc::clone(&self.found);
        }
        let began = clock::read(ClockId::ThreadCPUTime);
        let census = self.loadavg.parse(|text| Some(text.split_once('/')?.1.to_owned()));
        let settled = self.entries.values().all(|entry| entry.looks >= LOOKS);
        if census.is_none() || census != self.census || !settled {
            self.census = census;
            self.refresh();
            let mut found: Vec<_> =
                self.entries.keys().filter_map(|&pid| self.place(pid)).collect();
            found.sort_unstable_by_key(|process| process.pid);
            self.found = found.into();
            if self.census.is_some() {
                let took = clock::read(ClockId::ThreadCPUTime).saturating_sub(began);
                self.rests_until = Instant::now() + LONGEST_REST.min(took * REST);
            }
        }
        Arc::clone(&self.found)
    }

    fn refresh(&mut self) {
        let mut known = std::mem::take(&mut self.entries);
        self.entries.reserve(known.len());
        for folder in std::fs::read_dir(&self.proc).into_iter().flatten().flatten() {
            let Some(pid) = folder.file_name().to_str().and_then(|name| name.parse().ok()) else {
                continue;
            };
            let new = Entry { inode: folder.ino(), looks: 0, details: None };
            let mut entry = known.remove(&pid).filter(|old| old.inode == new.inode).unwrap_or(new);
            if entry.looks < LOOKS {
                entry.details = read_details(&folder.path());
                entry.looks = if entry.details.is_some() { entry.looks + 1 } else { LOOKS };
            }
            self.entries.insert(pid, entry);
        }
    }

    fn details(&self, pid: u32) -> Option<&Details> {
        self.entries.get(&pid)?.details.as_ref()
    }

    fn place(&self, pid: u32) -> Option<Process> {
        let own = self.details(pid)?;
        let (role, ancestor, depth) = if own.uid != 0 {
            self.lineage(own)?
        } else if own.is_root_and_one_of(&DAEMONS)
            // A daemon's forks carry its name, and perhaps already a job's limits.
            && !self.details(own.parent).is_some_and(|parent| parent.is_root_and_one_of(&DAEMONS))
        {
            (Role::Daemon, pid, 0)
        } else {
            return None;
        };
        let Details { uid, started, .. } = *own;
        let folder = self.proc.join(pid.to_string());
        Some(Process { pid, started, uid, name: own.name.clone(), role, ancestor, depth, folder })
    }

    fn lineage<'a>(&'a self, mut child: &'a Details) -> Option<(Role, u32, usize)> {
        for depth in 1..=MAX_DEPTH {
            let parent = self.details(child.parent)?;
            if parent.is_root_and_one_of(&DAEMONS) || parent.is_root_and_one_of(&SHEPHERDS) {
                return Some((Role::Job, child.parent, depth));
            }
            if parent.is_root_and_one_of(&LOGIN_SERVERS) {
                return Some((Role::Login, child.parent, depth));
            }
            child = parent;
        }
        None
    }
}

impl Details {
    /// Any user can choose a process's name, so the name alone proves nothing.
    fn is_root_and_one_of(&self, names: &[&str]) -> bool {
        self.uid == 0 && names.contains(&self.name.as_str())
    }
}

/// Copied trees often hold only `comm` and `limits`, which is enough for a daemon.
fn read_details(folder: &Path) -> Option<Details> {
    let (name, parent, started) = match Stat::from_file(folder.join("stat")) {
        Ok(stat) if stat.flags & StatFlags::PF_KTHREAD.bits() != 0 => return None,
        Ok(stat) => (stat.comm, stat.ppid as u32, stat.starttime),
        Err(_) => (attribute::text(folder.join("comm"))?, 0, 0),
    };
    // The real user, since anyone can run a set-uid program under a daemon's name.
    let uid = match attribute::text(folder.join("status")) {
        Some(status) => status.split_once("\nUid:")?.1.split_whitespace().next()?.parse().ok()?,
        None => folder.metadata().ok()?.uid(),
    };
    Some(Details { name, parent, uid, started })
}
