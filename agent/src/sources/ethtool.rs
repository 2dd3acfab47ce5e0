//! Drivers' counters of cable errors and overload, which only the ethtool ioctl gives.

use std::os::fd::OwnedFd;

use nodesleuth_proto::report::EventKind;
use rustix::io::Errno;
use rustix::ioctl::{Opcode, Updater, ioctl};
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};

use super::{Kind, Opened, Source, SourceError, link, meaning, require_live};
use crate::counter::Counter;
use crate::host::Host;
use crate::reading::{Labels, Metric, Reading};

/// A read is many firmware commands, under the kernel's one lock on all networking.
pub static KIND: Kind = Kind { name: "ethtool", pace: 15, devices: Some(link::devices), open };

const SIOCETHTOOL: Opcode = 0x8946;
const GET_DRIVER: u32 = 0x03;
const GET_STRINGS: u32 = 0x1b;
const GET_STATISTICS: u32 = 0x1d;
const STATISTICS_SET: u32 = 1;
const NAME_BYTES: usize = 32;
/// Where `ethtool_drvinfo` holds the firmware's version and the number of counters.
const FIRMWARE_AT: usize = 68;
const COUNT_AT: usize = 180;
/// Old kernels write all that they have, whatever was asked, and the number may just have grown.
/// So the buffer has room for a million names. It is mapped afresh, and untouched pages cost nothing.
const BUFFER_BYTES: usize = 40 << 20;
const MOST_COUNTERS: usize = 100_000;
/// It rises on every sound link with error correction, so only its trend means anything.
const TREND_ONLY: &str = "rx_corrected_bits_phy";

static EVENTS: Metric =
    Metric::counter("ethtool_events_total", "The driver's counters of cable errors and overload.");

/// The kernel's `ifreq`, which is 40 bytes at most.
#[repr(C)]
struct Request {
    name: [u8; 16],
    data: *mut u8,
    padding: [u8; 16],
}

struct Ethtool {
    socket: OwnedFd,
    name: String,
    firmware: String,
    count: usize,
    /// Each with its place among the driver's counters.
    counters: Vec<(usize, Counter)>,
}

fn open(host: &Host, name: &str) -> Opened {
    require_live(host)?;
    let socket = socket_with(AddressFamily::INET, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
    let (name, firmware) = (name.to_owned(), String::new());
    let mut ethtool = Ethtool { socket, name, firmware, count: 0, counters: Vec::new() };
    ethtool.discover()?;
    Ok(Box::new(ethtool))
}

impl Ethtool {
    /// `header` starts with the command.
    fn ask(&self, header: &[u32]) -> Result<Vec<u8>, SourceError> {
        let mut buffer = vec![0; BUFFER_BYTES];
        for (word, place) in header.iter().zip(buffer.chunks_mut(4)) {
            place.copy_from_slice(&word.to_ne_bytes());
        }
        let mut request = Request { name: [0; 16], data: buffer.as_mut_ptr(), padding: [0; 16] };
        request.name[..15].iter_mut().zip(self.name.bytes()).for_each(|(to, byte)| *to = byte);
        #[allow(unsafe_code, reason = "no safe library has this call")]
        // SAFETY: the request is laid out as an `ifreq`, and points to a live buffer that holds
        // the command's longest answer.
        let result = unsafe { ioctl(&self.socket, Updater::<SIOCETHTOOL, _>::new(&mut request)) };
        match result {
            Ok(()) => Ok(buffer),
            Err(Errno::OPNOTSUPP | Errno::NODEV | Errno::PERM) => Err(SourceError::Absent),
            Err(errno) => Err(errno.into()),
        }
    }

    fn discover(&mut self) -> Result<(), SourceError> {
        let driver = self.ask(&[GET_DRIVER])?;
        self.firmware = name_in(&driver[FIRMWARE_AT..][..NAME_BYTES]);
        self.count = number_at(&driver, COUNT_AT);
        self.counters.clear();
        if (1..MOST_COUNTERS).contains(&self.count) {
            let header = [GET_STRINGS, STATISTICS_SET, self.count as u32];
            let names = self.ask(&header)?;
            self.count = number_at(&names, 8);
            self.counters = choose(&self.name, names[12..].chunks(NAME_BYTES).take(self.count));
        }
        Ok(())
    }
}

/// Names may be padded or repeated. Those that sysfs has too are left to the link's source.
fn choose<'a>(device: &str, names: impl Iterator<Item = &'a [u8]>) -> Vec<(usize, Counter)> {
    let mut seen = Vec::new();
    let mut counters = Vec::new();
    for (place, name) in names.map(name_in).enumerate() {
        let kind = meaning::of_interface(&name);
        if (kind.is_some() || name == TREND_ONLY) && !link::reads(&name) && !seen.contains(&name) {
            let labels = Labels::new(&[("device", device), ("counter", &name)]);
            let kind = kind.filter(|&kind| kind != EventKind::CleanWork);
            counters.push((place, Counter::new(&EVENTS, labels).watch(kind, device, &name)));
            seen.push(name);
        }
    }
    counters
}

fn name_in(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).trim().into()
}

fn number_at(bytes: &[u8], offset: usize) -> usize {
    bytes[offset..].first_chunk().map_or(0, |&word| u32::from_ne_bytes(word) as usize)
}

impl Source for Ethtool {
    fn read(&mut self, _: &Host, out: &mut Reading) -> Result<(), SourceError> {
        if !matches!(self.firmware.as_str(), "" | "N/A") {
            out.facts.settings.insert(format!("{} firmware", self.name), self.firmware.clone());
        }
        if self.counters.is_empty() {
            return Ok(());
        }
        let answer = self.ask(&[GET_STATISTICS, self.count as u32])?;
        // The driver has other counters now, as after a change in its number of queues.
        if number_at(&answer, 4) != self.count {
            return self.discover();
        }
        let (totals, _) = answer[8..].as_chunks();
        for (place, counter) in &self.counters {
            counter.record(u64::from_ne_bytes(totals[*place]), out);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_may_be_padded_repeated_or_no_text() {
        let names: [&[u8]; 7] = [
            b"rx0_packets\0\0",
            b"  rx_crc_errors_phy \0junk",
            b"rx_crc_errors_phy\0",
            b"\xff\xfe\0",
            b"rx_crc_errors\0",
            b"port.illegal_bytes\0",
            b"rx_corrected_bits_phy",
        ];
        let mut out = Reading::default();
        let chosen = choose("eth0", names.into_iter());
        chosen.iter().for_each(|(_, counter)| counter.record(1, &mut out));
        assert_eq!(chosen.iter().map(|(place, _)| *place).collect::<Vec<_>>(), [1, 5, 6]);
        let watched: Vec<_> = out.totals.iter().map(|(watched, _)| &watched.counter).collect();
        assert_eq!(watched, ["rx_crc_errors_phy", "port.illegal_bytes"]);
    }
}
