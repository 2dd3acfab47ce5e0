//! What the collector keeps: a journal of evidence, in SQLite or PostgreSQL.
//!
//! Each commit adds a page or two. Collectors that share a store read each other's pages before
//! they write, and so all learn the same things in the same order. Jobs and notes last until they
//! expire. Reports are too many for that: a checkpoint keeps what the engine made of them.

mod checkpoint;
mod copy;
mod corruption;
mod database;
mod evidence;
mod known;
mod packing;
mod page_scan;
mod postgres;
mod replay;
mod sqlite;
mod tables;
mod time_index;
mod upkeep;

use std::time::Instant;

use anyhow::{Result, ensure};
use nodesleuth_proto::Time;

pub use self::checkpoint::Checkpoint;
pub use self::copy::{CorruptPages, copy, for_each, is_empty};
pub use self::corruption::CorruptionReport;
pub use self::database::Location;
use self::database::{Access, Database};
pub use self::evidence::{Binding, Change, Cursor, Evidence, Record, Repair};
use self::known::Known;
use self::packing::Packer;
pub use self::packing::{pack, unpack};
pub use self::postgres::Url;
pub use self::replay::Learner;
pub use self::tables::OutOfStep;
use self::tables::{Head, Page};
pub use self::time_index::{ClockStep, TimeIndex};
pub use self::upkeep::ExpiredCounts;

pub struct Store {
    database: Box<dyn Database>,
    journal: Journal,
}

/// How far the journal has been read, and what it came to.
struct Journal {
    known: Known,
    packer: Packer,
    corruption: CorruptionReport,
    place: i64,
    /// The store's age at a moment.
    age: (Time, Instant),
    /// The unpacked size of the passing pages since the last checkpoint, and of that checkpoint.
    uncovered_bytes: u64,
    checkpoint_bytes: u64,
    /// Up to here, this process has dropped the passing pages.
    dropped: i64,
}

impl Store {
    /// Stores all changes durably, or none. Returns, for each, the evidence that was new.
    /// Before that, `foreign` is given what other collectors have stored.
    pub fn commit(
        &mut self,
        changes: Vec<Change>,
        foreign: &mut dyn FnMut(Vec<Evidence>),
    ) -> Result<Vec<Vec<Evidence>>> {
        self.commit_with(|_| changes, foreign)
    }

    /// Like [`Self::commit`], but calls `build_changes` under the write lock and after `foreign`.
    pub fn commit_with(
        &mut self,
        build_changes: impl FnOnce(&TimeIndex) -> Vec<Change>,
        foreign: &mut dyn FnMut(Vec<Evidence>),
    ) -> Result<Vec<Vec<Evidence>>> {
        self.append_pages(build_changes, false, foreign)
    }

    /// Tests whether the store is writable, by committing a page with no events.
    pub fn probe_write(&mut self, foreign: &mut dyn FnMut(Vec<Evidence>)) -> Result<()> {
        self.append_pages(|_| Vec::new(), true, foreign).map(drop)
    }

    fn append_pages(
        &mut self,
        build_changes: impl FnOnce(&TimeIndex) -> Vec<Change>,
        force_write: bool,
        foreign: &mut dyn FnMut(Vec<Evidence>),
    ) -> Result<Vec<Vec<Evidence>>> {
        let journal = &mut self.journal;
        let (news, pages) = self.database.transaction(Access::Write, |database| {
            journal.catch_up(database, Access::Write, foreign)?;
            let changes = build_changes(&journal.known.time_index);
            let may_write = database.leads() || !changes.iter().any(|change| change.as_leader);
            ensure!(may_write, "this collector no longer leads");
            let news = journal.sift(changes);
            let pages = journal.pages_of(&news, force_write)?;
            pages.iter().try_for_each(|page| database.add_page(page))?;
            if let Some(last) = pages.last() {
                database.set_head(Head { place: last.place, age: last.age })?;
            }
            Ok((news, pages))
        })?;
        // A commit that failed may have landed all the same. Its pages are then read as foreign.
        pages.iter().for_each(|page| journal.pass(page));
        let age = journal.age();
        news.iter().flatten().for_each(|evidence| journal.known.learn(evidence, age));
        Ok(news)
    }

