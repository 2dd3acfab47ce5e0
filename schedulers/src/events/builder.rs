//! Collects the rows of one input within its limits, and expands them to one event for each node.

use std::collections::BTreeSet;

use nodesleuth_proto::node_event::NodeEvent;
use nodesleuth_proto::{Time, hostlist};

use super::row::Row;
use super::{EventError, EventSummary, EventTable, MAX_EVENTS};
use crate::{Damage, ReadError};

/// An input is refused as soon as it has more damaged rows.
const MAX_DAMAGED_ROWS: u64 = 100_000;
const MAX_LISTED_DAMAGE: usize = 10;

#[derive(Default)]
pub struct TableBuilder {
    rows: Vec<Row>,
    summary: EventSummary,
    /// The sum of the rows' host counts.
    host_count: usize,
    /// The line number and text of the first date whose day and month could be swapped.
    pub ambiguous_date: Option<(u64, String)>,
}

impl TableBuilder {
    /// `None` is a row without a node.
    pub fn add_row(&mut self, row: Option<Row>) -> Result<(), EventError> {
        self.summary.cluster_rows += u64::from(row.is_none());
        self.host_count += row.as_ref().map_or(0, |row| row.host_count);
        self.rows.extend(row);
        if self.host_count > MAX_EVENTS { Err(EventError::TooManyEvents) } else { Ok(()) }
    }

    pub fn add_damage(&mut self, line: u64, reason: String) -> Result<(), EventError> {
        self.summary.damaged_rows += 1;
        if self.summary.damage.len() < MAX_LISTED_DAMAGE {
            self.summary.damage.push(Damage { line, reason });
        }
        self.check_damage(MAX_DAMAGED_ROWS)
    }

    fn check_damage(&self, max_count: u64) -> Result<(), EventError> {
        let count = self.summary.damaged_rows;
        match self.summary.damage.first().filter(|_| count > max_count).cloned() {
            Some(Damage { line, reason }) => {
                Err(EventError::TooManyDamagedRows { count, line, reason })
            }
            None => Ok(()),
        }
    }

    /// An event that has no end ends at its node's next return to service.
    pub fn finish_table(self) -> Result<EventTable, EventError> {
        if let Some((line, stamp)) = self.ambiguous_date {
            return Err(EventError::AmbiguousDate(ReadError::AmbiguousDate { line, stamp }));
        }
        self.check_damage(self.rows.len() as u64 + self.summary.cluster_rows)?;
        let (mut events, mut returns) = (Vec::new(), BTreeSet::new());
        for Row { hosts, cluster, start, end, kind, reason, user, .. } in self.rows {
            for node in hostlist::expand(&hosts).expect("`parse_row` validated the host list") {
                let (cluster, reason, user) = (cluster.clone(), reason.clone(), user.clone());
                match kind {
                    Some(kind) => {
                        events.push(NodeEvent { node, cluster, start, end, kind, reason, user })
                    }
                    None => drop(returns.insert((cluster, node, start))),
                }
            }
        }
        for event in events.iter_mut().filter(|event| event.end.is_none()) {
            let get_key = |time| (event.cluster.clone(), event.node.clone(), time);
            let next_return = returns.range(get_key(event.start)..get_key(Time::MAX)).next();
            event.end = next_return.map(|&(.., time)| time);
        }
        Ok(EventTable { events, summary: self.summary })
    }
}
