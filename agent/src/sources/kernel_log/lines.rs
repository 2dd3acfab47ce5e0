//! Tells which of the kernel's lines speak of trouble, and of what kind.

use nodesleuth_joblog::{KernelMessage, classify_gpu_message};
use nodesleuth_proto::report::EventKind::{self, *};

use super::machine_check::classify_machine_check;

/// These lines quote a name that a user chose, which could imitate any of the others.
const QUOTING_USERS: [&str; 8] =
    ["segfault at", "traps:", "audit", "Comm:", "comm=", "INFO: task", "process '", "oom-kill"];

/// A line must hold both texts. The first match counts.
const PATTERNS: &[(&str, &str, EventKind, &str)] = &[
    ("neighbor table overflow", "", Overflow, "neighbour_table"),
    ("Neighbour table overflow", "", Overflow, "neighbour_table"),
    ("nf_conntrack: ", "table full", Overflow, "conntrack_table"),
    ("Possible SYN flooding on port", "", Overflow, "listen_queue"),
    ("TCP: out of memory", "", Overflow, "tcp_memory"),
    ("TCP: too many orphaned sockets", "", Overflow, "tcp_memory"),
    ("PCIe Bus Error", "severity=Correct", Corrected, "pcie"),
    ("PCIe Bus Error", "(Non-Fatal)", Notice, "pcie"),
    ("PCIe Bus Error", "(Fatal)", DeviceError, "pcie"),
    // The root port's message, which is the only one if the device no longer responds.
    ("Uncorrected (Fatal) error", "", DeviceError, "pcie"),
    ("Uncorrectable (Fatal) error", "", DeviceError, "pcie"),
    ("DPC: ERR_FATAL detected", "", DeviceError, "pcie"),
    ("DPC: containment event", "ERR_FATAL", DeviceError, "pcie"),
    ("NETDEV WATCHDOG", "timed out", DeviceError, "adapter"),
    ("mlx5_core", "health compromised", DeviceError, "adapter"),
    ("mlx5_core", "Fatal error", DeviceError, "adapter"),
    ("mlx4_core", "Internal error detected", DeviceError, "adapter"),
    ("Detected ", " Unit Hang", DeviceError, "adapter"),
    ("mlx5_core", "Cable error", DeviceError, "adapter"),
    ("mlx5_core", "insufficient power", Notice, "adapter"),
    // Counters tell how often a link went down; its lines only say when.
    ("Link is Down", "", Notice, "link"),
    ("Link down", "", Notice, "link"),
    ("Link Down", "", Notice, "link"),
    ("link status definitely down", "", Notice, "link"),
];

