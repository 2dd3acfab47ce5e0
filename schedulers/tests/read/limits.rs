//! Inputs that are mostly damaged or empty are refused before they are read to the end.

use nodesleuth_schedulers::{Log, ReadError, Reader, Skip};

use crate::*;

/// Reads `head` and then `line_count` copies of `line`, and asserts that input remains unread.
fn read_until_refused(head: &str, line: &str, line_count: usize) -> ReadError {
    let text = head.to_owned() + &line.repeat(line_count);
    let mut unread = text.as_bytes();
    let error = Reader::new(options()).read(&mut unread, &mut |_| {}).unwrap_err();
    assert!(!unread.is_empty(), "{error}");
    error
}

#[test]
fn mostly_damaged_input_is_refused() {
    let json_head = format!("{{\"jobs\": [{},\n", slurm_other::OLD_JOB);
    for (head, line) in
        [(sacct_saved::CLEAN, "x y\n"), (&pbs::end(0, ""), "x y\n"), (&json_head, "12,\n")]
    {
        let error = read_until_refused(head, line, 1_000_000);
        assert!(matches!(error, ReadError::TooManyDamagedRecords { .. }), "{error}");
    }
}

#[test]
fn mostly_empty_input_is_refused() {
    for head in [sacct_saved::CLEAN.to_owned(), slurm_other::document(&[slurm_other::OLD_JOB])] {
        let error = read_until_refused(&head, "\n", 3_000_000);
        assert!(matches!(error, ReadError::TooFewRecords { .. }), "{error}");
    }
}

#[test]
fn a_followed_log_is_read_past_any_damage() {
    let text = "x\n".repeat(150_000) + &pbs::end(0, "");
    let summary = Reader::new(options()).read_more(Log::Pbs, text.as_bytes(), &mut |_| {}).unwrap();
    assert_eq!((summary.attempts, summary.count(Skip::Damaged)), (1, 150_000));
}
