//! Interfaces, the host's stack, limits and the kernel's log.

use crate::tree::Tree;

#[test]
fn links_and_bonds() {
    let tree = Tree::new();
    tree.put(
        "sys/class/net",
        &[
            ("bonding_masters", "bond0"),
            ("bond0/operstate", "up"),
            ("bond0/speed", "-1"),
            ("bond0/bonding/slaves", "eth0 eth1"),
            ("bond0/lower_eth0/bonding_slave/mii_status", "up"),
            ("bond0/lower_eth1/bonding_slave/mii_status", "down"),
            ("eth0/operstate", "up"),
            ("eth0/speed", "25000"),
            ("eth0/mtu", "9000"),
            ("eth0/carrier_down_count", "3"),
            ("eth0/statistics/rx_crc_errors", "4"),
            ("eth0/statistics/rx_bytes", "5"),
            ("eth1/operstate", "down"),
            ("eth1/flags", "0x1002"),
            ("eth1/speed", "25000"),
            ("veth12ab/operstate", "up"),
        ],
    );
    let metrics = tree.metrics(&[]);
    metrics.assert(&[
        ("link_speed", 25e9 / 8.0),
        ("link_mtu", 9000.0),
        ("link_up eth0", 1.0),
        ("link_enabled eth1", 0.0),
        ("carrier_down_count", 3.0),
        ("rx_crc_errors", 4.0),
        ("network_receive_bytes_total", 5.0),
        ("bond_members{", 2.0),
        ("bond_members_up", 1.0),
    ]);
    metrics.assert_none(&["veth", "bonding_masters"]);
}

#[test]
fn a_slower_slot_sets_the_best_that_pcie_can_do() {
    let tree = Tree::with_infiniband();
    tree.put(
        "sys/devices/bridge",
        &[
            ("max_link_width", "16"),
            ("max_link_speed", "8 GT/s"),
            ("card/max_link_width", "16"),
            ("card/max_link_speed", "16.0 GT/s PCIe"),
            ("card/current_link_width", "8"),
            ("card/current_link_speed", "8.0 GT/s PCIe"),
            ("card/aer_dev_correctable", "RxErr 1\nBadTLP 2\nTOTAL_ERR_COR 9"),
        ],
    );
    tree.link("sys/class/infiniband/mlx5_0/device", "sys/devices/bridge/card");
    tree.link("sys/class/net/ib0/device", "sys/devices/bridge/card");
    tree.metrics(&[]).assert(&[
        ("pcie_lanes", 8.0),
        ("pcie_best_lanes", 16.0),
        ("pcie_best_transfers", 8e9),
        ("pcie_errors_total", 9.0),
    ]);
}

#[test]
fn the_stack_in_all_its_layouts() {
    let tree = Tree::new();
    let many_cpus = "00000001 00000002 00000000 0 0 0 0 0 0 0 0 0 0 0 0\n".repeat(300);
    tree.put(
        "proc/net",
        &[
            (
                "dev",
                "Inter-| Receive\n face |bytes\neth0:1:12345678901 2 0 0 0 0 0 0 9 1 0 0 0 0 0 0",
            ),
            ("snmp", "Tcp: MaxConn RetransSegs\nTcp: -1 17\nUdp: InErrors\nUdp: 3"),
            ("netstat", "TcpExt: New ListenOverflows\nTcpExt: 1 5"),
            ("softnet_stat", &format!("{many_cpus}0000000a 000000ff 00000001 0 0 0 0 0 0")),
            ("sockstat", "sockets: used 9\nTCP: inuse 4 orphan 0 tw 6 alloc 17 mem 3"),
            (
                "stat/arp_cache",
                "entries  allocs table_fulls\n00000014 1 0000000c\n00000014 1 00000001",
            ),
        ],
    );
    tree.put(
        "proc/sys/net",
        &[
            ("ipv4/ip_local_port_range", "32768\t60999"),
            ("ipv4/neigh/default/gc_thresh3", "1024"),
            ("netfilter/nf_conntrack_count", "33"),
        ],
    );
    tree.metrics(&[]).assert(&[
        ("network_receive_bytes_total \"eth0:1\"", 12_345_678_901.0),
        ("network_transmit_bytes_total", 9.0),
        ("RetransSegs", 17.0),
        ("ListenOverflows", 5.0),
        ("softnet_dropped", 855.0),
        ("tcp_memory_bytes", 3.0 * rustix::param::page_size() as f64),
        ("tcp_local_ports_used", 10.0),
        ("table_entries arp_cache", 20.0),
        ("table_max_entries", 1024.0),
        ("table_fulls", 13.0),
        ("table_entries nf_conntrack", 33.0),
    ]);
}

#[test]
fn limits_of_each_schedulers_daemon_and_jobs() {
    for (daemon, shepherd) in [
        ("slurmd", Some("slurmstepd")),
        ("pbs_mom", None),
        ("sbatchd", Some("res")),
        ("sge_execd", Some("sge_shepherd")),
    ] {
        let tree = Tree::new();
        tree.process(10, daemon, 1, 0, ["18446744073708503040", "4096"]);
        shepherd.into_iter().for_each(|name| tree.process(11, name, 10, 0, ["1", "1"]));
        tree.process(12, "bash", if shepherd.is_some() { 11 } else { 10 }, 500, ["65536", "1024"]);
        tree.process(20, "sshd", 1, 0, ["2", "2"]);
        tree.process(21, "bash", 20, 500, ["unlimited", "2048"]);
        // Anyone can name a process so.
        tree.process(5, daemon, 1, 500, ["3", "3"]);
        tree.metrics(&[]).assert(&[
            (&format!("\"daemon\" {daemon} memlock soft"), f64::INFINITY),
            ("\"daemon\" nofile hard", 4096.0),
            ("\"job\" memlock soft", 65536.0),
            ("\"login\" nofile soft", 2048.0),
        ]);
    }
}

#[test]
fn only_the_kernels_own_lines_count() {
    let tree = Tree::new();
    let xid = "NVRM: Xid (PCI:0000:3b:00): 79, pid=7, GPU has fallen off the bus.";
    let log =
        format!("4,1,100,-;{xid}\n SUBSYSTEM=pci\n12,2,200,-;{xid}\ntorn\n6,3,300,-;all well");
    tree.put("dev", &[("kmsg", &log)]);
    tree.metrics(&[]).assert(&[("kernel_log_lines_total gpu_xid", 1.0)]);
}
