//! Finds the header of an event table, and the index of each column.

use super::EventError;
use crate::lines;
use crate::slurm::columns::normal;
use crate::slurm::layout::Layout;

/// The number of leading lines that are searched for a header.
const MAX_PREAMBLE_LINES: usize = 1000;
const MAX_HEADER_BYTES: usize = 16 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Column {
    Node,
    Start,
    End,
    State,
    Reason,
    Cluster,
    User,
}

const COLUMN_COUNT: usize = Column::User as usize + 1;

/// The normalized names of each column, in order of preference.
const COLUMN_NAMES: [(Column, &str); COLUMN_COUNT] = [
    (Column::Node, "nodename node nodelist hostname host hostlist hosts nodes nodeid machine"),
    (Column::Start, "timestart start starttime startedat begin from since timestamp time date"),
    (Column::End, "timeend end endtime endedat finish to until"),
    (Column::State, "state nodestate status kind action event eventtype type"),
    (Column::Reason, "reason comment note notes description message cause"),
    (Column::Cluster, "cluster clustername"),
    (Column::User, "user username admin operator"),
];

#[derive(Debug, Clone)]
pub struct TableSchema {
    pub layout: Layout,
    /// The number of fields in a row.
    pub field_count: usize,
    /// The number of those that are empty at the end of every row, as one is with `sacctmgr -p`.
    pub trailing_empty_count: usize,
    indexes: [Option<usize>; COLUMN_COUNT],
}

impl TableSchema {
    pub fn new(layout: Layout, field_count: usize) -> Self {
        Self { layout, field_count, trailing_empty_count: 0, indexes: Default::default() }
    }

    pub fn get_index(&self, column: Column) -> Option<usize> {
        self.indexes[column as usize]
    }

    pub fn set_index(&mut self, column: Column, index: Option<usize>) {
        self.indexes[column as usize] = index;
    }

    pub fn is_assigned(&self, index: usize) -> bool {
        self.indexes.contains(&Some(index))
    }
}

/// Returns the schema of the first usable header, and the number of lines up to and including it.
pub fn find_header(text: &str) -> Result<Option<(TableSchema, usize)>, EventError> {
    let next_lines = lines::split(text).skip(1).chain([""]);
    let mut first_error = None;
    for (number, (line, next)) in (1..=MAX_PREAMBLE_LINES).zip(lines::split(text).zip(next_lines)) {
        match parse_header(line, next) {
            Some(Ok(schema)) => return Ok(Some((schema, number))),
            Some(Err(error)) => drop(first_error.get_or_insert(error)),
            None => {}
        }
    }
    first_error.map_or(Ok(None), Err)
}

/// Returns `None` unless `line` is a header. `next_line` may be the rule of a fixed-width table.
pub fn parse_header(line: &str, next_line: &str) -> Option<Result<TableSchema, EventError>> {
    // A pasted command names columns too.
    if line.len() > MAX_HEADER_BYTES || line.contains("sacctmgr") {
        return None;
    }
    let layout = Layout::of_rule(next_line).or_else(|| Layout::of_header(line))?;
    let names: Vec<String> = layout.values(line).into_iter().map(normal).collect();
    let mut schema = TableSchema::new(layout, names.len());
    schema.trailing_empty_count = names.iter().rev().take_while(|name| name.is_empty()).count();
    for (column, candidates) in COLUMN_NAMES {
        let find_name = |candidate| names.iter().position(|name| name == candidate);
        schema.set_index(column, candidates.split(' ').find_map(find_name));
    }
    let has_values = names.iter().any(|name| name.starts_with(|c: char| c.is_ascii_digit()));
    if has_values || schema.indexes.iter().flatten().count() < 2 {
        return None;
    }
    // The column `Event` of sacctmgr holds `Node` or `Cluster`, and no state.
    let is_sacctmgr = names.iter().any(|name| name == "timestart");
    schema.indexes[Column::State as usize].take_if(|index| is_sacctmgr && names[*index] == "event");
    let is_missing = |column| schema.get_index(column).is_none();
    let has_job_ids = names.iter().any(|name| name.starts_with("jobid"));
    Some(if has_job_ids && is_missing(Column::Reason) {
        Err(EventError::JobHistory)
    } else if is_missing(Column::Node) {
        Err(EventError::MissingColumn("node"))
    } else if is_missing(Column::Start) {
        Err(EventError::MissingColumn("start"))
    } else {
        Ok(schema)
    })
}
