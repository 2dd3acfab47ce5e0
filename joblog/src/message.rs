//! The text around a cue: its line, and the few lines after it.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use memchr::{memchr, memchr2, memmem, memrchr2};
use regex::bytes::Regex;

/// How far a line is followed each way from its cue.
pub const REACH: usize = 2048;
/// How far a message is followed from the start of its line.
pub const LONGEST_MESSAGE: usize = 4 * REACH;
const LONGEST_QUOTE: usize = 400;
const CLOSING_LINES: usize = 8;
/// Open MPI closes each message with a rule.
const RULE: &[u8] = b"--------------------";

static COLOUR: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)\x1b\[[0-9;]*[mK]").expect("the pattern is valid"));

/// The line that holds `at`. Progress bars end their lines with a carriage return alone.
pub fn line_around(text: &[u8], at: usize) -> Range<usize> {
    let floor = at.saturating_sub(REACH);
    let start = memrchr2(b'\n', b'\r', &text[floor..at]).map_or(floor, |found| floor + found + 1);
    start..line_from(text, at).end
}

pub fn line_from(text: &[u8], start: usize) -> Range<usize> {
    let ceiling = text.len().min(start + REACH);
    start..memchr2(b'\n', b'\r', &text[start..ceiling]).map_or(ceiling, |found| start + found)
}

/// The last few lines that are not blank, in their order.
pub fn closing_lines(text: &[u8]) -> Vec<Range<usize>> {
    let floor = text.len().saturating_sub(LONGEST_MESSAGE);
    let (mut lines, mut end) = (Vec::new(), text.len());
    while end > floor && lines.len() < CLOSING_LINES {
        let line = line_around(&text[..end], end);
        end = line.start.saturating_sub(1);
        if !text[line.clone()].trim_ascii().is_empty() {
            lines.push(line);
        }
    }
    lines.reverse();
    lines
}

/// A line and those after it, without colour codes.
pub struct Message<'t> {
    text: Cow<'t, [u8]>,
}

impl<'t> Message<'t> {
    pub fn new(text: &'t [u8], line: &Range<usize>, lines_after: usize) -> Self {
        let text = &text[line.start..text.len().min(line.start + LONGEST_MESSAGE)];
        let end_of_line = |from| memchr(b'\n', &text[from..]).map_or(text.len(), |at| from + at);
        let mut end = end_of_line(line.len());
        for _ in 0..lines_after {
            let next = end_of_line(text.len().min(end + 1));
            if memmem::find(&text[end..next], RULE).is_some() {
                break;
            }
            end = next;
        }
        let text = &text[..end];
        Self { text: memchr(0x1b, text).map_or(text.into(), |_| COLOUR.replace_all(text, b"")) }
    }

    pub fn text(&self) -> &[u8] {
        &self.text
    }

    pub fn first_line(&self) -> &[u8] {
        &self.text[..memchr2(b'\n', b'\r', &self.text).unwrap_or(self.text.len())]
    }

    /// The line that holds `at`, cut to a readable length around it.
    pub fn quote(&self, at: usize) -> String {
        let line = line_around(&self.text, at);
        let latest_start = line.end.saturating_sub(LONGEST_QUOTE);
        let start = at.saturating_sub(LONGEST_QUOTE / 2).min(latest_start).max(line.start);
        let part = &self.text[start..line.end.min(start + LONGEST_QUOTE)];
        String::from_utf8_lossy(part).trim().to_owned()
    }
}
