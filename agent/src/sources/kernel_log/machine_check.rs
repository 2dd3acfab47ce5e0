//! Classifies memory and processor errors: EDAC, machine checks, and firmware's GHES records.
//!
//! These can make a node `bad`. Some kernel messages start with a process name of up to 15 bytes,
//! so each pattern here is anchored and longer than that.

use nodesleuth_proto::report::EventKind::{self, Corrected, DeviceError, Fatal};

/// The UC bit of a machine-check bank's status register.
const STATUS_UNCORRECTED: u64 = 1 << 61;

const PREFIXES: [(&str, EventKind); 7] = [
    ("mce: Uncorrected hardware memory error", Fatal),
    ("Memory failure: 0x", DeviceError),
    ("mce: [Hardware Error]", Corrected),
    // AMD's decoder.
    ("[Hardware Error]: System Fatal error", Fatal),
    ("[Hardware Error]: Uncorrected, software", Fatal),
    ("[Hardware Error]: Deferred error", Corrected),
    ("[Hardware Error]: Corrected error", Corrected),
];

pub fn classify_machine_check(text: &str) -> Option<EventKind> {
    if is_uncorrected_exception(text) {
        return Some(Fatal);
    }
    let matched = PREFIXES.iter().find(|(prefix, _)| text.starts_with(prefix));
    matched.map(|&(_, kind)| kind).or_else(|| classify_edac(text)).or_else(|| classify_ghes(text))
}

/// `mce: [Hardware Error]: CPU 3: Machine Check Exception: 5 Bank 4: be00000000800400`. Without
/// `Exception`, the record was polled, and can date from before the boot.
fn is_uncorrected_exception(text: &str) -> bool {
    let status = text.rsplit(' ').next().and_then(|digits| u64::from_str_radix(digits, 16).ok());
    text.starts_with("mce: [Hardware Error]: CPU ")
        && text.contains("Machine Check Exception")
        && status.is_some_and(|status| status & STATUS_UNCORRECTED != 0)
}

/// The forms are `EDAC MC0: 1 UE [MESSAGE] on LABEL (...)`, the same with no count before Linux
/// 3.6, and `EDAC DEVICE0: UE: ...` for caches. A driver's name may precede `MC0`.
fn classify_edac(text: &str) -> Option<EventKind> {
    let (device, rest) = text.strip_prefix("EDAC ")?.split_once(": ")?;
    let device_type =
        device.rsplit(' ').next()?.trim_end_matches(|next: char| next.is_ascii_digit());
    let rest = rest.trim_start_matches(|next: char| next.is_ascii_digit()).trim_start();
    let (severity, details) = rest.split_once(' ')?;
    let is_error = match device_type {
        "MC" => {
            let prefixes = ["on ", "memory ", "page 0x", "row ", "- no information"];
            prefixes.iter().any(|prefix| details.starts_with(prefix))
                || details.starts_with(char::is_alphanumeric) && details.contains(" on ")
        }
        _ => device_type == "DEVICE" && details.contains(" instance: "),
    };
    match severity.trim_end_matches(':') {
        "UE" if is_error => Some(Fatal),
        "CE" if is_error => Some(Corrected),
        _ => None,
    }
}

/// `{1}[Hardware Error]: event severity: fatal`. A record of the previous boot has no `{1}`.
fn classify_ghes(text: &str) -> Option<EventKind> {
    let rest = text.strip_prefix('{')?.trim_start_matches(|next: char| next.is_ascii_digit());
    let severity = rest.strip_prefix("}[Hardware Error]: event severity: ")?;
    // `recoverable` includes non-fatal PCIe errors. Lost memory has an EDAC message of its own.
    Some(if severity == "fatal" { Fatal } else { Corrected })
}
