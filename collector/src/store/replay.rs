//! Reads a store from its start.

use std::time::Instant;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;

use super::database::{Access, Database};
use super::known::Known;
use super::packing::{self, Packer};
use super::{CorruptionReport, Evidence, Journal, Location, Store, tables};

pub trait Learner {
    /// What it made of the reports up to a checkpoint.
    type Memory: DeserializeOwned;

    /// Comes first, if at all.
    fn recall(&mut self, memory: Self::Memory);
    fn learn(&mut self, news: Vec<Evidence>);
}

impl Store {
    /// Creates the tables if there are none, and passes all that is readable to `learner`.
    /// [`Store::get_corruption_report`] lists the rest.
    pub fn open(location: &Location, learner: &mut impl Learner) -> Result<Self> {
        let mut database = tables::open(location)?;
        let journal = database
            .transaction(Access::Read, |database| replay_journal(database, learner))
            .with_context(|| format!("cannot use the store {location}"))?;
        Ok(Self { database, journal })
    }
}

/// Which parts of the checkpoint were restored. The pages since the previous checkpoint are
/// replayed in place of a part that was not.
#[derive(Default)]
struct RestoredCheckpoint {
    sequence_number: i64,
    has_index: bool,
    has_engine_state: bool,
}

fn replay_journal(
    database: &mut (dyn Database + 'static),
    learner: &mut impl Learner,
) -> Result<Journal> {
    let head = database.head(Access::Read)?;
    let mut journal = Journal {
        known: Known::default(),
        packer: Packer::new()?,
        corruption: CorruptionReport::default(),
        place: head.place,
        age: (head.age, Instant::now()),
        uncovered_bytes: 0,
        checkpoint_bytes: 0,
        dropped: 0,
    };
    let restored = restore_checkpoint(database, &mut journal, learner)?;
    let mut has_sent_standing = false;
    let list_standing = |index: &Known| index.standing().map(|(_, event)| event.clone()).collect();
    let mut pages = database.scan_pages()?;
    while let Some(page) = pages.read_next(&mut journal.corruption)? {
        // Before any later clock step, which must move the repairs too.
        if page.place > restored.sequence_number && !has_sent_standing {
            learner.learn(list_standing(&journal.known));
            has_sent_standing = true;
        }
        // The age has no checksum, and one that is too high would expire every job.
        if page.place == head.place {
            journal.age.0 = head.age.min(page.age);
        }
        let is_covered = !page.lasting && page.place <= restored.sequence_number;
        if is_covered && restored.has_index && restored.has_engine_state {
            continue;
        }
        let mut events = page.decode_events(&mut journal.packer, &mut journal.corruption);
        if !is_covered || !restored.has_index {
            events.iter().for_each(|event| journal.known.learn(event, page.age));
        }
        if is_covered {
            let is_engine_state =
                |event: &Evidence| matches!(event, Evidence::Report(_) | Evidence::ClockStep(_));
            events.retain(|event| !restored.has_engine_state && is_engine_state(event));
        } else {
            journal.count_uncovered_bytes(&page);
        }
        learner.learn(events);
    }
    if !has_sent_standing {
        learner.learn(list_standing(&journal.known));
    }
    Ok(journal)
}

fn restore_checkpoint(
    database: &mut (dyn Database + 'static),
    journal: &mut Journal,
    learner: &mut impl Learner,
) -> Result<RestoredCheckpoint> {
    let Some(checkpoint) = database.read_checkpoint(&mut journal.corruption)? else {
        return Ok(RestoredCheckpoint::default());
    };
    let index = checkpoint.decode_index(&mut journal.corruption);
    let engine_state = checkpoint.decode_engine_state(&mut journal.corruption);
    let (has_index, has_engine_state) = (index.is_some(), engine_state.is_some());
    journal.known = index.unwrap_or_default();
    match engine_state {
        Some(state) => {
            learner.recall(state);
            journal.checkpoint_bytes = packing::verify(&checkpoint.engine)?;
        }
        // Makes the agents resend their facts.
        None => journal.known.forget_facts(),
    }
    Ok(RestoredCheckpoint { sequence_number: checkpoint.place, has_index, has_engine_state })
}
