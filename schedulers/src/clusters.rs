//! Tells two clusters' logs from one's, in the formats that name no cluster.
//!
//! Such a log holds every job of its span. So two logs of one cluster either follow each other, or
//! have jobs in common. Two that tell of different jobs on one host, hour after hour, are of two
//! clusters whose hosts have the same names.

use std::collections::BTreeSet;
use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::quality::FixedState;
use nodesleuth_proto::Time;
use nodesleuth_proto::job::JobRecord;

use crate::ReadError;

/// A log and its archive share the hour of the rotation, and a job may be recorded late.
const FEWEST_HOURS: usize = 4;

#[derive(Default)]
pub struct Clusters {
    /// The number of the input in hand, counted from one.
    input: usize,
    /// By a hash of a host and an hour: the first input that has a job end there, and its hash.
    earlier: HashMap<u64, (usize, u64)>,
    /// The same of the input in hand. A list costs less, and most inputs have none after them.
    latest: Vec<(u64, u64)>,
    overlaps: HashMap<usize, Overlap>,
}

/// What the input in hand has in common with an earlier one.
#[derive(Default)]
struct Overlap {
    hours: BTreeSet<Time>,
    shares_a_job: bool,
}

impl Clusters {
    pub fn next_input(&mut self) {
        for (place, job) in self.latest.drain(..) {
            self.earlier.entry(place).or_insert((self.input, job));
        }
        self.overlaps.clear();
        self.input += 1;
    }

    pub fn admit(&mut self, job: &JobRecord<'_>) -> Result<(), ReadError> {
        // Grid Engine's record of a failed launch or a lost host has only a time from long before.
        if job.start == job.end {
            return Ok(());
        }
        let (host, hour) = (job.nodes.split(',').next().unwrap_or_default(), job.end / 3600);
        let hasher = FixedState::default();
        let (place, own) = (hasher.hash_one((host, hour)), hasher.hash_one((&job.id, job.start)));
        let Some(&(input, theirs)) = self.earlier.get(&place) else {
            self.latest.push((place, own));
            return Ok(());
        };
        let overlap = self.overlaps.entry(input).or_default();
        overlap.shares_a_job |= own == theirs;
        overlap.hours.insert(hour);
        if overlap.shares_a_job || overlap.hours.len() < FEWEST_HOURS {
            return Ok(());
        }
        Err(ReadError::TwoClusters { earlier: input - 1, host: host.to_owned() })
    }
}
