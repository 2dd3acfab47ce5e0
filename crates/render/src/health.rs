//! Sentences on a node's own counters, limits and settings.

mod events;
mod patterns;
mod remediations;

use nodesleuth_proto::evidence::health::{
    HealthEvidence, JobMemlock, NodeList, PeerMode, ProcessRole, Symptom,
};
use nodesleuth_proto::report::{Hazard, Lanes, Limits, Resource};
use nodesleuth_proto::text::count;

use crate::Renderer;

const MAX_HOSTLIST_BYTES: usize = 300;

impl Renderer {
    pub fn render_health_evidence(&self, evidence: &HealthEvidence) -> String {
        use HealthEvidence::*;
        match evidence {
            NodeEvents(summary) => self.render_events(summary),
            LinkDown { link, is_unconfigured, bond, was_used, peer_count } => {
                let state = if *is_unconfigured {
                    "has a cable, but no subnet manager has configured it"
                } else {
                    "is down"
                };
                let clauses = [
                    bond.as_ref().map(|bond| format!("is a member of {bond}")),
                    was_used.then(|| "was in use before".to_owned()),
                    peer_count.map(|peer_count| format!("is up on {}", format_peers(peer_count))),
                ];
                let clauses = clauses.into_iter().flatten().collect::<Vec<_>>().join(", and ");
                let separator = if clauses.is_empty() { "" } else { "; it " };
                format!("{link} {state}{separator}{clauses}.")
            }
            PortMissing { link, since } => format!(
                "{link} was up, and has been gone or unreadable since {}.",
                self.format_time(*since)
            ),
            LinkSlow { link, megabits_per_second, expected_megabits_per_second, peer_count } => {
                let baseline = peer_count.map_or_else(
                    || "it ran before".to_owned(),
                    |peer_count| format!("{} run it", format_peers(peer_count)),
                );
                format!(
                    "{link} runs at {}; {baseline} at {}.",
                    format_rate(*megabits_per_second),
                    format_rate(*expected_megabits_per_second)
                )
            }
            HealthEvidence::LinkSwitchPort { link, switch, port } => {
                format!("{link} is cabled to port {port} of {switch}.")
            }
            LinkMtu { link, mtu_bytes, peers } => format!(
                "{link} has an MTU of {mtu_bytes}; {} have {}.",
                format_peers(peers.node_count),
                peers.value
            ),
            SaturatedCounters { link, counters } => format!(
                "{link} is blind to {}: stuck at the maximum, so a rise cannot be seen.",
                counters.join(", ")
            ),
            PcieDegraded { device, current, maximum } => format!(
                "The PCIe link of {device} runs {}; adapter and slot allow {}.",
                format_lanes(*current),
                format_lanes(*maximum)
            ),
            DaemonLimit {
                program,
                resource,
                limit,
                peers,
                is_too_low,
                was_reached,
                failed_job,
            } => {
                let mut text = format_daemon_limit(program, *resource, *limit);
                if let Some(PeerMode { value, node_count }) = *peers {
                    text +=
                        &format!("; on {}, to {}", format_peers(node_count), resource.show(value));
                }
                text += if *is_too_low { ". That is too low for parallel jobs." } else { "." };
                match failed_job {
                    Some(job) => text += &format!(" Job {job} ran into it, and failed."),
                    None if *was_reached => text += " A job has run into it.",
                    None => {}
                }
                text
            }
            JobMemlock(memlock) => format!("Its {}.", format_job_memlock(*memlock)),
            ProcessLimits { process, limits } => render_limits(*process, limits),
            SettingMismatch { name, value, peer_value, peer_count } => {
                format!("Its {name} is {value}; {} have {peer_value}.", format_peers(*peer_count))
            }
            ClockOffset { offset_seconds } => {
                let direction = if *offset_seconds > 0 { "ahead of" } else { "behind" };
                let seconds = offset_seconds.unsigned_abs();
                format!("Its clock is {seconds} s {direction} the collector's.")
            }
            ConfigHazard { hazard, names } => {
                format!("On this node, {}.", format_hazard(*hazard, names))
            }
            SourceUnreadable { source } => {
                format!("The agent cannot read {source}, so what that would show is unknown.")
            }
            SourcesDenied { sources } => {
                format!("Its agent has no right to read: {}.", sources.join(", "))
            }
            Routes { routes } => {
                let routes =
                    routes.iter().map(|(network, interface)| format!("{network} by {interface}"));
                format!("Routes: {}.", routes.collect::<Vec<_>>().join(", "))
            }
            SharedAddress { address } => format!("Other nodes hold its address {address} too."),
            SwitchSymptom { switch, symptom, node_count, since } => format!(
                "{}; all are below {switch}.",
                self.format_common_symptom(*symptom, *node_count, *since)
            ),
            AffectedNodes(nodes) => render_node_list(nodes),
            AffectedNodeExample { node, evidence } => {
                format!("{node}: {}", self.render_health_evidence(evidence))
            }
        }
    }

