//! What the output itself says of where ranks, addresses and LIDs are.

use std::collections::HashSet;
use std::net::Ipv4Addr;

use crate::party::{Party, rank_ranges};
use crate::pattern::{Field, Fields};

const MOST_ENTRIES: usize = 50_000;

#[derive(Debug, PartialEq, Eq, Hash)]
enum Key {
    Address(String),
    Ranks(u32, u32),
    TorchRank(u32),
    Lid(u32),
}

#[derive(Default)]
pub struct Maps {
    entries: HashSet<(Key, String)>,
}

impl Maps {
    /// Notes that the ranks, addresses and LIDs among `fields` are on `host`.
    pub fn learn(&mut self, host: &str, fields: &Fields<'_>) {
        // Clouds name a host after its address.
        let spelled = host.strip_prefix("ip-").map(|digits| digits.replace('-', "."));
        if let Some(address) = spelled.filter(|address| address.parse::<Ipv4Addr>().is_ok()) {
            self.insert(Key::Address(address), host);
        }
        for &(field, text) in fields {
            let key = match (field, Party::all_in(field, text).pop()) {
                (Field::Ranks, _) => {
                    rank_ranges(text).for_each(|(a, b)| self.insert(Key::Ranks(a, b), host));
                    continue;
                }
                (Field::Address, Some(Party::Host(address))) => Key::Address(address),
                (_, Some(Party::Rank(rank))) => Key::Ranks(rank, rank),
                (_, Some(Party::TorchRank(rank))) => Key::TorchRank(rank),
                (_, Some(Party::Lid(lid))) => Key::Lid(lid),
                _ => continue,
            };
            self.insert(key, host);
        }
    }

    fn insert(&mut self, key: Key, host: &str) {
        if self.entries.len() < MOST_ENTRIES {
            self.entries.insert((key, host.to_owned()));
        }
    }

    /// The party's host, or else the party as it is. What two hosts claim is on neither.
    pub fn resolve(&self, party: &Party) -> Party {
        let claims = self.entries.iter().filter(|(key, _)| match (key, party) {
            (Key::Address(address), Party::Host(name)) => address == name,
            (Key::Ranks(first, last), Party::Rank(rank)) => (first..=last).contains(&rank),
            (Key::TorchRank(a), Party::TorchRank(b)) | (Key::Lid(a), Party::Lid(b)) => a == b,
            _ => false,
        });
        let mut hosts = claims.map(|(_, host)| host);
        match hosts.next() {
            Some(host) if hosts.all(|other| other == host) => Party::Host(host.clone()),
            _ => party.clone(),
        }
    }
}