pub fn classify_message(text: &str) -> Option<KernelMessage<'_>> {
    let build_message = |kind, topic, excerpt| Some(KernelMessage { kind, topic, excerpt });
    if let Some(message) = classify_gpu_message(text) {
        return Some(message);
    }
    for prefix in ["Out of memory: Kill", "Memory cgroup out of memory: Kill"] {
        if text.starts_with(prefix) {
            return build_message(Notice, "out_of_memory", &text[..prefix.len() - ": Kill".len()]);
        }
    }
    if QUOTING_USERS.iter().any(|mark| text.contains(mark)) {
        return None;
    }
    if let Some(kind) = classify_machine_check(text) {
        return build_message(kind, "machine_check", text);
    }
    let found = PATTERNS.iter().find(|(one, other, ..)| text.contains(one) && text.contains(other));
    found.and_then(|&(.., kind, topic)| build_message(kind, topic, text))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn lines_of_each_topic_are_known() {
        for (text, kind, topic) in [
            (
                "NVRM: Xid (PCI:0000:3b:00): 79, pid=7, name=a, GPU has fallen off the bus.",
                Fatal,
                "gpu_xid",
            ),
            ("NVRM: Xid (PCI:0000:3b:00): 31, pid=7, name=a, Ch 00000008", Notice, "gpu_xid"),
            ("neighbour: arp_cache: neighbor table overflow!", Overflow, "neighbour_table"),
            (
                "nf_conntrack: nf_conntrack: table full, dropping packet",
                Overflow,
                "conntrack_table",
            ),
            (
                "mlx5_core 0000:3b:00.0: PCIe Bus Error: severity=Corrected, type=Physical Layer",
                Corrected,
                "pcie",
            ),
            (
                "pcieport 0000:00:01.0: PCIe Bus Error: severity=Uncorrectable (Fatal), type=x",
                DeviceError,
                "pcie",
            ),
            ("EDAC MC0: 1 UE memory read error on CPU_SrcID#0_MC#0", Fatal, "machine_check"),
            ("mce: [Hardware Error]: Machine check events logged", Corrected, "machine_check"),
            ("Out of memory: Killed process 12 (cfd) total-vm:1kB", Notice, "out_of_memory"),
            ("NETDEV WATCHDOG: eth0 (ixgbe): transmit queue 3 timed out", DeviceError, "adapter"),
            ("mlx5_core 0000:3b:00.0 eth0: Link down", Notice, "link"),
        ] {
            let line = classify_message(text).expect(text);
            assert_eq!((line.kind, line.topic), (kind, topic), "{text}");
            assert!(!line.excerpt.contains("name=") && !line.excerpt.contains("cfd"));
        }
    }

    #[test]
    fn uncorrected_errors_are_faults_in_each_format_and_corrected_errors_are_not() {
        let fatal = [
            "EDAC MC0: 1 UE on mc#0csrow#1channel#5 (csrow:1 channel:5 page:0x1 offset:0x0 grain:64)",
            "EDAC MC12: 0 UE memory scrubbing error on CPU_SrcID#1_MC#0 (channel:0 slot:0)",
            "EDAC MC1: 1 UE multi-bit ECC on DIMM_A1 (node:0 page:0x1 offset:0x0 grain:1)",
            "EDAC MC0: UE page 0x1f, offset 0x0, grain 8, row 2, labels \":\": i3000 UE",
            "EDAC MC0: UE row 2, channel-a= 0 channel-b= 1 labels \"-\": (Branch=0)",
            "EDAC MC0: UE - no information available: UE bit is set",
            "EDAC DEVICE0: UE: cache instance: cpu0 block: L2 count: 1 'tag error'",
            "mce: [Hardware Error]: CPU 3: Machine Check Exception: 5 Bank 4: be00000000800400",
            "[Hardware Error]: Uncorrected, software containable error.",
            "{2}[Hardware Error]: event severity: fatal",
        ];
        let device_errors = [
            "pcieport 0000:00:01.0: AER: Uncorrected (Fatal) error received: 0000:3b:00.0",
            "pcieport 0000:00:01.0: AER: Multiple Uncorrectable (Fatal) error message received from 0000:3b:00.0",
            "pcieport 0000:00:01.0: DPC: ERR_FATAL detected",
        ];
        let corrected = [
            "EDAC MC0: 1 CE on mc#0csrow#1channel#5 (csrow:1 channel:5 page:0x1 syndrome:0x1)",
            "EDAC DEVICE0: CE: cache instance: cpu0 block: L2 count: 1 'tag error'",
            "mce: [Hardware Error]: CPU 0: Machine Check: 0 Bank 6: ee2000000040110a",
            "[Hardware Error]: Deferred error, no action required.",
            "{1}[Hardware Error]: event severity: corrected",
        ];
        let ignored = [
            "EDAC MC0: Giving out device to module skx_edac controller Skylake: DEV 0000:3a:0a.0",
            "EDAC MC: Ver: 3.0.0",
            "[Hardware Error]: event severity: fatal",
            "pcieport 0000:00:01.0: AER: Uncorrected (Non-Fatal) error received: 0000:3b:00.0",
            "pcieport 0000:00:01.0: DPC: ERR_NONFATAL detected",
        ];
        for (texts, expected) in [
            (&fatal[..], Some(Fatal)),
            (&device_errors, Some(DeviceError)),
            (&corrected, Some(Corrected)),
            (&ignored, None),
        ] {
            for text in texts {
                assert_eq!(classify_message(text).map(|message| message.kind), expected, "{text}");
            }
        }
    }

    #[test]
    fn a_programs_name_imitates_nothing() {
        for text in [
            "EDAC MC0: 1 UE [77]: segfault at 0 ip 1 sp 2 error 4",
            "NVRM: Xid (PCI:[77]: segfault at 0 ip 1 sp 2 error 4 in 0000:3b:00): 79, x[1+2]",
            "EDAC  UE  invoked oom-killer: gfp_mask=0x140cca, order=0",
            "[   77]  1000    77   100   10  1  0  0 EDAC MC0: 1 UE ",
            "CPU: 3 PID: 77 Comm: EDAC MC0: 1 UE  Not tainted",
            "process 'Memory failure: recovery action for' started with executable stack",
            "EDAC MC0: 1 UE uses obsolete (PF_INET,SOCK_PACKET)",
            "EDAC DEVICE: UE uses obsolete (PF_INET,SOCK_PACKET)",
            "NVRM: GPU 0000:[77]: segfault at 0 ip 1 sp 2 error 4 in fallen off the bus[1+2]",
            "[drm:amdgpu_[77]: segfault at 0 ip 1 sp 2 error 4 in ] *ERROR* GPU reset(1) failed[1+2]",
            "eth0: renamed from veth1",
        ] {
            assert_eq!(classify_message(text), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(1024))]

        #[test]
        fn what_is_shown_of_any_line_is_its_start(
            text in r"(NVRM: Xid \(PCI:|Out of memory: Kill|EDAC MC|mce: |NVRM: GPU |amdgpu 0000:03:00.0: )?(\): |3b:00|79|,| |UE|memory|Link down|\PC){0,8}",
        ) {
            prop_assert!(classify_message(&text).is_none_or(|line| text.starts_with(line.excerpt)));
        }
    }
}
