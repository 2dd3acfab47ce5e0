//! Classifies the messages of GPU drivers: NVIDIA's Xid and SXid, and amdgpu's.
//!
//! The agent applies these tables to the kernel log, and the `gpu_fault` signature to job output.
//!
//! The kernel prints process names, which users choose, both at the start of a message and inside
//! it. A name has at most 15 bytes, so each parser requires a longer prefix, and reads the fields
//! that follow a name from the right.

use nodesleuth_proto::report::EventKind::{self, Corrected, DeviceError, Fatal, Notice};

/// The bits of Xid 74's first register that are harmless (0, 23, 30) or follow another error (1, 20).
const XID_74_HARMLESS_BITS: u32 = 1 | 1 << 1 | 1 << 20 | 1 << 23 | 1 << 30;

/// A classified message of the kernel log.
#[derive(Debug, PartialEq, Eq)]
pub struct KernelMessage<'a> {
    pub kind: EventKind,
    /// The event's `counter`, and the `topic` label of the metric.
    pub topic: &'static str,
    /// A prefix of the message that excludes user data, such as a process name.
    pub excerpt: &'a str,
}

/// `text` is one message, with no timestamp or syslog prefix. The kind is `Fatal` for a hardware
/// fault, `DeviceError` if the GPU needs a reset, and otherwise not a fault.
pub fn classify_gpu_message(text: &str) -> Option<KernelMessage<'_>> {
    parse_xid(text)
        .or_else(|| parse_bus_loss(text))
        .or_else(|| parse_sxid(text))
        .or_else(|| parse_amdgpu(text))
}

/// Whether `line` holds a driver's fault message, after any prefix of `dmesg`, syslog or a launcher.
pub(crate) fn has_gpu_fault(line: &str) -> bool {
    let word_offsets = line.match_indices([' ', ':', ']']).map(|(offset, _)| offset + 1);
    std::iter::once(0)
        .chain(word_offsets)
        .find_map(|offset| classify_gpu_message(&line[offset..]))
        .is_some_and(|message| message.kind.is_fault())
}

/// `NVRM: Xid (PCI:0000:3b:00 GPU-I:03): 95, pid=7, name=fit, ...`. The MIG instance and the process
/// are optional, and old drivers omit `PCI:`.
fn parse_xid(text: &str) -> Option<KernelMessage<'_>> {
    let (code, details) = split_error_code(text.strip_prefix("NVRM: Xid (")?)?;
    let excerpt = &text[..text.len() - details.len()];
    Some(KernelMessage { kind: classify_xid(code, details), topic: "gpu_xid", excerpt })
}

fn classify_xid(code: u32, details: &str) -> EventKind {
    match code {
        // Uncorrected ECC errors, and a failed row remapping.
        48 | 64 | 95 | 140 | 171 | 172 => Fatal,
        // Power cable, lost PCIe link, NVLink training, initialization.
        54 | 79 | 136 | 143 => Fatal,
        // Timeouts and faults of the GPU's firmware processors, which a reset clears.
        46 | 62 | 109 | 110 | 119 | 120 | 155 | 156 | 158 => DeviceError,
        74 if has_only_harmless_nvlink_bits(details) => Notice,
        74 => DeviceError,
        // The faulty end of the NVLink can be the peer, so even `Fatal` is only a `DeviceError`.
        144..=150 => {
            let severity = details.rsplit(' ').find(|word| ["Fatal", "Nonfatal"].contains(word));
            if severity == Some("Fatal") { DeviceError } else { Corrected }
        }
        154 => match details.rsplit_once(" to 0x").and_then(|(_, action)| split_number(action)) {
            // No action, or the recovery of an IMEX domain, which spans nodes.
            Some((0 | 5, _)) | None => Notice,
            Some(_) => DeviceError,
        },
        // Row remapped, high single-bit error rate, contained ECC error.
        63 | 92 | 94 => Corrected,
        // Application errors (13, 31), their consequences (43, 45), and unknown codes.
        _ => Notice,
    }
}

/// `details` ends in the registers: `link 14(0x1, 0x0, 0x0, 0x0, 0x0, 0x0, 0x0)`.
fn has_only_harmless_nvlink_bits(details: &str) -> bool {
    let parse_registers = || {
        let list = details.rsplit_once("(0x")?.1.split_once(')')?.0;
        let registers = list.split(", 0x").map(|digits| u32::from_str_radix(digits, 16).ok());
        registers.collect::<Option<Vec<_>>>()
    };
    match parse_registers().as_deref() {
        Some(&[first @ 1..=u32::MAX, 0, 0, 0, 0, 0, 0]) => first & !XID_74_HARMLESS_BITS == 0,
        _ => false,
    }
}

