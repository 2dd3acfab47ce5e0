//! A kernel counter: its series in `/metrics`, and what an increase means.

use std::collections::BTreeMap;
use std::sync::Arc;

use nodesleuth_proto::report::EventKind;
use serde::{Deserialize, Serialize};

use crate::reading::{Labels, Metric, Reading};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Watched {
    /// [`EventKind::CleanWork`] for a count of packets.
    pub kind: EventKind,
    pub subject: String,
    pub counter: String,
}

pub struct Counter {
    metric: &'static Metric,
    labels: Labels,
    watched: Option<Arc<Watched>>,
}

impl Counter {
    pub fn new(metric: &'static Metric, labels: Labels) -> Self {
        Self { metric, labels, watched: None }
    }

    /// With a `kind`, increases are also reported as events.
    pub fn watch(mut self, kind: Option<EventKind>, subject: &str, counter: &str) -> Self {
        self.watched = kind.map(|kind| {
            Arc::new(Watched { kind, subject: subject.into(), counter: counter.into() })
        });
        self
    }

    pub fn record(&self, total: u64, out: &mut Reading) {
        // A device that has left its bus reads as all ones.
        if total != u64::MAX {
            out.sample(self.metric, &self.labels, total as f64);
            out.totals.extend(self.watched.iter().map(|watched| (Arc::clone(watched), total)));
        }
    }
}

/// Each counter's last total, and when it was read in seconds since boot.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(from = "Vec<(Watched, (u64, f64))>", into = "Vec<(Watched, (u64, f64))>")]
pub struct Totals(BTreeMap<Watched, (u64, f64)>);

/// Devices come and go; a counter that has not been read for this long is forgotten.
const MEMORY_SECONDS: f64 = 86_400.0;

impl Totals {
    /// The increase, and the time of the reading before. A first reading has none, so old counts
    /// are never news.
    pub fn advance(&mut self, watched: &Watched, total: u64, now: f64) -> Option<(u64, f64)> {
        let Some(known) = self.0.get_mut(watched) else {
            self.0.retain(|_, (_, read)| now - *read < MEMORY_SECONDS);
            self.0.insert(watched.clone(), (total, now));
            return None;
        };
        let (last, before) = std::mem::replace(known, (total, now));
        Some((increase(last, total), before))
    }
}

/// After a reset or a wrap, the new total is a lower bound. A small fall is neither: one part of a
/// sum was reset, or wrapped.
fn increase(last: u64, total: u64) -> u64 {
    total.checked_sub(last).unwrap_or(if total < last / 16 { total } else { 0 })
}

impl From<Vec<(Watched, (u64, f64))>> for Totals {
    fn from(list: Vec<(Watched, (u64, f64))>) -> Self {
        Self(list.into_iter().collect())
    }
}

impl From<Totals> for Vec<(Watched, (u64, f64))> {
    fn from(totals: Totals) -> Self {
        totals.0.into_iter().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_counts_resets_and_wraps_give_no_spike() {
        let watched =
            Watched { kind: EventKind::Cable, subject: "a/1".into(), counter: "errors".into() };
        let mut totals = Totals::default();
        let top = u64::from(u32::MAX);
        let rises = [60_000, 60_000, 60_007, 2, 2, top - 1, 5, 5000, 4000]
            .map(|total| totals.advance(&watched, total, 0.0).map(|(rise, _)| rise));
        assert_eq!(rises[0], None);
        assert_eq!(
            rises.into_iter().flatten().collect::<Vec<_>>(),
            [0, 7, 2, 0, top - 3, 5, 4995, 0]
        );
    }
}
