//! Chooses the peers that a report lists.

use std::cmp::Reverse;
use std::net::IpAddr;

use foldhash::HashMap;
use nodesleuth_proto::Time;
use nodesleuth_proto::report::PeerTraffic;

use crate::peers::has_trouble;

const MAX_TROUBLED: usize = 512;
/// Peers whose trouble has stopped: their clean traffic is what clears them.
const MAX_RECOVERING: usize = 128;
const BUSIEST: usize = 16;
const LATELY: Time = 3600;
const MAX_REMEMBERED: usize = 4096;

#[derive(Default)]
pub(super) struct Chooser {
    last_trouble: HashMap<IpAddr, Time>,
}

impl Chooser {
    /// A `quiet` node leaves out the few segments that it sent to peers which were never in doubt.
    pub fn choose(&mut self, all: Vec<PeerTraffic>, quiet: bool, now: Time) -> Vec<PeerTraffic> {
        self.last_trouble.retain(|_, at| (now - *at).abs() < LATELY);
        let (mut chosen, mut clean): (Vec<_>, Vec<_>) = all.into_iter().partition(has_trouble);
        chosen.sort_unstable_by_key(|peer| {
            (Reverse((peer.timeouts + peer.unanswered, peer.retransmits)), peer.address)
        });
        chosen.truncate(MAX_TROUBLED);
        for peer in &chosen {
            if self.last_trouble.len() < MAX_REMEMBERED
                || self.last_trouble.contains_key(&peer.address)
            {
                self.last_trouble.insert(peer.address, now);
            }
        }
        clean.sort_unstable_by_key(|peer| (Reverse(peer.segments), peer.address));
        let (recovering, others): (Vec<_>, Vec<_>) =
            clean.into_iter().partition(|peer| self.last_trouble.contains_key(&peer.address));
        chosen.extend(recovering.into_iter().take(MAX_RECOVERING));
        chosen.extend(others.into_iter().take(if quiet { 0 } else { BUSIEST }));
        chosen
    }
}
