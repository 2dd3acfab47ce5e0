//! Where a folder's store is: in a file there, or in the database that a file there names.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use super::{Claim, DataDir, PRIVATE};
use crate::store::{self, CorruptPages, CorruptionReport, Location, Url};

const SQLITE: &str = "nodesleuth.db";
const MOVED: &str = "nodesleuth.db.moved";
const URL: &str = "database.url";

#[derive(Clone, clap::Args)]
pub struct DatabaseArgs {
    /// PostgreSQL in place of SQLite, as postgresql://USER@HOST/NAME. The data folder remembers it
    #[arg(long, value_name = "URL", hide_default_value = true)]
    database: Option<String>,
}

impl std::fmt::Debug for DatabaseArgs {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("DatabaseArgs").finish_non_exhaustive()
    }
}

impl DatabaseArgs {
    pub fn url(&self) -> Result<Option<Url>> {
        let Some(text) = &self.database else { return Ok(None) };
        let url: Url = text.parse()?;
        ensure!(
            !url.has_password(),
            "every user can see a password on the command line or in the config; set PGPASSWORD, \
             or put the whole URL in {URL} in the data folder"
        );
        Ok(Some(url))
    }
}

impl DataDir {
    /// Makes the store if there is none. With a `url`, that is where it is from now on.
    pub fn store(&self, _claim: &Claim, url: Option<Url>) -> Result<Location> {
        if let Some(url) = url {
            let file = self.path.join(SQLITE);
            ensure!(
                self.url()?.is_some()
                    || !file.exists()
                    || store::is_empty(&Location::Sqlite(file))?,
                "{} holds a SQLite store; move it first, with `nodesleuth store move --database URL`",
                self.path.display()
            );
            // A URL that does not work is not remembered.
            store::is_empty(&Location::Postgres(url.clone().into()))?;
            self.remember(&url)?;
        }
        if let Some(url) = self.url()? {
            return Ok(Location::Postgres(url.into()));
        }
        // SQLite gives its side files the mode and owner of this one.
        self.open_private(SQLITE)?;
        Ok(Location::Sqlite(self.path.join(SQLITE)))
    }

    /// For a reader, who needs no claim.
    pub fn existing_store(&self) -> Result<Location> {
        if let Some(url) = self.url()? {
            return Ok(Location::Postgres(url.into()));
        }
        let path = self.path.join(SQLITE);
        if let Err(error) = File::open(&path) {
            let cure = match error.kind() {
                ErrorKind::PermissionDenied => "run this as the collector's user",
                _ => "start `nodesleuth serve`, or name its folder with --data",
            };
            bail!("the store {} cannot be read: {error}; {cure}", path.display());
        }
        Ok(Location::Sqlite(path))
    }

    /// Copies the store and the credentials to a folder whose store is empty.
    pub fn copy_to(
        &self,
        target: &Self,
        url: Option<Url>,
        corrupt_pages: CorruptPages,
    ) -> Result<CorruptionReport> {
        let source = self.existing_store()?;
        let claim = target.sole_claim()?;
        let corruption = store::copy(&source, &target.store(&claim, url)?, corrupt_pages)?;
        self.copy_credentials(target, &claim)?;
        Ok(corruption)
    }

    /// Returns where the store is now, where the old file went, and what was unreadable in it.
    pub fn move_store(&self, url: Option<Url>) -> Result<(Location, PathBuf, CorruptionReport)> {
        let _claim = self.sole_claim()?;
        let url = url.or(self.url()?).context("name the database with --database URL")?;
        let (file, moved) = (self.path.join(SQLITE), self.path.join(MOVED));
        ensure!(file.exists(), "there is no {} to move", file.display());
        let to = Location::Postgres(url.clone().into());
        let corruption = store::copy(&Location::Sqlite(file.clone()), &to, CorruptPages::Omit)?;
        self.remember(&url)?;
        fs::rename(file, &moved)?;
        Ok((to, moved, corruption))
    }

    fn url(&self) -> Result<Option<Url>> {
        let url = self.read(URL)?.map(|text| text.parse()).transpose();
        url.with_context(|| format!("cannot use the URL in {}", self.show(URL)))
    }

    fn remember(&self, url: &Url) -> Result<()> {
        self.write(URL, &format!("{}\n", url.with_password()), PRIVATE)
    }
}
