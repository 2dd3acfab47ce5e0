//! Finds the jobs in JSON documents, holding one job in memory at a time.

use std::cell::Cell;
use std::fmt;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::ControlFlow;

use serde::de::{DeserializeOwned, DeserializeSeed, Deserializer, IgnoredAny};
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::ReadError;
use crate::summary::{Output, Parsed, Rejection};

/// The largest job, in bytes. `sacct --json` takes 5 kB for each of its steps.
const MAX_JOB: u64 = 256 << 20;
/// The keys under which Slurm, Flux and LSF list their jobs.
const LISTS: [&str; 2] = ["jobs", "RECORDS"];

/// Reads one job's object.
pub fn object<T: DeserializeOwned>(record: &str) -> Result<T, Rejection> {
    let parsed = serde_json::from_str(record).ok().filter(|_| record.trim_start().starts_with('{'));
    parsed.ok_or_else(|| Rejection::damaged("it is no whole JSON record of a job"))
}

/// Whether `text` starts a document, unlike the prompt `[root@head]#`.
pub fn starts_document(text: &[u8]) -> bool {
    match text.trim_ascii_start() {
        [b'{', ..] => true,
        [b'[', rest @ ..] => matches!(rest.trim_ascii_start(), [] | [b'{' | b']', ..]),
        _ => false,
    }
}

#[derive(Default)]
struct Position {
    line_ends: Cell<u64>,
    bytes_of_job: Cell<u64>,
}

struct Counted<'a, R> {
    text: &'a mut BufReader<R>,
    position: &'a Position,
}

impl<R: Read> Read for Counted<'_, R> {
    #[inline]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Position { line_ends, bytes_of_job } = self.position;
        let (Some(slot), Some(&byte)) = (buffer.first_mut(), self.text.fill_buf()?.first()) else {
            return Ok(0);
        };
        *slot = byte;
        self.text.consume(1);
        line_ends.set(line_ends.get() + u64::from(byte == b'\n'));
        if bytes_of_job.replace(bytes_of_job.get() + 1) > MAX_JOB {
            let limit = MAX_JOB >> 20;
            return Err(io::Error::other(format!("a job is larger than the limit of {limit} MiB")));
        }
        Ok(1)
    }
}

/// Has `parse` read each job's text. Text around the documents is passed over.
pub fn for_each_job(
    text: impl Read,
    out: &mut Output<'_>,
    parse: &mut dyn FnMut(&str) -> Parsed<'static>,
) -> Result<(), ReadError> {
    let mut text = BufReader::with_capacity(128 << 10, text);
    let position = Position::default();
    // Counts records and the lines outside documents: a formatted record has any number of lines.
    let mut item_count = 0;
    loop {
        item_count += 1;
        out.check_limits(item_count)?;
        let ahead = text.fill_buf()?;
        if ahead.is_empty() {
            return Ok(());
        }
        let bom = if ahead.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
        let line = ahead[bom..].split_inclusive(|&byte| byte == b'\n').next().unwrap_or(&[]);
        if !starts_document(line) {
            position.line_ends.set(position.line_ends.get() + u64::from(line.ends_with(b"\n")));
            let length = bom + line.len();
            text.consume(length);
            continue;
        }
        text.consume(bom);
        let counted = Counted { text: &mut text, position: &position };
        let mut limit_check = Ok(());
        let visit = &mut |line, job: &str| {
            out.put(line, parse(job));
            item_count += 1;
            limit_check = out.check_limits(item_count);
            if limit_check.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        let jobs = Jobs { position: &position, visit };
        let result = jobs.deserialize(&mut serde_json::Deserializer::from_reader(counted));
        limit_check?;
        let line = position.line_ends.get() + 1;
        match result {
            Ok(()) => {}
            Err(error) if error.is_eof() => out.reject(line, Rejection::damaged("it breaks off")),
            // Nothing after a syntax error can be trusted, and it may be most of the file.
            Err(error) => {
                let problem = error.to_string();
                let problem = problem.split(" at line ").next().unwrap_or_default().to_owned();
                return Err(ReadError::Json { line, problem });
            }
        }
    }
}

/// A list of jobs, or an object that holds one.
struct Jobs<'a> {
    position: &'a Position,
    visit: &'a mut dyn FnMut(u64, &str) -> ControlFlow<()>,
}

impl<'de> DeserializeSeed<'de> for Jobs<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Jobs<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a list of jobs")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut jobs: A) -> Result<(), A::Error> {
        while let Some(job) = jobs.next_element::<Box<RawValue>>()? {
            let own_lines = memchr::memchr_iter(b'\n', job.get().as_bytes()).count() as u64;
            if (self.visit)(self.position.line_ends.get() + 1 - own_lines, job.get()).is_break() {
                return Err(serde::de::Error::custom("the visitor stopped reading"));
            }
            self.position.bytes_of_job.set(0);
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        while let Some(key) = entries.next_key::<String>()? {
            if LISTS.contains(&key.as_str()) {
                entries.next_value_seed(Jobs { position: self.position, visit: self.visit })?;
            } else {
                entries.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}
