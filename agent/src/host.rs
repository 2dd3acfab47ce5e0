//! The node that is being read: the running kernel, or a copy of its files.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use nodesleuth_proto::report::{BOOT_SECONDS, matches_any_pattern};
use parking_lot::Mutex;

use crate::attribute::Attribute;
use crate::clock;
use crate::processes::{Process, ProcessTable};
use crate::sources::SourceError;

pub struct Host {
    root: PathBuf,
    exclude: Vec<String>,
    processes: Mutex<ProcessTable>,
    /// How far back lines that are already in the kernel's log count as news.
    pub lookback: Duration,
    pub(crate) probe_sockets: Arc<crate::probes::OwnSockets>,
    pub(crate) jobs: crate::jobs::table::Table,
}

impl Host {
    pub fn new(root: &Path, exclude: Vec<String>) -> Self {
        let processes = Mutex::new(ProcessTable::new(root.join("proc")));
        Self {
            root: root.to_owned(),
            exclude,
            processes,
            lookback: Duration::ZERO,
            probe_sockets: Arc::default(),
            jobs: Default::default(),
        }
    }

    /// Sources that ask the kernel through sockets would mix this machine into a copied tree.
    pub fn is_live(&self) -> bool {
        self.root == Path::new("/")
    }

    /// `relative` has no leading slash, as in `proc/net/snmp`.
    pub fn path(&self, relative: &str) -> PathBuf {
        self.root.join(relative)
    }

    /// `name` is as in `net.core.somaxconn`.
    pub fn sysctl(&self, name: &str) -> PathBuf {
        self.path("proc/sys").join(name.replace('.', "/"))
    }

    pub(crate) fn attribute(&self, relative: &str) -> Result<Attribute, SourceError> {
        let path = self.path(relative);
        if path.exists() { Ok(Attribute::new(path)) } else { Err(SourceError::Absent) }
    }

    /// Returns `None` for a copied tree.
    pub fn get_uptime_seconds(&self) -> Option<u32> {
        self.is_live().then(|| clock::since_boot() as u32)
    }

    pub fn is_booting(&self) -> bool {
        self.get_uptime_seconds().is_some_and(|seconds| seconds < BOOT_SECONDS)
    }

    pub fn excludes(&self, name: &str) -> bool {
        matches_any_pattern(&self.exclude, name)
    }

    pub fn get_exclude_patterns(&self) -> &[String] {
        &self.exclude
    }

    /// Scheduler daemons, jobs and logins, by rising process id. Sources share one scan.
    pub fn processes(&self) -> Arc<[Process]> {
        self.processes.lock().scan()
    }

    /// The same, but never from a scan that is seconds old.
    pub fn processes_now(&self) -> Arc<[Process]> {
        self.processes.lock().end_rest();
        self.processes()
    }
}
