//! GPU drivers' messages get the same classification in the kernel log and in job output.

use std::sync::LazyLock;

use nodesleuth_joblog::{Signatures, classify_gpu_message};
use nodesleuth_proto::report::EventKind::{self, Corrected, DeviceError, Fatal, Notice};

static SIGNATURES: LazyLock<Signatures> = LazyLock::new(Signatures::built_in);

#[track_caller]
fn assert_kind(message: &str, expected: Option<EventKind>) {
    assert_eq!(classify_gpu_message(message).map(|parsed| parsed.kind), expected, "{message}");
    let expected_suspects = if expected.is_some_and(EventKind::is_fault) { "n4" } else { "" };
    for prefix in ["Jan  5 10:00:00 n4 kernel: ", "Jan  5 10:00:00 n4 kernel: [  863.000012] "] {
        let explanation = SIGNATURES.explain(format!("{prefix}{message}\n").as_bytes());
        assert_eq!(explanation.suspects.concat(), expected_suspects, "{prefix}{message}");
    }
}

#[test]
fn xid_codes_are_classified_in_each_driver_format() {
    let cases: [(EventKind, &[u32]); 4] = [
        (Fatal, &[48, 54, 64, 79, 95, 136, 140, 143, 171, 172]),
        (DeviceError, &[46, 62, 74, 109, 110, 119, 120, 155, 156, 158]),
        (Corrected, &[63, 92, 94]),
        (Notice, &[8, 13, 31, 43, 45, 69, 93, 121, 137, 157, 160, 161, 176, 790]),
    ];
    for (expected, codes) in cases {
        for code in codes {
            for message in [
                format!("NVRM: Xid (PCI:0000:3b:00): {code}, pid=7, name=fit, Ch 00000008"),
                format!("NVRM: Xid (PCI:0000:3b:00 GPU-I:03 GPU-CI:01): {code}, Ch 00000008"),
                format!("NVRM: Xid (0000:3b:00): {code}, pid='<unknown>', name=<unknown>, Ch 8"),
            ] {
                assert_kind(&message, Some(expected));
                let excerpt = classify_gpu_message(&message).unwrap().excerpt;
                assert!(excerpt.ends_with(&format!("): {code}")), "{excerpt}");
            }
        }
    }
}

#[test]
fn xid_details_decide_nvlink_errors_and_recovery_actions() {
    let format_registers =
        |registers| format!("74, NVLink: fatal error detected on link 6({registers})");
    let format_action =
        |action| format!("154, GPU recovery action changed from 0x1 (Reset) to {action}");
    for (details, expected) in [
        (
            "149, NETIR_LINK_EVT Fatal XC0 i0 Link 03 (0x026001c6 0x00000000)".to_owned(),
            DeviceError,
        ),
        ("144, SAW_MVB Nonfatal XC0 i0 Link 0 (0x00000001 0x00000008)".to_owned(), Corrected),
        ("145, pid=7, name=a Fatal b, RLW_RXPIPE Nonfatal XC0 i0 Link 13".to_owned(), Corrected),
        ("45, pid=7, name=fit, Ch 00000001 caused by previous Xid 149".to_owned(), Notice),
        ("13, pid=7, name=): 79, Graphics Exception".to_owned(), Notice),
        (format_registers("0x40800001, 0x0, 0x0, 0x0, 0x0, 0x0, 0x0"), Notice),
        (format_registers("0x100002, 0x0, 0x0, 0x0, 0x0, 0x0, 0x0"), Notice),
        (format_registers("0x101, 0x0, 0x0, 0x0, 0x0, 0x0, 0x0"), DeviceError),
        (format_registers("0x1, 0x0, 0x10000, 0x0, 0x0, 0x0, 0x0"), DeviceError),
        (format_action("0x0 (None)"), Notice),
        (format_action("0x2 (Node Reboot Required)"), DeviceError),
        (format_action("0x4 (Drain and Reset)"), DeviceError),
    ] {
        assert_kind(&format!("NVRM: Xid (PCI:0008:01:00): {details}"), Some(expected));
    }
}

#[test]
fn bus_loss_without_an_xid_is_fatal() {
    for message in [
        "NVRM: GPU 0000:91:00.0: GPU has fallen off the bus.",
        "NVRM: GPU at 0000:01:00.0 has fallen off the bus.",
        r"NVRM: The NVIDIA GPU 0000:4b:00.0\x0aNVRM: (PCI ID: 10de:2330) installed in this system has\x0aNVRM: fallen off the bus and is not responding to commands.",
        "NVRM: fallen off the bus and is not responding to commands.",
    ] {
        assert_kind(message, Some(Fatal));
    }
    assert_kind("NVRM: GPU 0000:91:00.0: GPU serial number is 1.", None);
}

#[test]
fn sxid_is_classified_by_code_and_severity() {
    for (details, expected) in [
        ("12020, Fatal, Link 30 egress sequence ID error", Fatal),
        ("23017, Severity 1 Engine instance 60 Sub-engine instance 00", Fatal),
        ("20034, Fatal, Link 48 LTSSM Fault Up", DeviceError),
        ("12028, Non-fatal, Link 32 egress non-posted PRIV error (First)", Corrected),
        ("12028, Severity 0 Engine instance 32 Sub-engine instance 00", Notice),
    ] {
        assert_kind(
            &format!("nvidia-nvswitch3: SXid (PCI:0000:0a:00.0): {details}"),
            Some(expected),
        );
    }
}

#[test]
fn amdgpu_messages_are_classified_after_each_prefix() {
    for (message, expected) in [
        ("2 uncorrectable hardware errors detected in UMC block", Some(Fatal)),
        (
            "{4}socket: 1, die: 0, 10 new uncorrectable hardware errors detected in gfx block",
            Some(Fatal),
        ),
        ("uncorrectable hardware error(ERREVENT_ATHUB_INTERRUPT) detected!", Some(Fatal)),
        ("socket: 1, die: 2, 0 uncorrectable hardware errors detected in total in umc block", None),
        ("3 correctable hardware errors detected in umc block", Some(Corrected)),
        ("GPU reset(2) failed", Some(Fatal)),
        ("GPU Recovery Failed: -110", Some(Fatal)),
        ("GPU reset(2) succeeded!", None),
        ("ring comp_1.0.1 timeout, signaled seq=45, emitted seq=47", Some(DeviceError)),
        ("ring gfx timeout, but soft recovered", Some(Notice)),
        ("ring gfx_0.0.0 uses VM inv eng 0 on hub 0", None),
        (" in process ring a timeout pid 7 thread ring a timeout pid 7)", None),
    ] {
        for prefix in [
            "amdgpu 0000:c5:00.0: ",
            "amdgpu 0000:c5:00.0: amdgpu: ",
            "[drm:amdgpu_job_timedout [amdgpu]] *ERROR* ",
        ] {
            assert_kind(&format!("{prefix}{message}"), expected);
        }
    }
}
