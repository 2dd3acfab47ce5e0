//! Turns libpq's `sslmode` and `sslrootcert` into a TLS configuration.

use std::env;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use postgres::Config;
use postgres::config::{Host, SslMode};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::verifier::RootFileVerifier;
use crate::crypto;

/// The value of `sslrootcert` that selects the host's trust store.
pub const SYSTEM_ROOTS: &str = "system";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum TlsMode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

impl FromStr for TlsMode {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(match text {
            "disable" => Self::Disable,
            "allow" | "prefer" => Self::Prefer,
            "require" => Self::Require,
            "verify-ca" => Self::VerifyCa,
            "verify-full" => Self::VerifyFull,
            _ => bail!(
                "sslmode is {text:?}; expected disable, allow, prefer, require, verify-ca or \
                 verify-full"
            ),
        })
    }
}

/// As given in the URL.
#[derive(Debug, Clone, Default)]
pub struct TlsParameters {
    pub mode: Option<TlsMode>,
    pub root_certificate: Option<String>,
}

impl TlsParameters {
    /// Sets `config`'s TLS mode. Reads the root file on each call, so a renewal needs no restart.
    pub fn build_connector(&self, config: &mut Config) -> Result<MakeRustlsConnect> {
        let (mode, root_file) = self.resolve_defaults(config)?;
        config.ssl_mode(match mode {
            TlsMode::Disable => SslMode::Disable,
            TlsMode::Prefer => SslMode::Prefer,
            TlsMode::Require | TlsMode::VerifyCa | TlsMode::VerifyFull => SslMode::Require,
        });
        let builder = rustls::ClientConfig::builder_with_provider(Arc::new(crypto::provider()))
            .with_safe_default_protocol_versions()?;
        let builder = match root_file {
            _ if mode == TlsMode::Disable => {
                builder.with_root_certificates(rustls::RootCertStore::empty())
            }
            Some(path) => {
                let verifier = RootFileVerifier::load(&path, mode == TlsMode::VerifyFull)
                    .with_context(|| format!("cannot read sslrootcert {}", path.display()))?;
                builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier))
            }
            None => builder.with_platform_verifier()?,
        };
        Ok(MakeRustlsConnect::new(builder.with_no_client_auth()))
    }

    /// Returns the mode, and the root file or `None` for the host's trust store.
    fn resolve_defaults(&self, config: &Config) -> Result<(TlsMode, Option<PathBuf>)> {
        let is_socket = |host: &Host| matches!(host, Host::Unix(_));
        if config.get_hosts().iter().all(is_socket) && config.get_hostaddrs().is_empty() {
            return Ok((TlsMode::Disable, None));
        }
        let read_variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        let mode = match (self.mode, config.get_ssl_mode()) {
            (Some(mode), _) => Some(mode),
            // The driver has read it from a `key=value` connection string.
            (None, SslMode::Disable) => Some(TlsMode::Disable),
            (None, SslMode::Require) => Some(TlsMode::Require),
            _ => read_variable("PGSSLMODE")
                .map(|mode| mode.parse())
                .transpose()
                .context("PGSSLMODE is invalid")?,
        };
        let root_certificate =
            self.root_certificate.clone().or_else(|| read_variable("PGSSLROOTCERT"));
        if root_certificate.as_deref() == Some(SYSTEM_ROOTS) {
            ensure!(
                mode.is_none_or(|mode| mode == TlsMode::VerifyFull),
                "sslrootcert=system requires sslmode=verify-full"
            );
            return Ok((TlsMode::VerifyFull, None));
        }
        let mode = mode.unwrap_or(TlsMode::Prefer);
        let default_file = env::home_dir().map(|home| home.join(".postgresql/root.crt"));
        let default_file = default_file.filter(|path| mode >= TlsMode::VerifyCa && path.exists());
        let root_file = root_certificate.map(PathBuf::from).or(default_file);
        // Anyone can get a certificate from a public CA, so the chain alone would prove nothing.
        ensure!(
            mode != TlsMode::VerifyCa || root_file.is_some(),
            "sslmode=verify-ca requires sslrootcert=FILE or ~/.postgresql/root.crt"
        );
        Ok((mode, root_file))
    }
}
