//! Decides who probes whom and when, within the caps. No I/O and no clock.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::IpAddr;

use nodesleuth_engine::{ProbeCandidate, Urgency};
use nodesleuth_proto::Time;
use nodesleuth_proto::probe::{MAX_MEMBERS, Order, ProbeStatus, RoundId};

use super::allowance::Allowance;
use super::round::{Member, Round, Stage};

/// Three missed reports.
const SILENCE: Time = 30;
/// For how long a silence is a lead.
const SILENCE_FOLLOWED: Time = 300;
const MOST_ROUNDS_AT_ONCE: usize = 8;
const USUAL_MEMBERS: usize = 6;
const LEAST_WITNESSES: usize = 2;
const MOST_ADDRESSES: usize = 16;
/// A suspect is probed again after an eighth of its age, within these bounds.
const SHORTEST_REST: Time = 20;
const LONGEST_REST: Time = 1800;
const HINT_REST: Time = 300;
/// After a restart, every agent reports within this.
const FIRST_REPORT: Time = 15;
/// How long a hunt's agents keep reporting quickly, for its next round.
const ALERT: Time = 10;

#[derive(Default)]
pub struct Planner {
    is_on: bool,
    agents: HashMap<String, Agent>,
    rounds: HashMap<RoundId, Round>,
    leads: HashMap<String, Followed>,
    allowance: Allowance<60, 240>,
    /// When `agents` was last searched for silent ones, and what was found.
    vanished: (Time, Vec<(String, Time)>),
    last_plan_time: Time,
}

struct Agent {
    source: IpAddr,
    heard: Time,
    stopped: bool,
    declined: Option<Time>,
    round: Option<RoundId>,
    alert_until: Time,
    allowance: Allowance<30, 60>,
}

struct Followed {
    first_seen: Time,
    last_seen: Time,
    served: Option<Time>,
}

/// Whether a node can take part.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Ready,
    Busy,
    /// Its agent has fallen silent without being stopped. Others can still test its host.
    Silent,
    /// It has no agent, or that was stopped.
    Absent,
    Declines,
}

impl Planner {
    pub fn switch_on(&mut self) {
        self.is_on = true;
    }

    pub fn is_on(&self) -> bool {
        self.is_on
    }

    /// Of a report's news, what is evidence: results that were ordered.
    pub fn evidence(&self, node: &str, news: &ProbeStatus) -> Option<ProbeStatus> {
        let ProbeStatus::Results(results) = news else { return None };
        let mut results = results.clone();
        self.rounds
            .get(&results.round)?
            .vet(node, &mut results)
            .then_some(ProbeStatus::Results(results))
    }

    /// Takes each report once it is stored, and returns what its agent should do.
    pub fn hear(
        &mut self,
        node: &str,
        source: IpAddr,
        news: Option<ProbeStatus>,
        now: Time,
    ) -> Option<Order> {
        if !self.is_on {
            return None;
        }
        if !self.agents.contains_key(node) {
            self.agents.insert(node.to_owned(), Agent::new(source));
        }
        let agent = self.agents.get_mut(node)?;
        (agent.source, agent.heard, agent.stopped) =
            (source, now, news == Some(ProbeStatus::Leaving));
        let Some(id) = agent.round else { return (now < agent.alert_until).then_some(Order::Wait) };
        let round = self.rounds.get_mut(&id)?;
        let (is_gathering, is_hunt) = (round.is_gathering(), round.leads.is_empty());
        match (news, &mut round.members.get_mut(node)?.stage) {
            (Some(ProbeStatus::Listening { round, port, mut addresses }), stage)
                if round == id && is_gathering =>
            {
                addresses.truncate(MOST_ADDRESSES);
                *stage = Stage::Listening { port, addresses, done: false };
            }
            (Some(ProbeStatus::Results(results)), Stage::Listening { done, .. })
                if results.round == id =>
            {
                *done = !is_gathering;
            }
            (Some(ProbeStatus::Declined), _) if is_gathering => {
                (agent.declined, agent.round) = (Some(now), None);
                round.members.remove(node);
            }
            // It is back, and too late to listen.
            (_, stage @ Stage::Silent) if is_gathering => *stage = Stage::Asked,
            _ => {}
        }
        self.advance(id, now);
        let order = self.rounds.get(&id).and_then(|round| round.order_for(id, node));
        order.or(is_hunt.then_some(Order::Wait))
    }

