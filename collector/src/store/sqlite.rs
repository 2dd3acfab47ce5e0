//! The default database: one file, and one collector.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, MAIN_DB, OpenFlags, params_from_iter};

use super::corruption::CorruptRowError;
use super::database::{Access, Database, Row};

/// After a checkpoint, the write-ahead log shrinks to this.
const LOG_BYTES: i64 = 16 << 20;
/// With a rollback journal, a commit waits for a backup, and a reader for a checkpoint.
const LOCK_TIMEOUT: Duration = Duration::from_secs(60);
/// The `f_type` of file systems that only one host can mount, from `statfs(2)`.
const LOCAL_FILE_SYSTEMS: [u32; 8] = [
    0x0000_EF53, // ext2, ext3, ext4
    0x5846_5342, // XFS
    0x9123_683E, // Btrfs
    0x2FC1_2FC1, // ZFS
    0xF2F5_2010, // F2FS
    0xCA45_1A4E, // bcachefs
    0x0102_1994, // tmpfs
    0x794C_7630, // overlayfs
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum JournalMode {
    /// Needs memory that all processes share, which network and cluster file systems lack.
    WriteAhead,
    Rollback,
}

impl JournalMode {
    /// An unknown file system gets the mode that is safe on all.
    fn select_for_file_system(file_system_type: u32) -> Self {
        if LOCAL_FILE_SYSTEMS.contains(&file_system_type) {
            Self::WriteAhead
        } else {
            Self::Rollback
        }
    }
}

pub struct Sqlite {
    connection: Connection,
    journal_mode: JournalMode,
    /// Of the latest transaction.
    access: Access,
}

impl Sqlite {
    pub fn open(path: &Path) -> Result<Self> {
        let file_system_type = rustix::fs::statfs(path)?.f_type as u32;
        Self::open_in_mode(path, JournalMode::select_for_file_system(file_system_type))
    }

    fn open_in_mode(path: &Path, journal_mode: JournalMode) -> Result<Self> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(path, flags)?;
        connection.busy_timeout(LOCK_TIMEOUT)?;
        if journal_mode == JournalMode::Rollback && !connection.is_readonly(MAIN_DB)? {
            // Set before the first read, it keeps the index of an existing write-ahead log in this
            // process's memory. `set_journal_mode` releases the lock.
            connection.pragma_update(None, "locking_mode", "exclusive")?;
        }
        // What is acknowledged must survive a power cut.
        connection.pragma_update(None, "synchronous", "full").map_err(|error| {
            let remediation = match error.sqlite_error_code() {
                Some(ErrorCode::DatabaseBusy) => {
                    "another process holds its lock; stop that process"
                }
                _ => "it is damaged or no store; restore it, or move it away to start afresh",
            };
            anyhow::Error::new(error).context(remediation)
        })?;
        connection.pragma_update(None, "journal_size_limit", LOG_BYTES)?;
        Ok(Self { connection, journal_mode, access: Access::Read })
    }

    fn query_rows(
        &self,
        sql: &'static str,
        numbers: &[i64],
        bytes: Option<&[u8]>,
    ) -> rusqlite::Result<Vec<Row>> {
        let mut statement = self.connection.prepare_cached(sql)?;
        let column_count = statement.column_count();
        let values =
            numbers.iter().copied().map(ValueRef::Integer).chain(bytes.map(ValueRef::Blob));
        let rows = statement.query_map(params_from_iter(values), |source| {
            let mut row = Row::default();
            for column in 0..column_count {
                match source.get_ref(column)? {
                    ValueRef::Integer(number) => row.numbers.push(number),
                    ValueRef::Blob(bytes) | ValueRef::Text(bytes) => row.bytes = bytes.to_vec(),
                    // `Row::numbers` rejects a row with a missing column.
                    ValueRef::Null | ValueRef::Real(_) => {}
                }
            }
            Ok(row)
        })?;
        rows.collect()
    }
}

impl Database for Sqlite {
    fn begin(&mut self, access: Access) -> Result<()> {
        self.access = access;
        let sql = if access == Access::Read { "BEGIN" } else { "BEGIN IMMEDIATE" };
        Ok(self.connection.execute_batch(sql)?)
    }

    fn commit(&mut self) -> Result<()> {
        // COMMIT fails once a query has met a corrupt row, even in a read transaction.
        let sql = if self.access == Access::Read { "ROLLBACK" } else { "COMMIT" };
        Ok(self.connection.execute_batch(sql)?)
    }