/// The forms of Xid 79 that have no code. `/dev/kmsg` escapes the newlines of the longer one.
fn parse_bus_loss(text: &str) -> Option<KernelMessage<'_>> {
    let rest = text.strip_prefix("NVRM: ")?.trim_start();
    let prefixes = ["GPU at PCI:", "GPU at ", "GPU ", "The NVIDIA GPU "];
    let has_address = prefixes.iter().any(|prefix| {
        rest.strip_prefix(prefix).and_then(|rest| rest.get(..10)).is_some_and(is_pci_address)
    });
    let is_lost = has_address && rest.contains("fallen off the bus")
        || rest.starts_with("fallen off the bus");
    is_lost.then_some(KernelMessage { kind: Fatal, topic: "gpu_xid", excerpt: text })
}

/// `nvidia-nvswitch2: SXid (PCI:0000:0a:00.0): 20034, Fatal, Link 30 ...`. The further lines of one
/// error repeat the code without the severity.
fn parse_sxid(text: &str) -> Option<KernelMessage<'_>> {
    let (_, rest) = split_number(text.strip_prefix("nvidia-nvswitch")?)?;
    let (code, details) = split_error_code(rest.strip_prefix(": SXid (")?)?;
    let kind = match code {
        // These are fatal to the whole NVSwitch fabric, whatever severity is printed.
        10003 | 12020 | 22003 | 22011 | 23001..=23017 => Fatal,
        _ if details.starts_with(", Fatal") => DeviceError,
        _ if details.starts_with(", Non-fatal") => Corrected,
        _ => Notice,
    };
    Some(KernelMessage { kind, topic: "gpu_sxid", excerpt: text })
}

fn parse_amdgpu(text: &str) -> Option<KernelMessage<'_>> {
    let message = strip_amdgpu_prefix(text)?;
    let kind = if let Some(rest) = message.strip_prefix("ring ") {
        let outcome = rest.split_once(' ')?.1.strip_prefix("timeout")?;
        // Soft recovery only kills the application's shader. Any other timeout starts a reset.
        if outcome.contains("soft recovered") { Notice } else { DeviceError }
    } else if let Some(rest) = message.strip_prefix("GPU reset(") {
        split_number(rest)?.1.starts_with(") failed").then_some(Fatal)?
    } else if message.starts_with("GPU Recovery Failed") {
        Fatal
    } else {
        classify_amdgpu_ras(message)?
    };
    Some(KernelMessage { kind, topic: "amdgpu", excerpt: text })
}

/// Removes `amdgpu 0000:03:00.0: amdgpu: `, `[drm:FUNCTION [amdgpu]] *ERROR* `, or both.
fn strip_amdgpu_prefix(text: &str) -> Option<&str> {
    let device = text.strip_prefix("amdgpu ").and_then(|rest| rest.split_once(": "));
    let mut message = match device {
        Some((address, rest)) if is_pci_address(address) => rest,
        _ if text.starts_with("[drm:amdgpu_") => text,
        _ => return None,
    };
    message = message.strip_prefix("amdgpu: ").unwrap_or(message);
    if message.starts_with("[drm") {
        let (tag, rest) = message.split_once("] *ERROR* ")?;
        message = (!tag.trim_end_matches(" [amdgpu]").contains(' ')).then_some(rest)?;
    }
    Some(message.trim_start())
}

/// `{3}socket: 1, die: 0, 2 new uncorrectable hardware errors detected in umc block`, where all
/// before `uncorrectable` is optional.
fn classify_amdgpu_ras(message: &str) -> Option<EventKind> {
    let (prefix, _) = message.split_once("correctable hardware error")?;
    let Some(prefix) = prefix.strip_suffix("un") else { return Some(Corrected) };
    // The driver prints a total for each die, including those with no error.
    let error_count = prefix.rsplit([' ', '}']).find(|word| !["", "new"].contains(word));
    (error_count != Some("0")).then_some(Fatal)
}

/// Splits `PCI:0000:3b:00): 79, text` into 79 and `, text`.
fn split_error_code(text: &str) -> Option<(u32, &str)> {
    let (device, rest) = text.strip_prefix("PCI:").unwrap_or(text).split_once("): ")?;
    let mut words = device.split(' ');
    let is_device =
        is_pci_address(words.next()?) && words.all(|instance| instance.starts_with("GPU-"));
    split_number(rest).filter(|_| is_device)
}

fn split_number(text: &str) -> Option<(u32, &str)> {
    let rest = text.trim_start_matches(|next: char| next.is_ascii_digit());
    Some((text[..text.len() - rest.len()].parse().ok()?, rest))
}

fn is_pci_address(text: &str) -> bool {
    text.len() >= "0000:00".len()
        && text.bytes().all(|byte| byte.is_ascii_hexdigit() || b":.".contains(&byte))
}
