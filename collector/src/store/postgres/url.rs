//! Parses a connection URL, including the TLS parameters of libpq that the driver lacks.

use std::error::Error;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::str::FromStr;

use anyhow::{Result, anyhow, ensure};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use postgres::Config;
use postgres::config::Host;

use super::tls::{SYSTEM_ROOTS, TlsParameters};

const EXPECTED_SYNTAX: &str = "write the database's URL as postgresql://USER@HOST:PORT/NAME";
const ESCAPED_IN_PATH: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// Shown without its password.
#[derive(Clone)]
pub struct Url {
    text: String,
    pub(super) config: Config,
    pub(super) tls: TlsParameters,
}

impl Url {
    pub fn with_password(&self) -> &str {
        &self.text
    }

    pub fn has_password(&self) -> bool {
        self.config.get_password().is_some()
    }
}

impl FromStr for Url {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (base, query) = split_query(text.trim());
        let mut tls = TlsParameters::default();
        let (mut driver_parameters, mut all_parameters) = (Vec::new(), Vec::new());
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            let mut normalized = parameter.to_owned();
            match parameter.split_once('=') {
                Some(("sslmode", value)) => tls.mode = Some(value.parse()?),
                Some(("sslrootcert", value)) => {
                    let mut value = percent_decode_str(value).decode_utf8()?.into_owned();
                    ensure!(!value.is_empty(), "sslrootcert is empty; expected a file or `system`");
                    if value != SYSTEM_ROOTS {
                        // The URL is stored, and used from other working directories.
                        let path = std::path::absolute(value)?;
                        let escaped = percent_encode(path.as_os_str().as_bytes(), ESCAPED_IN_PATH);
                        normalized = format!("sslrootcert={escaped}");
                        value = path.display().to_string();
                    }
                    tls.root_certificate = Some(value);
                }
                _ => driver_parameters.push(normalized.clone()),
            }
            all_parameters.push(normalized);
        }
        let config = join_query(base, &driver_parameters).parse::<Config>();
        let config = config.map_err(|error| describe_parse_error(&error))?;
        ensure!(!config.get_hosts().is_empty(), EXPECTED_SYNTAX);
        let text = join_query(base, &all_parameters);
        Ok(Self { text, config, tls })
    }
}

/// As in libpq, a `?` before the first `@` belongs to the password.
fn split_query(text: &str) -> (&str, &str) {
    let host_offset = text.find('@').unwrap_or(0);
    match text[host_offset..].find('?').filter(|_| text.contains("://")) {
        Some(offset) => (&text[..host_offset + offset], &text[host_offset + offset + 1..]),
        None => (text, ""),
    }
}

fn join_query(base: &str, parameters: &[String]) -> String {
    if parameters.is_empty() { base.to_owned() } else { format!("{base}?{}", parameters.join("&")) }
}

/// The driver's message may quote a password, so it is used only if it quotes a parameter name.
fn describe_parse_error(error: &postgres::Error) -> anyhow::Error {
    let cause = error.source().map(ToString::to_string).unwrap_or_default();
    let is_name = |name: &str| name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
    match cause.split('`').collect::<Vec<_>>()[..] {
        ["unknown option ", name, ""] if is_name(name) => {
            anyhow!("the parameter {name} in the database's URL is not supported")
        }
        ["invalid value for option ", name, ""] => {
            anyhow!("the database's URL has an invalid {name}; {EXPECTED_SYNTAX}")
        }
        _ => anyhow!(EXPECTED_SYNTAX),
    }
}

impl fmt::Display for Url {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.config.get_dbname().or(self.config.get_user()).unwrap_or_default();
        match &self.config.get_hosts()[0] {
            Host::Tcp(host) => write!(formatter, "{name} on PostgreSQL at {host}"),
            Host::Unix(path) => write!(formatter, "{name} on PostgreSQL at {}", path.display()),
        }
    }
}

impl fmt::Debug for Url {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::super::tls::TlsMode;
    use super::*;

    #[test]
    fn tls_parameters_are_split_from_the_others_and_the_path_is_made_absolute() {
        let text =
            "postgres://ada:a?b@db/jobs?sslmode=verify-ca&options=-v&sslrootcert=my%20ca.pem";
        let url: Url = text.parse().unwrap();
        for url in [url.with_password().parse().unwrap(), url] {
            let expected_path = std::env::current_dir().unwrap().join("my ca.pem");
            assert_eq!(url.tls.root_certificate.as_deref(), expected_path.to_str());
            assert!(url.with_password().contains("sslrootcert=/"));
            assert_eq!(url.tls.mode, Some(TlsMode::VerifyCa));
            assert_eq!(url.config.get_options(), Some("-v"));
            assert_eq!(url.config.get_password(), Some(&b"a?b"[..]));
        }
    }

    #[test]
    fn an_error_names_the_parameter_and_never_the_password() {
        for (text, expected) in [
            ("postgresql://ada:hunter@db/jobs?sslmode=verify", "verify-ca or verify-full"),
            ("postgresql://ada:hunter@db/jobs?sslcrl=revoked.pem", "parameter sslcrl"),
            ("postgresql://ada:hunter@db/jobs?sslrootcert=", "sslrootcert is empty"),
            ("postgresql://ada:hunter@db:x/jobs", "invalid port"),
            ("postgre://ada:hunter@db/jobs?options=-v", "USER@HOST"),
        ] {
            let message = format!("{:#}", text.parse::<Url>().unwrap_err());
            assert!(message.contains(expected) && !message.contains("hunter"), "{message}");
        }
    }
}
