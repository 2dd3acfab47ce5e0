//! RDMA adapters. The EFA, iWARP, Omni-Path and Slingshot trees follow their drivers' documents.

use std::process::Command;

use crate::tree::{PORT, Tree};

const CLASS: &str = "sys/class/infiniband";

#[test]
fn data_is_four_bytes_a_word_whatever_the_width() {
    let tree = Tree::with_infiniband();
    tree.put(
        PORT,
        &[
            ("rate", "2.5 Gb/sec (1X SDR)"),
            ("lid", "0x12a"),
            ("counters/port_rcv_data", "1000"),
            ("hw_counters/lifespan", "12"),
        ],
    );
    let metrics = tree.metrics(&[]);
    metrics.assert(&[
        ("port_rcv_data_bytes_total device=\"mlx5_0\" port=\"1\"", 4000.0),
        ("rdma_port_rate", 2.5e9 / 8.0),
        ("rdma_port_state", 4.0),
        ("rdma_port_lid", 298.0),
        ("symbol_error", 40000.0),
        ("local_ack_timeout_err", 77.0),
    ]);
    metrics.assert_none(&["lifespan", "saturated", "port_xmit_data"]);
}

#[test]
fn saturated_counters_show_as_blind() {
    let tree = Tree::with_infiniband();
    tree.put(
        PORT,
        &[
            ("counters/link_downed", "255"),
            ("counters/symbol_error", "255"),
            ("counters/local_link_integrity_errors", "15"),
            ("counters/port_rcv_data", "4294967295"),
            ("counters/port_xmit_data", "4294967295"),
            ("counters_ext/port_xmit_data_64", "5000000000"),
            ("hw_counters/link_error_recovery", "255"),
        ],
    );
    let metrics = tree.metrics(&[]);
    metrics.assert(&[
        ("saturated link_downed", 1.0),
        ("saturated local_link_integrity_errors", 1.0),
        ("saturated port_rcv_data", 1.0),
        ("port_xmit_data_bytes_total", 2e10),
    ]);
    metrics.assert_none(&[
        "saturated symbol_error",
        "saturated port_xmit_data",
        "saturated recovery",
    ]);
}

#[test]
fn one_unreadable_file_hides_nothing_else() {
    let tree = Tree::with_infiniband();
    tree.put(
        PORT,
        &[
            ("counters/port_rcv_errors", "N/A (no PMA)"),
            ("counters/VL15_dropped", ""),
            ("counters/port_xmit_wait/is_a_folder", "1"),
            ("counters/port_rcv_packets", "18446744073709551615"),
            ("rate", "garbage"),
        ],
    );
    let fifo = tree.place(&format!("{PORT}/counters/link_error_recovery"));
    assert!(Command::new("mkfifo").arg(fifo).status().unwrap().success());
    tree.link(&format!("{CLASS}/dangling"), "nowhere");
    let metrics = tree.metrics(&[]);
    metrics.assert(&[("symbol_error", 40000.0), ("rdma_port_state", 4.0)]);
    metrics.assert_none(&[
        "port_rcv_errors",
        "VL15",
        "xmit_wait",
        "recovery",
        "port_rate",
        "rcv_packets",
    ]);
}

#[test]
fn no_rdma_is_no_error() {
    let tree = Tree::new();
    assert_eq!(tree.agent(&["--once"]).stderr, b"");
    tree.metrics(&[]).assert(&[("source_state \"rdma\" absent", 1.0)]);
}

#[test]
fn other_fabrics_are_read_without_standard_counters() {
    let tree = Tree::new();
    tree.put(
        "sys/devices/efa",
        &[
            ("hw_counters/reg_mr_err", "2"),
            ("ports/1/state", "4: ACTIVE"),
            ("ports/1/hw_counters/rx_bytes", "900"),
            ("ports/1/hw_counters/retrans_pkts", "3"),
        ],
    );
    tree.link(&format!("{CLASS}/rdmap0s31"), "sys/devices/efa");
    tree.put(
        CLASS,
        &[
            ("cxgb3_0/proto_stats/tcpRetransSegs", "4"),
            ("bnxt_re0/ports/1/hw_counters/active_qps", "5"),
            ("hfi1_0/ports/1/hw_counters/SwLinkDown,32", "6"),
            ("mlx4_0/ports/1/state", "1: DOWN"),
            ("mlx4_0/ports/1/rate", "10 Gb/sec (4X)"),
            ("mlx4_0/mlx4_0/1/cm_tx_retries/req", "7"),
        ],
    );
    for number in 0..150 {
        tree.put(CLASS, &[(&format!("hfi1_0/ports/1/hw_counters/TxFlit VL{number}"), "1")]);
    }
    tree.put("sys/class/cxi/cxi0/device/telemetry", &[("pct_spt_timeouts", "8@1700000000.5")]);
    let metrics = tree.metrics(&[]);
    metrics.assert(&[
        ("reg_mr_err rdmap0s31 port=\"all\"", 2.0),
        ("rdma_driver_bytes_total rx_bytes", 900.0),
        ("retrans_pkts", 3.0),
        ("tcpRetransSegs", 4.0),
        ("rdma_driver_level active_qps", 5.0),
        ("SwLinkDown,32", 6.0),
        ("connect_retries mlx4_0", 7.0),
        ("pct_spt_timeouts cxi0", 8.0),
    ]);
    metrics.assert_none(&["TxFlit", "port_rate mlx4_0"]);
}

#[test]
fn functions_that_are_no_adapters_are_left_alone() {
    let tree = Tree::with_infiniband();
    for (device, mark) in [("vf", "device/physfn/x"), ("switch", "device/vpd"), ("odd_7", "x")] {
        let files = [(mark, "V0 SMDL=SW_MNG"), ("ports/1/counters/symbol_error", "1")];
        tree.put(&format!("{CLASS}/{device}"), &files);
    }
    tree.metrics(&["--exclude", "odd_*"]).assert(&[("symbol_error", 40000.0)]);
}

#[test]
fn the_gid_table_leaves_out_empty_slots() {
    let tree = Tree::with_infiniband();
    tree.put(
        PORT,
        &[
            ("gids/0", "fe80:0000:0000:0000:0000:0000:0000:0000"),
            ("gids/1", "0000:0000:0000:0000:0000:0000:0000:0000"),
            ("gids/3", "0000:0000:0000:0000:0000:ffff:c000:0201"),
            ("gid_attrs/types/3", "RoCE v2"),
            ("gid_attrs/ndevs/3", "eth2"),
        ],
    );
    let metrics = tree.metrics(&[]);
    metrics.assert(&[("gid_info", 1.0), ("gid_info index=\"3\" 192.0.2.1 v2 eth2", 1.0)]);
}
