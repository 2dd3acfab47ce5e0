//! The addresses of pages and routes, which alerts and commands need too.

use nodesleuth_proto::verdict::{Kind, Suspect};

use crate::crypto::digest;

/// The page that tells most about a suspect.
pub fn path_of(suspect: &Suspect) -> String {
    match suspect.kind {
        Kind::Node => path("/node", &[("name", &suspect.name)]),
        _ => format!("/#{}", anchor("suspect", &suspect.name)),
    }
}

pub fn path(route: &str, query: &[(&str, &str)]) -> String {
    format!(
        "{route}?{}",
        form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish()
    )
}

pub fn anchor(kind: &str, name: &str) -> String {
    format!("{kind}-{}", &digest(name)[..12])
}