    fn format_common_symptom(
        &self,
        symptom: Symptom,
        node_count: usize,
        since: jiff::Timestamp,
    ) -> String {
        let clause = match symptom {
            Symptom::DeviceFailure => "a device failed",
            Symptom::LinkFlap => "a link flapped",
            Symptom::LinkErrors => "a link has errors",
            Symptom::LinkSlow => "a link is slow",
            Symptom::LinkDown => "a link went down",
            Symptom::PortUnconfigured => "a port waits for a subnet manager",
            Symptom::PortMissing => "an RDMA port has gone",
            Symptom::PcieDegraded => "an adapter's PCIe link is degraded",
        };
        format!("On {}, {clause}, from {} on", count(node_count, "node"), self.format_time(since))
    }
}

fn format_peers(peer_count: usize) -> String {
    format!("{} like this one", count(peer_count, "node"))
}

fn format_rate(megabits_per_second: u64) -> String {
    if megabits_per_second < 1000 {
        format!("{megabits_per_second} Mb/s")
    } else {
        format!("{} Gb/s", megabits_per_second as f64 / 1e3)
    }
}

fn format_lanes(lanes: Lanes) -> String {
    format!("x{} at {} GT/s", lanes.width, f64::from(lanes.megatransfers) / 1e3)
}

fn format_daemon_limit(program: &str, resource: Resource, limit: u64) -> String {
    format!("{program} limits its jobs' {} to {}", resource.word(), resource.show(limit))
}

fn format_job_memlock(JobMemlock { job_bytes, login_bytes }: JobMemlock) -> String {
    let format_bytes = |bytes| Resource::LockedMemory.show(bytes);
    let comparison = match login_bytes {
        Some(login_bytes) => format!("while a login gets {}", format_bytes(login_bytes)),
        None => "though the daemon allows more".into(),
    };
    format!("jobs get a memlock of {}, {comparison}", format_bytes(job_bytes))
}

fn format_hazard(hazard: Hazard, names: &str) -> String {
    match hazard {
        Hazard::LoopbackName => format!(
            "the host's own name resolves to {names}, so launchers may offer peers an address that leads nowhere"
        ),
        Hazard::ArpFlux => format!(
            "{names} share a network and each answers ARP for both, so peers may reach the wrong one"
        ),
        Hazard::ReversePath => format!(
            "{names} share a network under a strict rp_filter, which drops what arrives on all but one"
        ),
        Hazard::NearlyFull => format!("nearly all that {names} allows is in use"),
        Hazard::Other => format!("the agent reports an unknown problem with {names}"),
    }
}

/// As in `Limits of slurmd: memlock 8 MiB (hard unlimited), ...`.
fn render_limits(process: ProcessRole, limits: &Limits) -> String {
    let owner = match process {
        ProcessRole::Daemon => limits.program.as_str(),
        ProcessRole::LastJob => "its last job",
        ProcessRole::LastLogin => "its last login",
    };
    let items = Resource::ALL.map(|resource| {
        let [soft, hard] =
            [limits.soft, limits.hard].map(|values| resource.show(values[resource as usize]));
        let value = if soft == hard { soft } else { format!("{soft} (hard {hard})") };
        format!("{} {value}", resource.word())
    });
    format!("Limits of {owner}: {}.", items.join(", "))
}

fn render_node_list(nodes: &NodeList) -> String {
    match &nodes.hostlist {
        Some(hostlist) if hostlist.len() > MAX_HOSTLIST_BYTES => {
            format!("Seen on {}...", &hostlist[..hostlist.floor_char_boundary(MAX_HOSTLIST_BYTES)])
        }
        Some(hostlist) => format!("Seen on {hostlist}."),
        None => format!("They are more than {}.", NodeList::MAX_NAMED_NODES),
    }
}
