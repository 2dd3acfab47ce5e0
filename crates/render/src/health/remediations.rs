//! What to do about a node's links, devices, limits and settings.

use nodesleuth_proto::evidence::health::{HealthRemediation, KernelTable};
use nodesleuth_proto::report::{Hazard, Resource, UNLIMITED};

use crate::Renderer;

/// The kernel rejects an unlimited `RLIMIT_NOFILE`.
const RECOMMENDED_OPEN_FILES: u64 = 131_072;

impl Renderer {
    /// `target` names the node or the switch.
    pub(crate) fn render_health_remediation(
        &self,
        target: &str,
        remediation: &HealthRemediation,
    ) -> String {
        let action = self.format_health_action(remediation);
        match remediation {
            HealthRemediation::InspectSwitch => format!("Read the log of {target}, and {action}."),
            _ => format!("On {target}, {action}."),
        }
    }

    /// An imperative clause, without a capital or a full stop.
    pub fn format_health_action(&self, remediation: &HealthRemediation) -> String {
        use HealthRemediation::*;
        match remediation {
            ReplaceCable { link } => format!(
                "clean, reseat or replace the cable of {link}; if that does not help, try another switch port"
            ),
            RestoreLink { link } => format!(
                "reseat or replace the cable of {link}, and check its switch port; if it is unused, switch it off"
            ),
            RestoreLinkRate { link } => format!(
                "reseat or replace the cable of {link}, and check the speed and width of its switch port"
            ),
            CheckSubnetManager { link } => {
                format!("check that a subnet manager runs, and that it reaches {link}")
            }
            ReloadDriver => {
                "read the kernel log for the adapter's errors, and reload its driver".into()
            }
            SetMtu { link, mtu_bytes } => format!("set the MTU of {link} to {mtu_bytes}"),
            ResetCounters => "reset the port's counters, as with `perfquery -R`".into(),
            ReseatAdapter { device } => {
                format!("reseat {device} and its riser, and check the slot's settings in the BIOS")
            }
            ResetGpus => {
                "reset its GPUs or reboot it; if the error recurs, run the vendor's diagnostics".into()
            }
            TestDevice => "read its kernel log and management controller's log, and test the device that they name".into(),
            InspectSwitch => "check its power, cooling and firmware".into(),
            EnlargeTable(table) => get_table_action(*table).into(),
            RaiseDaemonLimit { program, resource, peer_limit } => format!(
                "raise {} in the service of {program} (Limit{}={} under systemd) and restart it",
                resource.word(),
                resource.word().to_uppercase(),
                format_systemd_limit(*resource, *peer_limit)
            ),
            RaiseJobMemlock { is_daemon_sufficient: true } => "raise memlock where jobs are submitted, or stop passing it on (in Slurm, PropagateResourceLimitsExcept=MEMLOCK)".into(),
            RaiseJobMemlock { is_daemon_sufficient: false } => "raise memlock in the service of the scheduler's daemon, which does not read limits.conf".into(),
            RaiseReachedLimit { resource } => {
                format!("raise {resource} for the scheduler's daemon, and where jobs are submitted")
            }
            SynchronizeClock => "check the time service, as with `chronyc tracking`".into(),
            RemoveHazard { hazard, names } => format_hazard_action(*hazard, names),
            ReadAgentLog => "see the agent's log".into(),
        }
    }
}

fn get_table_action(table: KernelTable) -> &'static str {
    match table {
        KernelTable::Neighbour => {
            "raise gc_thresh1, 2 and 3 under net.ipv4.neigh.default above the number of addresses on the network"
        }
        KernelTable::Conntrack => {
            "raise net.netfilter.nf_conntrack_max, or exempt the cluster's own traffic from tracking"
        }
        KernelTable::TcpMemory => "raise net.ipv4.tcp_mem",
        KernelTable::PacketBacklog => "raise net.core.netdev_max_backlog",
        KernelTable::ListenQueue => {
            "raise net.core.somaxconn, and the backlog of the program that listens"
        }
    }
}

fn format_hazard_action(hazard: Hazard, names: &str) -> String {
    match hazard {
        Hazard::LoopbackName => "give the name the node's real address in /etc/hosts".into(),
        Hazard::ArpFlux => {
            "set arp_ignore=1 and arp_announce=2 on them, or give each its own network".into()
        }
        Hazard::ReversePath => "set rp_filter=2 on them, or route by source address".into(),
        Hazard::NearlyFull => format!("raise {names}"),
        Hazard::Other => format!("check {names}"),
    }
}

fn format_systemd_limit(resource: Resource, peer_limit: Option<u64>) -> String {
    match peer_limit {
        Some(limit) if limit < UNLIMITED => limit.to_string(),
        _ if resource == Resource::OpenFiles => RECOMMENDED_OPEN_FILES.to_string(),
        _ => "infinity".into(),
    }
}