    fn abandon(&mut self) {
        // A full disk has ended the transaction already.
        let _ = self.connection.execute_batch("ROLLBACK");
    }

    fn run(
        &mut self,
        sql: &'static str,
        numbers: &[i64],
        bytes: Option<&[u8]>,
    ) -> Result<Vec<Row>> {
        self.query_rows(sql, numbers, bytes).map_err(|error| match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::TooBig) => {
                CorruptRowError(error.to_string()).into()
            }
            _ => error.into(),
        })
    }

    fn has_tables(&mut self) -> Result<bool> {
        Ok(!self.run("SELECT 1 FROM sqlite_schema LIMIT 1", &[], None)?.is_empty())
    }

    fn create_tables(&mut self, schema: &str) -> Result<()> {
        if self.journal_mode == JournalMode::WriteAhead {
            self.connection.pragma_update(None, "journal_mode", "wal")?;
        }
        let schema = schema.replace("BIGINT", "INTEGER").replace("BYTEA", "BLOB");
        Ok(self.connection.execute_batch(&format!("BEGIN IMMEDIATE; {schema} COMMIT"))?)
    }

    /// Never converts to a write-ahead log: another host may use this file system over NFS.
    fn set_journal_mode(&mut self) -> Result<()> {
        let connection = &self.connection;
        let read_mode = |row: &rusqlite::Row<'_>| row.get::<_, String>(0);
        let keeps_log = self.journal_mode == JournalMode::WriteAhead
            && connection.pragma_query_value(None, "journal_mode", read_mode)? == "wal";
        if keeps_log || connection.is_readonly(MAIN_DB)? {
            return Ok(());
        }
        let mode = connection
            .pragma_update_and_check(None, "journal_mode", "truncate", read_mode)
            .context("cannot set SQLite's journal_mode to truncate")?;
        ensure!(mode == "truncate", "SQLite's journal_mode is {mode}, expected truncate");
        self.journal_mode = JournalMode::Rollback;
        self.connection.pragma_update(None, "locking_mode", "normal")?;
        // SQLite releases the lock at the next read.
        self.has_tables().map(drop)
    }

    fn readers_block_writers(&self) -> bool {
        self.journal_mode == JournalMode::Rollback
    }

    /// The claim to the data folder keeps other collectors out.
    fn try_to_lead(&mut self) -> Result<bool> {
        Ok(true)
    }

    fn leads(&self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn network_and_cluster_file_systems_get_a_rollback_journal() {
        // NFS, Lustre, GPFS, BeeGFS, CephFS, FUSE, SMB2, GFS2.
        let shared_types = [
            0x6969,
            0x0BD0_0BD0,
            0x4750_4653,
            0x1983_0326,
            0x00C3_6400,
            0x6573_5546,
            0xFE53_4D42,
            0x0116_1970,
        ];
        assert_eq!(
            shared_types.map(JournalMode::select_for_file_system),
            [JournalMode::Rollback; 8]
        );
        assert_eq!(JournalMode::select_for_file_system(0xEF53), JournalMode::WriteAhead);
    }

    #[test]
    fn a_write_ahead_log_is_converted_without_shared_memory_and_keeps_its_commits() {
        let directory = tempfile::tempdir().unwrap();
        let get_path = |name: &str| directory.path().join(name);
        let original = Connection::open(get_path("original")).unwrap();
        let sql = "PRAGMA journal_mode = wal; CREATE TABLE jobs (id); INSERT INTO jobs VALUES (7)";
        original.execute_batch(sql).unwrap();
        // As after a kill: the commit is only in the log.
        fs::copy(get_path("original"), get_path("store")).unwrap();
        fs::copy(get_path("original-wal"), get_path("store-wal")).unwrap();

        let open_store = || {
            let mut store =
                Sqlite::open_in_mode(&get_path("store"), JournalMode::Rollback).unwrap();
            assert!(store.has_tables().unwrap());
            assert!(!get_path("store-shm").exists());
            store.set_journal_mode().unwrap();
            store
        };
        let (mut writer, mut reader) = (open_store(), open_store());
        writer.run("INSERT INTO jobs VALUES (8)", &[], None).unwrap();
        let rows = reader.run("SELECT id FROM jobs", &[], None).unwrap();
        assert_eq!(rows.iter().map(|row| row.numbers[0]).collect::<Vec<_>>(), [7, 8]);
        assert!(!get_path("store-wal").exists());
    }
}
