//! A table's layout and columns, and how a row's fields are fitted to them.

use nodesleuth_proto::hostlist;

use super::columns::{self, Column, Columns};
use super::layout::{Fields, Layout};
use super::{fixed_width, row};
use crate::stamp::Stamps;
use crate::summary::{Parsed, Skip, checked};
use crate::{ReadError, lines, quoted};

/// How many ways of sharing out a row's extra separators are tried.
const MAX_READINGS: usize = 4096;
/// The number of leading lines that are searched for a header and for the encoding of ids.
const MAX_SAMPLED_LINES: usize = 1000;
/// A longer line is no header.
const MAX_HEADER: usize = 16 << 10;

#[derive(Debug, Clone)]
pub struct Shape {
    pub layout: Layout,
    pub columns: Columns,
    /// The id columns that were saved as floating-point numbers, as in `100001.0`.
    pub float_id_columns: Vec<Column>,
}

impl Shape {
    pub fn new<'a>(
        layout: Layout,
        names: impl Iterator<Item = &'a str>,
    ) -> Result<Self, ReadError> {
        let columns = Columns::new(names, layout.separator() == ",")?;
        Ok(Self { layout, columns, float_id_columns: Vec::new() })
    }

    /// Sets `float_id_columns` from the rows in `head`. `100001.0` is also the id of a step, but
    /// sacct prints steps along with their job, whose id has no suffix.
    pub fn detect_float_ids(&mut self, head: &str) {
        let has_only_floats = |column: &Column| {
            let Some(index) = self.columns.get_index(*column) else { return false };
            let rows =
                lines::split(head).take(MAX_SAMPLED_LINES).map(|line| self.layout.values(line));
            let whole_rows = rows.filter(|row| row.len() >= self.columns.count);
            let values = whole_rows.map(|row| row[index]);
            let mut ids =
                values.filter(|id| id.starts_with(|c: char| c.is_ascii_digit())).peekable();
            ids.peek().is_some() && ids.all(|id| id.ends_with(".0"))
        };
        self.float_id_columns =
            [Column::JobId, Column::JobIdRaw].into_iter().filter(has_only_floats).collect();
    }

    /// Takes the separator with which most lines of `head` fit the columns.
    pub fn without_header(head: &str, names: &[String]) -> Result<Self, ReadError> {
        let named = names.len();
        let sample = || lines::split(head).filter(|line| !line.trim().is_empty()).take(200);
        let first = sample().next().unwrap_or("");
        let layouts = ["\t", ",", ";", "|"].map(|separator| Layout::separated(separator, first));
        // The number of fields in each line that fits, some of which may be empty ones at the end.
        let widths = |layout: &Layout| -> Vec<usize> {
            let blank = |more: &[&str]| more.concat().is_empty();
            let rows = sample().map(|line| layout.values(line));
            rows.filter(|row| row.get(named..).is_some_and(blank)).map(|row| row.len()).collect()
        };
        let layout = layouts.iter().max_by_key(|layout| widths(layout).len());
        let separated_row_count = layout.map_or(0, |layout| widths(layout).len());
        if sample().filter(|line| fixed_width::is_job_row(line)).count() > separated_row_count
            && let Some(shape) = fixed_width::infer_shape(head, names)?
        {
            return Ok(shape);
        }
        let Some((layout, width)) = layout.and_then(|l| Some((l, widths(l).into_iter().min()?)))
        else {
            let found = if fixed_width::is_job_row(first) {
                first.split_ascii_whitespace().count()
            } else {
                layouts.iter().map(|layout| layout.values(first).len()).max().unwrap_or(0)
            };
            return Err(ReadError::ColumnCount { named, found });
        };
        let names = names.iter().map(String::as_str).chain(std::iter::repeat(""));
        Self::new(layout.clone(), names.take(width))
    }
}

/// The layout, if `line` is a header or the rule under the header `above`.
pub fn header<'a>(above: &'a str, line: &'a str) -> Option<(Layout, Vec<&'a str>)> {
    let (layout, names) = match Layout::of_rule(line) {
        Some(layout) => (layout, above),
        None if line.len() > MAX_HEADER => return None,
        None => (Layout::of_header(line)?, line),
    };
    let names = layout.values(names);
    // A pasted command names columns too.
    let command = names.iter().any(|name| name.contains("sacct") || name.contains('='));
    (!command && columns::is_header(names.iter().copied())).then_some((layout, names))
}

