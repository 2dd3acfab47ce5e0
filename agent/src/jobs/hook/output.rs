//! Reads the part of a job's output files that the job itself wrote.

use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nodesleuth_joblog::{Scan, Signatures};
use nodesleuth_proto::note::Diagnosis;

use super::snapshot::FileSnapshot;

pub enum OutputFile {
    /// Only this attempt wrote to the file.
    Exclusive(PathBuf),
    /// The path holds the job's id, so only this job's attempts wrote to the file.
    PerJob(PathBuf),
    /// What follows the snapshot is this attempt's.
    Snapshotted(FileSnapshot),
    /// Other jobs may have written to the file, so it is not read.
    Shared(PathBuf),
}

impl OutputFile {
    /// Classifies a file of a scheduler that appends, by whether `path` holds `job_id`.
    pub fn classify_path(path: PathBuf, job_id: &str) -> Self {
        if has_numbers(&path, &parse_job_numbers(job_id)) {
            Self::PerJob(path)
        } else {
            Self::Shared(path)
        }
    }

    pub fn get_path(&self) -> &Path {
        match self {
            Self::Exclusive(path) | Self::PerJob(path) | Self::Shared(path) => path,
            Self::Snapshotted(snapshot) => &snapshot.path,
        }
    }

    fn find_start_offset(&self) -> io::Result<u64> {
        match self {
            Self::Exclusive(_) | Self::PerJob(_) => Ok(0),
            Self::Snapshotted(snapshot) => snapshot.find_start_offset(),
            Self::Shared(_) => Err(io::Error::other(
                "its path lacks the job's id, so it may hold another job's output; \
                 add the id to the path or, on Slurm, set slurm-prolog as Prolog",
            )),
        }
    }
}

/// Returns the job number and the array index, if any, of `71`, `71.head`, `71[4].head`,
/// `71-4.head` or `71.4`.
fn parse_job_numbers(job_id: &str) -> Vec<u64> {
    let fields = job_id.split(['.', '[', ']', '-']);
    fields.take(2).map_while(|field| field.parse().ok()).collect()
}

/// Whether each of `numbers` is a separate digit sequence in the file's name or its parent's name.
pub fn has_numbers(path: &Path, numbers: &[u64]) -> bool {
    let names: Vec<_> = path.iter().rev().take(2).map(|name| name.to_string_lossy()).collect();
    let sequences = names.iter().flat_map(|name| name.split(|next: char| !next.is_ascii_digit()));
    let mut unmatched: Vec<u64> = sequences.filter_map(|digits| digits.parse().ok()).collect();
    !numbers.is_empty()
        && numbers.iter().all(|number| {
            let index = unmatched.iter().position(|candidate| candidate == number);
            index.map(|index| unmatched.swap_remove(index)).is_some()
        })
}

/// Returns `None` if no file could be read.
pub fn diagnose_files(signatures: &Signatures, files: &[OutputFile]) -> Option<Diagnosis> {
    let (mut scan, mut read_inodes) = (Scan::new(signatures), Vec::new());
    for file in files {
        let path = file.get_path();
        let result = path.metadata().and_then(|metadata| {
            // Both streams often go to one file, and one to /dev/null.
            let inode = (metadata.dev(), metadata.ino());
            if metadata.is_file() && !read_inodes.contains(&inode) {
                scan.read_ends_from(path, file.find_start_offset()?)?;
                read_inodes.push(inode);
            }
            Ok(())
        });
        if let Some(error) = result.err().filter(|error| error.kind() != ErrorKind::NotFound) {
            eprintln!("cannot read {}: {error}", path.display());
        }
    }
    (!read_inodes.is_empty()).then(|| scan.finish().into_diagnosis())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_per_job_only_with_the_whole_job_number_and_array_index() {
        for (job_id, path, expected) in [
            ("71", "/home/ana/run.0071.out", true),
            ("71", "/home/ana/71/stdout", true),
            ("71.head2", "/var/spool/pbs/spool/71.head2.OU", true),
            ("71-4.head", "run.o71-4", true),
            ("71[4]", "/home/ana/.lsbatch/1700000000.71.4.out", true),
            ("4.4", "run.o4.4", true),
            ("4.4", "run.o4", false),
            ("71[4]", "run.71.out", false),
            ("71", "run171.log", false),
            ("71", "/home/u71/work/all.log", false),
            ("", "all.log", false),
        ] {
            let file = OutputFile::classify_path(path.into(), job_id);
            assert_eq!(matches!(file, OutputFile::PerJob(_)), expected, "{job_id} {path}");
        }
    }
}
