//! One run of the command, and sets of runs.

use serde::{Deserialize, Serialize};

pub const MAX_RUNS: usize = 256;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    /// In ascending order.
    pub nodes: Vec<usize>,
    pub failed: bool,
}

/// A bit set of run indexes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct RunSet([u128; MAX_RUNS / 128]);

impl RunSet {
    pub fn from_predicate(runs: &[&Run], predicate: impl Fn(&Run) -> bool) -> Self {
        let mut set = Self::default();
        (0..runs.len()).filter(|&index| predicate(runs[index])).for_each(|index| set.insert(index));
        set
    }

    pub fn insert(&mut self, run_index: usize) {
        self.0[run_index / 128] |= 1 << (run_index % 128);
    }

    pub fn contains_run(self, run_index: usize) -> bool {
        self.0[run_index / 128] >> (run_index % 128) & 1 == 1
    }

    pub fn intersect_with(self, other: Self) -> Self {
        Self([self.0[0] & other.0[0], self.0[1] & other.0[1]])
    }

    pub fn union_with(self, other: Self) -> Self {
        Self([self.0[0] | other.0[0], self.0[1] | other.0[1]])
    }

    pub fn count_runs(self) -> i32 {
        (self.0[0].count_ones() + self.0[1].count_ones()) as i32
    }
}
