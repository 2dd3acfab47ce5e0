//! The files of a scheduler's accounting log, and their text.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nodesleuth_proto::Time;
use nodesleuth_schedulers::Log;

use crate::input::{GZIP_MAGIC, unzipped};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct LogFile {
    pub path: PathBuf,
    pub changed: Time,
    /// The scheduler writes to it, or did on its day: it is no copy.
    pub is_current: bool,
    inode: u64,
    size: u64,
}

/// The log's files, oldest first. `place` is their folder, or the current file.
pub fn list(log: Log, place: &Path) -> Result<Vec<LogFile>> {
    let folder = if place.is_file() { place.parent().unwrap_or(place) } else { place };
    let folder = Path::new(".").join(folder);
    let stem = match log {
        Log::Pbs => "",
        _ if place.is_file() => place.file_name().and_then(|name| name.to_str()).unwrap_or(""),
        Log::Lsf => "lsb.acct",
        Log::GridEngine => "accounting",
    };
    let cure = "name the accounting folder with --accounting, and let the collector's user read it";
    let entries = fs::read_dir(&folder)
        .with_context(|| format!("cannot read {} ({cure})", place.display()))?;
    let (mut files, mut others) = (Vec::new(), false);
    for entry in entries {
        let path = entry?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        // A symlink with an inaccessible target is listed, so that opening it reports the error.
        match (suffix(log, stem, &name), path.metadata().or_else(|_| path.symlink_metadata())) {
            (Some(suffix), Ok(facts)) if facts.is_file() || facts.is_symlink() => {
                files.push(LogFile {
                    is_current: !name.ends_with(".gz") && (log == Log::Pbs || suffix.is_empty()),
                    changed: facts.mtime(),
                    inode: facts.ino(),
                    size: facts.len(),
                    path,
                })
            }
            _ => others = true,
        }
    }
    // Grid Engine makes its file when the first job ends, in a folder that has others.
    let is_plausible = !files.is_empty() || !others || folder.join("act_qmaster").exists();
    ensure!(is_plausible, "{} holds no accounting log; {cure}", place.display());
    match log {
        Log::Pbs => files.sort_by(|one, other| one.path.cmp(&other.path)),
        // Within one second, `lsb.acct.2` came before `lsb.acct.1`.
        _ => files.sort_by_key(|file| (file.is_current, file.changed, Reverse(file.path.clone()))),
    }
    Ok(files)
}

/// The number or date in the name of one of the log's files, which may be none.
fn suffix<'a>(log: Log, stem: &str, name: &'a str) -> Option<&'a str> {
    let rest = name.strip_suffix(".gz").unwrap_or(name).strip_prefix(stem)?;
    let rest = rest.strip_prefix(".jsonl").unwrap_or(rest);
    let numbered = rest.bytes().all(|byte| byte.is_ascii_digit() || b".-_".contains(&byte));
    (numbered && (log != Log::Pbs || rest.len() == 8)).then_some(rest)
}

/// A file's text from an offset on, whether or not it has been compressed.
pub fn text_from(file: &mut File, offset: u64) -> io::Result<BufReader<Box<dyn Read + Send>>> {
    let mut magic = [0; GZIP_MAGIC.len()];
    file.read_exact_at(&mut magic, 0)?;
    let compressed = magic == GZIP_MAGIC;
    file.seek(SeekFrom::Start(if compressed { 0 } else { offset }))?;
    let mut text: Box<dyn Read + Send> = Box::new(file.try_clone()?);
    if compressed {
        text = unzipped(text)?;
        io::copy(&mut text.by_ref().take(offset), &mut io::sink())?;
    }
    Ok(BufReader::with_capacity(128 << 10, text))
}
