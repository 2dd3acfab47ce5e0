//! Bytes to text, and text to numbered lines of bounded length.

use std::io::Read;

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::ReadError;

/// The longest line, in bytes. Torque names every core of a job, so a real one can pass 1 MB.
pub const MAX_LINE: usize = 16 << 20;
const CHUNK: usize = 128 << 10;

/// Yields valid UTF-8 without a byte-order mark, whatever comes in.
pub(crate) fn decoded(input: impl Read) -> std::io::Result<impl Read> {
    DecodeReaderBytesBuilder::new()
        .encoding(Some(encoding_rs::UTF_8))
        .bom_override(true)
        .strip_bom(true)
        .build_with_buffer(input, vec![0; CHUNK])
}

/// Splits at LF, CRLF or CR. Joined files bring byte-order marks to the start of inner lines.
pub(crate) fn split(mut text: &str) -> impl Iterator<Item = &str> + Clone {
    std::iter::from_fn(move || {
        if text.is_empty() {
            return None;
        }
        let end = memchr::memchr2(b'\n', b'\r', text.as_bytes()).unwrap_or(text.len());
        let (line, rest) = text.split_at(end);
        let rest = rest.strip_prefix('\r').unwrap_or(rest);
        text = rest.strip_prefix('\n').unwrap_or(rest);
        Some(line.strip_prefix('\u{feff}').unwrap_or(line))
    })
}

/// Calls `visit` with the number and the text of each line of [`decoded`] text.
pub(crate) fn try_for_each(
    mut text: impl Read,
    mut visit: impl FnMut(u64, &str) -> Result<(), ReadError>,
) -> Result<(), ReadError> {
    let mut buffer = Vec::with_capacity(2 * CHUNK);
    let mut number = 0;
    loop {
        let kept = buffer.len();
        let ended = text.by_ref().take(CHUNK as u64).read_to_end(&mut buffer)? == 0;
        // The last byte waits, since it may be the first half of a CRLF.
        let fresh = kept.saturating_sub(1)..buffer.len().saturating_sub(1);
        let whole = match memchr::memrchr2(b'\n', b'\r', &buffer[fresh.clone()]) {
            _ if ended => buffer.len(),
            Some(at) if buffer[fresh.start + at..].starts_with(b"\r\n") => fresh.start + at + 2,
            Some(at) => fresh.start + at + 1,
            None if buffer.len() > MAX_LINE => return Err(ReadError::LongLine(number + 1)),
            None => continue,
        };
        for line in split(str::from_utf8(&buffer[..whole]).map_err(std::io::Error::other)?) {
            number += 1;
            if line.len() > MAX_LINE {
                return Err(ReadError::LongLine(number));
            }
            visit(number, line)?;
        }
        if ended {
            return Ok(());
        }
        buffer.drain(..whole);
    }
}
