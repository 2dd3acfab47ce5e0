//! Turns sockets' totals into increases by peer, so that dumps and close events count nothing twice.

use std::net::IpAddr;

use foldhash::HashMap;
use nodesleuth_proto::report::PeerTraffic;

use super::diag::Socket;
use crate::peers::{add_to, counts, no_traffic};

/// Time-outs in a row that make a stall.
const STALL_BACKOFFS: u8 = 2;
/// Repeated SYNs after which a connect that still waits counts as unanswered.
const WAITING_BACKOFFS: u8 = 3;
/// A socket that timed out leaves the dumps, but its close event comes only when its owner closes
/// it, and never if the event is lost. It is remembered for this long.
const MEMORY_SECONDS: u32 = 600;

#[derive(Default)]
struct Counted {
    data_segments: u32,
    retransmits: u32,
    seen: u32,
    stuck: bool,
}

/// Times are seconds since the tracker began.
#[derive(Default)]
pub struct Tracker {
    sockets: HashMap<u64, Counted>,
    /// By local address, then by peer.
    increases: HashMap<IpAddr, HashMap<IpAddr, PeerTraffic>>,
}

impl Tracker {
    pub fn dumped(&mut self, socket: &Socket, now: u32) {
        let new = Counted { seen: u32::MAX, ..Counted::default() };
        let counted = self.sockets.entry(socket.cookie).or_insert(new);
        let is_new = std::mem::replace(&mut counted.seen, now) == u32::MAX;
        let traffic = counted.advance(socket, is_new, WAITING_BACKOFFS);
        self.add(socket, &traffic);
    }

    /// Must follow every dump that could hold the socket.
    pub fn closed(&mut self, socket: &Socket, now: u32) {
        let known = self.sockets.remove(&socket.cookie);
        let is_new = known.is_none();
        let died_long_ago =
            socket.data_segments > 0 && socket.idle_ms / 1000 > now.min(MEMORY_SECONDS);
        // A blocking connect that fails loses its counts, so a refusal looks like this too.
        let says_nothing = !socket.answered && socket.backoffs == 0;
        if !(is_new && died_long_ago || says_nothing) {
            // Its owner gave up, so one repeated SYN is enough.
            self.add(socket, &known.unwrap_or_default().advance(socket, is_new, 1));
        }
    }

    fn add(&mut self, socket: &Socket, traffic: &PeerTraffic) {
        if counts(traffic) != [0; 4] {
            add_to(self.increases.entry(socket.local).or_default(), traffic);
        }
    }

    /// Each with the local address that it left from.
    pub fn take_increases(&mut self, now: u32) -> Vec<(IpAddr, PeerTraffic)> {
        self.sockets.retain(|_, counted| now - counted.seen <= MEMORY_SECONDS);
        let by_peer =
            |(local, peers): (_, HashMap<_, _>)| peers.into_values().map(move |peer| (local, peer));
        self.increases.drain().flat_map(by_peer).collect()
    }
}

impl Counted {
    fn advance(&mut self, socket: &Socket, is_new: bool, unanswered_after: u8) -> PeerTraffic {
        let mut traffic = no_traffic(socket.peer);
        // Where the counts were lost, the time-outs still tell how often the SYN was repeated.
        let repeated_syns = if socket.answered { 0 } else { socket.backoffs.into() };
        traffic.retransmits = rise(&mut self.retransmits, socket.retransmits.max(repeated_syns));
        let data = rise(&mut self.data_segments, socket.data_segments);
        // Repeated SYNs and FINs are retransmits, but no data.
        traffic.segments = data.max(traffic.retransmits) + u64::from(is_new);

        let patience = if socket.answered { STALL_BACKOFFS } else { unanswered_after };
        let stuck = socket.backoffs >= patience;
        if stuck && !self.stuck {
            if !socket.answered {
                traffic.unanswered = 1;
            } else if socket.data_segments > 0 {
                traffic.timeouts = 1;
            }
        }
        self.stuck = stuck;
        traffic
    }
}

/// The counters wrap at 32 bits, and fall to zero when a socket is disconnected.
fn rise(counted: &mut u32, total: u32) -> u64 {
    let rise = total.wrapping_sub(std::mem::replace(counted, total));
    if total == 0 || rise > u32::MAX / 2 { 0 } else { rise.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn socket(answered: bool, data_segments: u32, retransmits: u32, backoffs: u8) -> Socket {
        let (local, peer) = ([10, 0, 0, 1].into(), [10, 0, 0, 2].into());
        Socket {
            cookie: 1,
            local,
            peer,
            backoffs,
            answered,
            data_segments,
            retransmits,
            idle_ms: 0,
        }
    }

    /// Segments, retransmits, time-outs and unanswered connects of one socket's whole life.
    fn life(dumps: &[Socket], close: Socket) -> [u64; 4] {
        let mut tracker = Tracker::default();
        dumps.iter().for_each(|socket| tracker.dumped(socket, 1));
        tracker.closed(&close, 2);
        tracker.take_increases(2).first().map_or([0; 4], |(_, traffic)| counts(traffic))
    }

    #[test]
    fn dumps_and_the_close_event_count_each_segment_once() {
        let last = socket(true, 100, 7, 0);
        assert_eq!(life(&[], last), [101, 7, 0, 0]);
        assert_eq!(life(&[socket(true, 40, 3, 1), last, last], last), [101, 7, 0, 0]);
    }

    #[test]
    fn a_stall_counts_once_however_long_it_lasts() {
        let stalled = |backoffs| socket(true, 10, 5, backoffs);
        assert_eq!(life(&[stalled(2), stalled(3)], stalled(6))[2], 1);
    }

    #[test]
    fn a_refusal_is_an_answer_and_silence_is_not() {
        assert_eq!(life(&[], socket(false, 0, 0, 0)), [0; 4]);
        assert_eq!(life(&[], socket(true, 0, 0, 0))[1..], [0; 3]);
        assert_eq!(life(&[socket(false, 0, 3, 3)], socket(false, 0, 0, 4))[1..], [4, 0, 1]);
    }

    #[test]
    fn counters_that_wrap_or_are_cleared_give_no_spike() {
        let mut counted = u32::MAX - 1;
        assert_eq!([3, 0, 0].map(|total| rise(&mut counted, total)), [5, 0, 0]);
    }
}
