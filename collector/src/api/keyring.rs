//! The secrets and certificates in use. They follow their files, so that none needs a restart.

use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use nodesleuth_proto::report::JoinFile;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use subtle::ConstantTimeEq;

use crate::crypto;
use crate::data::{Credentials, DataDir, Generation, Role, SERVER_NAME};
use crate::service::{Topic, Warnings};

const LOOK_EVERY: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, clap::Args)]
pub struct SiteCertificate {
    /// The site's certificate chain in PEM, for clients other than agents and commands
    #[arg(long, value_name = "FILE")]
    tls_certificate: Option<PathBuf>,
    /// That certificate's private key in PEM
    #[arg(long, value_name = "FILE")]
    tls_key: Option<PathBuf>,
}

impl SiteCertificate {
    pub fn load(&self) -> Result<Option<Arc<CertifiedKey>>> {
        let (chain, key) = match (&self.tls_certificate, &self.tls_key) {
            (Some(chain), Some(key)) => (chain, key),
            (None, None) => return Ok(None),
            _ => bail!("give both --tls-certificate and --tls-key, or neither"),
        };
        let read = |path: &Path| {
            std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
        };
        let pair = certified_key(&read(chain)?, &read(key)?).with_context(|| {
            format!("{} and {} are not a certificate and its key", chain.display(), key.display())
        })?;
        Ok(Some(pair))
    }
}

#[derive(Default)]
struct Keys {
    secrets: Vec<(Role, String)>,
    /// The retiring secret, and what replaces it.
    handover: Option<(String, JoinFile)>,
    /// By the name that a client asks for.
    pinned: Vec<(String, Arc<CertifiedKey>)>,
    for_others: Option<Arc<CertifiedKey>>,
}

impl Keys {
    fn load(data: &DataDir, site: &SiteCertificate) -> Result<Self> {
        let Credentials { reader, admin, current, retiring } = data.credentials()?;
        let mut keys = Self {
            secrets: vec![(Role::Reader, reader), (Role::Admin, admin)],
            handover: retiring.as_ref().map(|old| (old.join.secret.clone(), current.join.clone())),
            ..Self::default()
        };
        for Generation { join, key } in [current].into_iter().chain(retiring) {
            let pair = certified_key(join.certificate.as_bytes(), key.as_bytes());
            keys.pinned.push((join.server_name, pair.with_context(|| data.damaged_key_pair())?));
            keys.secrets.push((Role::Agent, join.secret));
        }
        let own = keys.pinned[0].1.clone();
        keys.pinned.push((SERVER_NAME.into(), own.clone()));
        keys.for_others = site.load()?.or(Some(own));
        Ok(keys)
    }
}

pub struct Keyring(RwLock<Arc<Keys>>);

impl Keyring {
    pub fn load(data: &DataDir, site: &SiteCertificate) -> Result<Arc<Self>> {
        Ok(Arc::new(Self(RwLock::new(Keys::load(data, site)?.into()))))
    }

    /// For a command that answers itself.
    pub fn of_admin(secret: String) -> Arc<Self> {
        let keys = Keys { secrets: vec![(Role::Admin, secret)], ..Keys::default() };
        Arc::new(Self(RwLock::new(keys.into())))
    }

    /// Files that do not fit together, as while they are copied, change nothing.
    pub fn follow(self: &Arc<Self>, data: DataDir, site: SiteCertificate, warnings: Arc<Warnings>) {
        let keyring = self.clone();
        std::thread::spawn(move || {
            loop {
                std::thread::sleep(LOOK_EVERY);
                let what = "the credentials stay as they were";
                if let Some(keys) =
                    warnings.show(Topic::Credentials, what, Keys::load(&data, &site))
                {
                    *keyring.0.write().unwrap_or_else(PoisonError::into_inner) = keys.into();
                }
            }
        });
    }

    pub fn role_of(&self, offered: &str) -> Option<Role> {
        self.keys().secrets.iter().find(|(_, secret)| same(secret, offered)).map(|found| found.0)
    }

    pub fn admit(&self, role: Role, offered: &str) -> bool {
        self.role_of(offered)
            .is_some_and(|has| has == role || (has, role) == (Role::Admin, Role::Reader))
    }

    /// The current join file, for an agent that offers the retiring secret.
    pub fn successor_of(&self, offered: &str) -> Option<JoinFile> {
        let keys = self.keys();
        keys.handover.as_ref().filter(|(old, _)| same(old, offered)).map(|(_, new)| new.clone())
    }

    /// Changes whenever a secret of people's does.
    pub fn salt(&self) -> String {
        let keys = self.keys();
        let of_people = keys.secrets.iter().filter(|(role, _)| *role != Role::Agent);
        of_people.map(|(_, secret)| secret.as_str()).collect()
    }

    fn keys(&self) -> Arc<Keys> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

/// Agents and commands ask for a certificate of the collector's own, which they pin. Others get the
/// site's if there is one, which can thus be renewed without touching a node.
impl ResolvesServerCert for Keyring {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let keys = self.keys();
        let pinned = keys.pinned.iter().find(|(name, _)| hello.server_name() == Some(name));
        pinned.map(|(_, pair)| pair).or(keys.for_others.as_ref()).cloned()
    }
}

impl std::fmt::Debug for Keyring {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Keyring").finish_non_exhaustive()
    }
}

fn same(secret: &str, offered: &str) -> bool {
    secret.as_bytes().ct_eq(offered.as_bytes()).into()
}

/// Takes both in PEM.
fn certified_key(chain: &[u8], key: &[u8]) -> Result<Arc<CertifiedKey>> {
    let chain = CertificateDer::pem_slice_iter(chain).collect::<Result<_, _>>()?;
    let key = PrivateKeyDer::from_pem_slice(key).ok().context("no private key in PEM")?;
    Ok(Arc::new(CertifiedKey::from_der(chain, key, &crypto::provider())?))
}
