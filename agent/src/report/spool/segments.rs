//! The spool's files. Each is only ever appended to, and is deleted whole.

use std::collections::{BTreeSet, VecDeque};
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::attribute::names_in;

/// The format's version is in each file's name, so that no damage can hide it.
const ENDING: &str = ".v1";
const MOST_BYTES: u64 = 256 << 10;

pub struct Segments {
    folder: PathBuf,
    segment_bytes: u64,
    /// Numbers and sizes, oldest first.
    files: VecDeque<(u64, u64)>,
    /// The newest file, while it may grow.
    open: Option<File>,
    next: u64,
    /// Files and directories that must be synced to survive a power cut.
    unsynced_paths: BTreeSet<PathBuf>,
}

impl Segments {
    pub fn open(folder: &Path, cap: u64) -> Self {
        let mut files = Vec::new();
        for name in names_in(folder) {
            let path = folder.join(&name);
            match name.strip_suffix(ENDING).and_then(|number| number.parse::<u64>().ok()) {
                Some(number) => files.push((number, path.metadata().map_or(0, |file| file.len()))),
                None => tracing::warn!(
                    "{} is left untouched: this agent does not know its format",
                    path.display()
                ),
            }
        }
        files.sort_unstable();
        Self {
            folder: folder.to_owned(),
            segment_bytes: MOST_BYTES.min(cap / 8),
            next: files.last().map_or(0, |(number, _)| number.wrapping_add(1)),
            files: files.into(),
            open: None,
            unsynced_paths: BTreeSet::new(),
        }
    }

    fn path(&self, number: u64) -> PathBuf {
        self.folder.join(format!("{number:012}{ENDING}"))
    }

    pub fn count(&self) -> usize {
        self.files.len()
    }

    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|(_, bytes)| bytes).sum()
    }

    /// Writes the whole line, or none of it.
    pub fn append(&mut self, line: &[u8]) -> io::Result<()> {
        if self.files.back().is_some_and(|&(_, bytes)| bytes >= self.segment_bytes) {
            // A file fills only while the collector is away. It should then outlast a power cut.
            if self.open.take().is_some() {
                self.request_sync();
            }
        }
        let mut file = self.open.take().map_or_else(|| self.create(), Ok)?;
        let written = file.write_all(line);
        if let Some((_, bytes)) = self.files.back_mut() {
            match written {
                Ok(()) => *bytes += line.len() as u64,
                Err(_) => file.set_len(*bytes)?,
            }
        }
        self.open = Some(file);
        written
    }

    /// Marks the newest file for a sync, with the directories that hold its entry and the spool's.
    pub fn request_sync(&mut self) {
        if let Some(&(number, _)) = self.files.back() {
            self.unsynced_paths.extend(self.path(number).ancestors().take(3).map(Path::to_owned));
        }
    }

    pub fn take_unsynced_paths(&mut self) -> BTreeSet<PathBuf> {
        std::mem::take(&mut self.unsynced_paths)
    }

    fn create(&mut self) -> io::Result<File> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        let number = self.next;
        self.next = number.wrapping_add(1);
        let file =
            File::options().append(true).create_new(true).mode(0o600).open(self.path(number))?;
        self.files.push_back((number, 0));
        Ok(file)
    }

    /// Nothing more is added to that file.
    pub fn read_oldest(&mut self) -> Option<io::Result<Vec<u8>>> {
        if self.files.len() == 1 {
            self.open = None;
        }
        self.files.front().map(|&(number, _)| fs::read(self.path(number)))
    }

    /// Forgets the oldest file, and returns its path for the caller to delete.
    pub fn release_oldest(&mut self) -> Option<PathBuf> {
        self.files.pop_front().map(|(number, _)| self.path(number))
    }
}
