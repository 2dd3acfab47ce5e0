//! `nodesleuth store`: back up, restore, move and print what a collector keeps.

use std::io::{BufWriter, Write};
use std::path::PathBuf;

use anyhow::Result;

use crate::data::{DataDir, DatabaseArgs};
use crate::store::{self, CorruptPages};
use crate::text::Plain;

#[derive(Debug, clap::Subcommand)]
pub enum Args {
    /// Copy the store and the credentials to a new folder, even while the collector runs
    Backup {
        /// Where the backup goes
        folder: PathBuf,
        #[command(flatten)]
        data: DataDir,
    },
    /// Fill a new data folder, and perhaps an empty database, from a backup
    Restore {
        /// The backup
        folder: PathBuf,
        #[command(flatten)]
        data: DataDir,
        #[command(flatten)]
        database: DatabaseArgs,
    },
    /// Move a stopped collector's SQLite store to an empty PostgreSQL database
    Move {
        #[command(flatten)]
        data: DataDir,
        #[command(flatten)]
        database: DatabaseArgs,
    },
    /// Print the jobs, notes, latest reports and records, as one JSON object a line
    Dump {
        #[command(flatten)]
        data: DataDir,
    },
}

pub fn run(args: Args) -> Result<()> {
    let mut out = BufWriter::new(std::io::stdout());
    let corruption = match args {
        Args::Backup { folder, data } => {
            let backup = DataDir { path: folder };
            let corruption = data.copy_to(&backup, None, CorruptPages::Keep)?;
            writeln!(out, "The backup is in {}. It holds secrets.", backup.path.display())?;
            corruption
        }
        Args::Restore { folder, data, database } => {
            let backup = DataDir { path: folder };
            let corruption = backup.copy_to(&data, database.url()?, CorruptPages::Omit)?;
            writeln!(out, "Restored to {}. Start the collector.", data.path.display())?;
            corruption
        }
        Args::Move { data, database } => {
            let (to, old, corruption) = data.move_store(database.url()?)?;
            writeln!(out, "The store is now {to}. Once it serves, delete {}.", old.display())?;
            corruption
        }
        Args::Dump { data } => store::for_each(&data.existing_store()?, |evidence| {
            Ok(writeln!(out, "{}", serde_json::to_string(evidence)?)?)
        })?,
    };
    out.flush()?;
    if !corruption.is_empty() {
        eprintln!("warning: {}", Plain(&corruption.to_string()));
    }
    Ok(())
}
