//! Reads node states, drains and resumes, in each scheduler's terms. Nothing here ends a job.

mod gridengine;
mod lsf;
mod pbs;
mod slurm;

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use anyhow::{Result, ensure};
use nodesleuth_proto::host::short_name;

use crate::follow::Scheduler;
use crate::follow::program::{self, CommandOutput};
use crate::records::{Drain, Stage};

const COMMAND_TIMEOUT: Duration = Duration::from_secs(20);
const REASON_PREFIX: &str = "nodesleuth: ";
/// PBS Pro truncates a comment to this length.
const MAX_REASON_BYTES: usize = 79;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum NodeState {
    InService,
    /// Not drained, but given no jobs until it responds or its error is cleared. It may be drained.
    Impaired,
    /// With the reason, if the scheduler stores reasons.
    Drained(Option<String>),
    /// Down, due for a reboot, or in another state that a drain could disturb.
    Unavailable,
    /// The scheduler does not show whether it is drained.
    Unknown,
}

impl NodeState {
    pub fn is_drainable(&self) -> bool {
        matches!(self, Self::InService | Self::Impaired)
    }

    pub fn is_held_by(&self, drain: &Drain) -> bool {
        match self {
            Self::Drained(Some(reason)) => is_same_reason(reason, &drain.reason),
            Self::Drained(None) => drain.stage == Stage::Held,
            _ => false,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Host {
    /// As the scheduler spells it. No other name is ever put into a command.
    pub name: String,
    pub state: NodeState,
    /// The state in the scheduler's own words, for messages.
    pub state_text: String,
}

/// By our name for each node.
pub type Hosts = BTreeMap<String, Host>;

pub trait Control: Sync {
    fn list_hosts(&self) -> Result<Vec<Host>>;

    /// Adds what `list_hosts` omits.
    fn load_details(&self, _host: &mut Host) {}

    /// If not, only our store identifies a drain as ours.
    fn stores_reasons(&self) -> bool {
        true
    }

    /// Whether a host is `Impaired` in `after` only as an effect of resuming it.
    fn is_awaiting_ping(&self, _before: &Host, _after: &Host) -> bool {
        false
    }

    /// Success means exit status 0, which some schedulers also return when they refuse.
    fn drain_host(&self, host: &str, reason: &str) -> Result<CommandOutput>;

    fn resume_host(&self, host: &str) -> Result<CommandOutput>;
}

pub fn get_control(scheduler: Scheduler) -> Option<&'static dyn Control> {
    match scheduler.resolve() {
        Scheduler::Slurm => Some(&slurm::Slurm),
        Scheduler::Torque => Some(&pbs::TORQUE),
        Scheduler::Pbs => Some(&pbs::PBS_PRO),
        Scheduler::Lsf => Some(&lsf::Lsf),
        Scheduler::GridEngine => Some(&gridengine::GridEngine),
        Scheduler::Auto | Scheduler::None => None,
    }
}

/// `host_names` maps our name for each node to its host name. Omits a node that the scheduler does
/// not know, or whose host name matches two of its hosts.
pub fn query_hosts(control: &dyn Control, host_names: &BTreeMap<String, String>) -> Result<Hosts> {
    let mut hosts = control.list_hosts()?;
    ensure!(!hosts.is_empty(), "the scheduler lists no nodes");
    hosts.sort_by(|one, other| one.name.cmp(&other.name));
    hosts.dedup_by(|one, other| one.name == other.name);
    let mut by_short_name: HashMap<_, Vec<&Host>> = HashMap::new();
    for host in &hosts {
        by_short_name.entry(short_name(&host.name)).or_default().push(host);
    }
    let mut found = Hosts::new();
    for (node, name) in host_names {
        let matches = by_short_name.get(&short_name(name)).map_or(&[][..], Vec::as_slice);
        let exact = matches.iter().find(|host| host.name.eq_ignore_ascii_case(name));
        let only = matches.first().filter(|_| matches.len() == 1 && !name.contains('.'));
        if let Some(&host) = exact.or(only) {
            let mut host = host.clone();
            control.load_details(&mut host);
            found.insert(node.clone(), host);
        }
    }
    Ok(found)
}

/// Builds a reason that every scheduler stores unchanged, which identifies the drain as ours.
pub fn format_reason(why: &str) -> String {
    let is_separator =
        |character: char| !(character.is_ascii_alphanumeric() || ".,:()%/_-".contains(character));
    let words: Vec<_> = why.split(is_separator).filter(|word| !word.is_empty()).collect();
    truncate_reason(&format!("{REASON_PREFIX}{}", words.join(" "))).into()
}

fn truncate_reason(reason: &str) -> &str {
    reason[..reason.floor_char_boundary(MAX_REASON_BYTES)].trim_end()
}

/// A store can hold reasons of 80 bytes, which PBS Pro has truncated.
fn is_same_reason(shown: &str, stored: &str) -> bool {
    shown == truncate_reason(stored)
        || shown.strip_prefix(stored).is_some_and(slurm::is_controller_suffix)
}

fn run_command(name: &str, arguments: &[&str]) -> Result<CommandOutput> {
    program::capture_output(name, arguments, COMMAND_TIMEOUT)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reason_is_plain_and_fits_a_pbs_comment() {
        assert_eq!(format_reason("a \"b\"|c\n\x1b[2J; é $(x)"), "nodesleuth: a b c 2J (x)");
        assert_eq!(format_reason(&"x".repeat(500)).len(), 79);
    }

    #[test]
    fn a_reason_is_ours_unless_a_person_changed_it() {
        for (suffix, expected) in [
            ("", true),
            (" : Not responding", true),
            (" : reboot issued : reboot timed out", true),
            (" : Node unexpectedly rebooted", true),
            ("s", false),
            (" : ", false),
            (" and a fan : Not responding", false),
            (" : Not responding : leave it for the vendor", false),
        ] {
            let shown = format!("nodesleuth: cable{suffix}");
            assert_eq!(is_same_reason(&shown, "nodesleuth: cable"), expected, "{shown}");
        }
    }

    #[test]
    fn a_stored_reason_of_80_bytes_matches_its_truncation() {
        let stored = format!("nodesleuth: {}", "x".repeat(68));
        let matches = [78, 79, 80].map(|length| is_same_reason(&stored[..length], &stored));
        assert_eq!(matches, [false, true, true]);
    }
}
