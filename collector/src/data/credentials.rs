//! The secrets and the certificate, which the collector makes at its first start.

use std::fs;
use std::io::ErrorKind;

use anyhow::{Context, Result, ensure};
use nodesleuth_proto::report::JoinFile;
use rcgen::{CertificateParams, DnType, KeyPair, PublicKeyData};

use super::{Claim, DataDir, PRIVATE, PUBLIC};
use crate::crypto::{digest, random_secret};

/// A name in each of the collector's own certificates, by which commands ask for the current one.
pub const SERVER_NAME: &str = "nodesleuth-collector";

const JOIN: &str = "join.token";
const CERTIFICATE: &str = "tls.crt";
const KEY: &str = "tls.key";
const RETIRING_JOIN: &str = "retiring.token";
const RETIRING_KEY: &str = "retiring.key";
const SHORTEST_SECRET: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// May report, and nothing else.
    Agent,
    Reader,
    /// May read, post jobs and act.
    Admin,
}

impl Role {
    /// The file that holds this role's secret.
    pub fn file(self) -> &'static str {
        match self {
            Self::Agent => JOIN,
            Self::Reader => "read.token",
            Self::Admin => "admin.token",
        }
    }
}

/// A join file, with the private key of its certificate in PEM.
pub struct Generation {
    pub join: JoinFile,
    pub key: String,
}

pub struct Credentials {
    pub reader: String,
    pub admin: String,
    pub current: Generation,
    /// Still accepted, while agents are given the current one.
    pub retiring: Option<Generation>,
}

impl DataDir {
    pub fn make_missing_credentials(&self, _claim: &Claim) -> Result<()> {
        self.complete()
    }

    pub fn credentials(&self) -> Result<Credentials> {
        let retiring =
            self.read(RETIRING_JOIN)?.map(|_| self.generation(RETIRING_JOIN, RETIRING_KEY));
        Ok(Credentials {
            reader: self.secret(Role::Reader)?,
            admin: self.secret(Role::Admin)?,
            current: self.generation(JOIN, KEY)?,
            retiring: retiring.transpose()?,
        })
    }

    /// Replaces a secret, and with the agents' the certificate too. Their old one is kept as
    /// retiring. If this is cut short, the next start completes it.
    pub fn rotate(&self, role: Role) -> Result<()> {
        self.refuse_if_shared()?;
        let Credentials { current, retiring, .. } = self.credentials()?;
        if role != Role::Agent {
            return self.write(role.file(), &format!("{}\n", random_secret()?), PRIVATE);
        }
        ensure!(retiring.is_none(), "a rotation is under way; end it first, with --finish");
        self.write(RETIRING_KEY, &current.key, PRIVATE)?;
        self.write(RETIRING_JOIN, &toml::to_string(&current.join)?, PRIVATE)?;
        self.remove(&[JOIN, CERTIFICATE])?;
        self.complete()
    }

    /// The old one is never retiring, since whoever holds it would be given the new one.
    pub fn rotate_leaked_join_file(&self) -> Result<()> {
        self.refuse_if_shared()?;
        self.credentials()?;
        self.remove(&[RETIRING_JOIN, RETIRING_KEY, JOIN, CERTIFICATE])?;
        self.complete()
    }

    pub fn retire(&self) -> Result<()> {
        self.remove(&[RETIRING_JOIN, RETIRING_KEY])
    }

    pub(super) fn copy_credentials(&self, target: &Self, _claim: &Claim) -> Result<()> {
        let (reader, admin) = (Role::Reader.file(), Role::Admin.file());
        for name in [RETIRING_KEY, RETIRING_JOIN, KEY, CERTIFICATE, reader, admin, JOIN] {
            if let Some(text) = self.read(name)? {
                target.write(name, &text, if name == CERTIFICATE { PUBLIC } else { PRIVATE })?;
            }
        }
        Ok(())
    }

    pub fn certificate(&self) -> Result<String> {
        self.required(CERTIFICATE)
    }

    pub fn secret(&self, role: Role) -> Result<String> {
        if role == Role::Agent {
            return Ok(self.join_file(JOIN)?.secret);
        }
        let secret = self.required(role.file())?.trim().to_owned();
        ensure!(secret.len() >= SHORTEST_SECRET, self.damaged(role.file()));
        Ok(secret)
    }

    fn join_file(&self, name: &str) -> Result<JoinFile> {
        // The parser's own message would quote the secret.
        let join = toml::from_str::<JoinFile>(&self.required(name)?).ok();
        join.filter(|join| join.secret.len() >= SHORTEST_SECRET).with_context(|| self.damaged(name))
    }

    fn generation(&self, join: &str, key: &str) -> Result<Generation> {
        Ok(Generation { join: self.join_file(join)?, key: self.required(key)? })
    }

    fn damaged(&self, name: &str) -> String {
        format!("{} is damaged; restore it, or delete it to get a new one", self.show(name))
    }

    pub fn damaged_key_pair(&self) -> String {
        let path = self.path.display();
        format!(
            "{CERTIFICATE} or {KEY} in {path} is damaged; restore it, or delete both and join anew"
        )
    }

    fn required(&self, name: &str) -> Result<String> {
        self.read(name)?.with_context(|| {
            format!("{} is missing; restart the collector, which makes it", self.show(name))
        })
    }

    fn remove(&self, names: &[&str]) -> Result<()> {
        names.iter().try_for_each(|name| match fs::remove_file(self.path.join(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed.with_context(|| self.unwritable()),
        })
    }

    fn complete(&self) -> Result<()> {
        let (certificate, key) = self.key_pair()?;
        for name in [Role::Reader.file(), Role::Admin.file()] {
            if self.read(name)?.is_none() {
                self.write(name, &format!("{}\n", random_secret()?), PRIVATE)?;
            }
        }
        // The join file comes last: whoever waits for it finds the rest in place.
        let stored = self.read(JOIN)?;
        let secret = if stored.is_some() { self.secret(Role::Agent)? } else { random_secret()? };
        let text = toml::to_string(&JoinFile { secret, certificate, server_name: own_name(&key) })?;
        if stored.as_ref() != Some(&text) {
            self.write(JOIN, &text, PRIVATE)?;
        }
        Ok(())
    }

    fn key_pair(&self) -> Result<(String, KeyPair)> {
        if let Some(certificate) = self.read(CERTIFICATE)? {
            let key = KeyPair::from_pem(&self.read(KEY)?.unwrap_or_default());
            return Ok((certificate, key.with_context(|| self.damaged_key_pair())?));
        }
        // All agents shake hands at once after a restart, and P-256 is by far the quickest curve
        // that browsers take.
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let names = [&own_name(&key), SERVER_NAME, "localhost", "127.0.0.1", "::1", &host];
        let names: Vec<_> = names.into_iter().filter(|n| n.is_ascii()).map(String::from).collect();
        let mut contents = CertificateParams::new(names)?;
        contents.distinguished_name.push(DnType::CommonName, own_name(&key));
        let certificate = contents.self_signed(&key)?.pem();
        self.write(KEY, &key.serialize_pem(), PRIVATE)?;
        self.write(CERTIFICATE, &certificate, PUBLIC)?;
        Ok((certificate, key))
    }
}

/// The name by which an agent asks for the one certificate that it pins.
fn own_name(key: &KeyPair) -> String {
    format!("nodesleuth-{}", &digest(&format!("{:?}", key.der_bytes()))[..12])
}
