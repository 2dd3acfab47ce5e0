//! LSF's formats, and what they have in common.

pub mod acct;
pub mod bjobs;

use std::borrow::Cow;

use nodesleuth_proto::job::Outcome;

/// Why LSF ended a job: its `exitInfo`, its name and what that means. Others are plain failures.
const REASONS: [(i64, &str, Outcome); 24] = [
    (1, "TERM_PREEMPT", Outcome::Cancelled),
    (2, "TERM_WINDOW", Outcome::Cancelled),
    (3, "TERM_LOAD", Outcome::Cancelled),
    (5, "TERM_RUNLIMIT", Outcome::TimedOut),
    (6, "TERM_DEADLINE", Outcome::OverLimit),
    (7, "TERM_PROCESSLIMIT", Outcome::OverLimit),
    (8, "TERM_FORCE_OWNER", Outcome::Cancelled),
    (9, "TERM_FORCE_ADMIN", Outcome::Cancelled),
    (10, "TERM_REQUEUE_OWNER", Outcome::Requeued),
    (11, "TERM_REQUEUE_ADMIN", Outcome::Requeued),
    (12, "TERM_CPULIMIT", Outcome::OverLimit),
    (13, "TERM_CHKPNT", Outcome::Requeued),
    (14, "TERM_OWNER", Outcome::Cancelled),
    (15, "TERM_ADMIN", Outcome::Cancelled),
    (16, "TERM_MEMLIMIT", Outcome::OverLimit),
    (19, "TERM_ZOMBIE", Outcome::NodeFailed),
    (20, "TERM_SWAP", Outcome::OverLimit),
    (21, "TERM_THREADLIMIT", Outcome::OverLimit),
    (23, "TERM_BUCKET_KILL", Outcome::Cancelled),
    (25, "TERM_CWD_NOTEXIST", Outcome::LaunchFailed),
    (26, "TERM_REMOVE_HUNG_JOB", Outcome::NodeFailed),
    (27, "TERM_ORPHAN_SYSTEM", Outcome::Cancelled),
    (28, "TERM_PRE_EXEC_FAIL", Outcome::LaunchFailed),
    (30, "TERM_MC_RECALL", Outcome::Requeued),
];

fn failure(matches: impl Fn(i64, &str) -> bool) -> Outcome {
    let reason = REASONS.iter().find(|(code, name, _)| matches(*code, name));
    reason.map_or(Outcome::Failed, |reason| reason.2)
}

/// Drops the slot count from `8*host`, and the lender from a borrowed `host@cluster`.
fn host(slots: &str) -> &str {
    let host = slots.bytes().position(|byte| byte == b'*').map_or(slots, |star| &slots[star + 1..]);
    &host[..memchr::memchr(b'@', host.as_bytes()).unwrap_or(host.len())]
}

/// An array's elements share a job id, and differ in their index.
fn id<'a>(job: &'a str, index: &str) -> Cow<'a, str> {
    match index {
        "" | "0" | "-1" => job.into(),
        _ => [job, "[", index, "]"].concat().into(),
    }
}
