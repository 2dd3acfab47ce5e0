//! Reads a whole store as it was at one moment, even while collectors write to it.

use anyhow::{Context, Result, ensure};
use serde::de::IgnoredAny;

use super::database::Access;
use super::packing::{self, Packer};
use super::{CorruptionReport, Evidence, Location, tables};

/// What a copy does with a page whose checksum is wrong.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CorruptPages {
    /// Copies its bytes, so that a later restore reports it too.
    Keep,
    Omit,
}

pub fn is_empty(location: &Location) -> Result<bool> {
    let head = tables::open(location)?.transaction(Access::Read, |store| store.head(Access::Read));
    Ok(head?.place == 0)
}

/// Verifies every page, and copies in one transaction, perhaps to the other kind of database.
pub fn copy(
    from: &Location,
    to: &Location,
    corrupt_pages: CorruptPages,
) -> Result<CorruptionReport> {
    let (mut source, mut target) = (tables::open(from)?, tables::open(to)?);
    source.transaction(Access::Read, |source| {
        target.transaction(Access::Write, |target| {
            let is_empty = target.head(Access::Write)?.place == 0;
            ensure!(is_empty, "the store {to} is not empty; name a new one, or move it away");
            target.set_head(source.head(Access::Read)?)?;
            let mut corruption = CorruptionReport::default();
            if let Some(checkpoint) = source.read_checkpoint(&mut corruption)? {
                checkpoint.decode_index(&mut corruption);
                checkpoint.decode_engine_state::<IgnoredAny>(&mut corruption);
                target.set_checkpoint(&checkpoint)?;
            }
            let mut pages = source.scan_pages()?;
            while let Some(page) = pages.read_next(&mut corruption)? {
                if let Err(error) = packing::verify(&page.body) {
                    corruption.add_page(page.place, &error);
                    if corrupt_pages == CorruptPages::Omit {
                        continue;
                    }
                }
                target.add_page(&page)?;
            }
            Ok(corruption)
        })
    })
}

/// Visits the jobs, the notes and the latest reports in order, and then all that stands.
pub fn for_each(
    location: &Location,
    mut visit: impl FnMut(&Evidence) -> Result<()>,
) -> Result<CorruptionReport> {
    let (mut database, mut packer) = (tables::open(location)?, Packer::new()?);
    let mut corruption = CorruptionReport::default();
    // `visit` may block for any time, as on a pager, and must not block a collector with it.
    let snapshot = database.readers_block_writers().then(tempfile::tempdir).transpose();
    let snapshot = snapshot.context("cannot create a temporary directory; set TMPDIR")?;
    let mut snapshot_corruption = None;
    if let Some(directory) = &snapshot {
        let path = tempfile::NamedTempFile::new_in(directory)?.into_temp_path().keep()?;
        let snapshot_location = Location::Sqlite(path);
        snapshot_corruption = Some(copy(location, &snapshot_location, CorruptPages::Omit)?);
        database = tables::open(&snapshot_location)?;
    }
    database.transaction(Access::Read, |database| {
        let restored = database.read_checkpoint(&mut corruption)?.and_then(|checkpoint| {
            Some((checkpoint.decode_index(&mut corruption)?, checkpoint.place))
        });
        let (mut index, covered) = restored.unwrap_or_default();
        let mut pages = database.scan_pages()?;
        while let Some(page) = pages.read_next(&mut corruption)? {
            for event in page.decode_events(&mut packer, &mut corruption) {
                let is_standing = event.key().is_some();
                if page.place > covered && (is_standing || matches!(event, Evidence::ClockStep(_)))
                {
                    index.learn(&event, page.age);
                }
                if !is_standing {
                    visit(&event)?;
                }
            }
        }
        index.standing().try_for_each(|(_, event)| visit(event))
    })?;
    Ok(snapshot_corruption.filter(|report| !report.is_empty()).unwrap_or(corruption))
}
