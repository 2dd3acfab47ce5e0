//! How strongly one round supports a fault.

use nodesleuth_proto::evidence::guard::Guard;
use nodesleuth_proto::evidence::probes::ProbeAlternative;
use serde::{Deserialize, Serialize};

use crate::params::probes::PROBES;

/// The default is conclusive.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Confidence {
    /// The most probable other explanation of the same results.
    pub alternative: Option<ProbeAlternative>,
    /// The node is down, which may be planned.
    pub may_be_maintenance: bool,
    pub has_single_reporter: bool,
}

impl Confidence {
    /// Keeps the current alternative unless the new one is more probable.
    pub fn add_alternative(&mut self, alternative: ProbeAlternative) {
        if get_odds_against(alternative) < self.get_unguarded_odds() {
            self.alternative = Some(alternative);
        }
    }

    pub fn get_unguarded_odds(self) -> f64 {
        self.alternative.map_or(PROBES.conclusive_odds, get_odds_against)
    }

    /// The guards that lower the odds, each with the odds that it allows.
    pub fn iter_guards(self) -> impl Iterator<Item = (Guard, f64)> {
        let maintenance =
            self.may_be_maintenance.then_some((Guard::Maintenance, PROBES.probable_odds));
        let single_reporter =
            self.has_single_reporter.then_some((Guard::SingleReporter, PROBES.weak_odds));
        let guards = maintenance.into_iter().chain(single_reporter);
        guards.filter(move |&(_, max_odds)| max_odds < self.get_unguarded_odds())
    }

    pub fn get_odds(self) -> f64 {
        self.iter_guards().map(|(_, max_odds)| max_odds).fold(self.get_unguarded_odds(), f64::min)
    }

    pub fn is_conclusive(self) -> bool {
        self.get_odds() >= PROBES.conclusive_odds
    }
}

/// The posterior odds of a fault whose results `alternative` also explains.
fn get_odds_against(alternative: ProbeAlternative) -> f64 {
    use ProbeAlternative::{Congestion, IndividualPaths, OtherSwitch, UnusedNetwork, Uplink};
    match alternative {
        Uplink | UnusedNetwork => PROBES.probable_odds,
        Congestion | IndividualPaths | OtherSwitch => PROBES.weak_odds,
    }
}
