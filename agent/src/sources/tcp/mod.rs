//! Retransmits, time-outs and unanswered connects by peer.
//!
//! Dumps miss short connections, and close events come late for long ones, so both are used.

mod closes;
mod diag;
mod tracker;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::os::fd::OwnedFd;
use std::time::Instant;

use nodesleuth_proto::report::{EventKind, PeerTraffic};

use self::closes::Closes;
use self::tracker::Tracker;
use super::stack::protocols;
use super::{Kind, Opened, Source, SourceError, addresses, link, require_live};
use crate::attribute::Attribute;
use crate::host::Host;
use crate::peers::{UNKNOWN_INTERFACE, counts, has_trouble, intern_interface};
use crate::reading::{Labels, Metric, Reading};

pub static KIND: Kind = Kind { name: "tcp", pace: 1, devices: None, open };

/// Peers with trouble that get series of their own. The rest add up under `other`.
const NAMED_PEERS: usize = 16;
/// A peer gives up its series after this long without trouble.
const NAMED_SECONDS: u32 = 3600;
const ADDRESS_SECONDS: u32 = 30;
/// Reads from one dump to the next while nothing is retransmitted.
const CLEAN_PACE: u32 = 3;

/// In the order of [`counts`].
static BY_PEER: [Metric; 4] = [
    Metric::counter("tcp_peer_segments_total", "Data segments and SYNs sent to other hosts."),
    Metric::counter("tcp_peer_retransmits_total", "Segments sent again."),
    Metric::counter("tcp_peer_timeouts_total", "Connections that timed out twice in a row."),
    Metric::counter("tcp_peer_unanswered_total", "Connects that got no answer at all."),
];
static SOCKETS: Metric = Metric::gauge("tcp_remote_sockets", "Open connections to other hosts.");
static OVERRUNS: Metric = Metric::counter(
    "tcp_close_overruns_total",
    "Times that close events were lost, so that short connections went uncounted.",
);
static CLOSE_EVENTS: Metric =
    Metric::gauge("tcp_close_events_available", "Whether the kernel tells of closed sockets.");

struct Tcp {
    socket: OwnedFd,
    buffer: Vec<u8>,
    closes: Option<Closes>,
    tracker: Tracker,
    probes: std::sync::Arc<crate::probes::OwnSockets>,
    began: Instant,
    /// The interface of each of the node's addresses.
    own: BTreeMap<IpAddr, String>,
    own_read: u32,
    totals: Vec<Totals>,
    overruns: u64,
    sockets: usize,
    snmp: Attribute,
    /// The whole host's retransmits at the last dump, and the reads since.
    last_dump: (Option<u64>, u32),
}

/// Traffic through one interface, to one peer or to all others.
struct Totals {
    peer: Option<IpAddr>,
    interface: String,
    troubled: u32,
    labels: Labels,
    counts: [u64; 4],
}

impl Totals {
    fn new(peer: Option<IpAddr>, interface: &str) -> Self {
        let name = peer.map_or_else(|| "other".into(), |peer| peer.to_string());
        let labels = Labels::new(&[("peer", &name), ("device", interface)]);
        Self { peer, interface: interface.into(), troubled: 0, labels, counts: [0; 4] }
    }
}

fn open(host: &Host, _: &str) -> Opened {
    require_live(host)?;
    let mut tcp = Tcp {
        socket: diag::open()?,
        buffer: vec![0; diag::DATAGRAM_BYTES],
        closes: Closes::subscribe().ok(),
        tracker: Tracker::default(),
        probes: host.probe_sockets.clone(),
        began: Instant::now(),
        own: addresses::own()?,
        own_read: 0,
        totals: Vec::new(),
        overruns: 0,
        sockets: 0,
        snmp: Attribute::new(host.path("proc/net/snmp")),
        last_dump: (None, 0),
    };
    // What happened before the agent started has no known time, and is left out.
    tcp.dump(0)?;
    tcp.tracker.take_increases(0);
    Ok(Box::new(tcp))
}

impl Tcp {
    fn dump(&mut self, now: u32) -> Result<usize, SourceError> {
        let mut sockets = 0;
        diag::dump(&self.socket, &mut self.buffer, |socket| {
            sockets += 1;
            if !self.probes.holds(socket.cookie) {
                self.tracker.dumped(&socket, now);
            }
        })?;
        Ok(sockets)
    }

