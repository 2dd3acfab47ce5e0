//! Moves the timestamps in records back when the collector's clock is corrected.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use nodesleuth_proto::Time;

use super::{Books, Kept};
use crate::records::State;
use crate::store::{ClockStep, Evidence};

/// Returns the events that replace each record with a timestamp that `step` moves.
pub fn rewind_records(books: &Books, step: &ClockStep) -> Vec<Evidence> {
    let rewind = |time: &mut Time| *time = step.map_time(*time);
    let rewind_state = |state: &mut State| match state {
        State::Firing => {}
        State::Acknowledged(ack) => rewind(&mut ack.until),
        State::Resolved(time) => rewind(time),
    };
    let tables = [
        update_table(&books.verdicts, |span| {
            rewind(&mut span.began);
            span.ended.iter_mut().for_each(rewind);
        }),
        update_table(&books.actions, |action| {
            let time = action.at.as_second();
            action.at -= SignedDuration::from_secs(time - step.map_time(time));
        }),
        update_table(&books.acks, |ack| rewind(&mut ack.until)),
        update_table(&books.drains, |drain| rewind(&mut drain.at)),
        update_table(&books.alerts, |alert| {
            rewind(&mut alert.raised);
            rewind(&mut alert.revised);
            alert.missed.iter_mut().for_each(rewind);
            rewind_state(&mut alert.state);
        }),
        update_table(&books.deliveries, |delivery| {
            delivery.told.iter_mut().for_each(|(state, _)| rewind_state(state));
        }),
        update_table(&books.logins, |login| rewind(&mut login.until)),
        // The times in `lost_jobs` are the scheduler's, and do not move.
        update_table(&books.faults, |fault| {
            rewind(&mut fault.began_at);
            fault.ended_at.iter_mut().chain(&mut fault.repaired_at).for_each(rewind);
        }),
    ];
    tables.into_iter().flatten().collect()
}

/// A key may hold a timestamp, so all removals precede the insertions.
fn update_table<T: Kept + Clone + PartialEq>(
    table: &BTreeMap<String, T>,
    update: impl Fn(&mut T),
) -> Vec<Evidence> {
    let (mut removals, mut insertions) = (Vec::new(), Vec::new());
    for original in table.values() {
        let mut updated = original.clone();
        update(&mut updated);
        if updated != *original {
            removals.push(original.remove());
            insertions.push(updated.put());
        }
    }
    removals.append(&mut insertions);
    removals
}
