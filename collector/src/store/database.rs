//! The little that the store needs of a database, so that one text of SQL serves both.

use std::fmt;
use std::path::PathBuf;

use anyhow::{Result, bail};

use super::corruption::CorruptRowError;
use super::postgres::{Postgres, Url};
use super::sqlite::Sqlite;

#[derive(Debug, Clone)]
pub enum Location {
    /// A file that exists, though it may be empty.
    Sqlite(PathBuf),
    Postgres(Box<Url>),
}

impl Location {
    pub(super) fn connect(&self) -> Result<Box<dyn Database>> {
        Ok(match self {
            Self::Sqlite(path) => Box::new(Sqlite::open(path)?),
            Self::Postgres(url) => Box::new(Postgres::new((**url).clone())),
        })
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(path) => path.display().fmt(formatter),
            Self::Postgres(url) => url.fmt(formatter),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Sees one state throughout.
    Read,
    Write,
}

/// Every table has whole numbers, and at most one column of bytes, which comes last.
#[derive(Debug, Default)]
pub struct Row {
    pub numbers: Vec<i64>,
    pub bytes: Vec<u8>,
}

impl Row {
    pub fn numbers<const N: usize>(&self) -> Result<[i64; N]> {
        match self.numbers.as_slice().try_into() {
            Ok(numbers) => Ok(numbers),
            Err(_) => bail!(CorruptRowError(format!(
                "a row has {} integer columns, expected {N}",
                self.numbers.len()
            ))),
        }
    }
}

pub trait Database: Send {
    fn begin(&mut self, access: Access) -> Result<()>;
    fn commit(&mut self) -> Result<()>;
    /// Ends the transaction, if there is one.
    fn abandon(&mut self);
    /// The parameters are `$1` onwards, first used in that order.
    fn run(&mut self, sql: &'static str, numbers: &[i64], bytes: Option<&[u8]>)
    -> Result<Vec<Row>>;
    fn has_tables(&mut self) -> Result<bool>;
    /// Does nothing if another collector has just done it.
    fn create_tables(&mut self, schema: &str) -> Result<()>;
    /// Selects the journal mode that is safe on the database's file system, where that applies.
    fn set_journal_mode(&mut self) -> Result<()> {
        Ok(())
    }
    fn readers_block_writers(&self) -> bool {
        false
    }
    /// Takes the lock of the leader if it is free. Returns whether this connection holds it.
    fn try_to_lead(&mut self) -> Result<bool>;
    fn leads(&self) -> bool;
}

impl dyn Database {
    pub fn transaction<T>(
        &mut self,
        access: Access,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let attempt = || {
            self.begin(access)?;
            let result = work(self)?;
            self.commit().map(|()| result)
        };
        attempt().inspect_err(|_| self.abandon())
    }

    pub fn query(&mut self, sql: &'static str, numbers: &[i64]) -> Result<Vec<Row>> {
        self.run(sql, numbers, None)
    }
}
