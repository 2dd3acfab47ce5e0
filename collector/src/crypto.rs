//! The one source of cryptography and of secrets.

use anyhow::{Result, anyhow};
use rustls::crypto::CryptoProvider;

#[allow(
    deprecated,
    reason = "it lacks post-quantum key exchange, but is small and builds anywhere"
)]
pub fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

pub fn random_secret() -> Result<String> {
    let mut bytes = [0; 32];
    let source = provider().secure_random;
    source.fill(&mut bytes).map_err(|_| anyhow!("the system gives no random numbers"))?;
    Ok(hex(&bytes))
}

/// Makes [`provider`] the one that HTTP clients use.
pub fn install() {
    // This fails only when it has been done before.
    let _ = provider().install_default();
}

/// SHA-256.
pub fn digest(text: &str) -> String {
    hex(ring::digest::digest(&ring::digest::SHA256, text.as_bytes()).as_ref())
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
