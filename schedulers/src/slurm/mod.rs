//! Slurm's formats, and what they have in common.

pub mod columns;
pub mod fixed_width;
pub mod jobcomp;
pub mod json;
pub mod layout;
pub mod node_list;
mod row;
pub mod shape;
pub mod table;
mod usage;

use nodesleuth_proto::job::Outcome;

use crate::summary::{Rejection, Skip};

/// Exports every attempt of the last 30 days, with all that is needed to judge nodes.
pub const EXPORT_COMMAND: &str = "sacct -a -D -X -P -S now-30days -E now \
    -o JobID,JobIDRaw,Cluster,User,Partition,Timelimit,State,ExitCode,Start,End,NodeList,\
    FailedNode,JobName > jobs.txt  # before Slurm 23.02, omit FailedNode";

/// Each state with its short form. The commonest come first.
const STATES: [(&str, &str, Result<Outcome, Skip>); 30] = [
    ("COMPLETED", "CD", Ok(Outcome::Completed)),
    ("FAILED", "F", Ok(Outcome::Failed)),
    ("CANCELLED", "CA", Ok(Outcome::Cancelled)),
    ("TIMEOUT", "TO", Ok(Outcome::TimedOut)),
    ("OUT_OF_MEMORY", "OOM", Ok(Outcome::OverLimit)),
    ("NODE_FAIL", "NF", Ok(Outcome::NodeFailed)),
    ("RUNNING", "R", Ok(Outcome::Running)),
    ("PENDING", "PD", Err(Skip::NotEnded)),
    ("PREEMPTED", "PR", Ok(Outcome::Cancelled)),
    ("REQUEUED", "RQ", Ok(Outcome::Requeued)),
    ("BOOT_FAIL", "BF", Ok(Outcome::LaunchFailed)),
    ("LAUNCH_FAILED", "LF", Ok(Outcome::LaunchFailed)),
    ("DEADLINE", "DL", Ok(Outcome::OverLimit)),
    // The part of a job before it changed size; the rest has a record of its own.
    ("RESIZING", "RS", Ok(Outcome::Requeued)),
    ("REQUEUE_HOLD", "RH", Ok(Outcome::Requeued)),
    ("REQUEUE_FED", "RF", Ok(Outcome::Requeued)),
    ("SPECIAL_EXIT", "SE", Ok(Outcome::Requeued)),
    ("REVOKED", "RV", Err(Skip::NeverRan)),
    ("SUSPENDED", "S", Err(Skip::NotEnded)),
    ("COMPLETING", "CG", Err(Skip::NotEnded)),
    ("CONFIGURING", "CF", Err(Skip::NotEnded)),
    ("STOPPED", "ST", Err(Skip::NotEnded)),
    ("SIGNALING", "SI", Err(Skip::NotEnded)),
    ("STAGE_OUT", "SO", Err(Skip::NotEnded)),
    ("RESV_DEL_HOLD", "RD", Err(Skip::NotEnded)),
    // These have no short form. EXPEDITING is a requeue at top priority, from Slurm 25.11.
    ("EXPEDITING", "EXPEDITING", Ok(Outcome::Requeued)),
    ("RECONFIG_FAIL", "RECONFIG_FAIL", Ok(Outcome::Requeued)),
    ("POWER_UP_NODE", "POWER_UP_NODE", Err(Skip::NotEnded)),
    // Spellings in published data sets.
    ("COMPLETED", "COMPLETE", Ok(Outcome::Completed)),
    ("CANCELLED", "CANCELED", Ok(Outcome::Cancelled)),
];

/// Converts a numeric state of slurmdbd's `job_table` to its name: a base state in the low byte,
/// and flags above it.
fn decode_job_table_state(state: &str) -> Option<&'static str> {
    const BASE_STATES: &str = "PENDING RUNNING SUSPENDED COMPLETED CANCELLED FAILED TIMEOUT \
        NODE_FAIL PREEMPTED BOOT_FAIL DEADLINE OUT_OF_MEMORY";
    const FLAGS: [(usize, &str); 3] =
        [(1 << 8, "LAUNCH_FAILED"), (1 << 10, "REQUEUED"), (1 << 13, "RESIZING")];
    let code: usize = state.parse().ok()?;
    let flag = FLAGS.iter().find(|(bit, _)| code & bit != 0).map(|(_, name)| *name);
    flag.or_else(|| BASE_STATES.split(' ').nth(code & 0xff))
}

/// Whether `word` is the long name of a state, possibly truncated with `+`.
fn is_state_name(word: &str) -> bool {
    let stem = word.strip_suffix('+').filter(|stem| stem.len() > 3);
    STATES.iter().any(|(name, ..)| word == *name || stem.is_some_and(|stem| name.starts_with(stem)))
}

/// Reads `FAILED`, `CANCELLED by 123` and `OUT_OF_ME+` alike.
fn outcome(state: &str) -> Result<Outcome, Rejection> {
    let word = &state[..state.bytes().position(|byte| byte == b' ').unwrap_or(state.len())];
    let found = match word.strip_suffix('+') {
        None => STATES.iter().find(|(long, short, _)| {
            word.eq_ignore_ascii_case(long) || word.eq_ignore_ascii_case(short)
        }),
        Some(stem) => {
            let stem = stem.to_ascii_uppercase();
            let mut fitting = STATES.iter().filter(|(long, ..)| long.starts_with(&stem));
            let first = fitting.next();
            if first.is_some_and(|first| fitting.any(|other| other.2 != first.2)) {
                return Err(Rejection::cut("state"));
            }
            first
        }
    };
    Ok(found.ok_or_else(|| Rejection::unreadable("state", state))?.2?)
}

/// Whether `value` is a missing time or node list, as Slurm, pandas or SQL writes one.
fn is_blank(value: &str) -> bool {
    if !matches!(value.as_bytes(), [] | [b'0' | b'N' | b'n' | b'U' | b'u' | b'(' | b'[', ..]) {
        return false;
    }
    let words =
        ["", "0", "None", "Unknown", "None assigned", "(null)", "N/A", "NaN", "NaT", "NULL", "[]"];
    let cut = |stem: &str| stem.len() > 4 && "None assigned".starts_with(stem);
    words.iter().any(|word| value.eq_ignore_ascii_case(word))
        || value.strip_suffix('+').is_some_and(cut)
}

/// Reads `exit:signal`.
fn exit_and_signal(text: &str) -> (Option<i32>, Option<u8>) {
    if text == "0:0" {
        return (Some(0), None);
    }
    let (exit, signal) = text.split_once(':').unwrap_or((text, ""));
    (exit.parse().ok(), signal.parse().ok().filter(|&signal| signal != 0))
}

/// The id that `sacct` shows for a task of an array or a part of a heterogeneous job.
fn alias(array: Option<(i64, i64)>, het: Option<(i64, i64)>) -> String {
    match (array, het) {
        (Some((job @ 1.., task)), _) => format!("{job}_{task}"),
        (_, Some((job @ 1.., offset))) => format!("{job}+{offset}"),
        _ => String::new(),
    }
}
