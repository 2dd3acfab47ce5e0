//! Keeps a hunt's progress, so that the same command resumes it.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::crypto::digest;

/// Older results say little of the cluster as it is.
const KEEPS: Duration = Duration::from_secs(86_400);

pub struct Journal {
    path: PathBuf,
    /// A digest of the nodes and the commands.
    hunt: String,
}

impl Journal {
    pub fn new(path: Option<PathBuf>, subject: &str) -> Result<Self> {
        let hunt = digest(subject)[..16].to_owned();
        let usual = || {
            let state = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from);
            let state = state.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?;
            Some(state.join(format!("nodesleuth/hunt-{hunt}.json")))
        };
        let path = path.or_else(usual).context("you have no home folder; give --journal FILE")?;
        Ok(Self { path: std::path::absolute(path)?, hunt })
    }

    /// Also shows, before the first run, that progress can be kept.
    pub fn load<T: Default + Serialize + DeserializeOwned>(&self) -> Result<T> {
        let path = self.path.display();
        let progress = match fs::read(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => T::default(),
            read => {
                let foreign =
                    || format!("{path} is not this hunt's journal; name another, or delete it");
                let (hunt, progress): (String, T) =
                    serde_json::from_slice(&read.with_context(foreign)?).with_context(foreign)?;
                ensure!(hunt == self.hunt, foreign());
                if self.path.metadata()?.modified()?.elapsed().is_ok_and(|age| age > KEEPS) {
                    T::default()
                } else {
                    super::show_progress(&format!(
                        "Resuming from {path}; delete it to start afresh."
                    ));
                    progress
                }
            }
        };
        self.save(&progress)?;
        Ok(progress)
    }

    pub fn save(&self, progress: &impl Serialize) -> Result<()> {
        let write = || {
            let folder = self.path.parent().context("it is no file")?;
            fs::create_dir_all(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(&serde_json::to_vec(&(&self.hunt, progress))?)?;
            anyhow::Ok(file.persist(&self.path).map(drop)?)
        };
        write().with_context(|| {
            format!("cannot write {}; give another --journal", self.path.display())
        })
    }

    pub fn finish(self) -> Result<()> {
        Ok(fs::remove_file(&self.path)?)
    }
}
