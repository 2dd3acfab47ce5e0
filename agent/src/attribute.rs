//! Small kernel files, read again and again.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustix::fs::{Mode, OFlags};
use rustix::process::{Resource, getrlimit, setrlimit};

use crate::sources::SourceError;

/// The tables with a line for each CPU are the largest.
const MAX_BYTES: usize = 1 << 20;
const PAGE: usize = 4096;
/// A file that keeps failing is tried once in 2^this reads. Some devices log every failure.
const MAX_BACKOFF: u32 = 8;

/// How many more files may stay open, leaving half of the limit for sockets.
static SPARE_FILES: LazyLock<AtomicU64> = LazyLock::new(|| {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    let _ = setrlimit(Resource::Nofile, limit);
    AtomicU64::new(getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / 2)
});

struct KeptFile(File);

impl Drop for KeptFile {
    fn drop(&mut self) {
        SPARE_FILES.fetch_add(1, Relaxed);
    }
}

/// A file that stays open between reads, and is left alone for a while after it fails.
pub struct Attribute {
    path: PathBuf,
    kept: Option<KeptFile>,
    failures: u32,
    skips: u32,
}

impl Attribute {
    pub fn new(path: PathBuf) -> Self {
        Self { path, kept: None, failures: 0, skips: 0 }
    }

    /// Parses the file's text, without the space around it.
    pub fn parse<T>(&mut self, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        if self.skips > 0 {
            self.skips -= 1;
            return None;
        }
        let mut page = [0; PAGE];
        let mut rest = Vec::new();
        match self.fill(&mut page, &mut rest) {
            Ok(bytes) => {
                self.failures = 0;
                parse(String::from_utf8_lossy(bytes).trim())
            }
            Err(_) => {
                self.skips = (1 << self.failures) - 1;
                self.failures = (self.failures + 1).min(MAX_BACKOFF);
                None
            }
        }
    }

    /// Text such as `N/A (no PMA)` is no number, and so unknown.
    pub fn number(&mut self) -> Option<u64> {
        self.parse(|text| text.parse().ok())
    }

    /// For a file without which its source has nothing to say.
    pub fn require<T>(&mut self, parse: impl FnOnce(&str) -> T) -> Result<T, SourceError> {
        let (mut page, mut rest) = ([0; PAGE], Vec::new());
        Ok(parse(String::from_utf8_lossy(self.fill(&mut page, &mut rest)?).trim()))
    }

    fn fill<'a>(&mut self, page: &'a mut [u8], all: &'a mut Vec<u8>) -> std::io::Result<&'a [u8]> {
        let kept = self.kept.take();
        let mut opened = None;
        let file = match &kept {
            Some(kept) => &kept.0,
            None => opened.insert(open_without_waiting(&self.path)?),
        };
        let mut length = file.read_at(page, 0)?;
        // The kernel fills a page with whole lines, so only a read that is nearly full has more.
        if length > PAGE / 2 {
            while length > 0 && all.len() < MAX_BYTES {
                all.extend_from_slice(&page[..length]);
                length = file.read_at(page, all.len() as u64)?;
            }
        }
        self.kept = kept.or_else(|| self.keep(opened?));
        Ok(if all.is_empty() { &page[..length] } else { all })
    }

    /// Only the kernel's files stay open: a copy may be replaced by another of the same name.
    fn keep(&self, file: File) -> Option<KeptFile> {
        let from_kernel = self.path.starts_with("/sys") || self.path.starts_with("/proc");
        let take_one = || SPARE_FILES.try_update(Relaxed, Relaxed, |spare| spare.checked_sub(1));
        (from_kernel && take_one().is_ok()).then(|| KeptFile(file))
    }
}

/// The text of a file that is seldom read, unless it is blank.
pub fn text(path: impl AsRef<Path>) -> Option<String> {
    let mut bytes = Vec::with_capacity(PAGE);
    let file = open_without_waiting(path.as_ref()).ok()?;
    file.take(MAX_BYTES as u64).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).trim().to_owned()).filter(|text| !text.is_empty())
}

pub fn open_without_waiting(path: &Path) -> std::io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
}

/// A folder's entries, in order; none if it cannot be read.
pub fn names_in(folder: impl AsRef<Path>) -> Vec<String> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> =
        entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort_unstable();
    names
}
