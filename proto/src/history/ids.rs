//! Finds attempts by job id.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use super::names::{EMPTY, Names};
use super::{AttemptId, Symbol};
use crate::Time;

const NONE: AttemptId = AttemptId::MAX;

#[derive(Debug, Default)]
pub struct Ids {
    pub names: Names,
    /// By symbol. Most ids have one attempt, and cost no more than this.
    first: Vec<AttemptId>,
    /// By start, since a recurring job can have thousands of attempts.
    later: BTreeSet<(Symbol, Time, AttemptId)>,
}

impl Ids {
    pub fn file(&mut self, id: Symbol, start: Time, attempt: AttemptId) {
        if id == EMPTY {
            return;
        }
        if self.first.len() <= id as usize {
            self.first.resize(id as usize + 1, NONE);
        }
        match &mut self.first[id as usize] {
            first if *first == NONE => *first = attempt,
            _ => drop(self.later.insert((id, start, attempt))),
        }
    }

    /// The id's first attempt, and its later ones that started within `starts`.
    pub fn attempts(
        &self,
        id: Symbol,
        starts: RangeInclusive<Time>,
    ) -> impl Iterator<Item = AttemptId> {
        let first = self.first.get(id as usize).copied().filter(|&first| first != NONE);
        first.into_iter().flat_map(move |first| {
            let later = self.later.range((id, *starts.start(), 0)..=(id, *starts.end(), NONE));
            std::iter::once(first).chain(later.map(|&(_, _, attempt)| attempt))
        })
    }
}
