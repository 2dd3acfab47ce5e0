//! Bounds the store, by checkpoints and by expiry.

use std::ops::AddAssign;

use anyhow::Result;
use nodesleuth_proto::Time;

use super::checkpoint::encode_index;
use super::database::Access;
use super::{Checkpoint, Evidence, Record, Store, packing};

/// The records that tell of the past. The others stand until they are removed.
const HISTORICAL: [&str; 4] = ["verdicts", "actions", "faults", "lost_jobs"];

/// Counts jobs, notes and node events, from the oldest in the journal on.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct ExpiredCounts {
    pub job_count: usize,
    pub note_count: usize,
    pub node_event_count: usize,
}

impl AddAssign for ExpiredCounts {
    fn add_assign(&mut self, other: Self) {
        self.job_count += other.job_count;
        self.note_count += other.note_count;
        self.node_event_count += other.node_event_count;
    }
}

pub struct Expiry {
    pub counts: ExpiredCounts,
    /// The nodes whose agents have not reported within the retention period.
    pub silent_agents: Vec<String>,
    /// The removals of the expired records, which are yet to be committed.
    pub record_removals: Vec<Evidence>,
}

impl Store {
    /// Writing checkpoints then takes a fixed share of the work, however large they grow.
    pub fn needs_checkpoint(&self, after_bytes: u64) -> bool {
        self.journal.uncovered_bytes > after_bytes.max(self.journal.checkpoint_bytes)
    }

    /// The engine's part is to be added once it has learnt all that was read so far, and no more.
    pub fn begin_checkpoint(&mut self) -> Result<Checkpoint> {
        self.journal.uncovered_bytes = 0;
        let known = encode_index(&self.journal.known)?;
        Ok(Checkpoint { place: self.journal.place, known, engine: Vec::new() })
    }

    /// The pages since the checkpoint before stay, for collectors that are a little behind, and for
    /// a later version that cannot read the engine's part.
    pub fn finish_checkpoint(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        self.journal.checkpoint_bytes = packing::verify(&checkpoint.engine)?;
        let dropped = self.journal.dropped;
        self.journal.dropped = self.database.transaction(Access::Write, |database| {
            database.head(Access::Write)?;
            let before = database.checkpoint_place()?;
            if before >= checkpoint.place {
                return Ok(dropped);
            }
            database.drop_passing_pages(dropped, before)?;
            database.set_checkpoint(checkpoint).map(|()| before)
        })?;
        Ok(())
    }

    /// Drops the jobs, notes, node events and agents last stored over `kept_for` seconds ago.
    pub fn expire(&mut self, kept_for: Time) -> Result<Expiry> {
        let before = self.journal.age().saturating_sub(kept_for);
        self.database.transaction(Access::Write, |database| {
            database.head(Access::Write)?;
            database.drop_lasting_pages(before)
        })?;
        let counts = self.journal.known.forget_lasting(before);
        let silent_agents = self.journal.known.remove_silent_senders(before, self.journal.age());
        let expired = self.journal.known.standing().filter_map(|standing| match standing {
            (age, Evidence::Record(record))
                if *age < before && HISTORICAL.contains(&record.kind.as_str()) =>
            {
                Some(Evidence::Record(Record { body: None, ..record.clone() }))
            }
            _ => None,
        });
        Ok(Expiry { counts, silent_agents, record_removals: expired.collect() })
    }
}
