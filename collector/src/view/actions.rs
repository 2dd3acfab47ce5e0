//! Actions and their outcomes, for a person.

use std::fmt::{Display, Formatter, Result};

use crate::records::Action;
use crate::text::{Plain, moment};

pub struct OutcomesView<'a>(pub &'a [Action]);

impl Display for OutcomesView<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        let mut entries = self.0.iter();
        entries.try_for_each(|entry| {
            writeln!(out, "{}: {}", Plain(&entry.target), Plain(&entry.outcome))
        })
    }
}

pub struct LogView<'a>(pub &'a [Action]);

impl Display for LogView<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        if self.0.is_empty() {
            return writeln!(out, "No action is logged.");
        }
        for Action { at, action, target, who, why, outcome, .. } in self.0 {
            writeln!(out, "{}  {action} {}, by {}", moment(*at), Plain(target), Plain(who))?;
            writeln!(out, "  Why      {}\n  Outcome  {}", Plain(why), Plain(outcome))?;
        }
        Ok(())
    }
}
