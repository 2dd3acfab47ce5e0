//! What an increase of each kernel or driver counter means. Counters that are not listed go only
//! to `/metrics`.

use nodesleuth_proto::report::EventKind::{self, *};

/// Standard and driver counters of RDMA devices. Newer irdma drivers omit the `tcp` prefix.
pub fn of_rdma(counter: &str) -> Option<EventKind> {
    Some(match counter {
        "port_rcv_packets" | "port_rcv_packets_64" | "rcvd_pkts" | "rx_pkts" | "ip4InPkts"
        | "tcpInSegs" | "InSegs" | "ip4InSegs" => CleanWork,
        "symbol_error" | "port_rcv_errors" | "hni_pcs_uncorrected_cw" | "DcUnctblErr" => Cable,
        "link_downed" | "link_error_recovery" | "local_link_integrity_errors" | "SwLinkDown,32" => {
            Flap
        }
        "port_rcv_remote_physical_errors" | "rx_icrc_encapsulated" | "DcTotCrc" | "DcRxReplay"
        | "hni_llr_tx_replay_event" | "tcpInProtoErrors" | "InProtoErrors" => Corrected,
        "port_xmit_discards" | "excessive_buffer_overrun_errors" | "VL15_dropped"
        | "out_of_buffer" | "rnr_nak_retry_err" | "rp_cnp_handled" | "rx_drops"
        | "rx_roce_discards" | "ip4InDiscards" => Congestion,
        "unrecoverable_err" => DeviceError,
        "reg_mr_err" => Notice,
        "cm_tx_retries/req" | "cm_tx_retries/rep"
        // mlx5
        | "local_ack_timeout_err" | "packet_seq_err" | "out_of_sequence" | "implied_nak_seq_err"
        | "duplicate_request" | "roce_adp_retrans" | "req_transport_retries_exceeded"
        | "req_rnr_retries_exceeded"
        // mlx4
        | "sq_num_to" | "sq_num_oos" | "rq_num_oos" | "sq_num_tree" | "sq_num_rree"
        // EFA
        | "retrans_pkts" | "retrans_timeout_events" | "impaired_remote_conn_events"
        | "unresponsive_remote_events" | "rdma_read_wr_err" | "rdma_write_wr_err"
        // iWARP
        | "tcpRetransSegs" | "RetransSegs" | "ip4RetransSegs" | "ip6RetransSegs" | "ip4OutRsts"
        // bnxt_re
        | "to_retransmits" | "seq_err_naks_rcvd" | "oos_drop_count" | "max_retry_exceeded"
        // Omni-Path
        | "RcResend" | "RcTimeOut" | "RcSeqNak"
        // Soft-RoCE
        | "completer_retry_err" | "rcvd_seq_err" | "out_of_seq_request" | "retry_exceeded_err"
        // Slingshot
        | "pct_spt_timeouts" | "pct_sct_timeouts" => Retry,
        _ => return None,
    })
}

/// Counters of interfaces, from sysfs and ethtool.
pub fn of_interface(counter: &str) -> Option<EventKind> {
    // Intel's drivers mark the port's counters apart from the function's.
    Some(match counter.trim_start_matches("port.").trim_end_matches(".nic") {
        "rx_packets" => CleanWork,
        "rx_crc_errors"
        | "rx_crc_errors_phy"
        | "rx_symbol_err_phy"
        | "rx_pcs_symbol_err_phy"
        | "illegal_bytes"
        | "rx_fcs_err_frames"
        | "rx_pcs_symbol_err"
        | "rx_fcs_errors"
        | "rx_fec_uncorrectable_blocks"
        | "rx_symbol_errors" => Cable,
        "carrier_down_count" | "link_down_events_phy" | "link_down_events" => Flap,
        "module_bad_shorted" | "module_high_temp" | "module_bus_stuck" => DeviceError,
        "mac_local_faults" | "mac_remote_faults" | "tx_carrier_errors" => Corrected,
        "rx_missed_errors"
        | "rx_fifo_errors"
        | "rx_no_buffer_count"
        | "rx_discards_phy"
        | "rx_out_of_buffer"
        | "tx_pause_storm_error_events"
        | "rx_discards"
        | "rx_total_ring_discards"
        | "bw_in_allowance_exceeded"
        | "bw_out_allowance_exceeded"
        | "pps_allowance_exceeded" => Congestion,
        "conntrack_allowance_exceeded" => Overflow,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn irdma_counters_are_classified_with_and_without_the_tcp_prefix() {
        for (counter, expected) in
            [("RetransSegs", Retry), ("InProtoErrors", Corrected), ("InSegs", CleanWork)]
        {
            assert_eq!(of_rdma(counter), Some(expected));
            assert_eq!(of_rdma(&format!("tcp{counter}")), Some(expected));
        }
    }
}