/// The number of the first of `lines` that completes a usable header, or else any header.
pub fn find_header<'a>(lines: impl Iterator<Item = &'a str> + Clone) -> Option<u64> {
    let pairs =
        std::iter::once("").chain(lines.clone()).zip(lines).zip(1..).take(MAX_SAMPLED_LINES);
    let mut found = pairs.filter_map(|((above, line), number)| {
        let (layout, names) = header(above, line)?;
        Some((number, Shape::new(layout, names.into_iter()).is_ok()))
    });
    let first = found.next()?;
    Some(std::iter::once(first).chain(found).find(|found| found.1).unwrap_or(first).0)
}

pub fn parse<'a>(
    Shape { layout, columns, float_id_columns }: &Shape,
    line: &'a str,
    fields: &Fields,
    stamps: &mut Stamps,
    ambiguous: &mut Option<String>,
) -> Parsed<'a> {
    let get_field = |column| Some(layout.value(&line[fields[columns.get_index(column)?].clone()]));
    let value = |column| {
        let field = get_field(column)?;
        let Some(integer) = field.strip_suffix(".0") else { return Some(field) };
        let is_number = match column {
            // A step has no user.
            Column::JobId | Column::JobIdRaw => {
                float_id_columns.contains(&column) && get_field(Column::User) != Some("")
            }
            Column::JobName | Column::NodeList | Column::FailedNode | Column::Cluster => false,
            _ => integer.bytes().all(|byte| byte.is_ascii_digit()),
        };
        Some(if is_number { integer } else { field })
    };
    let mut job = row::parse(value, columns.encoding, stamps, ambiguous)?;
    if layout.has_quotes() {
        job.name = quoted::unescape(value(Column::JobName).unwrap_or(""));
    }
    Ok(job)
}

/// Gives a row's extra separators to one or two columns that may hold them, in every way, and
/// accepts the result only if all ways that make sense agree on what happened where.
pub fn only_reading<'a>(
    Shape { layout, columns, .. }: &Shape,
    line: &'a str,
    fields: &Fields,
    mut read: impl FnMut(&Fields) -> Parsed<'a>,
) -> Option<Parsed<'a>> {
    let extra = fields.len() - columns.width;
    let stretchy = &columns.stretchy;
    let pairs = stretchy.iter().enumerate().flat_map(|(index, &first)| {
        let shared = stretchy[index + 1..].iter().map(move |&second| (first, second, 1..extra));
        std::iter::once((first, first, 0..1)).chain(shared)
    });
    let ways = pairs.flat_map(|(first, second, shares)| shares.map(move |n| (first, n, second)));
    // The extra fields may also be empty ones at the end.
    let padded = fields[columns.count..].iter().all(|field| field.is_empty());
    let ways = padded.then_some((columns.count, 0, columns.count)).into_iter().chain(ways);
    let mut agreed: Option<Parsed<'a>> = None;
    for (tried, (first, share, second)) in ways.enumerate() {
        if tried == MAX_READINGS {
            return None;
        }
        let shift = |index| if index > second { extra } else { share * usize::from(index > first) };
        let merged: Fields = (0..columns.count)
            .map(|index| fields[index + shift(index)].start..fields[index + shift(index + 1)].end)
            .collect();
        let count = columns.get_index(Column::NodeCount);
        let count = count.and_then(|index| layout.value(&line[merged[index].clone()]).parse().ok());
        let reading = read(&merged).and_then(checked);
        match (&agreed, &reading) {
            (_, Err(rejection)) if rejection.skip == Skip::Damaged => {}
            (_, Ok(job)) if count.is_some() && hostlist::count(&job.nodes).ok() != count => {}
            (None, _) => agreed = Some(reading),
            (Some(Ok(a)), Ok(b))
                if (&a.id, &a.user, &a.nodes, a.outcome, a.start)
                    == (&b.id, &b.user, &b.nodes, b.outcome, b.start) => {}
            (Some(Err(_)), Err(_)) => {}
            _ => return None,
        }
    }
    agreed
}
