//! Shows on standard error how far a long read or replay has come.

use std::io::{self, IsTerminal, Read, Write};
use std::time::{Duration, Instant};

const FIRST_AFTER: Duration = Duration::from_secs(2);
const ON_TERMINAL_EVERY: Duration = Duration::from_millis(250);
const IN_LOG_EVERY: Duration = Duration::from_secs(10);
const CLEAR_LINE: &str = "\r\x1b[K";

pub struct Progress {
    done: u64,
    total: Option<u64>,
    line: ProgressLine,
}

impl Progress {
    pub fn new(total: Option<u64>) -> Self {
        Self { done: 0, total, line: ProgressLine::default() }
    }

    pub fn watch<R: Read>(&mut self, input: R) -> Watched<'_, R> {
        Watched { input, progress: self }
    }

    fn advance(&mut self, bytes: usize) {
        self.done += bytes as u64;
        self.line.update_text(|| {
            let total_text = self.total.map(|total| format!(" of {}", total / 1_000_000));
            format!("Reading: {}{} MB", self.done / 1_000_000, total_text.unwrap_or_default())
        });
    }
}

/// A rate-limited line, which a terminal overwrites in place.
pub struct ProgressLine {
    due: Instant,
    on_screen: bool,
}

impl Default for ProgressLine {
    fn default() -> Self {
        Self { due: Instant::now() + FIRST_AFTER, on_screen: false }
    }
}

impl ProgressLine {
    /// Calls `format_text` only if an update is due.
    pub fn update_text(&mut self, format_text: impl FnOnce() -> String) {
        let now = Instant::now();
        if now < self.due {
            return;
        }
        let text = format_text();
        self.on_screen = io::stderr().is_terminal();
        self.due = now + if self.on_screen { ON_TERMINAL_EVERY } else { IN_LOG_EVERY };
        let (before, after) = if self.on_screen { (CLEAR_LINE, "") } else { ("", "\n") };
        let _ = write!(io::stderr(), "{before}{text}{after}");
    }
}

impl Drop for ProgressLine {
    fn drop(&mut self) {
        if self.on_screen {
            let _ = write!(io::stderr(), "{CLEAR_LINE}");
        }
    }
}

pub struct Watched<'a, R> {
    input: R,
    progress: &'a mut Progress,
}

impl<R: Read> Read for Watched<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.input.read(buffer).inspect(|&bytes| self.progress.advance(bytes))
    }
}