    /// Gives `foreign` what other collectors have stored.
    pub fn catch_up(&mut self, foreign: &mut dyn FnMut(Vec<Evidence>)) -> Result<()> {
        let read = |database: &mut _| self.journal.catch_up(database, Access::Read, foreign);
        self.database.transaction(Access::Read, read)
    }

    /// Returns whether this collector is the one that follows the scheduler, alerts and drains.
    pub fn try_to_lead(&mut self) -> Result<bool> {
        self.database.try_to_lead()
    }

    pub fn leads(&self) -> bool {
        self.database.leads()
    }

    /// The parts that could not be read, at the start or since.
    pub fn get_corruption_report(&self) -> &CorruptionReport {
        &self.journal.corruption
    }

    pub fn get_time_index(&self) -> &TimeIndex {
        &self.journal.known.time_index
    }

    /// Every agent, and whether its standing facts are stored.
    pub fn agents(&self) -> impl Iterator<Item = (Binding, bool)> {
        self.journal.known.agents()
    }
}

impl Journal {
    fn age(&self) -> Time {
        self.age.0 + self.age.1.elapsed().as_secs() as Time
    }

    fn catch_up(
        &mut self,
        database: &mut (dyn Database + 'static),
        access: Access,
        foreign: &mut dyn FnMut(Vec<Evidence>),
    ) -> Result<()> {
        let head = database.head(access)?;
        let restored = "it has gone back in time, as by a restore; restart the collector";
        ensure!(head.place >= self.place, OutOfStep(restored.into()));
        while self.place < head.place {
            let pages = database.pages(self.place)?;
            let behind = "this collector has fallen too far behind the others; restart it";
            let whole =
                pages.last().is_some_and(|last| last.place == self.place + pages.len() as i64);
            ensure!(whole, OutOfStep(behind.into()));
            for page in pages {
                let news = page.decode_events(&mut self.packer, &mut self.corruption);
                news.iter().for_each(|evidence| self.known.learn(evidence, page.age));
                self.pass(&page);
                foreign(news);
            }
        }
        Ok(())
    }

    fn pass(&mut self, page: &Page) {
        self.place = page.place;
        if page.age > self.age() {
            self.age = (page.age, Instant::now());
        }
        self.count_uncovered_bytes(page);
    }

    fn count_uncovered_bytes(&mut self, page: &Page) {
        if !page.lasting {
            let page_bytes = Packer::size(&page.body) as u64;
            self.uncovered_bytes = self.uncovered_bytes.saturating_add(page_bytes);
        }
    }

    /// Leaves out what is stored already, or comes twice in these changes.
    fn sift(&self, changes: Vec<Change>) -> Vec<Vec<Evidence>> {
        let mut draft = Known::default();
        let mut is_news = |evidence: &Evidence| {
            let new = draft.is_news(evidence).or_else(|| self.known.is_news(evidence));
            let new = new.unwrap_or(true);
            if new {
                draft.learn(evidence, 0);
            }
            new
        };
        let sift = |change: Change| {
            let mut news = Vec::with_capacity(change.evidence.len());
            for mut evidence in change.evidence {
                // Notes are kept as long as their jobs, and so apart from their report.
                let notes = match &mut evidence {
                    Evidence::Report(report) => std::mem::take(&mut report.notes),
                    _ => Vec::new(),
                };
                if is_news(&evidence) {
                    news.push(evidence);
                    news.extend(notes.into_iter().map(Evidence::Note).filter(&mut is_news));
                }
            }
            news
        };
        changes.into_iter().map(sift).collect()
    }

    fn pages_of(&mut self, news: &[Vec<Evidence>], force_write: bool) -> Result<Vec<Page>> {
        let mut pages = Vec::new();
        for lasting in [true, false] {
            let content: Vec<_> = news.iter().flatten().filter(|e| e.lasts() == lasting).collect();
            if !content.is_empty() || (force_write && !lasting) {
                let place = self.place + 1 + pages.len() as i64;
                pages.push(Page {
                    place,
                    lasting,
                    age: self.age(),
                    body: self.packer.pack(&content)?,
                });
            }
        }
        Ok(pages)
    }
}

#[cfg(test)]
mod tests;
