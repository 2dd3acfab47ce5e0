//! Slurm: `sinfo` and `scontrol`.

use anyhow::{Result, anyhow};

use super::{COMMAND_TIMEOUT, CommandOutput, Control, Host, NodeState, REASON_PREFIX, run_command};
use crate::follow::run_sinfo;

const IN_SERVICE_STATES: [&str; 8] =
    ["idle", "mixed", "allocated", "completing", "planned", "reserved", "blocked", "perfctrs"];
/// `sinfo` prints a state with one of these prefixes whether or not the node is also drained.
const DRAIN_MASKING_STATES: [&str; 3] = ["reboot", "inval", "maint"];
/// A state ends in one of these when a reboot or maintenance is planned or under way.
const MAINTENANCE_FLAGS: [char; 3] = ['@', '^', '$'];
const NOT_RESPONDING_FLAG: char = '*';
/// Lowercase prefixes of the messages that slurmctld appends to an existing reason.
const CONTROLLER_MESSAGES: [&str; 13] = [
    "not responding",
    "reboot issued",
    "reboot requested",
    "reboot timed out",
    "reboot asap",
    "node unexpectedly rebooted",
    "resumetimeout reached",
    "kill task failed",
    "duplicate jobid",
    "prolog ",
    "epilog ",
    "slurmd ",
    "low ",
];

pub struct Slurm;

impl Control for Slurm {
    fn list_hosts(&self) -> Result<Vec<Host>> {
        let listing = run_sinfo(&["-N", "-o", "%N|%T|%E"], COMMAND_TIMEOUT)?;
        Ok(listing.lines().filter_map(parse_host).collect())
    }

    /// `UNDRAIN` flags an idle node as not responding until it answers the next ping.
    fn is_awaiting_ping(&self, before: &Host, after: &Host) -> bool {
        after.state == NodeState::Impaired && !before.state_text.ends_with(NOT_RESPONDING_FLAG)
    }

    fn drain_host(&self, host: &str, reason: &str) -> Result<CommandOutput> {
        update_node(host, &["State=DRAIN", &format!("Reason={reason}")])
    }

    /// `RESUME` would also bring up a node that is down.
    fn resume_host(&self, host: &str) -> Result<CommandOutput> {
        update_node(host, &["State=UNDRAIN"])
    }
}

/// Whether `suffix` is empty, or consists only of slurmctld's messages, each after `" : "`.
pub fn is_controller_suffix(suffix: &str) -> bool {
    let suffix = suffix.to_ascii_lowercase();
    let mut messages = suffix.split(" : ");
    messages.next() == Some("")
        && messages.all(|text| CONTROLLER_MESSAGES.iter().any(|known| text.starts_with(known)))
}

fn update_node(host: &str, settings: &[&str]) -> Result<CommandOutput> {
    let node = format!("NodeName={host}");
    run_command("scontrol", &[&["update", &node], settings].concat()).map_err(|error| {
        if !error.to_string().contains("Invalid user id") {
            return error;
        }
        anyhow!(
            "Slurm lets only administrators drain and resume; make the collector's user one, as \
             with `sacctmgr add user nodesleuth account=root adminlevel=admin`"
        )
    })
}

fn parse_host(line: &str) -> Option<Host> {
    let (name, rest) = line.split_once('|')?;
    let (state_text, reason) = rest.split_once('|')?;
    let reason = reason.trim();
    let base_state = state_text.trim_end_matches(|flag: char| !flag.is_ascii_alphabetic());
    let masks_our_drain = reason.starts_with(REASON_PREFIX)
        && DRAIN_MASKING_STATES.iter().any(|prefix| base_state.starts_with(prefix));
    let state = if base_state.starts_with("drain") || masks_our_drain {
        NodeState::Drained(Some(reason.into()))
    } else if reason != "none"
        || !IN_SERVICE_STATES.contains(&base_state)
        || state_text.ends_with(MAINTENANCE_FLAGS)
    {
        NodeState::Unavailable
    } else if state_text.ends_with(NOT_RESPONDING_FLAG) {
        NodeState::Impaired
    } else {
        NodeState::InService
    };
    let state_text = match state {
        NodeState::Unavailable if reason != "none" => format!("{state_text}, {reason}"),
        _ => state_text.into(),
    };
    Some(Host { name: name.into(), state, state_text })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sinfo_lines_map_to_node_states() {
        let drained = |reason: &str| NodeState::Drained(Some(reason.into()));
        for (line, expected) in [
            ("n1|mixed|none", NodeState::InService),
            ("n1|idle~|none", NodeState::InService),
            ("n1|blocked|none", NodeState::InService),
            ("n1|idle*|none", NodeState::Impaired),
            ("n1|draining*|fan | noise", drained("fan | noise")),
            ("n1|reboot^|nodesleuth: x : reboot issued", drained("nodesleuth: x : reboot issued")),
            ("n1|reboot_issued|nodesleuth: x", drained("nodesleuth: x")),
            ("n1|inval|nodesleuth: x", drained("nodesleuth: x")),
            ("n1|inval|Low RealMemory", NodeState::Unavailable),
            ("n1|reboot|none", NodeState::Unavailable),
            ("n1|down*|nodesleuth: x : Not responding", NodeState::Unavailable),
            ("n1|allocated@|none", NodeState::Unavailable),
            ("n1|future|none", NodeState::Unavailable),
        ] {
            assert_eq!(parse_host(line).unwrap().state, expected, "{line}");
        }
    }
}
