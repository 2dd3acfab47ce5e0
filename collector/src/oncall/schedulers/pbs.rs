//! Torque and PBS Pro: `pbsnodes`, whose options differ between the two.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{CommandOutput, Control, Host, NodeState, REASON_PREFIX, run_command};

pub struct Pbs {
    list_option: &'static str,
    reason_attribute: &'static str,
    reason_option: &'static str,
    resume_option: &'static str,
}

/// Torque's `-r` would also mark the node down.
pub const TORQUE: Pbs =
    Pbs { list_option: "-a", reason_attribute: "note", reason_option: "-N", resume_option: "-c" };
/// Without `-v`, a host whose vnodes differ has the state `<various>`.
pub const PBS_PRO: Pbs = Pbs {
    list_option: "-av",
    reason_attribute: "comment",
    reason_option: "-C",
    resume_option: "-r",
};

/// A Torque node is a host with one vnode.
struct Vnode<'a> {
    states: Vec<&'a str>,
    reason: &'a str,
}

impl Control for Pbs {
    fn list_hosts(&self) -> Result<Vec<Host>> {
        Ok(self.parse_hosts(&run_command("pbsnodes", &[self.list_option])?.stdout))
    }

    fn drain_host(&self, host: &str, reason: &str) -> Result<CommandOutput> {
        run_command("pbsnodes", &["-o", self.reason_option, reason, host])
    }

    fn resume_host(&self, host: &str) -> Result<CommandOutput> {
        run_command("pbsnodes", &[self.resume_option, self.reason_option, "", host])
    }
}

impl Pbs {
    fn parse_hosts(&self, listing: &str) -> Vec<Host> {
        let mut vnodes_by_host: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (host, vnode) in listing.split("\n\n").filter_map(|block| self.parse_vnode(block)) {
            vnodes_by_host.entry(host).or_default().push(vnode);
        }
        vnodes_by_host.into_iter().map(|(host, vnodes)| merge_vnodes(host, &vnodes)).collect()
    }

    /// Returns the vnode with the name of its host.
    fn parse_vnode<'a>(&self, block: &'a str) -> Option<(&'a str, Vnode<'a>)> {
        let get_attribute = |key: &str| {
            let mut pairs = block.lines().filter_map(|line| line.split_once('='));
            pairs.find(|(name, _)| name.trim() == key).map(|(_, value)| value.trim())
        };
        let name = block.trim_start().lines().next()?.split('[').next()?.trim();
        let vnode = Vnode {
            states: get_attribute("state")?.split(',').map(str::trim).collect(),
            reason: get_attribute(self.reason_attribute).unwrap_or_default(),
        };
        Some((get_attribute("resources_available.host").unwrap_or(name), vnode))
    }
}

fn merge_vnodes(host: &str, vnodes: &[Vnode<'_>]) -> Host {
    let states = list_distinct(vnodes.iter().flat_map(|vnode| vnode.states.iter().copied()));
    let reasons = list_distinct(vnodes.iter().map(|vnode| vnode.reason));
    let is_offline = |vnode: &Vnode<'_>| vnode.states.iter().any(|state| state.contains("offline"));
    let is_working =
        |state: &&str| *state == "free" || state.contains("busy") || state.contains("-exclusive");
    // Our reason remains if an administrator clears the offline state by hand.
    let foreign_reason = reasons.iter().find(|reason| !reason.starts_with(REASON_PREFIX));
    let mut state_text = states.join(",");
    let state = if vnodes.iter().all(is_offline) {
        NodeState::Drained(Some(reasons.join("; ")))
    } else if let Some(reason) = foreign_reason {
        state_text += &format!(", with the note: {reason}");
        NodeState::Unavailable
    } else if states.iter().all(is_working) {
        NodeState::InService
    } else {
        NodeState::Unavailable
    };
    Host { name: host.into(), state, state_text }
}

/// Sorted, and without the empty string.
fn list_distinct<'a>(values: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut values: Vec<_> = values.filter(|value| !value.is_empty()).collect();
    values.sort_unstable();
    values.dedup();
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hosts_state_is_merged_from_its_vnodes() {
        let drained = |reason: &str| NodeState::Drained(Some(reason.into()));
        let ours = "offline\n comment = nodesleuth: x";
        for (first, second, expected) in [
            ("free", "job-busy", NodeState::InService),
            ("free\n comment = nodesleuth: x", "free", NodeState::InService),
            ("free", "free\n comment = fan", NodeState::Unavailable),
            ("free", "offline", NodeState::Unavailable),
            ("down", "down", NodeState::Unavailable),
            (ours, "offline,job-busy\n comment = nodesleuth: x", drained("nodesleuth: x")),
            (ours, "offline\n comment = fan", drained("fan; nodesleuth: x")),
        ] {
            let listing = format!(
                "n1[0]\n state = {first}\n\nsocket1\n state = {second}\n \
                 resources_available.host = n1\n\nn2\n state = free\n\n"
            );
            let hosts = PBS_PRO.parse_hosts(&listing);
            let states: Vec<_> = hosts.iter().map(|host| (&*host.name, &host.state)).collect();
            assert_eq!(states, [("n1", &expected), ("n2", &NodeState::InService)], "{listing}");
        }
    }
}
