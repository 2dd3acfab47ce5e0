//! The agent's own files.

use std::io::Write;
use std::path::Path;

/// Writes a file that only this user can read, whole or not at all.
pub fn replace(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
    file.write_all(bytes)?;
    file.as_file().sync_data()?;
    Ok(file.persist(path).map(drop)?)
}
