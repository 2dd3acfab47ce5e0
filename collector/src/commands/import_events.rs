//! `nodesleuth import --events`: adds node events to a collector's store.

use std::fmt::{self, Display, Formatter};

use anyhow::Result;
use serde::Serialize;

use crate::api::jobs::Stored;
use crate::api::node_events::{self, MAX_BATCH_EVENTS, NodeEventBatch};
use crate::check;
use crate::client::Client;
use crate::data::DataDir;
use crate::input::{EventInput, EventReading};
use crate::service::{Duty, now};
use crate::text::{Plain, count};

#[derive(Serialize)]
pub struct EventImport {
    #[serde(flatten)]
    stored: Stored,
    /// Events that the collector does not accept, such as those that start in the future.
    refused: usize,
    first_refused: Option<String>,
    read: EventReading,
}

/// Is idempotent: the store keeps each record once.
pub fn store_events(data: &DataDir, input: EventInput) -> Result<EventImport> {
    let EventInput { mut events, reading, .. } = input;
    let (now, mut refused, mut first_refused) = (now(), 0, None);
    events.retain(|event| {
        let Err(cause) = check::check_node_event(event, now) else { return true };
        refused += 1;
        first_refused.get_or_insert_with(|| format!("one of {}: {cause}", event.node));
        false
    });
    let client = Client::writer(data, Duty::Import)?;
    let mut stored = Stored::default();
    for chunk in events.chunks(MAX_BATCH_EVENTS) {
        let batch = NodeEventBatch { events: chunk.to_vec() };
        let Stored { added, known } = client.post(node_events::PATH, &batch)?;
        stored = Stored { added: stored.added + added, known: stored.known + known };
    }
    Ok(EventImport { stored, refused, first_refused, read: reading })
}

impl Display for EventImport {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        self.read.fmt(out)?;
        if let Some(first) = &self.first_refused {
            writeln!(
                out,
                "Left out {}, such as {}.",
                count(self.refused, "node event"),
                Plain(first)
            )?;
        }
        writeln!(out, "Stored {}.", count(self.stored.added, "new node event"))
    }
}
