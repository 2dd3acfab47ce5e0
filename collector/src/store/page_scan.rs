//! Iterates over the journal's pages, and skips rows that the database cannot return.

use std::collections::VecDeque;

use anyhow::Result;

use super::corruption::{CorruptRowError, CorruptionReport};
use super::database::{Access, Database};
use super::tables::{PAGE_BATCH_SIZE, Page};

pub struct PageScan<'a> {
    database: &'a mut (dyn Database + 'static),
    buffer: VecDeque<Page>,
    /// The sequence number up to which pages have been fetched.
    fetched_until: i64,
    head_sequence_number: i64,
}

impl dyn Database {
    pub fn scan_pages(&mut self) -> Result<PageScan<'_>> {
        let head_sequence_number = self.head(Access::Read)?.place;
        Ok(PageScan {
            database: self,
            buffer: VecDeque::new(),
            fetched_until: 0,
            head_sequence_number,
        })
    }
}

impl PageScan<'_> {
    pub fn read_next(&mut self, corruption: &mut CorruptionReport) -> Result<Option<Page>> {
        while self.buffer.is_empty() && self.fetched_until < self.head_sequence_number {
            match self.database.pages(self.fetched_until) {
                Ok(pages) if self.is_in_order(&pages) => {
                    self.fetched_until =
                        pages.last().map_or(self.head_sequence_number, |page| page.place);
                    self.buffer = pages.into();
                }
                Ok(_) => {
                    corruption.add_part(format!(
                        "the journal's sequence numbers after {} are out of order, and pages may \
                         be skipped",
                        self.fetched_until
                    ));
                    self.fetch_individually(corruption)?;
                }
                Err(error) if error.is::<CorruptRowError>() => {
                    self.fetch_individually(corruption)?
                }
                Err(error) => return Err(error),
            }
        }
        Ok(self.buffer.pop_front())
    }

    fn is_in_order(&self, pages: &[Page]) -> bool {
        let sequence_numbers = pages.iter().map(|page| page.place);
        [self.fetched_until].into_iter().chain(sequence_numbers).is_sorted_by(|a, b| a < b)
    }

    /// One corrupt row fails a range query, but not the lookups of the other rows by key.
    fn fetch_individually(&mut self, corruption: &mut CorruptionReport) -> Result<()> {
        let last = (self.fetched_until + PAGE_BATCH_SIZE).min(self.head_sequence_number);
        for sequence_number in self.fetched_until + 1..=last {
            match self.database.read_page(sequence_number) {
                Ok(page) => self.buffer.extend(page),
                Err(error) if error.is::<CorruptRowError>() => {
                    corruption.add_page(sequence_number, &error);
                }
                Err(error) => return Err(error),
            }
        }
        self.fetched_until = last;
        Ok(())
    }
}
