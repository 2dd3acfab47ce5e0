//! Finds hundreds of literal strings at once, faster than an automaton that visits every byte.
//!
//! Only every fourth position of the text is looked at. A cue is long enough to hold a whole gram
//! at one of those, however it is aligned, so a table of four grams a cue misses nothing. The table
//! takes microseconds to build, which matters to hooks.

use std::ops::Range;

const GRAM: usize = 6;
const STRIDE: usize = 4;
pub const SHORTEST_CUE: usize = GRAM + STRIDE - 1;
pub const LONGEST_CUE: usize = 200;
const SLOTS: usize = 1 << 16;
/// Each slot is parted this finely in the sieve.
const PARTS: usize = 4;

struct Entry {
    slot: usize,
    /// Where the gram lies in the cue.
    offset: usize,
    cue: Box<[u8]>,
    owner: usize,
}

pub struct Cues {
    /// A bit for each hash that some gram has. It fits the fastest cache, and turns away nearly all.
    sieve: Box<[u8; SLOTS * PARTS / 8]>,
    /// For each slot in use, the place of its first entry.
    slots: Box<[u16; SLOTS]>,
    /// In order of slot.
    entries: Vec<Entry>,
}

impl Cues {
    pub const MOST: usize = u16::MAX as usize / STRIDE;

    /// Takes at most [`Self::MOST`] cues, each with a number for [`Self::find`] to give back.
    pub fn new<'a>(cues: impl Iterator<Item = (&'a str, usize)>) -> Self {
        let (mut entries, mut sieve) = (Vec::new(), Box::new([0; _]));
        for (cue, owner) in cues.map(|(cue, owner)| (cue.as_bytes(), owner)) {
            let start = rarest_part(cue);
            for offset in start..start + STRIDE {
                let hash = hash(&cue[offset..]);
                sieve[hash / 8] |= 1 << (hash % 8);
                entries.push(Entry { slot: hash / PARTS, offset, cue: cue.into(), owner });
            }
        }
        entries.sort_by_key(|entry| entry.slot);
        let mut slots = Box::new([0; SLOTS]);
        for (place, entry) in entries.iter().enumerate().rev() {
            slots[entry.slot] = place as u16;
        }
        Self { sieve, slots, entries }
    }

    /// Calls `found` with the start and the owner of each cue that starts in `starts`, in nearly
    /// the order of the text.
    pub fn find(&self, text: &[u8], starts: Range<usize>, mut found: impl FnMut(usize, usize)) {
        self.find_skipping(text, starts, |start, owner| {
            found(start, owner);
            0
        });
    }

    /// Like [`Self::find`], but `found` says how far the text needs no more searching.
    pub fn find_skipping(
        &self,
        text: &[u8],
        starts: Range<usize>,
        mut found: impl FnMut(usize, usize) -> usize,
    ) {
        let end = text.len().min(starts.end + LONGEST_CUE);
        let mut at = starts.start;
        while at + GRAM <= end {
            let hash = hash(&text[at..]);
            if self.sieve[hash / 8] & (1 << (hash % 8)) != 0 {
                let slot = hash / PARTS;
                let first = self.slots[slot];
                let mut next = at + STRIDE;
                let entries = self.entries[first.into()..].iter();
                for entry in entries.take_while(|entry| entry.slot == slot) {
                    let start = at.wrapping_sub(entry.offset);
                    if starts.contains(&start) && text[start..].starts_with(&entry.cue) {
                        next = next.max(found(start, entry.owner));
                    }
                }
                at = next;
            } else {
                at += STRIDE;
            }
        }
    }
}

/// Hashes the gram that `text` starts with.
#[inline]
fn hash(text: &[u8]) -> usize {
    let word = text.first_chunk().copied().unwrap_or_else(|| {
        let mut word = [0; 8];
        word[..GRAM].copy_from_slice(&text[..GRAM]);
        word
    });
    let gram = u64::from_le_bytes(word) << (8 * (8 - GRAM));
    (gram.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - (SLOTS * PARTS).ilog2())) as usize
}

/// Where the cue is least like padding, which fills much of any output.
fn rarest_part(cue: &[u8]) -> usize {
    let changes = |part: &[u8]| part.windows(2).filter(|pair| pair[0] != pair[1]).count();
    let parts = cue.windows(SHORTEST_CUE).enumerate();
    parts.max_by_key(|(_, part)| changes(part)).map_or(0, |(start, _)| start)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn finds_what_a_plain_search_finds(
            cues in prop::collection::vec("[ab]{9,12}", 1..40),
            text in "[ab]{0,400}",
            from in 0..50usize,
            length in 0..400usize,
        ) {
            let starts = from..from + length;
            let mut found = Vec::new();
            Cues::new(cues.iter().map(String::as_str).zip(0..))
                .find(text.as_bytes(), starts.clone(), |start, owner| found.push((start, owner)));
            found.sort_unstable();
            let all = starts.flat_map(|start| (0..cues.len()).map(move |owner| (start, owner)));
            let is_there = |&(start, owner): &(usize, usize)| {
                text.get(start..).is_some_and(|rest| rest.starts_with(&cues[owner]))
            };
            prop_assert_eq!(found, all.filter(is_there).collect::<Vec<_>>());
        }
    }
}
