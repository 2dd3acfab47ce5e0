//! A round of probes, in which a few agents test each other.
//!
//! Orders ride on receipts, and news on reports. Each agent first opens a fresh port and names it;
//! then each tests its paths to all the others.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

pub const MAX_MEMBERS: usize = 8;
/// Of a node's networks, the one that it reports on and this many more are tested.
pub const MOST_OTHER_NETWORKS: usize = 3;

/// Drawn at random, so that it also tells a member's packets from a stranger's.
pub type RoundId = u64;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "snake_case")]
pub enum Order {
    Listen {
        round: RoundId,
    },
    Probe {
        round: RoundId,
        targets: Vec<Target>,
    },
    /// Report again soon, since an order may follow.
    #[serde(other)]
    Wait,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Target {
    pub node: String,
    /// Where it reports from.
    pub address: Option<IpAddr>,
    /// Tested only by those who have an interface in the same subnet.
    pub others: Vec<IpAddr>,
    /// `None` for a node whose agent is silent: any answer on any port shows that it is up.
    pub port: Option<u16>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "snake_case")]
pub enum ProbeStatus {
    Listening {
        round: RoundId,
        port: u16,
        addresses: Vec<IpAddr>,
    },
    Results(Results),
    /// The agent was told to stop, so its silence will be no sign of a crash.
    Leaving,
    #[serde(other)]
    Declined,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Results {
    pub round: RoundId,
    /// A job ran here meanwhile, which may have filled the link.
    pub busy: bool,
    pub paths: Vec<Path>,
}

/// What got through to one address of one target.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Path {
    pub target: String,
    /// The subnet, or nothing for the address that the target reports from.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub network: String,
    /// The sender's.
    pub interface: String,
    /// The target had opened the port.
    pub listened: bool,
    pub connects: Share,
    pub refused: u16,
    /// Transfers of a few bytes, and at the same time of one full-size segment.
    pub small: Share,
    pub full: Share,
    pub segment_bytes: u32,
    /// Datagrams, as the target counted them. None were sent if it never answered.
    pub burst: Share,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Share {
    pub sent: u16,
    pub arrived: u16,
}

impl Share {
    pub fn count(&mut self, arrived: bool) {
        self.sent += 1;
        self.arrived += u16::from(arrived);
    }

    pub fn lost(self) -> u16 {
        self.sent.saturating_sub(self.arrived)
    }

    pub fn loss(self) -> f64 {
        f64::from(self.lost()) / f64::from(self.sent.max(1))
    }
}
