//! Which agents there are, and where each reports from.

use std::net::IpAddr;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;
use nodesleuth_proto::Time;
use nodesleuth_proto::report::Report;
use serde::{Deserialize, Serialize};

use super::clock::Offset;
use crate::store::{Binding, Evidence};

/// An agent that is silent for this long has stopped, and its name is free.
const SILENCE: Time = 120;

#[derive(Default)]
pub struct Roster {
    agents: Mutex<HashMap<String, Agent>>,
    started: AtomicI64,
}

struct Agent {
    address: IpAddr,
    stream: u64,
    /// `None` until it reports to this run of the collector.
    heard: Option<Time>,
    offset: Offset,
    binding_stored: bool,
    has_facts: bool,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "{claimant} claims the name {node}, which is held by a live agent at {holder}; give each host \
     its own name. A node that has moved is let in once its old address is silent for {SILENCE} s"
)]
pub struct NameTaken {
    pub node: String,
    pub holder: IpAddr,
    pub claimant: IpAddr,
}

#[derive(Debug)]
pub struct Admission {
    pub clock_offset: Time,
    pub unstored_binding: Option<Binding>,
    pub has_facts: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct AgentTally {
    pub reporting: usize,
    pub silent: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct AgentState {
    #[schema(value_type = String)]
    pub address: IpAddr,
    /// `None` if it has not reported since the collector started.
    #[schema(value_type = Option<i64>)]
    pub seconds_since_report: Option<Time>,
}

/// How the clocks of live agents compare with the collector's time and with its system clock.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct ClockVotes {
    /// All agents in the store, live or not.
    pub known_count: usize,
    pub live_count: usize,
    /// The live agents, except those that report to another collector.
    pub voter_count: usize,
    /// The voters whose clock is nearer to the system clock.
    pub system_vote_count: usize,
}

impl Roster {
    /// Takes the agents in the store, each with whether its standing facts are there.
    pub fn recall(&self, stored: impl Iterator<Item = (Binding, bool)>, now: Time) {
        self.started.store(now, Relaxed);
        self.agents().extend(stored.map(|(Binding { node, address, stream }, has_facts)| {
            (node, Agent { binding_stored: true, has_facts, ..Agent::new(address, stream) })
        }));
    }

    pub fn admit(&self, report: &Report, from: IpAddr, now: Time) -> Result<Admission, NameTaken> {
        let mut agents = self.agents();
        let node = &report.node;
        let agent = agents.entry(node.clone()).or_insert_with(|| Agent::new(from, report.stream));
        // Only the agent itself knows its stream, so it may change address, as when a route does.
        let is_another = agent.address != from && agent.stream != report.stream;
        if is_another && self.is_alive(agent, now) {
            return Err(NameTaken { node: node.clone(), holder: agent.address, claimant: from });
        }
        agent.rebind(from, report.stream);
        agent.heard = Some(now);
        let binding = || Binding { node: node.clone(), address: from, stream: report.stream };
        Ok(Admission {
            clock_offset: agent.offset.measure(report.sent, now),
            unstored_binding: (!agent.binding_stored).then(binding),
            has_facts: agent.has_facts,
        })
    }

    /// Keeps up with the agents that report to other collectors.
    pub fn overhear(&self, news: &[Evidence], now: Time) {
        let mut agents = self.agents();
        for evidence in news {
            if let Evidence::Binding(Binding { node, address, stream }) = evidence {
                let agent = agents.entry(node.clone()).or_insert(Agent::new(*address, *stream));
                agent.rebind(*address, *stream);
                agent.binding_stored = true;
            } else if let Evidence::Report(report) = evidence
                && let Some(agent) = agents.get_mut(&report.node)
            {
                (agent.heard, agent.offset) = (Some(now), Offset::default());
                agent.has_facts |= report.identity.is_some();
            }
        }
    }

    /// The node's binding is durable now, and perhaps its standing facts.
    pub fn stored(&self, node: &str, facts: bool) {
        if let Some(agent) = self.agents().get_mut(node) {
            agent.binding_stored = true;
            agent.has_facts |= facts;
        }
    }

    pub fn remove_agents(&self, nodes: &[String]) {
        let mut agents = self.agents();
        for node in nodes {
            agents.remove(node);
        }
    }

    pub fn tally(&self, now: Time) -> AgentTally {
        let agents = self.agents();
        let heard = agents.values().filter_map(|agent| agent.heard);
        let reporting = heard.filter(|heard| now - heard < SILENCE).count();
        AgentTally { reporting, silent: agents.len() - reporting }
    }

