//! Collects the parts of a store that cannot be read, while the rest is used.

use std::fmt;

const MAX_DESCRIPTION_COUNT: usize = 5;

/// A row that the database cannot return, or that lacks the columns of its table.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct CorruptRowError(pub String);

#[derive(Debug, Default)]
pub struct CorruptionReport {
    /// The first `MAX_DESCRIPTION_COUNT` parts.
    descriptions: Vec<String>,
    part_count: usize,
}

impl CorruptionReport {
    pub fn is_empty(&self) -> bool {
        self.part_count == 0
    }

    pub(super) fn add_part(&mut self, description: String) {
        self.part_count += 1;
        if self.descriptions.len() < MAX_DESCRIPTION_COUNT {
            self.descriptions.push(description);
        }
    }

    pub(super) fn add_page(&mut self, sequence_number: i64, error: &anyhow::Error) {
        self.add_part(format!("journal page {sequence_number} is skipped ({error})"));
    }
}

impl fmt::Display for CorruptionReport {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let descriptions = self.descriptions.join("; ");
        write!(formatter, "the store is damaged, or of another version: {descriptions}")?;
        match self.part_count - self.descriptions.len() {
            0 => Ok(()),
            omitted_count => write!(formatter, "; {omitted_count} more parts are unreadable"),
        }
    }
}
