//! Reads what is added to a scheduler's accounting log, through rotation and restarts.
//!
//! A file is known by its first record, so it may be renamed, copied or compressed meanwhile. A
//! job's records can lie days apart, so after a restart the reader is fed the recent files again,
//! and only the jobs past the stored offsets are passed on.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::path::PathBuf;

use anyhow::{Error, Result, ensure};
use nodesleuth_proto::Time;
use nodesleuth_proto::job::JobRecord;
use nodesleuth_schedulers::{Log, MAX_LINE, Options, Reader};
use serde::{Deserialize, Serialize};

use super::log_files::{self, LogFile};
use super::{FIRST_START, Piece};
use crate::input::unzipped;

const PIECE_BYTES: usize = 2 << 20;
const DAY: Time = 86_400;

/// The checksum of a file's first record.
type Mark = u32;

#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
struct Position {
    /// Older files and jobs are passed over.
    since: Time,
    /// How many bytes of each file have had their jobs stored.
    offsets: BTreeMap<Mark, u64>,
}

pub struct Tail {
    log: Log,
    place: PathBuf,
    reader: Reader,
    position: Position,
    fed: HashMap<Mark, Fed>,
    /// The files that were read to their end, as they were then.
    finished: HashMap<LogFile, Mark>,
    waiting: VecDeque<LogFile>,
    open: Option<Open>,
    /// The last file of the last listing.
    newest_path: Option<PathBuf>,
    /// The error of each file whose jobs are missing until it becomes readable.
    read_errors: BTreeMap<PathBuf, String>,
}

/// How much of a file the reader has been given.
#[derive(Default, Clone, Copy)]
struct Fed {
    bytes: u64,
    lines: u64,
    has_valid_job: bool,
    has_damage: bool,
}

struct Open {
    file: LogFile,
    mark: Mark,
    text: Text,
}

impl Tail {
    pub fn new(log: Log, place: PathBuf) -> Self {
        Self {
            log,
            place,
            reader: Reader::new(Options::default()),
            position: Position::default(),
            fed: HashMap::new(),
            finished: HashMap::new(),
            waiting: VecDeque::new(),
            open: None,
            newest_path: None,
            read_errors: BTreeMap::new(),
        }
    }

    pub fn read(&mut self, cursor: Option<&str>, now: Time) -> Result<Piece> {
        let first_start = || Position { since: now - FIRST_START, ..Position::default() };
        let stored = cursor.map_or_else(|| Ok(first_start()), serde_json::from_str)?;
        // The last piece was not stored, or another collector has followed meanwhile.
        if stored != self.position {
            *self = Self { position: stored, ..Self::new(self.log, self.place.clone()) };
        }
        // After a clock that ran ahead.
        self.position.since = self.position.since.min(now - FIRST_START);
        if self.open.is_none() && self.waiting.is_empty() {
            self.look_for_changes(now)?;
        }
        let mut piece = Piece::default();
        if let Some(open) = self.open.take().or_else(|| self.open_next(&mut piece)) {
            let file = open.file.clone();
            if let Err(error) = self.read_on(open, &mut piece) {
                self.record_error(&file, &error, &mut piece);
            }
        }
        piece.more = self.open.is_some() || !self.waiting.is_empty();
        piece.read_error = self.read_errors.values().next_back().cloned();
        piece.is_up_to_date = !piece.more && piece.read_error.is_none();
        piece.cursor = serde_json::to_string(&self.position)?;
        Ok(piece)
    }

