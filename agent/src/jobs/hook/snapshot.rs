//! The size of a job's output files at its start, which the prolog saves for the epilog.
//!
//! Slurm tells neither script whether it appends to a file or truncates it, so the epilog compares
//! the file with its snapshot.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Context;
use nodesleuth_joblog::open_regular;
use serde::{Deserialize, Serialize};

const CHECKSUM_BYTES: u64 = 64 << 10;

#[derive(Debug, Serialize, Deserialize)]
pub struct FileSnapshot {
    pub path: PathBuf,
    size: u64,
    modified_at: Option<SystemTime>,
    /// CRC-32 of the last `CHECKSUM_BYTES` before `size`.
    checksum: u32,
}

impl FileSnapshot {
    /// A file that does not exist yet counts as empty.
    pub fn capture_file(path: PathBuf) -> io::Result<Self> {
        let file = match open_regular(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Ok(Self { path, size: 0, modified_at: None, checksum: 0 });
            }
            result => result?,
        };
        let metadata = file.metadata()?;
        let (size, modified_at) = (metadata.len(), metadata.modified().ok());
        Ok(Self { path, size, modified_at, checksum: compute_checksum(&file, size)? })
    }

    /// Returns the offset of the first byte that was written after the snapshot.
    pub fn find_start_offset(&self) -> io::Result<u64> {
        let file = open_regular(&self.path)?;
        let metadata = file.metadata()?;
        // A job that truncated the file can have repeated the previous job's output exactly.
        let is_rewritten =
            metadata.len() == self.size && metadata.modified().ok() != self.modified_at;
        let is_truncated = is_rewritten
            || metadata.len() < self.size
            || compute_checksum(&file, self.size)? != self.checksum;
        Ok(if is_truncated { 0 } else { self.size })
    }
}

fn compute_checksum(file: &File, end_offset: u64) -> io::Result<u32> {
    let start_offset = end_offset.saturating_sub(CHECKSUM_BYTES);
    let mut bytes = vec![0; (end_offset - start_offset) as usize];
    file.read_exact_at(&mut bytes, start_offset)?;
    Ok(crc32fast::hash(&bytes))
}

/// Creates the file for the job's snapshots, a JSON array, and discards an earlier attempt's.
pub fn create_snapshot_file(directory: &Path, job_id: &str) -> anyhow::Result<File> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(directory);
    let path = directory.join(job_id);
    created
        .and_then(|()| File::create(&path))
        .with_context(|| format!("cannot create {}", path.display()))
}

/// Reads and deletes the job's snapshots. There are none if the prolog did not run to its end.
pub fn take_snapshots(directory: &Path, job_id: &str) -> Vec<FileSnapshot> {
    let path = directory.join(job_id);
    let json = fs::read(&path).unwrap_or_default();
    let _ = fs::remove_file(&path);
    serde_json::from_slice(&json).unwrap_or_default()
}
