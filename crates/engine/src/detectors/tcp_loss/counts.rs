//! A flow's TCP counters, and the likelihood that its path loses packets.

use nodesleuth_proto::evidence::tcp_loss::TcpCounters;
use nodesleuth_proto::report::PeerTraffic;

use crate::params::tcp_loss::TCP_LOSS;

/// A connection that delivers nothing retransmits at most this often before it is aborted.
const MAX_RETRANSMITS_PER_STALL: u64 = 16;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct FlowCounts {
    pub segments: u64,
    pub retransmits: u64,
    pub timeouts: u64,
    pub unanswered: u64,
}

impl FlowCounts {
    /// Stalled connections and unanswered connects.
    pub fn count_stalls(&self) -> u64 {
        self.timeouts + self.unanswered
    }

    pub fn get_loss_rate(&self) -> f64 {
        self.retransmits as f64 / self.segments.max(self.retransmits).max(1) as f64
    }

    /// Above the normal loss rate, though not necessarily significantly.
    pub fn has_elevated_loss(&self) -> bool {
        self.count_stalls() > 0
            || self.retransmits >= 3 && self.get_loss_rate() > 2.0 * TCP_LOSS.normal_loss_rate
    }

    pub fn is_lossy(&self) -> bool {
        self.has_elevated_loss()
            && self.compute_log_ratio(TCP_LOSS.normal_loss_rate) > TCP_LOSS.decisive_log_ratio
    }

    pub fn is_clean(&self) -> bool {
        !self.has_elevated_loss()
            && self.compute_log_ratio(TCP_LOSS.normal_loss_rate) < -TCP_LOSS.decisive_log_ratio
    }

    /// The stalls account for all retransmits, as when the peer is down or behind a firewall.
    pub fn is_unreachable(&self) -> bool {
        let stall_count = self.count_stalls();
        stall_count > 0 && self.retransmits <= MAX_RETRANSMITS_PER_STALL * stall_count
    }

    /// Unreachable for new connections, rather than for established ones.
    pub fn is_connect_failure(&self) -> bool {
        self.is_unreachable() && self.unanswered > 4 * self.timeouts
    }

    /// The binomial log likelihood ratio of a lossy path against one that loses `normal_rate`.
    pub fn compute_log_ratio(&self, normal_rate: f64) -> f64 {
        let lost = self.retransmits as f64 / TCP_LOSS.burst_segments;
        let delivered =
            self.segments.saturating_sub(self.retransmits) as f64 / TCP_LOSS.burst_segments;
        let weight = (TCP_LOSS.max_effective_bursts / (lost + delivered).max(1.0)).min(1.0);
        let observed_rate = self.get_loss_rate();
        let lossy_rate = observed_rate.clamp((6.0 * normal_rate).min(0.5), 0.9);
        let healthy_rate = observed_rate.clamp(normal_rate / 4.0, (1.5 * normal_rate).min(0.4));
        let weighted = weight
            * (lost * (lossy_rate / healthy_rate).ln()
                + delivered * ((1.0 - lossy_rate) / (1.0 - healthy_rate)).ln());
        // A few tail-loss probes are normal, even on a flow of a few segments.
        let probe_allowance = 1.0 + lost.min(1.5) * 2.0;
        let rate_term =
            if weighted > 0.0 { (weighted - probe_allowance).max(0.0) } else { weighted };
        let log_ratio = match self.count_stalls().min(3) {
            0 => rate_term,
            stall_count => rate_term.max(0.0) + stall_count as f64 * TCP_LOSS.stall_log_ratio,
        };
        log_ratio.clamp(-12.0, 14.0)
    }

    /// Whether `next` shows the path in another state than these counts do.
    pub fn is_change_point(&self, next: &Self) -> bool {
        if !self.has_elevated_loss() {
            return next.has_elevated_loss() && (self.is_clean() || next.is_lossy());
        }
        let expected = self.get_loss_rate() * next.segments as f64;
        let actual = next.retransmits as f64;
        let has_fallen =
            next.count_stalls() == 0 && (next.is_clean() || expected > 4.0 * actual + 8.0);
        let has_risen =
            actual > 5.0 * expected + 8.0 || next.is_unreachable() && !self.is_unreachable();
        has_fallen || has_risen
    }

    /// Stalls are events, and are not scaled.
    pub fn scale_by(&self, factor: f64) -> Self {
        let scale = |count: u64| (count as f64 * factor).round() as u64;
        Self { segments: scale(self.segments), retransmits: scale(self.retransmits), ..*self }
    }
}

impl From<&PeerTraffic> for FlowCounts {
    fn from(peer: &PeerTraffic) -> Self {
        let PeerTraffic { segments, retransmits, timeouts, unanswered, .. } = *peer;
        Self::default() + Self { segments, retransmits, timeouts, unanswered }
    }
}

impl From<FlowCounts> for TcpCounters {
    fn from(FlowCounts { segments, retransmits, timeouts, unanswered }: FlowCounts) -> Self {
        Self {
            segment_count: segments.max(retransmits),
            retransmit_count: retransmits,
            timeout_count: timeouts,
            unanswered_connect_count: unanswered,
        }
    }
}

impl std::ops::Add for FlowCounts {
    type Output = Self;

    /// Saturates at 2^56, so that no reported value can overflow later arithmetic.
    fn add(self, other: Self) -> Self {
        let add = |left: u64, right: u64| left.saturating_add(right).min(1 << 56);
        Self {
            segments: add(self.segments, other.segments),
            retransmits: add(self.retransmits, other.retransmits),
            timeouts: add(self.timeouts, other.timeouts),
            unanswered: add(self.unanswered, other.unanswered),
        }
    }
}

impl std::iter::Sum for FlowCounts {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        counts.fold(Self::default(), |sum, next| sum + next)
    }
}