    /// Only PBS logs record the start of a job.
    pub fn list_running_jobs(&mut self) -> Vec<JobRecord<'static>> {
        self.reader.take_running_jobs()
    }

    fn look_for_changes(&mut self, now: Time) -> Result<()> {
        let mut files = log_files::list(self.log, &self.place)?;
        files.retain(|file| file.changed >= self.position.since);
        self.finished.retain(|file, _| files.contains(file));
        self.read_errors.retain(|path, _| files.iter().any(|file| file.path == *path));
        self.newest_path = files.last().map(|file| file.path.clone());
        files.retain(|file| {
            !self.finished.contains_key(file) || self.read_errors.contains_key(&file.path)
        });
        self.waiting = files.into();
        // With all files accounted for, those that have aged or gone can be forgotten.
        if self.waiting.is_empty() {
            let current = |mark: &Mark| self.finished.values().any(|known| known == mark);
            self.position.offsets.retain(|mark, _| current(mark));
            self.fed.retain(|mark, _| current(mark));
            let month_ago = now - FIRST_START;
            self.position.since = self.position.since.max(month_ago - month_ago % DAY);
        }
        Ok(())
    }

    /// A broken archive must not keep the newer files from being read. It is tried again later.
    fn open_next(&mut self, piece: &mut Piece) -> Option<Open> {
        while let Some(file) = self.waiting.pop_front() {
            match self.reopen(&file) {
                Ok(Some((mark, text))) => return Some(Open { file, mark, text }),
                Ok(None) => {
                    self.read_errors.remove(&file.path);
                    self.finished.insert(file, Mark::default());
                }
                // It was rotated since it was listed.
                Err(error) if error.kind() == ErrorKind::NotFound && !file.path.is_symlink() => {}
                Err(error) => self.record_error(&file, &error.into(), piece),
            }
        }
        None
    }

    /// An old archive with corrupt content is only skipped, since no retry can recover its jobs.
    fn record_error(&mut self, file: &LogFile, error: &Error, piece: &mut Piece) {
        let message = format!("cannot read {}: {error:#}", file.path.display());
        let is_os_error = error.downcast_ref().and_then(io::Error::raw_os_error).is_some();
        if is_os_error || self.newest_path.as_ref() == Some(&file.path) {
            self.read_errors.insert(file.path.clone(), message);
        } else {
            self.read_errors.remove(&file.path);
            piece.skipped.push(message);
        }
    }

    /// Opens a file where the reader left it. `None` if it has no whole record yet.
    fn reopen(&mut self, file: &LogFile) -> io::Result<Option<(Mark, Text)>> {
        let mut handle = File::open(&file.path)?;
        let Some(mark) = first_record(unzipped(&handle)?)? else { return Ok(None) };
        let fed = self.fed.entry(mark).or_default();
        let stored = self.position.offsets.entry(mark).or_default();
        if file.is_current && handle.metadata()?.len() < *stored {
            (*fed, *stored) = Default::default();
        }
        Ok(Some((mark, log_files::text_from(&mut handle, fed.bytes)?)))
    }

    fn read_on(&mut self, mut open: Open, piece: &mut Piece) -> Result<()> {
        let fed = self.fed.entry(open.mark).or_default();
        let stored = self.position.offsets.entry(open.mark).or_default();
        let known = stored.saturating_sub(fed.bytes) as usize;
        let wanted = if known > 0 { known.min(4 * PIECE_BYTES) } else { PIECE_BYTES };
        let mut lines = Vec::new();
        let ended = read_lines(&mut open.text, wanted, &mut lines)?;
        let first_line = fed.lines;
        fed.bytes += lines.len() as u64;
        fed.lines += memchr::memchr_iter(b'\n', &lines).count() as u64;
        *stored = fed.bytes.max(*stored);
        let path = open.file.path.clone();
        if ended {
            self.finished.insert(open.file, open.mark);
        } else {
            self.open = Some(open);
        }
        let summary = self.reader.read_more(self.log, &lines, &mut |job| {
            if known == 0 && job.end >= self.position.since {
                piece.jobs.push(job.clone().into_owned());
            }
        })?;
        let damage = summary.damage.iter().filter(|_| known == 0);
        piece.skipped.extend(damage.map(|damage| {
            format!("{}, line {}: {}", path.display(), first_line + damage.line, damage.reason)
        }));
        fed.has_valid_job |= summary.attempts > 0;
        fed.has_damage |= !summary.damage.is_empty();
        ensure!(
            fed.has_valid_job || !fed.has_damage,
            "it has damaged records and no valid job; check --scheduler and --accounting"
        );
        self.read_errors.remove(&path);
        Ok(())
    }
}

type Text = BufReader<Box<dyn Read + Send>>;

/// Adds whole lines until there are `wanted` bytes. Returns whether the file ended first.
fn read_lines(text: &mut impl BufRead, wanted: usize, lines: &mut Vec<u8>) -> io::Result<bool> {
    while lines.len() < wanted {
        // An endless line is taken in parts, which the reader counts as damage.
        let most = MAX_LINE - 4 * PIECE_BYTES;
        let length = text.take(most as u64).read_until(b'\n', lines)?;
        if length == 0 || length < most && !lines.ends_with(b"\n") {
            // The scheduler is still writing this line.
            lines.truncate(lines.len() - length);
            return Ok(true);
        }
    }
    Ok(false)
}

fn first_record(text: impl Read) -> io::Result<Option<Mark>> {
    let mut text = BufReader::new(text);
    loop {
        let mut line = Vec::new();
        if read_lines(&mut text, 1, &mut line)? {
            return Ok(None);
        }
        if !matches!(line.trim_ascii_start(), [] | [b'#', ..]) {
            let mut sum = flate2::Crc::new();
            sum.update(&line);
            return Ok(Some(sum.sum()));
        }
    }
}
