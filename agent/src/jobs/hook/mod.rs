//! `nodesleuth-agent hook`: reads an ended job's output as its owner, and tells the local agent.

mod output;
mod owner;
mod slurm;
mod snapshot;

use std::io::{self, Read};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use nodesleuth_joblog::{SITE_FOLDER, Signatures, open_regular};
use nodesleuth_proto::text::Plain;

use self::output::{OutputFile, diagnose_files};
use self::snapshot::{FileSnapshot, create_snapshot_file, take_snapshots};
use super::socket::{self, Handover, TAKEN};

pub(super) const TIME_LIMIT: Duration = Duration::from_secs(8);
const MOST_HOST_FILE_BYTES: u64 = 4 << 20;
/// Set for the process that does the work.
const WORKER: &str = "NODESLEUTH_HOOK_WORKER";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Take the job, its owner and its files from the environment of Slurm's epilogue
    #[arg(long, conflicts_with_all = ["job", "user", "files"])]
    slurm: bool,
    /// Only record the size of the job's files, for its epilogue; for Slurm's prolog
    #[arg(long, requires = "slurm")]
    prolog: bool,
    /// Directory in which --prolog records the sizes
    #[arg(long, value_name = "DIR", default_value = "/run/nodesleuth-hook")]
    snapshots: PathBuf,
    /// The scheduler may append to the files: read only those whose paths hold the job's id
    #[arg(long, conflicts_with = "slurm")]
    append_mode: bool,
    /// The job's id, as its scheduler's accounting spells it
    #[arg(long, value_name = "ID", required_unless_present = "slurm")]
    job: Option<String>,
    /// The job's owner, with whose rights root reads the files
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// A file whose lines each start with one of the job's hosts
    #[arg(long, value_name = "FILE")]
    host_file: Option<std::ffi::OsString>,
    /// A folder with the site's own signatures of messages
    #[arg(long, value_name = "DIR", default_value = SITE_FOLDER)]
    signatures: PathBuf,
    /// The job's standard error, then its standard output
    #[arg(value_name = "FILE")]
    files: Vec<std::ffi::OsString>,
}

/// Never fails and never hangs, since either would drain the node. Trouble goes to standard error.
pub fn run(args: &Args, state: &Path) {
    let result = if std::env::var_os(WORKER).is_some() { work(args, state) } else { supervise() };
    if let Err(error) = result {
        let _ = io::Write::write_fmt(&mut io::stderr(), format_args!("{error:#}\n"));
    }
}

/// A read from a hung file system may not even die of SIGKILL, so another process does it.
fn supervise() -> anyhow::Result<()> {
    let mut worker = Command::new(std::env::current_exe()?)
        .args(std::env::args_os().skip(1))
        .env(WORKER, "1")
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()?;
    let complaints = worker.stderr.take().context("the worker has no standard error")?;
    let (done, ended) = mpsc::channel();
    std::thread::spawn(move || done.send(io::read_to_string(complaints.take(4096))));
    let complaint = ended.recv_timeout(TIME_LIMIT);
    worker.kill()?;
    let complaint = complaint.with_context(|| format!("gave up after {TIME_LIMIT:?}"))??;
    ensure!(complaint.is_empty(), "{}", Plain(complaint.trim_end()));
    Ok(())
}

fn work(args: &Args, state: &Path) -> anyhow::Result<()> {
    let slurm_job = args.slurm.then(slurm::Job::from_environment).transpose()?;
    let (job, user, snapshots) = match &slurm_job {
        Some(job) if !job.starts_here => return Ok(()),
        Some(job) if args.prolog => return save_snapshots(job, &args.snapshots),
        Some(job) => {
            (job.id.clone(), Some(job.user.as_str()), take_snapshots(&args.snapshots, &job.id))
        }
        None => (args.job.clone().unwrap_or_default(), args.user.as_deref(), Vec::new()),
    };
    // The agent learns who calls at this moment, before root gives up its rights.
    let path = socket::path(state);
    let mut agent = UnixStream::connect(&path)
        .with_context(|| format!("no agent listens on {}; start it", path.display()))?;
    let signatures = Signatures::with_site(&args.signatures).unwrap_or_else(|error| {
        eprintln!("{error}");
        Signatures::built_in()
    });
    let owner = owner::become_user(user)?;

    let paths = args.files.iter().map(PathBuf::from);
    let files: Vec<_> = match &slurm_job {
        Some(job) if snapshots.is_empty() => job.find_epilog_files(),
        Some(_) => snapshots.into_iter().map(OutputFile::Snapshotted).collect(),
        None if args.append_mode => {
            paths.map(|path| OutputFile::classify_path(path, &job)).collect()
        }
        None => paths.map(OutputFile::Exclusive).collect(),
    };
    let output = diagnose_files(&signatures, &files);
    let is_cumulative = files.iter().any(|file| matches!(file, OutputFile::PerJob(_)));
    let hosts = args.host_file.as_ref().and_then(|file| read_hosts(file.as_ref()).ok());
    let handover = Handover { job, owner, hosts: hosts.unwrap_or_default(), output, is_cumulative };
    io::Write::write_all(&mut agent, &serde_json::to_vec(&handover)?)?;
    agent.shutdown(Shutdown::Write)?;
    match io::read_to_string(agent)?.as_str() {
        TAKEN => Ok(()),
        cause => bail!("the agent refused job {}: {cause}", handover.job),
    }
}

fn save_snapshots(job: &slurm::Job, directory: &Path) -> anyhow::Result<()> {
    let mut snapshot_file = create_snapshot_file(directory, &job.id)?;
    owner::become_user(Some(&job.user))?;
    // A path that is not a readable regular file, such as /dev/null, gets no snapshot.
    let paths = job.find_prolog_paths().into_iter();
    let snapshots: Vec<_> =
        paths.filter_map(|path| FileSnapshot::capture_file(path).ok()).collect();
    Ok(io::Write::write_all(&mut snapshot_file, &serde_json::to_vec(&snapshots)?)?)
}

fn read_hosts(path: &Path) -> io::Result<Vec<String>> {
    let mut bytes = Vec::new();
    open_regular(path)?.take(MOST_HOST_FILE_BYTES).read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    let names = text.lines().filter_map(|line| line.split_whitespace().next());
    let is_name =
        |name: &&str| name.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.".contains(&b));
    let mut hosts: Vec<_> = names
        .filter(is_name)
        .map(|name| nodesleuth_proto::host::short_name(name).into_owned())
        .collect();
    hosts.sort_unstable();
    hosts.dedup();
    Ok(hosts)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn no_other_line_hides_a_host_or_becomes_a_host_list(
            others in prop::collection::vec(any::<u8>(), 0..60),
        ) {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, [b"N1.lab 2 all.q\n", &others[..]].concat()).unwrap();
            let hosts = read_hosts(file.path()).unwrap();
            prop_assert!(hosts.contains(&"n1".into()) && !hosts.concat().contains(['[', ',']));
        }
    }
}
