//! What has been done about faults, and what a person can do.

use nodesleuth_proto::Time;
use nodesleuth_proto::verdict::{Kind, Suspect};
use serde::{Deserialize, Serialize};

use crate::records::{Ack, Drain, Stage};
use crate::service::Books;
use crate::text::moment_at;

/// What is in force.
#[derive(Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Handling {
    /// Those that nodesleuth made.
    pub drains: Vec<Drain>,
    pub acks: Vec<Ack>,
}

impl Handling {
    pub fn of(books: &Books, now: Time) -> Self {
        Self {
            drains: books.drains.values().filter(|one| one.stage == Stage::Held).cloned().collect(),
            acks: books.acks.values().filter(|ack| ack.until > now).cloned().collect(),
        }
    }

    /// A sentence on each drain and ack of a name that is wanted.
    pub fn sentences(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<String> {
        let drains = self.drains.iter().filter(|drain| is_wanted(&drain.node)).map(|drain| {
            format!("{} is drained, by {}, since {}.", drain.node, drain.who, moment_at(drain.at))
        });
        let acks = self.acks.iter().filter(|ack| is_wanted(&ack.name)).map(|ack| {
            let until = moment_at(ack.until);
            format!("{} is acknowledged by {} until {until}: {}", ack.name, ack.who, ack.why)
        });
        drains.chain(acks).collect()
    }
}

pub struct Suggestion {
    pub purpose: &'static str,
    pub line: String,
}

/// The likeliest to be wanted first. Only a single node is worth draining unseen.
pub fn commands(suspect: &Suspect) -> Vec<Suggestion> {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_.:".contains(letter);
    let name = match suspect.name.as_str() {
        name if name.chars().all(is_plain) => name.to_owned(),
        name => format!("'{}'", name.replace('\'', r"'\''")),
    };
    let suggest =
        |purpose, words| Suggestion { purpose, line: format!("nodesleuth {words} {name}") };
    let drain = (suspect.kind == Kind::Node).then(|| suggest("Keep new jobs off it", "drain"));
    let mended = if drain.is_some() { "repaired --resume" } else { "repaired" };
    let rest = [suggest("Stop the alert", "ack --for 4h"), suggest("Once it is mended", mended)];
    drain.into_iter().chain(rest).collect()
}
