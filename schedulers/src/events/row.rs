//! Parses one row of an event table.

use nodesleuth_proto::node_event::NodeEventKind;
use nodesleuth_proto::{Time, hostlist};

use super::MAX_TEXT_BYTES;
use super::columns::{Column, TableSchema};
use super::kind::{self, UnknownState};
use crate::slurm::layout::Fields;
use crate::slurm::node_list::to_host_list;
use crate::summary::LATEST;
use crate::{StampError, Stamps, quoted};

const MISSING_VALUES: &str = "unknown none null nan nat na n/a - 0 open ongoing";

pub struct Row {
    /// A valid host list.
    pub hosts: String,
    pub host_count: usize,
    pub cluster: String,
    pub start: Time,
    pub end: Option<Time>,
    /// `None` for a return to service.
    pub kind: Option<NodeEventKind>,
    pub reason: String,
    pub user: String,
}

pub enum RowError {
    Damaged(String),
    /// Holds the date's text.
    AmbiguousDate(String),
}

pub fn is_missing_value(value: &str) -> bool {
    value.is_empty() || MISSING_VALUES.split(' ').any(|word| word.eq_ignore_ascii_case(value))
}

/// Returns `None` for a row without a node.
pub fn parse_row(
    schema: &TableSchema,
    line: &str,
    stamps: &mut Stamps,
) -> Result<Option<Row>, RowError> {
    let fields = split_fields(schema, line)?;
    let get_value = |column| {
        let field = schema.get_index(column).and_then(|index| fields.get(index));
        field.map_or("", |field| schema.layout.value(&line[field.clone()]))
    };
    let start = parse_time("start", get_value(Column::Start), Time::MIN, stamps)?;
    let node_text = get_value(Column::Node);
    if is_missing_value(node_text) {
        return Ok(None);
    }
    let (hosts, host_count) = parse_hosts(node_text)?;
    let end_text = Some(get_value(Column::End)).filter(|text| !is_missing_value(text));
    let end = end_text.map(|text| parse_time("end", text, start, stamps)).transpose()?;
    if end.is_some_and(|end| end < start) {
        return Err(RowError::Damaged("it ends before it starts".into()));
    }
    let reason = match get_value(Column::Reason) {
        text if schema.layout.has_quotes() => quoted::unescape(text),
        text => text.into(),
    };
    let state = get_value(Column::State);
    let kind = kind::classify_event(state, &reason).map_err(|UnknownState| {
        let expected = "down, drain, crash, maintenance or up";
        RowError::Damaged(format!("unknown state {}; use {expected}", quote_value(state)))
    })?;
    // A truncated name would match no cluster.
    let cluster = Some(get_value(Column::Cluster)).filter(|name| !name.ends_with('+'));
    let user = get_value(Column::User).split('(').next();
    let [cluster, reason, user] = [cluster, Some(&reason), user].map(|text| {
        let text = text.unwrap_or_default();
        text[..text.floor_char_boundary(MAX_TEXT_BYTES)].to_owned()
    });
    Ok(Some(Row { hosts, host_count, cluster, start, end, kind, reason, user }))
}

/// Rejoins a host list or a reason that contains the separator. Trailing fields may be absent.
fn split_fields(schema: &TableSchema, line: &str) -> Result<Fields, RowError> {
    let mut fields = Fields::new();
    schema.layout.split(line, &mut fields);
    if fields.is_empty() {
        return Err(RowError::Damaged("it is not aligned with the header".into()));
    }
    let join_fields = |fields: &mut Fields, first: usize, extra_count: usize| {
        fields[first].end = fields[first + extra_count].end;
        fields.drain(first + 1..=first + extra_count);
    };
    if let Some(node) = schema.get_index(Column::Node).filter(|&index| index < fields.len()) {
        let mut depth = 0;
        let extra_count = fields[node..].iter().position(|field| {
            let count_matches = |bracket| line[field.clone()].matches(bracket).count() as isize;
            depth += count_matches('[') - count_matches(']');
            depth <= 0
        });
        join_fields(&mut fields, node, extra_count.unwrap_or(0));
    }
    // Empty fields at the end are padding, apart from those that every row has.
    let empty_count = fields.iter().rev().take_while(|field| field.start == field.end).count();
    let padding_count = empty_count.saturating_sub(schema.trailing_empty_count);
    fields.truncate((fields.len() - padding_count).max(schema.field_count));
    let extra_count = fields.len().saturating_sub(schema.field_count);
    match schema.get_index(Column::Reason) {
        _ if extra_count == 0 => {}
        Some(reason) => join_fields(&mut fields, reason, extra_count),
        None => {
            let message = format!("it has {} fields, not {}", fields.len(), schema.field_count);
            return Err(RowError::Damaged(message));
        }
    }
    Ok(fields)
}

fn parse_hosts(text: &str) -> Result<(String, usize), RowError> {
    let unreadable = || RowError::Damaged(format!("cannot read the node {}", quote_value(text)));
    let hosts = to_host_list(text).map_err(|_| unreadable())?;
    match hostlist::count(&hosts) {
        Ok(host_count) => Ok((hosts.into_owned(), host_count)),
        Err(hostlist::HostlistError::Malformed) => Err(unreadable()),
        Err(hostlist::HostlistError::Cut) => Err(RowError::Damaged(format!(
            "the node {} is truncated; export with sacctmgr -P",
            quote_value(text)
        ))),
        Err(error) => Err(RowError::Damaged(error.to_string())),
    }
}

fn parse_time(
    column_name: &str,
    text: &str,
    earliest: Time,
    stamps: &mut Stamps,
) -> Result<Time, RowError> {
    let problem = match stamps.parse_after(text, earliest) {
        Ok(time) if (1..=LATEST).contains(&time) => return Ok(time),
        Ok(_) => "is out of range",
        Err(StampError::Ambiguous) => return Err(RowError::AmbiguousDate(text.to_owned())),
        Err(_) if text.is_empty() => "is empty",
        Err(StampError::NoYear) => "has no year",
        Err(StampError::Unreadable) => "is not a date and time",
    };
    Err(RowError::Damaged(format!("the {column_name} {} {problem}", quote_value(text))))
}

/// Quotes the start of `value`, with control characters escaped.
fn quote_value(value: &str) -> String {
    format!("{:?}", value.chars().take(40).collect::<String>())
}
