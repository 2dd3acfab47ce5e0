//! Builds and searches the host lists of job records.

use nodesleuth_proto::hostlist;

use crate::summary::Rejection;

/// Whether the host list `list` is valid and includes `host`.
pub fn list_contains(list: &str, host: &str) -> bool {
    let mut is_found = false;
    hostlist::for_each(list, |candidate| is_found |= candidate == host).is_ok() && is_found
}

/// For schedulers that name a host once for each slot.
#[derive(Default)]
pub struct HostsBuffer(String);

impl HostsBuffer {
    /// Joins plain names, leaving out those that repeat the one before.
    pub fn list<'a>(&mut self, names: impl Iterator<Item = &'a str>) -> Result<&str, Rejection> {
        self.0.clear();
        let mut previous = "";
        for name in names {
            if name == previous {
                continue;
            }
            previous = name;
            // Brackets and commas would be read as host-list syntax.
            let name = name.trim_matches(['[', ']']);
            if name.bytes().any(|byte| byte == b'[' || byte == b',') {
                return Err(Rejection::unreadable("host", name));
            }
            self.0.extend([if self.0.is_empty() { "" } else { "," }, name]);
        }
        Ok(&self.0)
    }
}
