//! `doctor`, for a person.

use std::fmt::{self, Display};

use crate::doctor::{Check, Checkup, Grade};
use crate::text::{Plain, count};

pub struct CheckupView<'a>(pub &'a Checkup);

impl Display for CheckupView<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Check { subject, grade, text, cure } in &self.0.checks {
            let grade = match grade {
                Grade::Ok => "ok",
                Grade::Note => "note",
                Grade::Problem => "PROBLEM",
            };
            writeln!(out, "{grade:8} {subject:10} {}", Plain(text))?;
            if let Some(cure) = cure {
                writeln!(out, "{:19} Cure: {cure}.", "")?;
            }
        }
        match self.0.problems() {
            0 => writeln!(out, "\nNo problem found."),
            problems => writeln!(out, "\n{} found.", count(problems, "problem")),
        }
    }
}
