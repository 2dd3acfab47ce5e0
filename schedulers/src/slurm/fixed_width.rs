//! Infers the column boundaries of fixed-width `sacct -n` output, which has no header or rule.
//!
//! A span is a maximal byte range in which some sampled row has text. Spans do not map one to one
//! to columns: a column may be blank in every row, and a value may contain spaces.

use std::ops::Range;

use jiff::tz::TimeZone;
use nodesleuth_proto::job::JobRecord;

use super::columns::Columns;
use super::layout::{Boundary, Fields, Layout};
use super::shape::{self, Shape};
use crate::stamp::{DateOrder, Stamps};
use crate::summary::{Skip, checked};
use crate::{ReadError, lines};

/// The most span-to-column assignments that are evaluated.
const MAX_CANDIDATES: usize = 2000;
/// The most partial assignments that are generated.
const MAX_SEARCH_STEPS: usize = 200_000;
/// The number of rows on which each candidate is scored.
const SCORED_ROW_COUNT: usize = 40;

/// Whether `line` has a job id and a job state among its space-separated words.
pub fn is_job_row(line: &str) -> bool {
    let mut words = line.split_ascii_whitespace();
    let is_id = |word: &str| {
        word.starts_with(|c: char| c.is_ascii_digit()) && !word.contains(['|', ';', '/', ':'])
    };
    // A pasted command may name an id and a state too.
    words.clone().any(is_id) && words.any(super::is_state_name) && !line.contains("sacct -")
}

/// Returns `None` if no assignment of the spans in `head` to `names` yields readable rows.
pub fn infer_shape(head: &str, names: &[String]) -> Result<Option<Shape>, ReadError> {
    let mut rows: Vec<&str> = lines::split(head).filter(|line| is_job_row(line)).collect();
    // sacct pads by bytes, so transcoding may have shifted the rows that are not ASCII.
    if rows.iter().any(|row| row.is_ascii()) {
        rows.retain(|row| row.is_ascii());
    }
    let spans = find_spans(&rows);
    let columns = Columns::new(names.iter().map(String::as_str), false)?;
    let scored_rows: Vec<&str> =
        rows.iter().copied().step_by(rows.len().div_ceil(SCORED_ROW_COUNT).max(1)).collect();

    let mut candidates = Vec::new();
    for span_counts in list_assignments(&columns, spans.len()) {
        let layout = Layout::Inferred(compute_boundaries(&spans, &span_counts));
        let shape = Shape { layout, columns: columns.clone(), float_id_columns: Vec::new() };
        let records = parse_rows(&shape, &scored_rows);
        candidates.push(((records.len(), -count_irregularities(&span_counts)), records, shape));
    }
    let Some(best_score) = candidates.iter().map(|(score, ..)| *score).max() else {
        return Ok(None);
    };
    candidates.retain(|(score, ..)| *score == best_score && 2 * score.0 > scored_rows.len());
    if candidates.windows(2).any(|pair| pair[0].1 != pair[1].1) {
        return Err(ReadError::AmbiguousColumns);
    }
    Ok(candidates.pop().map(|(_, _, shape)| shape))
}

pub fn find_spans(rows: &[&str]) -> Vec<Range<usize>> {
    let mut is_occupied = vec![false; rows.iter().map(|row| row.len()).max().unwrap_or(0)];
    for row in rows {
        for (offset, byte) in row.bytes().enumerate() {
            is_occupied[offset] |= byte != b' ' || is_space_within_value(row, offset);
        }
    }
    let mut end = 0;
    let runs = is_occupied.chunk_by(|left, right| left == right).filter_map(|run| {
        end += run.len();
        run[0].then(|| end - run.len()..end)
    });
    runs.collect()
}

/// Matches the spaces in `None assigned`, `CANCELLED by 1000` and `2026-05-04 10:00:00`.
fn is_space_within_value(row: &str, offset: usize) -> bool {
    let (before, after) = (&row.as_bytes()[..offset], &row.as_bytes()[offset + 1..]);
    before.ends_with(b"None") && after.starts_with(b"assi")
        || before.ends_with(b"CANCELLED") && after.starts_with(b"by")
        || before.ends_with(b"CANCELLED by")
        || matches!((before, after), ([.., b'-', _, _, b'-', _, _], [_, _, b':', ..]))
}

/// Lists the ways to give each column a number of consecutive spans, the most regular first.
fn list_assignments(columns: &Columns, span_count: usize) -> Vec<Vec<usize>> {
    let mut complete = Vec::new();
    let mut pending = vec![Vec::new()];
    for _ in 0..MAX_SEARCH_STEPS {
        let Some(prefix) = pending.pop() else { break };
        let (index, remaining) = (prefix.len(), span_count - prefix.iter().sum::<usize>());
        if index == columns.count {
            complete.extend((remaining == 0).then_some(prefix));
            continue;
        }
        let is_required = columns.get_column_at(index).is_some_and(|column| !column.may_be_blank());
        let max_count =
            if columns.stretchy.contains(&index) { remaining } else { remaining.min(1) };
        let counts = usize::from(is_required)..=max_count;
        pending.extend(counts.map(|count| [&prefix[..], &[count]].concat()));
    }
    complete.sort_by_key(|span_counts| count_irregularities(span_counts));
    complete.truncate(MAX_CANDIDATES);
    complete
}

/// Counts blank columns and the extra spans of text columns.
fn count_irregularities(span_counts: &[usize]) -> isize {
    span_counts.iter().map(|&count| count.abs_diff(1) as isize).sum()
}

/// Returns the boundary after each column but the last.
fn compute_boundaries(spans: &[Range<usize>], span_counts: &[usize]) -> Vec<Boundary> {
    let mut next_span = 0;
    let boundaries = span_counts[..span_counts.len() - 1].iter().map(|&count| {
        next_span += count;
        match (count, spans.get(next_span)) {
            (0, Some(span)) => Boundary::Before(span.start),
            (0, None) => Boundary::After(usize::MAX),
            _ => Boundary::After(spans[next_span - 1].end),
        }
    });
    boundaries.collect()
}

/// Returns the id, user and nodes of each readable row, and `None` for a row that is no attempt.
fn parse_rows(shape: &Shape, rows: &[&str]) -> Vec<Option<[String; 3]>> {
    let mut stamps = Stamps::new(TimeZone::UTC, Some(DateOrder::DayFirst));
    let mut fields = Fields::new();
    let records = rows.iter().filter_map(|row| {
        shape.layout.split(row, &mut fields);
        match shape::parse(shape, row, &fields, &mut stamps, &mut None).and_then(checked) {
            Ok(JobRecord { failed_node: Some(host), nodes, .. })
                if !crate::hosts::list_contains(&nodes, &host) =>
            {
                None
            }
            Ok(job) => Some(Some([job.id, job.user, job.nodes].map(Into::into))),
            Err(rejection) => (rejection.skip != Skip::Damaged).then_some(None),
        }
    });
    records.collect()
}