    /// A dump walks a table whose size follows the node's memory. Trouble always raises the host's
    /// count of retransmits, and while that stands, clean traffic can wait.
    fn is_dump_due(&mut self) -> bool {
        let retransmits = self.snmp.parse(|text| {
            let (_, mut values) = protocols::tables(text).find(|table| table.0 == "Tcp")?;
            values.find(|&(name, _)| name == "RetransSegs")?.1.parse().ok()
        });
        let (before, reads) = self.last_dump;
        let is_due = retransmits.is_none() || retransmits != before || reads >= CLEAN_PACE;
        self.last_dump = (retransmits, if is_due { 1 } else { reads + 1 });
        is_due
    }

    fn add_to_totals(&mut self, interface: &str, traffic: &PeerTraffic, now: u32) {
        let find = |totals: &[Totals], peer| {
            totals.iter().position(|one| one.peer == peer && one.interface == interface)
        };
        let named = self.totals.iter().filter(|totals| totals.peer.is_some()).count();
        let peer = (has_trouble(traffic) && named < NAMED_PEERS).then_some(traffic.address);
        let place = find(&self.totals, Some(traffic.address)).or_else(|| find(&self.totals, peer));
        let place = place.unwrap_or_else(|| {
            self.totals.push(Totals::new(peer, interface));
            self.totals.len() - 1
        });
        let totals = &mut self.totals[place];
        if has_trouble(traffic) {
            totals.troubled = now;
        }
        totals.counts.iter_mut().zip(counts(traffic)).for_each(|(total, count)| *total += count);
    }

    fn has_several_interfaces(&self) -> bool {
        let used = self.own.iter().filter(|&(address, name)| {
            !link::is_plumbing(name)
                && !matches!(address, IpAddr::V6(address) if address.is_unicast_link_local())
        });
        let mut names = used.map(|(_, name)| name);
        names.next().is_some_and(|first| names.any(|name| name != first))
    }
}

impl Source for Tcp {
    fn read(&mut self, _: &Host, out: &mut Reading) -> Result<(), SourceError> {
        let now = self.began.elapsed().as_secs() as u32;
        if self.is_dump_due() {
            self.sockets = self.dump(now)?;
        }
        let closed = self.closes.as_ref().map(Closes::take).unwrap_or_default();
        let of_others = closed.sockets.iter().filter(|socket| !self.probes.holds(socket.cookie));
        of_others.for_each(|socket| self.tracker.closed(socket, now));
        self.overruns += closed.overruns;

        if now - self.own_read >= ADDRESS_SECONDS {
            (self.own, self.own_read) = (addresses::own()?, now);
        }
        self.totals.retain(|totals| totals.peer.is_none() || now - totals.troubled < NAMED_SECONDS);
        let tells_interfaces = self.has_several_interfaces();
        for (local, traffic) in self.tracker.take_increases(now) {
            if self.own.contains_key(&traffic.address) {
                continue;
            }
            let interface = self.own.get(&local).cloned().unwrap_or_default();
            self.add_to_totals(&interface, &traffic, now);
            let stalls = [("timeouts", traffic.timeouts), ("unanswered", traffic.unanswered)];
            for (counter, count) in stalls.into_iter().filter(|one| one.1 > 0 && tells_interfaces) {
                let peer = traffic.address.to_string();
                out.event(EventKind::PeerTrouble, &interface, counter, count, peer);
            }
            let interface = addresses::get_device_name(&interface)
                .map_or(UNKNOWN_INTERFACE, |name| intern_interface(&mut out.interfaces, name));
            out.peers.push(PeerTraffic { interface, ..traffic });
        }

        for totals in &self.totals {
            for (metric, count) in BY_PEER.iter().zip(totals.counts) {
                out.sample(metric, &totals.labels, count as f64);
            }
        }
        let none = Labels::default();
        out.sample(&SOCKETS, &none, self.sockets as f64);
        out.sample(&OVERRUNS, &none, self.overruns as f64);
        out.sample(&CLOSE_EVENTS, &none, self.closes.is_some().into());
        Ok(())
    }
}
