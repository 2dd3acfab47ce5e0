//! What the journal has said so far, as far as is needed to tell news from repeats.

use std::collections::{BTreeMap, VecDeque};
use std::hash::{BuildHasher, Hash};
use std::net::IpAddr;

use foldhash::HashMap;
use foldhash::quality::FixedState;
use nodesleuth_proto::Time;
use serde::{Deserialize, Serialize};

use super::{Binding, ClockStep, Evidence, ExpiredCounts, Record, Repair, TimeIndex};

/// An agent resends only the end of its spool, which this many restarts cannot outlast.
const STREAMS_KEPT: usize = 32;

/// 96 bits, so that no two of a billion jobs are taken for one.
type Digest = [u32; 3];

#[derive(Default, Serialize, Deserialize)]
pub struct Known {
    senders: HashMap<String, Sender>,
    /// With the store's age when each was stored.
    standing: BTreeMap<String, (Time, Evidence)>,
    #[serde(default)]
    pub time_index: TimeIndex,
    /// Jobs, notes and node events, which a start reads from the journal anyway.
    #[serde(skip)]
    lasting: HashMap<Digest, u32>,
    /// How many of those were stored at each age, oldest first.
    #[serde(skip)]
    counts_by_age: VecDeque<(Time, ExpiredCounts)>,
}

#[derive(Default, Serialize, Deserialize)]
struct Sender {
    bound_to: Option<(IpAddr, u64)>,
    /// Each stream with its highest sequence, the newest stream last.
    streams: Vec<(u64, u64)>,
    has_facts: bool,
    /// The store's age at its last report or binding. A checkpoint of release 0.1.0 lacks it.
    #[serde(default)]
    last_seen_age: Option<Time>,
}

fn digest(evidence: &Evidence) -> Option<Digest> {
    fn of(value: impl Hash) -> Digest {
        let [one, other] = [1, 2].map(|seed| FixedState::with_seed(seed).hash_one(&value));
        [one as u32, (one >> 32) as u32, other as u32]
    }
    match evidence {
        // Loose on purpose: the engine knows one attempt under several spellings.
        Evidence::Job(job) => Some(of((&job.cluster, &job.id, job.start, job.end, &job.nodes))),
        Evidence::Note(note) => Some(of(serde_json::to_string(note).ok()?)),
        Evidence::NodeEvent(event) => Some(of(event)),
        _ => None,
    }
}

impl Known {
    /// `None` if nothing of its kind and key has been learnt.
    pub fn is_news(&self, evidence: &Evidence) -> Option<bool> {
        match evidence {
            Evidence::Job(_) | Evidence::Note(_) | Evidence::NodeEvent(_) => {
                self.lasting.get(&digest(evidence)?).map(|_| false)
            }
            Evidence::Report(report) => {
                let streams = &self.senders.get(&report.node)?.streams;
                let known = streams.iter().rfind(|known| known.0 == report.stream)?;
                Some(report.sequence > known.1)
            }
            Evidence::Binding(_) | Evidence::Record(_) => Some(true),
            _ => Some(self.standing.get(&evidence.key()?)?.1 != *evidence),
        }
    }

    pub fn learn(&mut self, evidence: &Evidence, age: Time) {
        if let Evidence::Repair(repair) = evidence {
            self.time_index.add_time(repair.at);
        }
        match evidence {
            Evidence::ClockStep(step) => self.apply_clock_step(step),
            Evidence::Job(_) | Evidence::Note(_) | Evidence::NodeEvent(_) => {
                self.lasting.extend(digest(evidence).map(|digest| (digest, age as u32)));
                let counts = ExpiredCounts {
                    job_count: matches!(evidence, Evidence::Job(_)).into(),
                    note_count: matches!(evidence, Evidence::Note(_)).into(),
                    node_event_count: matches!(evidence, Evidence::NodeEvent(_)).into(),
                };
                match self.counts_by_age.back_mut() {
                    Some((last_age, total)) if *last_age >= age => *total += counts,
                    _ => self.counts_by_age.push_back((age, counts)),
                }
            }
            Evidence::Report(report) => {
                self.time_index.add_time(report.to.max(report.sent));
                let sender = self.sender(&report.node);
                sender.last_seen_age = Some(age);
                sender.has_facts |= report.identity.is_some();
                let streams = &mut sender.streams;
                match streams.iter_mut().rfind(|known| known.0 == report.stream) {
                    Some(known) => known.1 = report.sequence,
                    None => {
                        streams.drain(..streams.len().saturating_sub(STREAMS_KEPT - 1));
                        streams.reserve_exact(1);
                        streams.push((report.stream, report.sequence));
                    }
                }
            }
            Evidence::Binding(Binding { node, address, stream }) => {
                let sender = self.sender(node);
                sender.last_seen_age = Some(age);
                sender.has_facts &= sender.bound_to.is_some_and(|bound| bound.1 == *stream);
                sender.bound_to = Some((*address, *stream));
            }
            Evidence::Record(Record { body: None, .. }) => {
                evidence.key().and_then(|key| self.standing.remove(&key));
            }
            _ => self.standing.extend(evidence.key().map(|key| (key, (age, evidence.clone())))),
        }
    }

    fn apply_clock_step(&mut self, step: &ClockStep) {
        self.time_index.apply_step(step);
        // A repair's key holds its time.
        for (_, (age, mut event)) in std::mem::take(&mut self.standing) {
            if let Evidence::Repair(Repair { at, .. }) = &mut event {
                *at = step.map_time(*at);
            }
            self.standing.extend(event.key().map(|key| (key, (age, event))));
        }
    }

    fn sender(&mut self, node: &str) -> &mut Sender {
        if !self.senders.contains_key(node) {
            self.senders.insert(node.to_owned(), Sender::default());
        }
        self.senders.get_mut(node).expect("it was just added")
    }

    /// In order of key, each with the store's age when it was stored.
    pub fn standing(&self) -> impl Iterator<Item = &(Time, Evidence)> {
        self.standing.values()
    }

    /// Every agent, and whether its standing facts are stored.
    pub fn agents(&self) -> impl Iterator<Item = (Binding, bool)> {
        self.senders.iter().filter_map(|(node, sender)| {
            let (address, stream) = sender.bound_to?;
            Some((Binding { node: node.clone(), address, stream }, sender.has_facts))
        })
    }

    pub fn forget_facts(&mut self) {
        self.senders.values_mut().for_each(|sender| sender.has_facts = false);
    }

    pub fn forget_lasting(&mut self, before_age: Time) -> ExpiredCounts {
        self.lasting.retain(|_, age| Time::from(*age) >= before_age);
        let mut total = ExpiredCounts::default();
        while let Some((_, counts)) = self.counts_by_age.pop_front_if(|(age, _)| *age < before_age)
        {
            total += counts;
        }
        total
    }

    /// Returns their names. The silence of a sender without an age counts from `current_age`.
    pub fn remove_silent_senders(&mut self, before_age: Time, current_age: Time) -> Vec<String> {
        let silent = (self.senders)
            .extract_if(|_, sender| *sender.last_seen_age.get_or_insert(current_age) < before_age);
        silent.map(|(node, _)| node).collect()
    }
}
