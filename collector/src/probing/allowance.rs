//! A cap on how often something may happen.

use nodesleuth_proto::Time;

/// `BURST` at once, and then `HOURLY` an hour.
#[derive(Debug, Default, Clone, Copy)]
pub struct Allowance<const BURST: Time, const HOURLY: Time> {
    /// When all that was spent has been earned back.
    full_at: Time,
}

impl<const BURST: Time, const HOURLY: Time> Allowance<BURST, HOURLY> {
    const COST: Time = 3600 / HOURLY;

    /// What is not urgent may use only half, which keeps the rest for what is.
    pub fn has_room(self, urgent: bool, now: Time) -> bool {
        let burst = if urgent { BURST } else { BURST / 2 };
        self.full_at + Self::COST <= now + burst * Self::COST
    }

    pub fn spend(&mut self, now: Time) {
        self.full_at = self.full_at.max(now) + Self::COST;
    }
}
