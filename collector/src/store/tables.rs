//! All the store's SQL.

use anyhow::{Context, Result, ensure};
use nodesleuth_proto::Time;

use super::corruption::{CorruptRowError, CorruptionReport};
use super::database::{Access, Database, Location, Row};
use super::packing::Packer;
use super::{Checkpoint, Evidence};

/// Raised by any change that an older nodesleuth would misread.
const FORMAT: i64 = 1;
const PART_BYTES: usize = 4 << 20;
pub const PAGE_BATCH_SIZE: i64 = 200;

/// The store has changed in a way that a running collector cannot follow.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct OutOfStep(pub String);

#[derive(Debug, Clone, Copy, Default)]
pub struct Head {
    pub place: i64,
    pub age: Time,
}

pub struct Page {
    pub place: i64,
    pub lasting: bool,
    pub age: Time,
    pub body: Vec<u8>,
}

impl Page {
    fn from_row(row: Row) -> Result<Self> {
        let [place, lasting, age] = row.numbers()?;
        Ok(Self { place, lasting: lasting != 0, age, body: row.bytes })
    }

    /// Returns no events for a corrupt page, which is added to `corruption`.
    pub fn decode_events(
        &self,
        packer: &mut Packer,
        corruption: &mut CorruptionReport,
    ) -> Vec<Evidence> {
        let events = packer.unpack(&self.body);
        events.inspect_err(|error| corruption.add_page(self.place, error)).unwrap_or_default()
    }
}

/// Creates the tables if there are none. A store of a newer format is refused before any change.
pub fn open(location: &Location) -> Result<Box<dyn Database>> {
    let open = || -> Result<_> {
        let mut database = location.connect()?;
        if !database.has_tables()? {
            database.create_tables(include_str!("schema.sql"))?;
        }
        database.transaction(Access::Read, |database| database.head(Access::Read))?;
        database.set_journal_mode()?;
        Ok(database)
    };
    open().with_context(|| format!("cannot use the store {location}"))
}

impl dyn Database {
    /// With `Write`, other writers wait until the transaction ends.
    pub fn head(&mut self, access: Access) -> Result<Head> {
        let sql = match access {
            Access::Read => "SELECT format, place, age FROM head",
            Access::Write => "UPDATE head SET place = place RETURNING format, place, age",
        };
        let [format, place, age] = self.query(sql, &[])?.pop().unwrap_or_default().numbers()?;
        ensure!(
            format <= FORMAT,
            OutOfStep(format!(
                "a newer nodesleuth wrote it (format {format}; this one reads up to {FORMAT}), so \
                 it is left untouched; upgrade nodesleuth"
            ))
        );
        Ok(Head { place, age })
    }

    pub fn set_head(&mut self, head: Head) -> Result<()> {
        self.query("UPDATE head SET place = $1, age = $2", &[head.place, head.age]).map(drop)
    }

    /// The next few pages after a place, in order.
    pub fn pages(&mut self, after: i64) -> Result<Vec<Page>> {
        let sql = "SELECT place, lasting, age, body FROM journal WHERE place > $1
                   ORDER BY place LIMIT $2";
        self.query(sql, &[after, PAGE_BATCH_SIZE])?.into_iter().map(Page::from_row).collect()
    }

    pub fn read_page(&mut self, sequence_number: i64) -> Result<Option<Page>> {
        let sql = "SELECT place, lasting, age, body FROM journal WHERE place = $1";
        self.query(sql, &[sequence_number])?.pop().map(Page::from_row).transpose()
    }

    pub fn add_page(&mut self, page: &Page) -> Result<()> {
        let sql = "INSERT INTO journal (place, lasting, age, body) VALUES ($1, $2, $3, $4)";
        self.run(sql, &[page.place, page.lasting.into(), page.age], Some(&page.body)).map(drop)
    }

    pub fn drop_lasting_pages(&mut self, before_age: Time) -> Result<()> {
        self.query("DELETE FROM journal WHERE lasting = 1 AND age < $1", &[before_age]).map(drop)
    }

    pub fn drop_passing_pages(&mut self, after: i64, up_to: i64) -> Result<()> {
        let sql = "DELETE FROM journal WHERE place > $1 AND place <= $2 AND lasting = 0";
        self.query(sql, &[after, up_to]).map(drop)
    }

    /// Zero if there is no checkpoint.
    pub fn checkpoint_place(&mut self) -> Result<i64> {
        let found = self.query("SELECT place FROM checkpoint WHERE part = 0", &[])?.pop();
        Ok(found.map_or(Ok([0]), |row| row.numbers())?[0])
    }

    /// A part that the database cannot return is empty, and is reported when it is decoded.
    pub fn read_checkpoint(
        &mut self,
        corruption: &mut CorruptionReport,
    ) -> Result<Option<Checkpoint>> {
        let mut read_part = |sql| match self.query(sql, &[]) {
            Err(error) if error.is::<CorruptRowError>() => Ok(None),
            rows => rows.map(Some),
        };
        let index_rows = read_part("SELECT place, body FROM checkpoint WHERE part = 0")?;
        let engine_rows =
            read_part("SELECT place, body FROM checkpoint WHERE part > 0 ORDER BY part")?;
        let is_readable = index_rows.is_some() && engine_rows.is_some();
        let [index_rows, engine_rows] = [index_rows, engine_rows].map(Option::unwrap_or_default);
        // Every row holds the sequence number. If they differ, the least skips no page.
        let sequence_numbers = index_rows.iter().chain(&engine_rows).flat_map(|row| &row.numbers);
        let Some(&place) = sequence_numbers.min() else {
            if !is_readable {
                corruption.add_part("the checkpoint's table is unreadable".into());
            }
            return Ok(None);
        };
        let [known, engine] = [index_rows, engine_rows].map(|rows| {
            let mut body = Vec::new();
            rows.into_iter().for_each(|row| body.extend(row.bytes));
            body
        });
        Ok(Some(Checkpoint { place, known, engine }))
    }

    pub fn set_checkpoint(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        self.query("DELETE FROM checkpoint", &[])?;
        let parts = [&checkpoint.known[..]].into_iter().chain(checkpoint.engine.chunks(PART_BYTES));
        for (part, body) in (0..).zip(parts) {
            let sql = "INSERT INTO checkpoint (part, place, body) VALUES ($1, $2, $3)";
            self.run(sql, &[part, checkpoint.place], Some(body))?;
        }
        Ok(())
    }
}
