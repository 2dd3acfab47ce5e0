//! Infers the columns of a table without a header, as from `sacctmgr -n`, from their values.

use std::collections::BTreeSet;

use jiff::tz::TimeZone;
use nodesleuth_proto::{Time, hostlist};

use super::columns::{Column, TableSchema};
use super::kind::is_state;
use super::row::is_missing_value;
use crate::slurm::fixed_width::find_spans;
use crate::slurm::layout::{Boundary, Layout};
use crate::{DateOrder, Stamps, lines};

const MAX_SAMPLED_LINES: usize = 5000;
const MAX_ROW_BYTES: usize = 4096;
const MAX_FIELDS: usize = 64;

/// Returns the schema and the number of lines before the first row, or `None` if the values do not
/// determine the columns.
pub fn infer_schema(text: &str) -> Option<(TableSchema, usize)> {
    let sample: Vec<&str> = lines::split(text).take(MAX_SAMPLED_LINES).collect();
    let is_command = |line: &str| line.contains("sacctmgr");
    let candidates = sample.iter().filter(|line| line.len() <= MAX_ROW_BYTES && !is_command(line));
    ["|", "\t", ";", ",", " "].into_iter().find_map(|separator| {
        let splitter = Layout::separated(separator, "");
        let is_row = |line: &&str| {
            let values = splitter.values(line);
            values.len() > 1 && values.into_iter().any(|value| parse_time(value).is_some())
        };
        let rows: Vec<&str> = candidates.clone().copied().filter(is_row).collect();
        let first_index = sample.iter().position(|line| Some(line) == rows.first())?;
        let schema = match separator {
            " " => infer_fixed_width_schema(&rows),
            _ => assign_columns(Layout::separated(separator, rows[0]), &rows)
                .and_then(|(schema, reason)| (reason.len() <= 1).then_some(schema)),
        };
        Some((schema?, first_index))
    })
}

/// The words of right-aligned reasons can form several spans, which become one field.
fn infer_fixed_width_schema(rows: &[&str]) -> Option<TableSchema> {
    let mut ends: Vec<usize> = find_spans(rows).iter().map(|span| span.end).collect();
    let build_layout = |ends: &[usize]| {
        let inner_ends = ends.iter().take(ends.len().saturating_sub(1));
        Layout::Inferred(inner_ends.map(|&end| Boundary::After(end)).collect())
    };
    let (_, reason_indexes) = assign_columns(build_layout(&ends), rows)?;
    if let [first, .., last] = reason_indexes[..] {
        (last - first + 1 == reason_indexes.len()).then_some(())?;
        ends.drain(first..last);
    }
    Some(assign_columns(build_layout(&ends), rows)?.0)
}

/// Also returns the indexes of all columns that are left for the reason.
fn assign_columns(layout: Layout, rows: &[&str]) -> Option<(TableSchema, Vec<usize>)> {
    let mut rows: Vec<Vec<&str>> = rows.iter().map(|row| layout.values(row)).collect();
    // A reason that contains the separator makes its row longer than the median.
    rows.sort_by_key(Vec::len);
    let field_count = Some(rows[(rows.len() - 1) / 2].len()).filter(|&it| it <= MAX_FIELDS)?;
    rows.retain(|row| row.len() == field_count);
    let list_values = |index: usize| {
        rows.iter().map(move |row| row[index]).filter(|value| !is_missing_value(value))
    };
    let count_distinct = |index| list_values(index).collect::<BTreeSet<_>>().len();
    // The unassigned columns in which over four fifths of the values satisfy `predicate`.
    let find_columns = |schema: &TableSchema, predicate: fn(&str) -> bool| -> Vec<usize> {
        let is_match = |&index: &usize| {
            let match_count = list_values(index).filter(|value| predicate(value)).count();
            5 * match_count > 4 * list_values(index).count()
        };
        (0..field_count).filter(|&index| !schema.is_assigned(index)).filter(is_match).collect()
    };
    let mut schema = TableSchema::new(layout, field_count);
    let is_empty_column = |&index: &usize| rows.iter().all(|row| row[index].is_empty());
    schema.trailing_empty_count = (0..field_count).rev().take_while(is_empty_column).count();

    let times = find_columns(&schema, |value| parse_time(value).is_some());
    let (start, end) = match times[..] {
        [start] => (start, None),
        [first, second] => {
            // A missing end is later than any start.
            let get_time = |value| parse_time(value).unwrap_or(Time::MAX);
            let reversed = rows.iter().filter(|row| get_time(row[first]) > get_time(row[second]));
            let is_reversed = 2 * reversed.count() > rows.len();
            if is_reversed { (second, Some(first)) } else { (first, Some(second)) }
        }
        _ => return None,
    };
    schema.set_index(Column::Start, Some(start));
    schema.set_index(Column::End, end);
    schema.set_index(Column::State, find_columns(&schema, is_state).first().copied());
    schema.set_index(Column::User, find_columns(&schema, is_slurm_user).last().copied());
    let nodes = find_columns(&schema, is_host_list).into_iter();
    let node = nodes.max_by_key(|&index| (count_distinct(index), index + 1 == start))?;
    schema.set_index(Column::Node, Some(node));

    let mut remaining = find_columns(&schema, |_| true);
    let clusters = find_columns(&schema, |value| !value.contains(' '));
    let is_isolated = |index: &usize| {
        remaining.len() > 1 && remaining.iter().all(|other| other.abs_diff(*index) != 1)
    };
    let cluster = clusters.iter().copied().find(|&index| index + 1 == node).or_else(|| {
        clusters.iter().copied().filter(is_isolated).min_by_key(|&index| count_distinct(index))
    });
    schema.set_index(Column::Cluster, cluster);
    remaining.retain(|&index| Some(index) != cluster);
    schema.set_index(Column::Reason, remaining.first().copied());
    Some((schema, remaining))
}

/// Refuses small numbers, which are far more often counts or ids than a spreadsheet's dates.
fn parse_time(value: &str) -> Option<Time> {
    let is_candidate =
        value.len() >= "1/1/26".len() && value.contains(|c: char| c.is_ascii_digit());
    let mut stamps = is_candidate.then(|| Stamps::new(TimeZone::UTC, Some(DateOrder::DayFirst)))?;
    stamps.parse(value).ok().or_else(|| {
        stamps.order = Some(DateOrder::MonthFirst);
        stamps.parse(value).ok()
    })
}

/// Matches `root(0)`, also when a narrow column has truncated it.
fn is_slurm_user(value: &str) -> bool {
    let is_uid =
        |text: &str| text.bytes().all(|byte| byte.is_ascii_digit() || b")+".contains(&byte));
    let (name, uid) = value.split_once('(').unwrap_or((value, ""));
    let is_truncated = value.len() == "slurm(640+".len() && value.ends_with('+');
    !name.contains(' ') && is_uid(uid) && (!uid.is_empty() || is_truncated)
}

fn is_host_list(value: &str) -> bool {
    value.starts_with(|c: char| c.is_ascii_alphabetic())
        && !value.contains([' ', '='])
        && hostlist::count(value.trim_end_matches('+')).is_ok()
}
