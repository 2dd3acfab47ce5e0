//! `read_speed sacct|pbs|lsf JOBS`: reads a made-up log into a history, and prints the cost.
//!
//! The log comes through a pipe from another thread, whose time does not count.

use std::error::Error;
use std::io::{self, BufWriter, Write};

use nodesleuth_proto::history::History;
use nodesleuth_schedulers::{Options, Reader};

const NODES: u64 = 4000;

struct Job {
    id: u64,
    user: u64,
    start: i64,
    end: i64,
    nodes: std::ops::Range<u64>,
    exit: u64,
}

/// Most jobs take one node, one in five up to 8, and one in fifty up to 64.
fn job(id: u64) -> Job {
    let random = id.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 16;
    let one_in = |count, bits: u64| bits.is_multiple_of(count);
    let widest = [1, 8, 64][usize::from(one_in(5, random)) + usize::from(one_in(50, random))];
    let first = (random >> 8) % NODES;
    let start = 1_700_000_000 + 3 * id as i64;
    Job {
        id: 1_000_000 + id,
        user: (random >> 20) % 300,
        start,
        end: start + (random >> 12) as i64 % 20_000,
        nodes: first..first + 1 + (random >> 30) % widest,
        exit: u64::from(one_in(12, random >> 36)),
    }
}

fn sacct(out: &mut Vec<u8>, Job { id, user, start, end, nodes, exit }: Job) -> io::Result<()> {
    let stamp = |time| {
        jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::from_second(time).unwrap_or_default())
    };
    let (state, start, end) = (["COMPLETED", "FAILED"][exit as usize], stamp(start), stamp(end));
    write!(out, "{id}|{id}|alpha|user{user}|{state}|{exit}:0|{start}|{end}|")?;
    match (nodes.start, nodes.end - 1) {
        (only, last) if only == last => write!(out, "cn{only:04}")?,
        (first, last) => write!(out, "cn[{first:04}-{last:04}]")?,
    }
    writeln!(out, "|relax_{user}_{}", id % 20)
}

fn pbs(out: &mut Vec<u8>, Job { id, user, start, end, nodes, exit }: Job) -> io::Result<()> {
    let hosts: Vec<_> = nodes.map(|node| format!("cn{node:04}/0-31")).collect();
    let facts = format!(
        "user=user{user} group=physics jobname=relax_{user}_{} queue=batch ctime={start} \
         qtime={start} etime={start} start={start} owner=user{user}@login exec_host={} \
         Resource_List.nodect={} Resource_List.walltime=12:00:00",
        id % 20,
        hosts.join("+"),
        hosts.len()
    );
    let used = "resources_used.cput=10:20:30 resources_used.mem=123456kb \
                resources_used.vmem=234567kb resources_used.walltime=01:02:03";
    writeln!(out, "05/04/2026 05:00:00;Q;{id}.head;queue=batch")?;
    writeln!(out, "05/04/2026 05:00:00;S;{id}.head;{facts}")?;
    writeln!(out, "05/04/2026 06:02:03;E;{id}.head;{facts} end={end} Exit_status={exit} {used}")
}

fn lsf(out: &mut Vec<u8>, Job { id, user, start, end, nodes, exit }: Job) -> io::Result<()> {
    let slots = 4 * (nodes.end - nodes.start);
    write!(out, r#""JOB_FINISH" "10.1" {end} {id} 1501 33554450 {slots} {start} 0 0 {start} "#)?;
    write!(out, r#""user{user}" "normal" "span[ptile=4]" "" "" "login" "/home/user{user}" "#)?;
    write!(out, r#""" "out.%J" "" "{start}.{id}" 0 {slots} "#)?;
    for node in nodes {
        out.extend(format!("\"cn{node:04}\" ").repeat(4).bytes());
    }
    let (state, status, name) = (64 - 32 * exit, exit << 8, id % 20);
    write!(out, r#"{state} 60.0 "relax_{user}_{name}" "mpirun ./relax input.dat" "#)?;
    out.extend(b"10.25 0.73 1752 0 -1 0 0 1075 3 0 856 8 -1 0 0 0 17 2 -1 ");
    write!(out, r#""" "default" {status} {slots} "" "" 0 4096 0 "" "" "" "" 0 "" 0 "" -1 "#)?;
    writeln!(out, r#""/user{user}" "" "" "" -1 "" "" 7184 "" {start} "" "" 0"#)
}

/// Returns how many bytes it wrote.
fn write_log(format: &str, jobs: u64, out: impl Write) -> io::Result<usize> {
    let (mut out, mut text, mut bytes) = (BufWriter::with_capacity(1 << 16, out), Vec::new(), 0);
    let record = match format {
        "pbs" => pbs,
        "lsf" => lsf,
        _ => {
            text.extend(b"JobID|JobIDRaw|Cluster|User|State|ExitCode|Start|End|NodeList|JobName\n");
            sacct
        }
    };
    for id in 0..jobs {
        record(&mut text, job(id))?;
        out.write_all(&text)?;
        bytes += text.len();
        text.clear();
    }
    out.flush().map(|()| bytes)
}

/// The number after `key` in a file of /proc.
fn measure(path: &str, key: &str) -> Option<f64> {
    let text = std::fs::read_to_string(path).ok()?;
    text.split_once(key)?.1.split_whitespace().next()?.parse().ok()
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().collect();
    let [_, format, jobs] = &arguments[..] else { return Err("give a format and a count".into()) };
    let jobs: u64 = jobs.parse()?;
    let (log, out) = io::pipe()?;
    let writer = std::thread::spawn({
        let format = format.clone();
        move || write_log(&format, jobs, out)
    });
    let mut history = History::default();
    Reader::new(Options::default()).read(log, &mut |job| _ = history.add(job))?;
    assert_eq!(history.attempts().len() as u64, jobs);

    let seconds = measure("/proc/thread-self/schedstat", "").ok_or("no CPU time")? / 1e9;
    let memory = measure("/proc/self/status", "VmHWM:").ok_or("no peak memory")? * 1024.0;
    let megabytes = writer.join().map_err(|_| "the log was not written")?? as f64 / 1e6;
    println!(
        "{format:6} {jobs:9} jobs {megabytes:6.0} MB {seconds:6.2} s {:5.0} MB/s {:5.0} ns/job \
         {:4.0} bytes/job",
        megabytes / seconds,
        1e9 * seconds / jobs as f64,
        memory / jobs as f64
    );
    Ok(())
}
