//! Which scheduler to follow, and where.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nodesleuth_schedulers::Log;

use super::accounting::Accounting;
use super::program::is_on_path;
use super::{Follower, slurm};

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Scheduler {
    /// The one whose commands are on PATH, or else none
    Auto,
    Slurm,
    Torque,
    /// PBS Pro or OpenPBS
    #[value(aliases = ["pbspro", "pbs-pro", "openpbs"])]
    Pbs,
    Lsf,
    #[value(aliases = ["gridengine", "sge", "uge"])]
    GridEngine,
    /// Jobs come only by `import` and the API
    None,
}

impl Scheduler {
    /// Never `Auto`.
    pub fn resolve(self) -> Self {
        match self {
            Self::Auto if is_on_path("sacct") => Self::Slurm,
            Self::Auto if is_on_path("bhosts") => Self::Lsf,
            Self::Auto if is_on_path("qconf") => Self::GridEngine,
            Self::Auto if !is_on_path("pbsnodes") => Self::None,
            Self::Auto if pbs_pro_settings().exists() => Self::Pbs,
            Self::Auto => Self::Torque,
            chosen => chosen,
        }
    }

    /// `accounting` is where the log is, if not in its usual place.
    pub fn follower(self, accounting: Option<PathBuf>) -> Result<Option<Box<dyn Follower>>> {
        let (name, log, usual) = match self.resolve() {
            Self::Torque => ("torque", Log::Pbs, Some(torque_folder())),
            Self::Pbs => ("pbs", Log::Pbs, Some(pbs_pro_folder())),
            Self::Lsf => ("lsf", Log::Lsf, lsf_folder()),
            Self::GridEngine => ("grid-engine", Log::GridEngine, Some(grid_engine_folder())),
            other => {
                let needs = "--accounting needs --scheduler torque, pbs, lsf or grid-engine";
                ensure!(accounting.is_none(), needs);
                return Ok((other == Self::Slurm).then(|| Box::new(slurm::Slurm::default()) as _));
            }
        };
        let place = accounting.or(usual).context(
            "cannot tell where LSF keeps lsb.acct; set LSF_ENVDIR, or name it with --accounting",
        )?;
        Ok(Some(Box::new(Accounting::new(name, log, place))))
    }
}

fn torque_folder() -> PathBuf {
    let home = std::env::var_os("PBS_SERVER_HOME").unwrap_or("/var/spool/torque".into());
    Path::new(&home).join("server_priv/accounting")
}

fn pbs_pro_settings() -> PathBuf {
    std::env::var_os("PBS_CONF_FILE").unwrap_or("/etc/pbs.conf".into()).into()
}

fn pbs_pro_folder() -> PathBuf {
    let home = setting(&pbs_pro_settings(), "PBS_HOME").unwrap_or("/var/spool/pbs".into());
    Path::new(&home).join("server_priv/accounting")
}

/// `LSB_SHAREDIR/CLUSTER/logdir`.
fn lsf_folder() -> Option<PathBuf> {
    let settings = std::env::var_os("LSF_ENVDIR").unwrap_or("/etc".into());
    let shared = setting(&Path::new(&settings).join("lsf.conf"), "LSB_SHAREDIR")?;
    let clusters = fs::read_dir(shared).ok()?.flatten().map(|entry| entry.path().join("logdir"));
    let mut found = clusters.filter(|folder| folder.is_dir());
    found.next().filter(|_| found.next().is_none())
}

fn grid_engine_folder() -> PathBuf {
    let root = std::env::var_os("SGE_ROOT").unwrap_or("/var/lib/gridengine".into());
    Path::new(&root).join(std::env::var_os("SGE_CELL").unwrap_or("default".into())).join("common")
}

/// From the environment, or else a file of `KEY=value` lines.
fn setting(file: &Path, key: &str) -> Option<String> {
    std::env::var(key).ok().or_else(|| {
        let text = fs::read_to_string(file).ok()?;
        let value = text.lines().rev().find_map(|line| line.strip_prefix(key)?.strip_prefix('='));
        Some(value?.trim().trim_matches('"').to_owned())
    })
}