    pub fn vanished(&mut self, now: Time) -> Vec<(String, Time)> {
        // A large cluster's agents are too many to search at every tick.
        if (now - self.vanished.0).abs() >= 5 {
            let silent = self.agents.iter().filter(|(_, agent)| {
                !agent.stopped
                    && (SILENCE..SILENCE + SILENCE_FOLLOWED).contains(&(now - agent.heard))
            });
            let mut silent: Vec<_> =
                silent.map(|(name, agent)| (name.clone(), agent.heard + SILENCE)).collect();
            silent.sort_unstable();
            self.vanished = (now, silent);
        }
        self.vanished.1.clone()
    }

    pub fn standing(&self, node: &str, now: Time) -> Standing {
        match self.agents.get(node) {
            None | Some(Agent { stopped: true, .. }) => Standing::Absent,
            Some(agent) if agent.declined.is_some_and(|at| now - at < LONGEST_REST) => {
                Standing::Declines
            }
            Some(Agent { round: Some(_), .. }) => Standing::Busy,
            Some(agent) if now - agent.heard >= SILENCE => Standing::Silent,
            Some(_) => Standing::Ready,
        }
    }

    /// Ends the rounds that are over, and opens one for each lead that is due and fits the caps.
    pub fn plan(&mut self, leads: &[ProbeCandidate], now: Time) {
        // The clock was set back, so every deadline and allowance here lies too far in the future.
        if now < self.last_plan_time {
            *self = Self { is_on: self.is_on, ..Self::default() };
        }
        self.last_plan_time = now;
        for id in self.rounds.keys().copied().collect::<Vec<_>>() {
            self.advance(id, now);
        }
        for lead in leads {
            let new = Followed { first_seen: now, last_seen: now, served: None };
            self.leads.entry(lead.key.clone()).or_insert(new).last_seen = now;
        }
        self.leads.retain(|_, followed| now - followed.last_seen < HINT_REST);
        for lead in leads {
            let urgent = lead.urgency != Urgency::Hint;
            let automatic = self.rounds.values().filter(|round| !round.leads.is_empty()).count();
            if automatic >= MOST_ROUNDS_AT_ONCE
                || !self.allowance.has_room(urgent, now)
                || !self.is_due(lead, now)
            {
                continue;
            }
            let has_room = |agent: &Agent| agent.allowance.has_room(urgent, now);
            let Some(members) = self.gather(&lead.targets, &lead.control_nodes, has_room, now)
            else {
                continue;
            };
            let is_served = |other: &&ProbeCandidate| {
                other.key == lead.key || other.targets.iter().all(|node| members.contains_key(node))
            };
            let served: Vec<_> =
                leads.iter().filter(is_served).map(|lead| lead.key.clone()).collect();
            self.mark(&served, Some(now));
            self.allowance.spend(now);
            for node in members.keys() {
                self.agents.get_mut(node).into_iter().for_each(|agent| agent.allowance.spend(now));
            }
            self.open(Round::new(members, served, now));
        }
    }

    /// An administrator's round, which only waits its turn. Nothing while a node is in another.
    pub fn hunt(
        &mut self,
        subjects: &[String],
        witnesses: &[String],
        now: Time,
    ) -> Option<RoundId> {
        let members = self.gather(subjects, witnesses, |_| true, now)?;
        Some(self.open(Round::new(members, Vec::new(), now)))
    }

    pub fn is_open(&self, round: RoundId) -> bool {
        self.rounds.contains_key(&round)
    }

