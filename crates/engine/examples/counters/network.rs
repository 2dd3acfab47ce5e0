//! What a simulated Ethernet does to packets: its faults, and the noise that is no fault.

use fastrand::Rng;
use nodesleuth_proto::Time;

pub const PER_SWITCH: usize = 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Towards,
    From,
    BothWays,
    Firewall,
    LargeFrames,
    Pair,
    Uplink,
}

pub const KINDS: [Kind; 7] = [
    Kind::Towards,
    Kind::From,
    Kind::BothWays,
    Kind::Firewall,
    Kind::LargeFrames,
    Kind::Pair,
    Kind::Uplink,
];

#[derive(Debug, Clone)]
pub struct Fault {
    pub kind: Kind,
    pub node: usize,
    /// The share of packets dropped.
    pub loss: f64,
    pub start: Time,
}

pub fn node_name(node: usize) -> String {
    format!("n{node:04}")
}

pub fn switch_name(node: usize) -> String {
    format!("leaf{}", node / PER_SWITCH)
}

/// Evenly spread over orders of magnitude.
pub fn sample_log_uniform(random: &mut Rng, low: f64, high: f64) -> f64 {
    low * (high / low).powf(random.f64())
}

impl Fault {
    pub fn new(kind: Kind, node: usize, start: Time, random: &mut Rng) -> Self {
        let loss = match kind {
            Kind::Firewall | Kind::LargeFrames => 1.0,
            _ => sample_log_uniform(random, 0.01, 0.4),
        };
        Self { kind, node, loss, start }
    }

    pub fn format_name(&self) -> String {
        match self.kind {
            Kind::Pair => [self.node & !1, self.node | 1].map(node_name).join("~"),
            Kind::Uplink => switch_name(self.node),
            _ => node_name(self.node),
        }
    }

    pub fn affects_flow(&self, sender: usize, receiver: usize) -> bool {
        let below = |node: usize| node / PER_SWITCH == self.node / PER_SWITCH;
        match self.kind {
            Kind::Towards | Kind::Firewall => receiver == self.node,
            Kind::From => sender == self.node,
            Kind::BothWays | Kind::LargeFrames => sender == self.node || receiver == self.node,
            Kind::Pair => sender | 1 == self.node | 1 && sender ^ 1 == receiver,
            Kind::Uplink => below(sender) != below(receiver),
        }
    }
}

/// How a program loads a healthy network.
#[derive(Debug, Clone, Copy)]
pub enum Load {
    Light,
    /// All its flows lose about this share.
    Congests(f64),
    /// The flows to its first node lose about this share.
    Gathers(f64),
}

impl Load {
    pub fn sample_load(random: &mut Rng) -> Self {
        match random.u8(..100) {
            0..12 => Self::Congests(sample_log_uniform(random, 0.003, 0.04)),
            12..20 => Self::Gathers(sample_log_uniform(random, 0.005, 0.05)),
            _ => Self::Light,
        }
    }

    /// One flow's loss in one report.
    pub fn sample_loss(self, to_first_node: bool, random: &mut Rng) -> f64 {
        let is_burst = random.u16(..1000) == 0;
        let background = sample_log_uniform(random, 1e-5, 2e-3) * if is_burst { 30.0 } else { 1.0 };
        let own = match self {
            Self::Congests(loss) => loss,
            Self::Gathers(loss) if to_first_node => loss,
            _ => 0.0,
        };
        background + own * sample_log_uniform(random, 0.3, 3.0)
    }
}

/// Segments are lost in bursts, so the count scatters more than independent losses would.
pub fn sample_retransmits(segments: u64, loss: f64, random: &mut Rng) -> u64 {
    let bursts = segments as f64 * loss / 2.0 * sample_log_uniform(random, 0.7, 1.4);
    if bursts > 20.0 {
        return (2.0 * bursts) as u64;
    }
    let (mut lost, mut waited) = (0, -random.f64().ln());
    while waited < bursts {
        lost += random.u64(1..=3);
        waited -= random.f64().ln();
    }
    lost
}
