//! Those in a collector who learn from the store, at its start and after each commit.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use nodesleuth_engine::EngineCheckpoint;

use super::{EngineHandle, Ledger, Roster, Warnings, clock_monitor, now};
use crate::store::{Cursor, Evidence, Learner};

/// How far each follower has read, whichever collector ran it.
#[derive(Default)]
pub struct Cursors(Mutex<HashMap<String, String>>);

impl Cursors {
    pub fn of(&self, follower: &str) -> Option<String> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).get(follower).cloned()
    }

    /// Takes in the cursors, and returns the rest.
    fn absorb(&self, mut news: Vec<Evidence>) -> Vec<Evidence> {
        for found in news.extract_if(.., |evidence| matches!(evidence, Evidence::Cursor(_))) {
            if let Evidence::Cursor(Cursor { follower, position }) = found {
                self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(follower, position);
            }
        }
        news
    }
}

#[derive(Clone)]
pub struct Audience {
    pub engine: EngineHandle,
    /// Whether events are sent to the engine.
    pub weighs: bool,
    pub ledger: Arc<Ledger>,
    pub cursors: Arc<Cursors>,
    pub roster: Arc<Roster>,
    pub warnings: Arc<Warnings>,
}

impl Audience {
    pub fn new(weighs: bool) -> Self {
        let (ledger, cursors, roster, warnings) = Default::default();
        Self { engine: EngineHandle::spawn_worker(), weighs, ledger, cursors, roster, warnings }
    }

    pub fn hear(&self, news: Vec<Evidence>) {
        let news = self.cursors.absorb(self.ledger.absorb(news));
        if self.weighs {
            self.engine.send_events(news);
        }
    }

    /// Takes what another collector stored.
    pub fn overhear(&self, news: Vec<Evidence>) {
        clock_monitor::apply_committed_steps(&news, &self.roster);
        self.roster.overhear(&news, now());
        self.hear(news);
    }
}

/// The engine learns each page on its own thread, while the next is unpacked.
impl Learner for Audience {
    type Memory = EngineCheckpoint;

    fn recall(&mut self, memory: EngineCheckpoint) {
        self.engine.restore_checkpoint(memory);
    }

    fn learn(&mut self, news: Vec<Evidence>) {
        self.hear(news);
    }
}
