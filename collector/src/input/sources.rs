//! Finds and opens the inputs.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use flate2::read::MultiGzDecoder;
use nodesleuth_schedulers::EXPORT_COMMAND;
use walkdir::{DirEntry, WalkDir};

use super::progress::Progress;

const STANDARD_INPUT: &str = "-";
pub const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

pub struct Source {
    path: PathBuf,
    /// Unknown for a pipe.
    pub size: Option<u64>,
    /// It was found in a folder, where other kinds of file are to be expected.
    pub in_folder: bool,
}

impl Source {
    pub fn named(path: &Path) -> Self {
        let size = path.metadata().ok().filter(|file| file.is_file()).map(|file| file.len());
        Self { path: path.to_owned(), size, in_folder: false }
    }

    fn is_standard_input(&self) -> bool {
        self.path == Path::new(STANDARD_INPUT)
    }

    pub fn name(&self) -> String {
        if self.is_standard_input() {
            "standard input".into()
        } else {
            self.path.display().to_string()
        }
    }

    pub fn open<'a>(&self, progress: &'a mut Progress) -> io::Result<Box<dyn Read + Send + 'a>> {
        let file: Box<dyn Read + Send> = if self.is_standard_input() {
            Box::new(io::stdin())
        } else {
            Box::new(File::open(&self.path)?)
        };
        unzipped(progress.watch(file))
    }
}

/// The content of a plain or a gzip file.
pub fn unzipped<'a>(mut file: impl Read + Send + 'a) -> io::Result<Box<dyn Read + Send + 'a>> {
    let mut magic = Vec::new();
    file.by_ref().take(GZIP_MAGIC.len() as u64).read_to_end(&mut magic)?;
    let compressed = magic == GZIP_MAGIC;
    let file = io::Cursor::new(magic).chain(file);
    Ok(if compressed { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) })
}

/// In order of file name, which for daily logs is the order of time.
pub fn list(paths: &[PathBuf]) -> Result<Vec<Source>> {
    if paths.is_empty() {
        if io::stdin().is_terminal() {
            bail!("name a job history to read. On Slurm, export one with:\n  {EXPORT_COMMAND}");
        }
        return Ok(vec![Source::named(Path::new(STANDARD_INPUT))]);
    }
    let hidden =
        |entry: &DirEntry| entry.depth() > 0 && entry.file_name().as_encoded_bytes()[0] == b'.';
    let mut sources = Vec::new();
    for path in paths {
        if !path.is_dir() {
            sources.push(Source::named(path));
            continue;
        }
        for entry in WalkDir::new(path).into_iter().filter_entry(|entry| !hidden(entry)) {
            let source = Source::named(entry?.path());
            if source.size.is_some() {
                sources.push(Source { in_folder: true, ..source });
            }
        }
    }
    sources.sort_by(|a, b| (a.path.file_name(), &a.path).cmp(&(b.path.file_name(), &b.path)));
    Ok(sources)
}
