//! What detectors pass to fusion.

use nodesleuth_proto::Time;
use nodesleuth_proto::component::Component;
use nodesleuth_proto::evidence::{Evidence, Pattern, Remediation};
use nodesleuth_proto::history::AttemptId;
use nodesleuth_proto::verdict::Cause;

use crate::component::ComponentId;
use crate::params::FUSION;

/// The natural logarithm of how much more probable an observation is with a fault than without.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub struct LogRatio(pub f64);

impl LogRatio {
    /// The ratio that raises the prior of a fault to these posterior `odds`. Thresholds and a
    /// detector's own filters are easier to state as odds.
    pub fn from_odds(odds: f64) -> Self {
        Self((odds / FUSION.signal_prior_odds).ln())
    }
}

/// Signals of one group may stem from the same observation, so only the strongest of them counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum CorrelationGroup {
    /// Packets that did not arrive, by TCP counters or by probes.
    Connectivity,
    /// A node's own counters, kernel log, limits and settings.
    NodeState,
    /// The scheduler's records of crashes. They raise a prior, and replace no contrast of outcomes.
    SchedulerEvents,
}

/// A reason, other than failed jobs, to believe that a component is faulty now.
#[derive(Debug, Clone)]
pub struct FaultSignal {
    pub component: ComponentId,
    /// The link, adapter or GPU of a node, if the evidence names one.
    pub device: Option<Component>,
    pub cause: Cause,
    /// Jobs that ended at or after this time were exposed to the fault. Fusion drops a signal from
    /// before the component's repair, so detectors must leave out what they observed before it.
    pub since: Time,
    /// When the fault last showed itself. For a state that persists, the latest report of it.
    pub last_observed_at: Time,
    pub log_likelihood_ratio: LogRatio,
    pub correlation_group: CorrelationGroup,
    /// The fault would kill jobs, so successful jobs are evidence against it.
    pub refutable_by_successes: bool,
    /// When an active test located the fault for certain. It then explains away the overlapping
    /// signals of its group that had begun by that time.
    pub located_at: Option<Time>,
    pub evidence: Vec<Evidence>,
    pub remediation: Remediation,
}

/// A symptom that most nodes show, so that it locates no fault.
#[derive(Debug, Clone, Copy)]
pub struct CommonModeFault {
    pub cause: Cause,
    /// `Time::MAX` while it lasts.
    pub until: Time,
}

/// What one detector concludes about the whole cluster.
#[derive(Debug, Clone, Default)]
pub struct DetectorOutput {
    pub signals: Vec<FaultSignal>,
    pub patterns: Vec<Pattern>,
    /// They suppress other detectors' `Connectivity` signals of the same cause.
    pub common_mode_faults: Vec<CommonModeFault>,
    /// Jobs that were lost to faults which have ended. They count against no component.
    pub explained_jobs: Vec<AttemptId>,
}
