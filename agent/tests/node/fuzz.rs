//! Every file that the agent parses, damaged at random.

use std::time::Duration;

use nodesleuth_agent::host::Host;
use nodesleuth_agent::report::Reporter;
use nodesleuth_agent::sampler::Sampler;
use nodesleuth_health::check_node;
use nodesleuth_render::Renderer;

use crate::tree::{PORT, Tree};

/// Paths that start with a slash are below the InfiniBand port.
const FILES: [(&str, &str); 37] = [
    ("/state", "4: ACTIVE"),
    ("/rate", "100 Gb/sec (4X EDR)"),
    ("/lid", "0x12"),
    ("/lid_mask_count", "2"),
    ("/gids/0", "fe80:0000:0000:0000:0002:c903:0001:0001"),
    ("/gid_attrs/types/0", "RoCE v2"),
    ("/gid_attrs/ndevs/0", "eth0"),
    ("/counters/port_rcv_data", "12"),
    ("sys/class/infiniband/mlx5_0/board_id", "MT_223"),
    ("sys/class/net/eth0/operstate", "up"),
    ("sys/class/net/eth0/speed", "25000"),
    ("sys/class/net/eth0/bonding/slaves", "eth1 eth2"),
    ("sys/class/net/eth0/device/current_link_width", "8"),
    ("sys/class/net/eth0/device/current_link_speed", "8.0 GT/s PCIe"),
    ("sys/class/net/eth0/device/aer_dev_fatal", "DLP 0\nTOTAL_ERR_FATAL 0"),
    ("sys/class/cxi/cxi0/device/telemetry/pct_spt_timeouts", "8@1700000000.5"),
    ("proc/cpuinfo", "model name : Some CPU"),
    ("proc/net/dev", "eth0: 1 2 3 4 5 6 7 8 9 10 11 12"),
    ("proc/net/snmp", "Tcp: MaxConn RetransSegs\nTcp: -1 17"),
    ("proc/net/softnet_stat", "01 02 03\n04 05 06"),
    ("proc/net/sockstat", "TCP: inuse 4 orphan 0 tw 6 alloc 17 mem 3"),
    ("proc/net/stat/arp_cache", "entries table_fulls\n14 0c\n14 01"),
    ("proc/net/route", "eth0 0A 0 1 0 0 0 00FFFFFF\neth1 0A 0 1 0 0 0 00FFFFFF"),
    ("proc/net/ipv6_route", "fd070000000000000000000000000000 40 0 00 0 100 1 0 1 ib0"),
    ("proc/net/netstat", "TcpExt: ListenOverflows TCPTimeouts\nTcpExt: 3 4"),
    ("proc/10/cmdline", "sge_shepherd-71\0-bg\0"),
    ("proc/11/cmdline", "sh\0/var/mom_priv/jobs/71.head.SC\0"),
    ("proc/11/cgroup", "2:cpuset:/torque/71.head"),
    ("proc/10/status", "Name: pbs_mom\nUid: 0 0"),
    ("proc/sys/net/ipv4/ip_local_port_range", "32768\t60999"),
    ("proc/sys/net/ipv4/tcp_mem", "1 2 3"),
    ("proc/sys/kernel/hostname", "cn1"),
    ("proc/11/status", "Name: a\nUid: 500 500\nVmLck: 64 kB\nVmStk: 1 kB\nThreads: 1"),
    ("proc/loadavg", "0.1 0.1 0.1 1/300 11"),
    ("etc/hosts", "127.0.1.1 cn1"),
    (
        "dev/kmsg",
        "4,1,100,-;NVRM: Xid (PCI:0000:3b:00): 79, pid=7\n3,2,101,-;EDAC MC0: 1 UE memory",
    ),
    ("sys/class/dmi/id/product_name", "Some server"),
];

fn damage(text: &str, random: &mut fastrand::Rng) -> Vec<u8> {
    let long = "é".repeat(3000);
    let pieces =
        ["18446744073709551615", "ffffffffffffffff", "-1", "0", "\n", ":", " ", "NaN", &long];
    let mut bytes = text.as_bytes().to_vec();
    for _ in 0..random.usize(..3) {
        let start = random.usize(..=bytes.len());
        let end = bytes.len().min(start + random.usize(..6));
        match random.u8(..4) {
            0 => bytes.truncate(start),
            1 => drop(bytes.splice(start..end, [random.u8(..)])),
            _ => drop(bytes.splice(start..end, random.choice(pieces).unwrap().bytes())),
        }
    }
    bytes
}

#[test]
fn no_content_breaks_a_source_or_makes_a_report_that_would_be_refused() {
    let tree = Tree::with_infiniband();
    tree.process(10, "pbs_mom", 1, 0, ["65536", "1024"]);
    tree.process(11, "cfd", 10, 500, ["65536", "1024"]);
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        for (path, text) in FILES {
            let path = if path.starts_with('/') { format!("{PORT}{path}") } else { path.into() };
            std::fs::write(tree.place(&path), damage(text, &mut random)).unwrap();
        }
        let sampler = Sampler::start(Host::new(tree.root(), Vec::new()), Duration::from_secs(1));
        let report = Reporter::new("n1", sampler).report(1_800_000_000);
        assert!(report.is_within_limits(), "seed {seed}");
        assert_eq!(report.facts.as_ref().unwrap().unread, [""; 0], "seed {seed}");
        for result in check_node(&[report]) {
            let text = Renderer::for_host().render_health_evidence(&result.evidence);
            assert!(text.len() < 2000, "seed {seed}");
        }
    }
}
