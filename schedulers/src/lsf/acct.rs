//! LSF's `lsb.acct`: fields apart by spaces, with strings in quotes.

use nodesleuth_proto::job::{JobRecord, Outcome};

use crate::duration::{to_cpu_seconds, to_time_limit};
use crate::hosts::HostsBuffer;
use crate::lines::MAX_LINE;
use crate::summary::{Output, Parsed, Rejection, Skip, number};
use crate::{quoted, wait_status};

const FINISH: &str = "\"JOB_FINISH\" ";
/// Bits of `jStatus`.
const EXIT: i64 = 32;
const DONE: i64 = 64;
/// The bit of `options` that every form of `bsub -I` sets.
const SUB_INTERACTIVE: i64 = 0x400_0000;

/// Every record starts with its type and a version, as in `"JOB_FINISH" "10.1"`.
pub fn starts_record(line: &str) -> bool {
    let Some((kind, rest)) = line.strip_prefix('"').and_then(|line| line.split_once('"')) else {
        return false;
    };
    kind.starts_with(|c: char| c.is_ascii_uppercase())
        && matches!(rest.as_bytes(), [b' ', b'"', b'0'..=b'9', ..])
}

#[derive(Default)]
pub struct Acct {
    /// A record whose last line ended inside a string.
    unfinished: Option<(u64, String)>,
    hosts: HostsBuffer,
}

fn odd_quotes(line: &str) -> bool {
    memchr::memchr_iter(b'"', line.as_bytes()).count() % 2 == 1
}

impl Acct {
    pub fn line(&mut self, number: u64, line: &str, out: &mut Output<'_>) {
        if starts_record(line) {
            self.finish(out);
            if line.starts_with(FINISH) && odd_quotes(line) {
                self.unfinished = Some((number, line.to_owned()));
            } else if line.starts_with(FINISH) {
                out.put(number, attempt(line, &mut self.hosts));
            }
        } else if let Some((_, text)) = &mut self.unfinished {
            text.extend(["\n", line]);
            if odd_quotes(line) || text.len() > MAX_LINE {
                self.finish(out);
            }
        } else {
            out.reject(number, Rejection::damaged("it is no accounting record"));
        }
    }

    pub fn finish(&mut self, out: &mut Output<'_>) {
        if let Some((number, text)) = self.unfinished.take() {
            out.put(number, attempt(&text, &mut self.hosts));
        }
    }
}

/// The fields that are left, without their quotes.
struct Fields<'a>(&'a str);

impl<'a> Iterator for Fields<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        let rest = self.0.trim_ascii_start();
        let quoted = *rest.as_bytes().first()? == b'"';
        let length = match quoted {
            true => quoted::length(rest)?,
            false => rest.bytes().position(|byte| byte == b' ').unwrap_or(rest.len()),
        };
        self.0 = &rest[length..];
        Some(&rest[usize::from(quoted)..length - usize::from(quoted)])
    }
}

impl<'a> Fields<'a> {
    fn after(&mut self, skipped: usize) -> Result<&'a str, Rejection> {
        self.nth(skipped).ok_or_else(|| Rejection::damaged("the record breaks off"))
    }

    fn number_after(&mut self, skipped: usize, what: &str) -> Result<i64, Rejection> {
        number(what, self.after(skipped)?)
    }
}

/// Reads `runLimit` from the fields after `exitInfo`. The records of old versions end before it.
fn read_run_limit(fields: &mut Fields<'_>) -> Option<u32> {
    // Skips `skipped_count` fields, then a count and that many key-value pairs.
    fn skip_pairs(fields: &mut Fields<'_>, skipped_count: usize) -> Option<()> {
        let pair_count: u16 = fields.nth(skipped_count)?.parse().ok()?;
        (0..pair_count).try_for_each(|_| fields.nth(1).map(drop))
    }
    skip_pairs(fields, 14)?;
    // Each host has its name, memory, swap, user time and system time before its pairs.
    let host_count: u32 = fields.next()?.parse().ok()?;
    (0..host_count).try_for_each(|_| skip_pairs(fields, 5))?;
    to_time_limit(fields.next()?.parse().ok()?)
}

fn attempt<'a>(record: &'a str, hosts: &'a mut HostsBuffer) -> Parsed<'a> {
    let mut fields = Fields(record);
    let version = fields.after(1)?;
    let end = fields.number_after(0, "end time")?;
    let job = fields.after(0)?;
    number("job id", job)?;
    let options = fields.after(1)?;
    let start = fields.number_after(4, "start time")?;
    let user = fields.after(0)?;
    let queue = fields.after(0)?;
    let asked_hosts = fields.number_after(9, "count of hosts")?;
    let slots = fields.number_after(asked_hosts as usize, "count of hosts")?;
    let nodes = hosts.list(fields.by_ref().take(slots as usize).map(super::host))?;
    let state = fields.number_after(0, "state")?;
    let name = fields.after(1)?;
    // The user and system times are -1 if they are unknown.
    let cpu_times = [fields.after(1)?, fields.after(0)?];
    let cpu_times =
        cpu_times.iter().map(|text| text.parse().ok().filter(|&time: &f64| time >= 0.0));
    let cpu_seconds = cpu_times.sum::<Option<f64>>().and_then(|time| to_cpu_seconds(time as i64));
    let (exit_code, signal) = wait_status(fields.number_after(19, "exit status")?);
    let index = fields.after(3)?;
    number("array index", index)?;
    let has_reason = !version.starts_with(['4', '5']);
    let reason = if has_reason { fields.number_after(8, "exit reason")? } else { 0 };
    let outcome = match state & (DONE | EXIT) {
        _ if start == 0 || slots == 0 => return Err(Skip::NeverRan.into()),
        DONE => Outcome::Completed,
        EXIT => super::failure(|code, _| code == reason),
        _ => return Err(Rejection::unreadable("state", &state.to_string())),
    };
    Ok(JobRecord {
        cluster: "".into(),
        id: super::id(job, index),
        alias: "".into(),
        user: user.into(),
        name: quoted::unescape(name),
        start,
        end,
        outcome,
        exit_code,
        signal,
        nodes: nodes.into(),
        nodes_incomplete: false,
        failed_node: None,
        partition: queue.into(),
        time_limit_seconds: has_reason.then(|| read_run_limit(&mut fields)).flatten(),
        is_interactive: options.parse().is_ok_and(|bits: i64| bits & SUB_INTERACTIVE != 0),
        cpu_seconds,
    })
}
