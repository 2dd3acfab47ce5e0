//! Encodes the store's part of a checkpoint, and decodes both parts despite corruption.

use anyhow::Result;
use serde::de::DeserializeOwned;

use super::known::Known;
use super::{CorruptionReport, packing};

#[derive(Default)]
pub struct Checkpoint {
    pub place: i64,
    pub known: Vec<u8>,
    pub engine: Vec<u8>,
}

/// Writes the frame twice: repairs, acks and drains have no other copy once their pages are
/// dropped. zstd decodes concatenated frames, so a reader of a single copy still works.
pub(super) fn encode_index(index: &Known) -> Result<Vec<u8>> {
    Ok(packing::pack(index)?.repeat(2))
}

impl Checkpoint {
    /// Returns `None` if no copy of the store's part is intact.
    pub(super) fn decode_index(&self, corruption: &mut CorruptionReport) -> Option<Known> {
        let error = match packing::unpack(&self.known) {
            Ok(index) => return Some(index),
            Err(error) => error,
        };
        let (first, second) = self.known.split_at(self.known.len() / 2);
        let index = packing::unpack(first).or_else(|_| packing::unpack(second)).ok();
        let consequence = match index {
            Some(_) => "its other copy is intact, so nothing is lost",
            None => {
                "it is rebuilt from the journal, which lacks the repairs, acks, drains and \
                 actions from before the previous checkpoint"
            }
        };
        corruption.add_part(format!(
            "the store's part of the checkpoint is unreadable ({error}); {consequence}"
        ));
        index
    }

    pub(super) fn decode_engine_state<T: DeserializeOwned>(
        &self,
        corruption: &mut CorruptionReport,
    ) -> Option<T> {
        let state = packing::unpack(&self.engine);
        state
            .inspect_err(|error| {
                corruption.add_part(format!(
                    "the engine's part of the checkpoint is unreadable ({error}); only the \
                     reports since the previous checkpoint are used"
                ));
            })
            .ok()
    }
}
