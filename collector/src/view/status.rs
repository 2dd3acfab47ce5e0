//! The cluster's state, for a person.

use std::fmt::{Display, Formatter, Result};

use super::assessment::AssessmentView;
use crate::api::status::Status;
use crate::service::AgentTally;
use crate::text::{Plain, count};

pub struct StatusView<'a>(pub &'a Status);

impl Display for StatusView<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        let Status { assessment, agents: tally, handling, warnings } = self.0;
        writeln!(out, "{}", AssessmentView(assessment))?;
        for sentence in handling.sentences(|_| true) {
            writeln!(out, "{}", Plain(&sentence))?;
        }
        writeln!(out, "{}", agents(*tally))?;
        warnings.iter().try_for_each(|warning| writeln!(out, "Warning: {}", Plain(warning)))
    }
}

pub fn agents(tally: AgentTally) -> String {
    match (count(tally.reporting, "agent"), tally.silent) {
        (reporting, 0) => format!("{reporting} reporting."),
        (reporting, silent) => format!("{reporting} reporting, {silent} silent."),
    }
}
