//! `--logs DIR`: turns a folder of jobs' outputs into notes on those jobs.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::thread;

use anyhow::{Context, Result, anyhow};
use flate2::read::MultiGzDecoder;
use nodesleuth_joblog::{FileNames, Scan, Signatures};
use nodesleuth_proto::Time;
use nodesleuth_proto::history::{AttemptId, History};
use nodesleuth_proto::note::{FailureClass, JobNote};
use serde::Serialize;
use walkdir::WalkDir;

use super::SignatureArgs;
use crate::text::{Plain, count};

/// A gzip file has no tail to seek to, so it is read from the start, up to this much text.
const MOST_UNPACKED: u64 = 1 << 30;
/// How long after a job's end its output may still be written or copied back.
const COPY_TIME: Time = 300;

#[derive(Debug, clap::Args)]
pub struct LogsArgs {
    /// A folder that holds the jobs' output files, at any depth
    #[arg(long, value_name = "DIR")]
    logs: Option<PathBuf>,
    /// How those files are named, as in '%x-%j.log' [default: as the schedulers name them]
    #[arg(long, value_name = "PATTERN")]
    log_name: Vec<String>,
    #[command(flatten)]
    signatures: SignatureArgs,
}

#[derive(Debug, Default, Serialize)]
pub struct LogsRead {
    /// Jobs whose output was read.
    jobs: usize,
    /// Those whose output shows a failure.
    failures: usize,
    /// Files whose names are those of no job that was read.
    unmatched: usize,
    unreadable: usize,
    first_unreadable: Option<String>,
}

type Files = (AttemptId, Vec<PathBuf>);

impl LogsArgs {
    /// Notes on the jobs in `history` whose output shows a failure, or nothing without `--logs`.
    pub fn read(&self, history: &History) -> Result<(Vec<JobNote>, Option<LogsRead>)> {
        let Some(folder) = &self.logs else { return Ok((Vec::new(), None)) };
        let names =
            FileNames::new(&self.log_name).map_err(|cause| anyhow!("--log-name: {cause}"))?;
        let signatures = self.signatures.load()?;
        fs::read_dir(folder).with_context(|| format!("--logs {}", folder.display()))?;
        let mut read = LogsRead::default();
        let jobs = find_files(folder, &names, history, &mut read);
        let share = jobs.len().div_ceil(thread::available_parallelism().map_or(1, usize::from));
        let mut notes = Vec::new();
        thread::scope(|scope| {
            let signatures = &signatures;
            let start = |jobs| scope.spawn(move || diagnose(jobs, signatures, history));
            let workers: Vec<_> = jobs.chunks(share.max(1)).map(start).collect();
            for worker in workers {
                let (found, part) = worker.join().expect("reading an output does not panic");
                notes.extend(found);
                read.add(part);
            }
        });
        read.failures = notes.len();
        Ok((notes, Some(read)))
    }
}

fn find_files(
    folder: &Path,
    names: &FileNames,
    history: &History,
    read: &mut LogsRead,
) -> Vec<Files> {
    let mut jobs = BTreeMap::<AttemptId, Vec<PathBuf>>::new();
    for entry in WalkDir::new(folder) {
        match entry {
            Ok(entry) if entry.file_type().is_dir() => {}
            Ok(entry) => match attempt_that_wrote(entry.path(), names, history) {
                Some(attempt) => jobs.entry(attempt).or_default().push(entry.into_path()),
                None => read.unmatched += 1,
            },
            Err(error) => read.could_not_read(error.to_string()),
        }
    }
    // In every scheduler's names, standard error sorts before standard output.
    jobs.values_mut().for_each(|files| files.sort());
    jobs.into_iter().collect()
}

/// Of several attempts under one id, the one that was running when the file last changed. A copied
/// file has lost that time, and goes to the last attempt.
fn attempt_that_wrote(path: &Path, names: &FileNames, history: &History) -> Option<AttemptId> {
    let attempts_of = |id: &String| history.attempts_of(id).collect::<Vec<_>>();
    let attempts = names.ids(path).iter().map(attempts_of).find(|found| !found.is_empty())?;
    if let [only] = attempts[..] {
        return Some(only);
    }
    let changed = path.metadata().map_or(Time::MAX, |facts| facts.mtime());
    attempts.into_iter().max_by_key(|&attempt| {
        let attempt = history.attempt(attempt);
        ((attempt.start..=attempt.end + COPY_TIME).contains(&changed), attempt.start)
    })
}

fn diagnose(
    jobs: &[Files],
    signatures: &Signatures,
    history: &History,
) -> (Vec<JobNote>, LogsRead) {
    let (mut notes, mut read) = (Vec::new(), LogsRead::default());
    for (attempt, files) in jobs {
        let mut scan = Scan::new(signatures);
        let mut any = false;
        for path in files {
            match read_file(&mut scan, path) {
                Ok(()) => any = true,
                Err(error) => read.could_not_read(format!("{}: {error}", path.display())),
            }
        }
        read.jobs += usize::from(any);
        let diagnosis = scan.finish().into_diagnosis();
        if diagnosis.class != FailureClass::None {
            let span = history.attempt(*attempt);
            notes.push(JobNote {
                job: history.job_id(*attempt).into(),
                // At its very end, the next attempt may have begun.
                at: Some(span.start.midpoint(span.end)),
                output: Some(diagnosis),
                is_cumulative: true,
                ..JobNote::default()
            });
        }
    }
    (notes, read)
}

fn read_file(scan: &mut Scan<'_>, path: &Path) -> io::Result<()> {
    let entry = path.symlink_metadata()?;
    let file = if entry.is_symlink() { path.metadata()? } else { entry.clone() };
    // Or a user could have an administrator's run publish lines of another's file.
    if ![0, file.uid(), rustix::process::geteuid().as_raw()].contains(&entry.uid()) {
        return Err(io::Error::other("it is one user's link to another's file"));
    }
    if file.is_file() && path.extension().is_some_and(|end| end.eq_ignore_ascii_case("gz")) {
        return scan.read_all(MultiGzDecoder::new(File::open(path)?).take(MOST_UNPACKED));
    }
    scan.read_ends(path)
}

impl LogsRead {
    fn could_not_read(&mut self, cause: String) {
        self.unreadable += 1;
        self.first_unreadable.get_or_insert(cause);
    }

    fn add(&mut self, part: Self) {
        self.jobs += part.jobs;
        self.unreadable += part.unreadable;
        self.first_unreadable = self.first_unreadable.take().or(part.first_unreadable);
    }
}

impl Display for LogsRead {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let jobs = count(self.jobs, "job");
        writeln!(out, "Read the output of {jobs}, and found a failure in {}.", self.failures)?;
        if self.unmatched > 0 {
            let files = count(self.unmatched, "file");
            writeln!(out, "  {files} matched no job by name; see --log-name.")?;
        }
        if let Some(first) = &self.first_unreadable {
            let files = count(self.unreadable, "file");
            writeln!(out, "  {files} could not be read, such as {}", Plain(first))?;
        }
        Ok(())
    }
}
