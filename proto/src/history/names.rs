//! Texts kept once each, end to end in one buffer.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use super::Symbol;

/// The symbol of the empty text.
pub const EMPTY: Symbol = 0;

#[derive(Debug)]
pub struct Names {
    buffer: String,
    bounds: Vec<usize>,
    /// Each symbol with its hash, so that growing the table reads no text.
    table: HashTable<(u32, Symbol)>,
    hasher: RandomState,
}

impl Default for Names {
    fn default() -> Self {
        let hasher = RandomState::default();
        Self { buffer: String::new(), bounds: vec![0, 0], table: HashTable::new(), hasher }
    }
}

/// The table takes its tag from the top bits and its slot from the bottom ones.
fn spread(hash: u32) -> u64 {
    u64::from(hash) | u64::from(hash.wrapping_mul(0x9e37_79b9)) << 32
}

fn text_in<'a>(buffer: &'a str, bounds: &[usize], symbol: Symbol) -> &'a str {
    &buffer[bounds[symbol as usize]..bounds[symbol as usize + 1]]
}

impl Names {
    #[inline]
    pub fn intern(&mut self, text: &str) -> Symbol {
        if text.is_empty() { EMPTY } else { self.find_or_add(text) }
    }

    /// Keeps every symbol, with its new text if it has one. A replaced text can no longer be found.
    pub fn replace_texts<'a>(&mut self, get_new_text: impl Fn(Symbol) -> Option<&'a str>) {
        let (mut buffer, mut bounds) = (String::new(), vec![0]);
        for symbol in 0..(self.bounds.len() - 1) as Symbol {
            buffer.push_str(get_new_text(symbol).unwrap_or(self.text(symbol)));
            bounds.push(buffer.len());
        }
        (self.buffer, self.bounds) = (buffer, bounds);
    }

    fn find_or_add(&mut self, text: &str) -> Symbol {
        let hash = self.hash(text);
        let same = |&(known, symbol): &(u32, Symbol)| {
            let bounds = &self.bounds[symbol as usize..];
            known == hash && self.buffer.as_bytes()[bounds[0]..bounds[1]] == *text.as_bytes()
        };
        match self.table.entry(spread(hash), same, |&(known, _)| spread(known)) {
            Entry::Occupied(entry) => entry.get().1,
            Entry::Vacant(entry) => {
                let symbol = (self.bounds.len() - 1) as Symbol;
                entry.insert((hash, symbol));
                self.buffer.push_str(text);
                self.bounds.push(self.buffer.len());
                symbol
            }
        }
    }

    pub fn find(&self, text: &str) -> Option<Symbol> {
        let hash = self.hash(text);
        let found = self.table.find(spread(hash), |&(_, symbol)| self.text(symbol) == text);
        found.map(|&(_, symbol)| symbol)
    }

    /// Job ids come in order, and millions of them outgrow the processor's cache. So texts that
    /// differ only in two last digits get slots side by side.
    fn hash(&self, text: &str) -> u32 {
        match text.as_bytes() {
            [stem @ .., tens @ b'0'..=b'9', ones @ b'0'..=b'9'] => {
                let number = u32::from(tens - b'0') * 10 + u32::from(ones - b'0');
                (self.hasher.hash_one(stem) as u32).wrapping_add(number)
            }
            bytes => self.hasher.hash_one(bytes) as u32,
        }
    }

    pub fn count_symbols(&self) -> usize {
        self.bounds.len() - 1
    }

    pub fn text(&self, symbol: Symbol) -> &str {
        text_in(&self.buffer, &self.bounds, symbol)
    }
}
