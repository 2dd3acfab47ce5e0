//! The ways in which output refers to a host.

use std::net::IpAddr;

use nodesleuth_proto::hostlist;

use crate::pattern::Field;

/// The most hosts that are kept in any one role.
pub const MOST_PARTIES: usize = 64;
const LONGEST_NAME: usize = 63;
const NO_HOSTS: [&str; 7] = ["localhost", "unknown", "unset", "null", "none", "nil", "n"];
/// `[pair.cc:534]` looks just like `[host:pid]`.
const SOURCE_FILES: [&str; 11] =
    ["c", "cc", "cpp", "cxx", "cu", "h", "hpp", "py", "f90", "go", "rs"];

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Party {
    /// A name without its domain, an address or an instance id.
    Host(String),
    /// An MPI rank, which is also the launcher's task number.
    Rank(u32),
    /// One task may run several of these.
    TorchRank(u32),
    Lid(u32),
}

impl Party {
    /// The parties that a placeholder's text stands for.
    pub fn all_in(field: Field, text: &str) -> Vec<Self> {
        let number = || match text.strip_prefix("0x") {
            Some(digits) => u32::from_str_radix(digits, 16).ok(),
            None => text.parse().ok(),
        };
        let party = match field {
            Field::Suspects => return listed_hosts(text),
            Field::Suspect | Field::Reporter | Field::Host | Field::Address => {
                host(text).map(Self::Host)
            }
            Field::Rank => number().map(Self::Rank),
            Field::TorchRank => number().map(Self::TorchRank),
            // RoCE has no LIDs, and prints zero.
            Field::Lid => number().filter(|&lid| lid != 0).map(Self::Lid),
            Field::Ranks => None,
        };
        party.into_iter().collect()
    }
}

fn listed_hosts(list: &str) -> Vec<Party> {
    const LONGEST_LIST: usize = 1024;
    let mut hosts = Vec::new();
    // A few bytes can stand for a great many hosts, so the size is bounded before they are spelled.
    let size = list.split('[').skip(1).fold(1, |size: usize, ranges| {
        let ranges = rank_ranges(ranges.split(']').next().unwrap_or_default());
        size.saturating_mul(ranges.map(|(first, last)| first.abs_diff(last) as usize + 1).sum())
    });
    if (1..=LONGEST_LIST).contains(&size) {
        let _ = hostlist::for_each(list, |name| hosts.extend(host(name).map(Party::Host)));
    }
    hosts
}

/// The first and last number of each part of a list such as `0-3,8`.
pub fn rank_ranges(list: &str) -> impl Iterator<Item = (u32, u32)> {
    list.split(',').filter_map(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some((first.parse().ok()?, last.parse().ok()?))
    })
}

/// Drops the domain and keeps the letter case. Refuses what names no particular host.
pub fn host(text: &str) -> Option<String> {
    let text = text.trim_end_matches(['.', '-']);
    if let Ok(address) = text.parse::<IpAddr>().map(|address| address.to_canonical()) {
        return (!address.is_loopback() && !address.is_unspecified()).then(|| address.to_string());
    }
    let (name, domain) = text.split_once('.').unwrap_or((text, ""));
    let among = |words: &[&str], word: &str| words.iter().any(|w| w.eq_ignore_ascii_case(word));
    let is_name = name.len() <= LONGEST_NAME
        && name.contains(|c: char| c.is_ascii_alphabetic())
        && !name.contains(':')
        && !among(&NO_HOSTS, name)
        && !among(&SOURCE_FILES, domain);
    is_name.then(|| name.to_owned())
}

/// Adds an item to a short list that holds each once.
pub fn add_once<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if list.len() < MOST_PARTIES && !list.contains(&item) {
        list.push(item);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_particular_hosts_count() {
        assert_eq!(host("Cn07.hpc.example.").as_deref(), Some("Cn07"));
        assert_eq!(host("::ffff:10.0.0.7").as_deref(), Some("10.0.0.7"));
        for text in ["localhost.localdomain", "127.0.1.1", "0.0.0.0", "pair.cc", "12", "10.0.3"] {
            assert_eq!(host(text), None, "{text}");
        }
    }

    #[test]
    fn host_lists_expand_unless_they_are_huge() {
        let hosts = ["a08", "a09", "b1"].map(|name| Party::Host(name.into()));
        assert_eq!(Party::all_in(Field::Suspects, "a[08-09],b1"), hosts);
        assert_eq!(Party::all_in(Field::Suspects, "a[1-999]b[1-999]"), []);
        assert_eq!(Party::all_in(Field::Suspects, "a[1-99999999999]"), []);
    }
}
