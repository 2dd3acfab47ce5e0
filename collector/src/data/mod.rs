//! The folder that holds a collector's store and credentials, and says where it listens.

mod credentials;
mod store;

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{ErrorKind, Write};
use std::net::SocketAddr;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

pub use credentials::{Credentials, Generation, Role, SERVER_NAME};
pub use store::DatabaseArgs;

const LOCK: &str = "lock";
const ADDRESS: &str = "address";
const PRIVATE: u32 = 0o600;
const PUBLIC: u32 = 0o644;

#[derive(Debug, Clone, clap::Args)]
pub struct DataDir {
    /// The collector's folder, with its store and credentials
    #[arg(long = "data", value_name = "DIR", default_value = "/var/lib/nodesleuth")]
    pub path: PathBuf,
}

/// The sole right to write to a folder's store. It ends with the process, however that ends.
pub struct Claim {
    _lock: File,
}

impl DataDir {
    /// Makes the folder if need be. Returns `None` if another process is writing to it.
    pub fn claim(&self) -> Result<Option<Claim>> {
        let lock = fs::DirBuilder::new()
            .recursive(true)
            .mode(0o755)
            .create(&self.path)
            .with_context(|| self.unwritable())
            .and_then(|()| self.refuse_if_shared())
            .and_then(|()| self.open_private(LOCK))?;
        // A reader holds the lock for an instant, to see whether a collector runs.
        let deadline = Instant::now() + Duration::from_millis(200);
        while let Err(error) = lock.try_lock() {
            match error {
                TryLockError::WouldBlock if Instant::now() > deadline => return Ok(None),
                TryLockError::WouldBlock => std::thread::sleep(Duration::from_millis(10)),
                TryLockError::Error(error) => return Err(error).with_context(|| self.unwritable()),
            }
        }
        match fs::remove_file(self.path.join(ADDRESS)) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                Err(error).with_context(|| self.unwritable())
            }
            _ => Ok(Some(Claim { _lock: lock })),
        }
    }

    pub fn sole_claim(&self) -> Result<Claim> {
        self.claim()?.with_context(|| {
            let path = self.path.display();
            format!("a collector or an import is using {path}; stop it, or name another --data")
        })
    }

    pub fn announce(&self, _claim: &Claim, address: SocketAddr) -> Result<()> {
        self.write(ADDRESS, &format!("{address}\n"), PUBLIC)
    }

    /// Where the collector that runs on this folder listens, if one does.
    pub fn running_collector(&self) -> Result<Option<SocketAddr>> {
        if File::open(self.path.join(LOCK)).is_ok_and(|lock| lock.try_lock_shared().is_ok()) {
            return Ok(None);
        }
        let Some(address) = self.read(ADDRESS)? else { return Ok(None) };
        self.refuse_if_shared()?;
        let damaged = || format!("{} is damaged; restart the collector", self.show(ADDRESS));
        Ok(Some(address.trim().parse().with_context(damaged)?))
    }

    /// Whoever can swap the files here can pose as the collector and learn its secrets.
    fn refuse_if_shared(&self) -> Result<()> {
        ensure!(
            fs::metadata(&self.path)?.mode() & 0o002 == 0,
            "every user may write to {0}, so it cannot hold credentials; name another folder with \
             --data, or run `chmod o-w {0}`",
            self.path.display()
        );
        Ok(())
    }

    fn read(&self, name: &str) -> Result<Option<String>> {
        match fs::read_to_string(self.path.join(name)) {
            Ok(text) => Ok(Some(text)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => bail!(
                "cannot read {}: {error}; run this as the collector's user, or be given that file",
                self.show(name)
            ),
            Err(error) => Err(error).with_context(|| format!("cannot read {}", self.show(name))),
        }
    }

    /// Readers see the whole file or none, even after a crash.
    fn write(&self, name: &str, text: &str, mode: u32) -> Result<()> {
        let attempt = || {
            let mut file = tempfile::NamedTempFile::new_in(&self.path)?;
            file.write_all(text.as_bytes())?;
            file.as_file().set_permissions(fs::Permissions::from_mode(mode))?;
            self.hand_to_owner(file.as_file())?;
            file.as_file().sync_all()?;
            file.persist(self.path.join(name))?;
            File::open(&self.path)?.sync_all()
        };
        attempt().with_context(|| self.unwritable())
    }

    fn open_private(&self, name: &str) -> Result<File> {
        let mut options = OpenOptions::new();
        options.write(true).create_new(true).mode(PRIVATE);
        let path = self.path.join(name);
        match options.open(&path) {
            Ok(file) => self.hand_to_owner(&file).map(|()| file),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                options.create_new(false).open(&path)
            }
            Err(error) => Err(error),
        }
        .with_context(|| self.unwritable())
    }

    /// What root makes in the service's folder, as by an import, must stay open to the service.
    fn hand_to_owner(&self, file: &File) -> std::io::Result<()> {
        if !rustix::process::geteuid().is_root() {
            return Ok(());
        }
        let folder = fs::metadata(&self.path)?;
        fchown(file, Some(folder.uid()), Some(folder.gid()))
    }

    fn show(&self, name: &str) -> String {
        self.path.join(name).display().to_string()
    }

    fn unwritable(&self) -> String {
        let path = self.path.display();
        format!("cannot write to {path} (name a folder that this user may write to with --data)")
    }
}
