//! Reads node events: the output of `sacctmgr show event`, or a table that a site writes.

mod builder;
mod columns;
mod headerless;
mod kind;
mod row;

use std::io::Read;

use nodesleuth_proto::node_event::NodeEvent;
use serde::Serialize;

use self::builder::TableBuilder;
use self::columns::TableSchema;
use self::row::RowError;
use crate::{Damage, Options, Stamps, lines};

/// Exports the node events of the last 30 days, with no value truncated.
pub const EXPORT_COMMAND: &str = "sacctmgr -P show event Start=now-30days > events.txt";

/// The limit on one input, after decompression.
pub const MAX_INPUT_BYTES: u64 = 256 << 20;
/// The limit on the events of one input. A host list counts once for each host.
pub const MAX_EVENTS: usize = 2_000_000;
/// A longer reason, user or cluster is truncated.
pub const MAX_TEXT_BYTES: usize = 255;
/// The most lines that a quoted value may span.
const MAX_ROW_LINES: usize = 50;

#[derive(Debug, thiserror::Error)]
pub enum EventError {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("it exceeds the limit of {} MiB; export a shorter period", MAX_INPUT_BYTES >> 20)]
    TooLarge,
    #[error("it exceeds the limit of {MAX_EVENTS} events; export a shorter period")]
    TooManyEvents,
    #[error(
        "it is not a table of node events. Give a table with the header \
         node,start,end,state,reason, or on Slurm, the output of:\n  {EXPORT_COMMAND}"
    )]
    Unrecognized,
    #[error("its header has no {0} column. The columns are node,start,end,state,reason")]
    MissingColumn(&'static str),
    #[error(
        "it is a job history, not a table of node events. On Slurm, export those with:\n  \
         {EXPORT_COMMAND}"
    )]
    JobHistory,
    #[error("too many rows are damaged ({count}). The first is on line {line}: {reason}")]
    TooManyDamagedRows { count: u64, line: u64, reason: String },
    #[error(transparent)]
    AmbiguousDate(crate::ReadError),
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct EventSummary {
    /// Rows without a node, which Slurm writes for changes to the whole cluster.
    pub cluster_rows: u64,
    pub damaged_rows: u64,
    /// The first few damaged rows.
    pub damage: Vec<Damage>,
}

#[derive(Debug, Default)]
pub struct EventTable {
    /// In the order of the input.
    pub events: Vec<NodeEvent>,
    pub summary: EventSummary,
}

/// Uses `zone` and `date_order` of `options`. An empty input has no events.
pub fn read_events(input: impl Read, options: &Options) -> Result<EventTable, EventError> {
    let mut text = String::new();
    let mut limited = lines::decoded(input)?.take(MAX_INPUT_BYTES);
    let result = limited.read_to_string(&mut text);
    if limited.limit() == 0 {
        return Err(EventError::TooLarge);
    }
    result?;
    if text.trim().is_empty() {
        return Ok(EventTable::default());
    }
    let mut stamps = Stamps::new(options.zone.clone(), options.date_order);
    match parse_table(&text, &mut stamps) {
        // A later date has settled the order of day and month.
        Err(EventError::AmbiguousDate(_)) if stamps.order.is_some() => {
            parse_table(&text, &mut stamps)
        }
        result => result,
    }
}

fn parse_table(text: &str, stamps: &mut Stamps) -> Result<EventTable, EventError> {
    let (mut schema, header_line) = match columns::find_header(text)? {
        Some(found) => found,
        None => headerless::infer_schema(text).ok_or(EventError::Unrecognized)?,
    };
    let mut builder = TableBuilder::default();
    let mut numbered_lines = (1..).zip(lines::split(text)).skip(header_line);
    while let Some((number, line)) = numbered_lines.next() {
        if !line.contains(char::is_alphanumeric) {
            continue;
        }
        let following = numbered_lines.clone().map(|(_, line)| line);
        let joined = join_quoted_lines(&schema, line, following.clone());
        let row_text = joined.as_ref().map_or(line, |(text, _)| text);
        match row::parse_row(&schema, row_text, stamps) {
            Ok(row) => builder.add_row(row)?,
            Err(RowError::AmbiguousDate(stamp)) => {
                builder.ambiguous_date.get_or_insert((number, stamp));
            }
            // Joined exports repeat their header.
            Err(RowError::Damaged(reason)) => {
                match columns::parse_header(line, following.clone().next().unwrap_or_default()) {
                    Some(Ok(next_schema)) => schema = next_schema,
                    _ => builder.add_damage(number, reason)?,
                }
            }
        }
        if let Some((_, extra_line_count)) = joined {
            numbered_lines.nth(extra_line_count - 1);
        }
    }
    builder.finish_table()
}

/// If `line` ends inside a quoted value, returns the whole row and its number of further lines.
fn join_quoted_lines<'a>(
    schema: &TableSchema,
    line: &str,
    following: impl Iterator<Item = &'a str>,
) -> Option<(String, usize)> {
    let has_unpaired_quote = |text: &str| text.matches('"').count() % 2 == 1;
    if !schema.layout.has_quotes()
        || !has_unpaired_quote(line)
        || !line.split(schema.layout.separator()).any(|field| field.starts_with('"'))
    {
        return None;
    }
    let mut joined = line.to_owned();
    for (extra_line_count, next) in (1..MAX_ROW_LINES).zip(following) {
        joined.extend([" ", next]);
        if has_unpaired_quote(next) {
            return Some((joined, extra_line_count));
        }
    }
    None
}