    fn is_due(&self, lead: &ProbeCandidate, now: Time) -> bool {
        let followed = &self.leads[&lead.key];
        let is_unheard = |node| !self.agents.contains_key(node);
        if now - followed.first_seen < FIRST_REPORT && lead.targets.iter().any(is_unheard) {
            return false;
        }
        let rest = match lead.urgency {
            Urgency::Alarm => SHORTEST_REST,
            Urgency::Suspect => {
                ((now - followed.first_seen) / 8).clamp(SHORTEST_REST, LONGEST_REST)
            }
            Urgency::Hint => HINT_REST,
        };
        followed.served.is_none_or(|served| served < lead.triggered_at && now - served >= rest)
    }

    fn mark(&mut self, keys: &[String], served: Option<Time>) {
        for key in keys {
            self.leads.get_mut(key).into_iter().for_each(|followed| followed.served = served);
        }
    }

    fn gather(
        &self,
        subjects: &[String],
        witnesses: &[String],
        has_room: impl Fn(&Agent) -> bool,
        now: Time,
    ) -> Option<BTreeMap<String, Member>> {
        let member = |node: &String, is_subject, stage| {
            let agent = self.agents.get(node).filter(|agent| has_room(agent))?;
            Some((node.clone(), Member { is_subject, source: agent.source, stage }))
        };
        let mut members = BTreeMap::new();
        for node in subjects.iter().take(MAX_MEMBERS) {
            match self.standing(node, now) {
                Standing::Busy => return None,
                Standing::Absent | Standing::Declines => {}
                Standing::Silent => members.extend([member(node, true, Stage::Silent)?]),
                Standing::Ready => members.extend([member(node, true, Stage::Asked)?]),
            }
        }
        let size = (members.len() + LEAST_WITNESSES).clamp(USUAL_MEMBERS, MAX_MEMBERS);
        let wanted = if members.is_empty() { 0 } else { size - members.len() };
        let ready = witnesses.iter().filter(|node| self.standing(node, now) == Standing::Ready);
        // One host can report under many names, and should not outvote the others with them.
        let mut sources: HashSet<_> = members.values().map(|member| member.source).collect();
        let (apart, alike): (Vec<_>, Vec<_>) = ready
            .filter_map(|node| member(node, false, Stage::Asked))
            .partition(|(_, witness)| sources.insert(witness.source));
        members.extend(apart.into_iter().chain(alike).take(wanted));
        let asked = members.values().filter(|member| matches!(member.stage, Stage::Asked));
        // Too few can settle nothing, so it is better to wait for those who are busy.
        let waits = members.len() < USUAL_MEMBERS - 1
            && witnesses.iter().any(|node| self.standing(node, now) == Standing::Busy);
        (asked.count() >= 2 && !waits).then_some(members)
    }

    fn open(&mut self, round: Round) -> RoundId {
        // Within 53 bits, it survives any JSON reader.
        let id = fastrand::u64(..1 << 53);
        for node in round.members.keys() {
            self.agents.get_mut(node).into_iter().for_each(|agent| agent.round = Some(id));
        }
        self.rounds.insert(id, round);
        id
    }

    fn advance(&mut self, id: RoundId, now: Time) {
        let Some(round) = self.rounds.get_mut(&id) else { return };
        let mut released = round.start_if_due(now);
        let (leads, is_over) = (round.leads.clone(), round.is_over(now));
        if released.iter().any(|(_, member)| member.is_subject) {
            self.mark(&leads, None);
        }
        if is_over {
            released.extend(self.rounds.remove(&id).into_iter().flat_map(|round| round.members));
        }
        for (node, _) in released {
            if let Some(agent) = self.agents.get_mut(&node) {
                agent.round = None;
                agent.alert_until = if leads.is_empty() { now + ALERT } else { 0 };
            }
        }
    }
}

impl Agent {
    fn new(source: IpAddr) -> Self {
        let allowance = Allowance::default();
        Self {
            source,
            heard: 0,
            stopped: false,
            declined: None,
            round: None,
            alert_until: 0,
            allowance,
        }
    }
}
