//! One round's members, from the order to listen until their results are in.

use std::collections::BTreeMap;
use std::net::IpAddr;

use nodesleuth_proto::Time;
use nodesleuth_proto::probe::{MOST_OTHER_NETWORKS, Order, Results, RoundId, Target};

/// A quiet agent reports every 10 s. One on a lossy path may take longer, and is the point.
const WITNESS_TIME: Time = 12;
const SUBJECT_TIME: Time = 30;
const PROBE_TIME: Time = 45;
const LONGEST_TEXT: usize = 64;

pub struct Round {
    pub members: BTreeMap<String, Member>,
    /// The leads that it serves, or nothing for a hunt.
    pub leads: Vec<String>,
    opened: Time,
    started: Option<Time>,
}

pub struct Member {
    pub is_subject: bool,
    /// Where it reports from.
    pub source: IpAddr,
    pub stage: Stage,
}

pub enum Stage {
    /// Its agent is silent, so it is only a target.
    Silent,
    Asked,
    Listening {
        port: u16,
        addresses: Vec<IpAddr>,
        done: bool,
    },
}

impl Round {
    pub fn new(members: BTreeMap<String, Member>, leads: Vec<String>, now: Time) -> Self {
        Self { members, leads, opened: now, started: None }
    }

    pub fn is_gathering(&self) -> bool {
        self.started.is_none()
    }

    /// Starts the probes once waiting is no longer worth it. Returns the members left behind.
    pub fn start_if_due(&mut self, now: Time) -> Vec<(String, Member)> {
        let is_late = |member: &Member| matches!(member.stage, Stage::Asked);
        let patience =
            |member: &Member| if member.is_subject { SUBJECT_TIME } else { WITNESS_TIME };
        let waits = self.members.values().filter(|&member| is_late(member));
        if !self.is_gathering() || waits.map(patience).any(|time| now - self.opened < time) {
            return Vec::new();
        }
        self.started = Some(now);
        self.members.extract_if(.., |_, member| is_late(member)).collect()
    }

    pub fn is_over(&self, now: Time) -> bool {
        let is_probing =
            |member: &Member| matches!(member.stage, Stage::Listening { done: false, .. });
        self.started.is_some_and(|started| {
            self.members.len() < 2
                || now - started >= PROBE_TIME
                || !self.members.values().any(is_probing)
        })
    }

    pub fn order_for(&self, round: RoundId, node: &str) -> Option<Order> {
        match self.members.get(node)?.stage {
            Stage::Silent | Stage::Listening { done: true, .. } => None,
            _ if self.is_gathering() => Some(Order::Listen { round }),
            _ => Some(Order::Probe { round, targets: self.targets_of(node) }),
        }
    }

    fn targets_of(&self, node: &str) -> Vec<Target> {
        let own = self.members[node].source;
        let others = self.members.iter().filter(|(name, _)| *name != node);
        let target = |(name, member): (&String, &Member)| {
            let rivals = || {
                self.members.iter().filter(move |(other, _)| *other != name).map(|(_, rival)| rival)
            };
            let (port, held) = match &member.stage {
                Stage::Listening { port, addresses, .. } => (Some(*port), addresses.as_slice()),
                _ => (None, &[][..]),
            };
            let source = member.source;
            // Behind NAT, the source is a gateway's.
            let is_its_own = match port {
                _ if source.is_loopback() => own.is_loopback(),
                Some(_) => held.contains(&source),
                None => rivals().all(|rival| rival.source != source),
            };
            let is_shared = |address: &IpAddr| {
                rivals().any(|rival| matches!(&rival.stage, Stage::Listening { addresses, .. } if addresses.contains(address)))
            };
            let others = held.iter().copied().filter(|other| *other != source && !is_shared(other));
            Target {
                node: name.clone(),
                address: is_its_own.then_some(source),
                others: others.collect(),
                port,
            }
        };
        others.map(target).collect()
    }

    /// Keeps what the member was ordered to test. Returns whether it owes results at all.
    pub fn vet(&self, node: &str, results: &mut Results) -> bool {
        let listens = |name: &str| {
            self.members.get(name).map(|member| matches!(member.stage, Stage::Listening { .. }))
        };
        results.paths.retain(|path| {
            path.target != node
                && listens(&path.target) == Some(path.listened)
                && path.network.len().max(path.interface.len()) <= LONGEST_TEXT
        });
        // A path given twice would be two witnesses.
        results.paths.sort_by(|one, other| {
            (&one.target, &one.network).cmp(&(&other.target, &other.network))
        });
        results
            .paths
            .dedup_by(|one, other| (&one.target, &one.network) == (&other.target, &other.network));
        results.paths.truncate(self.members.len() * (1 + MOST_OTHER_NETWORKS));
        !self.is_gathering() && listens(node) == Some(true)
    }
}
