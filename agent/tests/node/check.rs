//! `nodesleuth-agent check`.

use crate::tree::{PORT, Tree};

/// `status` is the exit status, and the output's lines must hold the texts, in order.
#[track_caller]
fn assert_check(tree: &Tree, status: i32, texts: &[&str]) {
    let output = tree.agent(&["check"]);
    let printed = String::from_utf8(output.stdout).unwrap();
    assert_eq!(
        (output.status.code(), printed.lines().count()),
        (Some(status), texts.len()),
        "{printed}"
    );
    assert!(printed.lines().zip(texts).all(|(line, text)| line.contains(text)), "{printed}");
}

#[test]
fn old_counts_and_unused_ports_are_no_problem() {
    let tree = Tree::with_infiniband();
    tree.put(
        "sys/class/infiniband/mlx5_0/ports/2",
        &[("state", "1: DOWN"), ("phys_state", "2: Polling")],
    );
    assert_check(&tree, 0, &["ok: "]);
    tree.put(PORT, &[("counters/symbol_error", "0"), ("counters/VL15_dropped", "65535")]);
    assert_check(&tree, 0, &["ok: ", "note: mlx5_0/1 is blind to VL15_dropped"]);
}

#[test]
fn a_rise_between_runs_stays_a_problem() {
    let tree = Tree::with_infiniband();
    assert_check(&tree, 0, &["ok: "]);
    tree.put(PORT, &[("counters/symbol_error", "40500")]);
    for _ in 0..2 {
        assert_check(&tree, 1, &["problem: symbol_error on mlx5_0/1 rose by 500"]);
    }
}

#[test]
fn a_link_that_declines_is_a_problem_until_it_is_back() {
    let tree = Tree::with_infiniband();
    assert_check(&tree, 0, &["ok: "]);
    tree.put(PORT, &[("rate", "100 Gb/sec (2X HDR)")]);
    assert_check(&tree, 1, &["runs at 100 Gb/s; it ran before at 200 Gb/s. Cure: reseat"]);
    tree.put(PORT, &[("state", "1: DOWN")]);
    assert_check(&tree, 1, &["mlx5_0/1 is down"]);
    tree.put(PORT, &[("state", "4: ACTIVE"), ("rate", "200 Gb/sec (4X HDR)")]);
    assert_check(&tree, 0, &["ok: "]);
}

#[test]
fn a_first_run_finds_what_needs_no_past() {
    let tree = Tree::with_infiniband();
    tree.process(10, "pbs_mom", 1, 0, ["65536", "4096"]);
    tree.put("sys/class/infiniband/mlx5_0/ports/2", &[("state", "2: INIT")]);
    tree.put(
        "proc",
        &[
            ("sys/net/netfilter/nf_conntrack_count", "999"),
            ("sys/net/netfilter/nf_conntrack_max", "1000"),
        ],
    );
    tree.put("dev", &[("kmsg", "3,1,9,-;EDAC MC0: 1 UE memory read error \x1b[2J")]);
    assert_check(
        &tree,
        1,
        &[
            r"memory read error \u{1b}[2J",
            "no subnet manager",
            "memlock to 64 KiB. That is too low for parallel jobs. Cure: raise memlock",
            "Cure: raise net.netfilter.nf_conntrack_max",
        ],
    );
}

#[test]
fn kernel_log_faults_are_problems_and_other_messages_are_notes() {
    let check_message = |message, expected_status, expected_lines: &[&str]| {
        let tree = Tree::new();
        tree.put("dev", &[("kmsg", &format!("3,1,9,-;{message}"))]);
        assert_check(&tree, expected_status, expected_lines);
    };
    check_message("NVRM: Xid (PCI:0000:4b:00 GPU-I:03): 95, pid=9, name=a", 1, &["GPU-I:03): 95)"]);
    check_message("NVRM: Xid (PCI:0000:4b:00): 158, timeout", 1, &["Cure: reset its GPUs"]);
    check_message("amdgpu 0000:03:00.0: amdgpu: GPU reset(1) failed", 1, &["1 line on amdgpu"]);
    check_message("EDAC MC0: 1 UE on DIMM_A1 (channel:5)", 1, &["1 line on machine check"]);
    check_message("NVRM: Xid (PCI:0000:4b:00): 94, pid=9, name=a", 0, &["ok: ", "note: "]);
}

