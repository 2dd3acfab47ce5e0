//! One spelling for each host.

use std::borrow::Cow;
use std::net::IpAddr;

pub use ipnet::IpNet;

/// Drops the domain and the letter case, which differ between schedulers, agents and job output.
pub fn short_name(host: &str) -> Cow<'_, str> {
    lower_case(split_domain(host).0)
}

/// A host's own name and its domain. An address has no domain.
pub(crate) fn split_domain(host: &str) -> (&str, &str) {
    match host.split_once('.') {
        Some((name, domain)) if !name.is_empty() && host.parse::<IpAddr>().is_err() => {
            (name, domain.trim_end_matches('.'))
        }
        _ => (host, ""),
    }
}

pub(crate) fn lower_case(name: &str) -> Cow<'_, str> {
    if name.bytes().any(|byte| byte.is_ascii_uppercase()) {
        Cow::Owned(name.to_ascii_lowercase())
    } else {
        Cow::Borrowed(name)
    }
}