    /// The agents that have stopped, each with the seconds since, the latest to stop first.
    pub fn silent(&self, now: Time) -> Vec<(String, Time)> {
        let agents = self.agents();
        let stopped = agents.iter().filter(|(_, agent)| !self.is_alive(agent, now));
        let mut silent: Vec<_> =
            stopped.map(|(node, agent)| (node.clone(), self.silence(agent, now))).collect();
        silent.sort_unstable_by(|one, other| (one.1, &one.0).cmp(&(other.1, &other.0)));
        silent
    }

    /// An agent that has not reported since the start counts against the system clock.
    pub fn count_clock_votes(&self, now: Time, system_time: Time) -> ClockVotes {
        let agents = self.agents();
        let mut votes = ClockVotes { known_count: agents.len(), ..ClockVotes::default() };
        for agent in agents.values().filter(|agent| self.is_alive(agent, now)) {
            let agent_time = agent.offset.get_latest_reading().map(|offset| now - offset);
            let is_nearer_system = |time: Time| time.abs_diff(system_time) < time.abs_diff(now);
            votes.live_count += 1;
            votes.voter_count += usize::from(agent_time.is_some() || agent.heard.is_none());
            votes.system_vote_count += usize::from(agent_time.is_some_and(is_nearer_system));
        }
        votes
    }

    /// Keeps the age of each agent's last report when the collector's time moves by `seconds`.
    pub fn shift_times(&self, seconds: Time) {
        self.started.fetch_add(seconds, Relaxed);
        for agent in self.agents().values_mut() {
            agent.heard = agent.heard.map(|time| time + seconds);
            agent.offset = Offset::default();
        }
    }

    /// When this collector started, corrected for the steps of its clock since.
    pub fn get_start_time(&self) -> Time {
        self.started.load(Relaxed)
    }

    pub fn addresses(&self) -> Vec<(String, IpAddr)> {
        self.agents().iter().map(|(node, agent)| (node.clone(), agent.address)).collect()
    }

    pub fn knows(&self, node: &str) -> bool {
        self.agents().contains_key(node)
    }

    pub fn state(&self, node: &str, now: Time) -> Option<AgentState> {
        self.agents().get(node).map(|agent| AgentState {
            address: agent.address,
            seconds_since_report: agent.heard.map(|heard| now - heard),
        })
    }

    /// A restart of the collector frees no name.
    fn is_alive(&self, agent: &Agent, now: Time) -> bool {
        self.silence(agent, now) < SILENCE
    }

    fn silence(&self, agent: &Agent, now: Time) -> Time {
        now - agent.heard.unwrap_or(self.started.load(Relaxed))
    }

    fn agents(&self) -> MutexGuard<'_, HashMap<String, Agent>> {
        self.agents.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Agent {
    fn new(address: IpAddr, stream: u64) -> Self {
        let offset = Offset::default();
        Self { address, stream, heard: None, offset, binding_stored: false, has_facts: false }
    }

    fn rebind(&mut self, address: IpAddr, stream: u64) {
        if (self.address, self.stream) != (address, stream) {
            let has_facts = self.has_facts && self.stream == stream;
            *self = Self { has_facts, ..Self::new(address, stream) };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admits(roster: &Roster, host: u8, stream: u64, now: Time) -> bool {
        let report = Report { node: "n1".into(), stream, ..Report::default() };
        roster.admit(&report, IpAddr::from([10, 0, 0, host]), now).is_ok()
    }

    #[test]
    fn a_name_is_free_only_after_silence() {
        let roster = Roster::default();
        assert!(admits(&roster, 1, 11, 1000));
        assert!(!admits(&roster, 2, 22, 1000 + SILENCE - 1));
        assert_eq!(roster.tally(1000 + SILENCE), AgentTally { reporting: 0, silent: 1 });
        assert_eq!(roster.silent(1000 + SILENCE - 1), []);
        assert_eq!(roster.silent(1000 + SILENCE), [("n1".into(), SILENCE)]);
        assert!(admits(&roster, 2, 22, 1000 + SILENCE));
        assert!(!admits(&roster, 1, 11, 1001 + SILENCE));
    }

    #[test]
    fn an_agent_may_restart_or_change_its_route() {
        let roster = Roster::default();
        assert!(admits(&roster, 1, 11, 0));
        assert!(admits(&roster, 1, 12, 1));
        assert!(admits(&roster, 2, 12, 2));
    }
}