#[test]
fn risky_settings_are_notes() {
    let tree = Tree::new();
    let route =
        |interface| format!("{interface}\t0000000A\t00000000\t1\t0\t0\t0\t00FFFFFF\t0\t0\t0\n");
    tree.put("etc", &[("hosts", "# 10.0.0.1 cn1\n127.0.0.1 localhost\n127.0.1.1 cn1.site CN1")]);
    tree.put(
        "proc",
        &[
            ("net/route", &["Iface\tDestination\n".into(), route("eth0"), route("eth1")].concat()),
            ("sys/kernel/hostname", "cn1"),
            ("sys/net/ipv4/conf/all/rp_filter", "1"),
            ("sys/net/ipv4/conf/all/arp_filter", "0"),
            ("sys/net/ipv4/conf/all/arp_ignore", "0"),
        ],
    );
    assert_check(&tree, 0, &["ok: ", "resolves to 127.0.1.1", "arp_ignore=1", "rp_filter=2"]);
    tree.metrics(&[]).assert(&[("route_info 10.0.0.0/24 eth1", 1.0)]);
}

#[test]
fn it_works_without_a_folder_to_remember_in() {
    let tree = Tree::with_infiniband();
    tree.put(".", &[("state", "not a folder")]);
    assert_check(&tree, 0, &["ok: ", "--state"]);
}

#[test]
fn the_long_memory_of_a_node_with_many_ports_is_read_whole() {
    let tree = Tree::with_infiniband();
    assert_check(&tree, 0, &["ok: "]);
    let memory = std::fs::read_to_string(tree.place("state/check.json")).unwrap();
    tree.put("state", &[("check.json", &(" ".repeat(2 << 20) + &memory))]);
    tree.put(PORT, &[("counters/symbol_error", "40500")]);
    assert_check(&tree, 1, &["rose by 500"]);
}

#[test]
fn ipv6_routes_are_shown_and_have_no_arp_to_get_wrong() {
    let tree = Tree::new();
    let route = |(start, prefix, interface)| {
        format!("{start:0<32} {prefix} {0} 00 {0} 100 1 0 1 {interface:>8}\n", "0".repeat(32))
    };
    let routes = [
        ("fd07", "40", "ib0"),
        ("fd07", "40", "ib1"),
        ("fd07", "80", "ib0"),
        ("fe80", "40", "ib0"),
        ("ff00", "08", "ib0"),
        ("0", "00", "lo"),
    ];
    tree.put(
        "proc",
        &[
            ("net/route", "Iface\tDestination"),
            ("net/ipv6_route", &routes.map(route).concat()),
            ("sys/net/ipv4/conf/all/arp_filter", "0"),
            ("sys/net/ipv4/conf/all/arp_ignore", "0"),
        ],
    );
    assert_check(&tree, 0, &["ok: "]);
    let metrics = tree.metrics(&[]);
    metrics.assert(&[("route_info fd07::/64 ib0", 1.0), ("route_info fd07::/64 ib1", 1.0)]);
    assert_eq!(metrics.0.matches("route_info{").count(), 2, "{}", metrics.0);
}

#[test]
fn missing_port_is_a_problem_unless_it_is_excluded() {
    let tree = Tree::with_infiniband();
    assert_check(&tree, 0, &["ok: "]);
    let output = tree.agent(&["check", "--exclude", "mlx5_*"]);
    assert_eq!(String::from_utf8(output.stdout).unwrap(), "ok: no problem found\n");
    std::fs::remove_dir_all(tree.root().join("sys/class/infiniband/mlx5_0")).unwrap();
    assert_check(&tree, 1, &["problem: mlx5_0/1 was up, and has been gone"]);
}
