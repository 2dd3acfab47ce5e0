//! What one signature found in an output.

use crate::message::Message;
use crate::party::{Party, add_once};
use crate::pattern::Field;
use crate::signature::{Match, Signature, Speaker};

pub struct Tally {
    pub count: usize,
    /// Where the first message starts in the output.
    pub first: u64,
    pub episode: u32,
    /// The first message.
    pub lines: Vec<String>,
    pub suspects: Vec<Party>,
    pub reporters: Vec<Party>,
    /// Each speaker that reported a fault in itself, which may be known only by its rank.
    pub confessors: Vec<Party>,
}

impl Tally {
    pub fn new(first: u64, episode: u32, message: &Message<'_>, found: &Match<'_>) -> Self {
        let mut places = found.places.clone();
        places.sort_unstable();
        let mut lines: Vec<String> = places.into_iter().map(|at| message.quote(at)).collect();
        lines.dedup();
        let (suspects, reporters, confessors) = Default::default();
        Self { count: 0, first, episode, lines, suspects, reporters, confessors }
    }

    pub fn add(&mut self, signature: &Signature, found: &Match<'_>, speaker: Option<&Party>) {
        self.count += 1;
        for &(field, text) in &found.fields {
            let list = match field {
                Field::Suspect | Field::Suspects | Field::Rank | Field::Lid => &mut self.suspects,
                Field::Reporter => &mut self.reporters,
                Field::Host | Field::Address | Field::Ranks | Field::TorchRank => continue,
            };
            Party::all_in(field, text).into_iter().for_each(|party| add_once(list, party));
        }
        let list = match signature.speaker {
            Speaker::Reporter => &mut self.reporters,
            Speaker::Suspect => &mut self.confessors,
        };
        speaker.into_iter().for_each(|party| add_once(list, party.clone()));
    }
}
