//! The join file, and the one that the collector hands out to replace it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use nodesleuth_proto::report::JoinFile;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, DnsName, UnixTime};
use rustls::time_provider::TimeProvider;
use serde::{Deserialize, Serialize};

use crate::{attribute, clock, files};

pub const JOIN_CURE: &str = "copy join.token from the collector's data folder";
const RENEWAL_FILE: &str = "renewed-join.toml";

/// It holds only for the join file that it replaced: a new one that someone copies here wins.
#[derive(Serialize, Deserialize)]
struct Renewal {
    replaces: JoinFile,
    join: JoinFile,
}

pub struct Credentials {
    join_file: PathBuf,
    renewal_file: PathBuf,
    given: JoinFile,
    /// The one in use comes first.
    candidates: Vec<JoinFile>,
}

impl Credentials {
    pub fn load(join_file: &Path, state: &Path) -> anyhow::Result<Self> {
        let (given, renewal_file) = (read(join_file)?, state.join(RENEWAL_FILE));
        let renewal =
            attribute::text(&renewal_file).and_then(|text| toml::from_str::<Renewal>(&text).ok());
        let renewed =
            renewal.filter(|renewal| renewal.replaces == given && tls(&renewal.join).is_ok());
        let candidates =
            renewed.map(|renewal| renewal.join).into_iter().chain([given.clone()]).collect();
        Ok(Self { join_file: join_file.to_owned(), renewal_file, given, candidates })
    }

    pub fn current(&self) -> &JoinFile {
        &self.candidates[0]
    }

    pub fn count(&self) -> usize {
        self.candidates.len()
    }

    /// The collector would not take the current ones. It may have been restored to older ones, or
    /// someone may have copied newer ones here.
    pub fn try_others(&mut self) {
        match read(&self.join_file) {
            Ok(given) if given != self.given => {
                self.candidates = vec![given.clone()];
                self.given = given;
            }
            _ => self.candidates.rotate_left(1),
        }
    }

    /// They are used from now on, even if they cannot be saved.
    pub fn renew(&mut self, join: JoinFile) -> anyhow::Result<()> {
        tls(&join).context("the collector sent a join file that is not whole")?;
        self.candidates = vec![join.clone(), self.given.clone()];
        let renewal = toml::to_string(&Renewal { replaces: self.given.clone(), join })?;
        files::replace(&self.renewal_file, renewal.as_bytes()).with_context(|| {
            format!("cannot save the new join file as {}; {JOIN_CURE}", self.renewal_file.display())
        })
    }
}

fn read(join_file: &Path) -> anyhow::Result<JoinFile> {
    let path = join_file.display();
    let text = std::fs::read(join_file).map_err(|error| {
        anyhow!("cannot read the join file {path}: {error}; {JOIN_CURE}, for this user to read")
    })?;
    // A parser's own message would quote the file, secret and all.
    let join = toml::from_slice(&text).ok().filter(|join| tls(join).is_ok());
    join.with_context(|| format!("{path} is not a whole join file; {JOIN_CURE}"))
}

/// Trusts the join file's certificate, and no other.
pub fn tls(join: &JoinFile) -> anyhow::Result<rustls::ClientConfig> {
    DnsName::try_from(join.server_name.as_str())?;
    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(join.certificate.as_bytes())?)?;
    // The default, P-384, would cost the collector far more when all agents reconnect.
    let kx_groups = vec![rustls::crypto::ring::kx_group::X25519];
    #[allow(deprecated, reason = "it lacks post-quantum key exchange, as the collector does")]
    let provider =
        Arc::new(CryptoProvider { kx_groups, ..rustls::crypto::ring::default_provider() });
    let builder = rustls::ClientConfig::builder_with_details(provider, Arc::new(SaneClock));
    Ok(builder
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth())
}

/// A node that boots in 1970 must not take the collector's certificate for one of the future.
#[derive(Debug)]
struct SaneClock;

impl TimeProvider for SaneClock {
    fn current_time(&self) -> Option<UnixTime> {
        const YEAR_2020: Duration = Duration::from_secs(1_577_836_800);
        Some(UnixTime::since_unix_epoch(clock::since_epoch().max(YEAR_2020)))
    }
}
