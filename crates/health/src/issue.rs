//! The result of a rule.

use nodesleuth_proto::Time;
use nodesleuth_proto::evidence::health::{
    HealthEvidence, HealthRemediation, SharedCondition, Symptom,
};
use nodesleuth_proto::verdict::Cause;

use crate::params::HEALTH;

/// One abnormal condition of one node.
#[derive(Debug, Clone)]
pub struct HealthIssue {
    pub evidence: HealthEvidence,
    /// Present in every issue that is a signal or has a `shared_condition`.
    pub remediation: Option<HealthRemediation>,
    pub cause: Cause,
    /// The odds of a fault, before the cap of `may_be_maintenance`.
    pub odds: f64,
    /// A shutdown or a boot would look the same.
    pub may_be_maintenance: bool,
    pub refutable_by_successes: bool,
    pub since: Time,
    /// `Time::MAX` for a condition that holds in the node's latest facts.
    pub last_observed_at: Time,
    /// The issue began at `since`, as opposed to being first reported then.
    pub has_known_onset: bool,
    /// Present if many nodes can have this issue from one cause.
    pub symptom: Option<Symptom>,
    pub shared_condition: Option<SharedCondition>,
    /// The issue breaks jobs even if all peers have it too.
    pub breaks_jobs: bool,
}

impl HealthIssue {
    /// An issue that accuses nothing.
    pub(crate) fn new(evidence: HealthEvidence, remediation: Option<HealthRemediation>) -> Self {
        Self {
            evidence,
            remediation,
            cause: Cause::Config,
            odds: 0.0,
            may_be_maintenance: false,
            refutable_by_successes: true,
            since: 0,
            last_observed_at: Time::MAX,
            has_known_onset: false,
            symptom: None,
            shared_condition: None,
            breaks_jobs: false,
        }
    }

    pub fn get_capped_odds(&self) -> f64 {
        if self.may_be_maintenance { self.odds.min(HEALTH.maintenance_odds) } else { self.odds }
    }

    pub(crate) fn is_signal(&self) -> bool {
        self.odds > HEALTH.negligible_odds
    }
}
