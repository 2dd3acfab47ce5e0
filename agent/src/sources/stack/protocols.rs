//! Host-wide TCP and UDP counters. They include loopback and storage traffic, so only those that
//! tell of a full queue are events.

use nodesleuth_proto::report::EventKind::{self, Congestion, Overflow};

use crate::attribute::Attribute;
use crate::counter::Counter;
use crate::host::Host;
use crate::reading::{Labels, Metric, Reading};
use crate::sources::{Kind, Opened, Source, SourceError};

pub static KIND: Kind = Kind { name: "protocols", pace: 1, devices: None, open };

static EVENTS: Metric =
    Metric::counter("protocol_events_total", "Host-wide counters, by the kernel's name.");

const WANTED: [(&str, &str, Option<EventKind>); 22] = [
    ("Ip", "ReasmFails", None),
    ("Ip", "FragFails", None),
    ("Tcp", "ActiveOpens", None),
    ("Tcp", "PassiveOpens", None),
    ("Tcp", "AttemptFails", None),
    ("Tcp", "EstabResets", None),
    ("Tcp", "InSegs", None),
    ("Tcp", "OutSegs", None),
    ("Tcp", "RetransSegs", None),
    ("Tcp", "InErrs", None),
    ("Tcp", "OutRsts", None),
    ("Tcp", "InCsumErrors", Some(EventKind::Corrected)),
    ("Udp", "InErrors", None),
    ("Udp", "RcvbufErrors", Some(Congestion)),
    ("TcpExt", "ListenOverflows", Some(Overflow)),
    ("TcpExt", "ListenDrops", None),
    ("TcpExt", "TCPTimeouts", None),
    ("TcpExt", "TCPSynRetrans", None),
    ("TcpExt", "TCPAbortOnTimeout", None),
    ("TcpExt", "TCPAbortOnMemory", Some(Overflow)),
    ("TcpExt", "TCPMemoryPressures", Some(Congestion)),
    ("TcpExt", "IPReversePathFilter", Some(EventKind::Notice)),
];

struct Protocols {
    files: Vec<Attribute>,
    /// In the order of [`WANTED`].
    counters: Vec<Counter>,
}

fn open(host: &Host, _: &str) -> Opened {
    let files = ["proc/net/snmp", "proc/net/netstat"].map(|path| host.attribute(path));
    let files: Vec<_> = files.into_iter().flatten().collect();
    let counters = WANTED.map(|(protocol, name, kind)| {
        let labels = Labels::new(&[("protocol", protocol), ("counter", name)]);
        Counter::new(&EVENTS, labels).watch(kind, "", name)
    });
    if files.is_empty() {
        return Err(SourceError::Absent);
    }
    Ok(Box::new(Protocols { files, counters: counters.into() }))
}

impl Source for Protocols {
    fn read(&mut self, _: &Host, out: &mut Reading) -> Result<(), SourceError> {
        let read = |file: &mut Attribute| file.require(|text| record(text, &self.counters, out));
        self.files.iter_mut().map(read).reduce(Result::or).unwrap_or(Ok(()))
    }
}

/// Each protocol with its counters' names and values. It has a line of each, which vary with the
/// kernel.
pub fn tables(text: &str) -> impl Iterator<Item = (&str, impl Iterator<Item = (&str, &str)>)> {
    let mut lines = text.lines().filter_map(|line| line.split_once(':'));
    std::iter::from_fn(move || {
        let ((protocol, names), (_, values)) = (lines.next()?, lines.next()?);
        Some((protocol, names.split_ascii_whitespace().zip(values.split_ascii_whitespace())))
    })
}

fn record(text: &str, counters: &[Counter], out: &mut Reading) {
    for (protocol, values) in tables(text) {
        let wanted = WANTED.iter().zip(counters).filter(|(wanted, _)| wanted.0 == protocol);
        let wanted: Vec<_> = wanted.collect();
        if wanted.is_empty() {
            continue;
        }
        for (name, value) in values {
            if let Some((_, counter)) = wanted.iter().find(|(wanted, _)| wanted.1 == name)
                && let Ok(total) = value.parse()
            {
                counter.record(total, out);
            }
        }
    }
}
