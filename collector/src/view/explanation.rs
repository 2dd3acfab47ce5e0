//! What a job's output says, for a person.

use std::fmt::{Display, Formatter, Result};

use nodesleuth_joblog::{Explanation, Reason};
use nodesleuth_proto::note::FailureClass;

use crate::text::write_field;

const MOST_LISTED: usize = 12;

pub struct ExplanationView<'a>(pub &'a Explanation);

impl Display for ExplanationView<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        let answer = self.0;
        writeln!(out, "{}\n", headline(answer.class, answer.weak, answer.is_file_error))?;
        write_field(out, "Suspects", list(&answer.suspects))?;
        let ranks = list(&answer.ranks).map(|ranks| format!("rank {ranks}"));
        let lids = list(&answer.lids).map(|lids| format!("LID {lids}"));
        let unplaced = ranks.into_iter().chain(lids);
        write_field(
            out,
            "Far end",
            unplaced.map(|end| end + " (the output gives no host for it)"),
        )?;
        write_field(out, "Reporters", list(&answer.reporters).map(|hosts| hosts + REPORTERS))?;
        write_reasons(out, &answer.reasons)?;
        write_field(out, "Outweighed", answer.outweighed.iter().map(|reason| &reason.lines[0]))?;
        write_field(out, "Check", &answer.check)
    }
}

pub const REPORTERS: &str = " (saw or suffered the failure, which does not make them its cause)";

fn write_reasons(out: &mut Formatter<'_>, reasons: &[Reason]) -> Result {
    for reason in reasons {
        write_field(out, "Output", &reason.lines)?;
        write_field(out, "Meaning", [format!("{}: {}", reason.stack, reason.means)])?;
    }
    Ok(())
}

pub fn headline(class: FailureClass, weak: bool, is_file_error: bool) -> String {
    if is_file_error {
        return "A path was missing, full or not writable. The output cannot tell a mistake in the \
                job from a missing mount or a full disk on its node."
            .into();
    }
    let what = match class {
        FailureClass::Network => "a connection between ranks was lost or never made",
        FailureClass::Launch => "the ranks could not be started or wired up",
        FailureClass::Node => "a node, its hardware or its file system failed",
        FailureClass::Limits => "a limit on a node was too low",
        FailureClass::Application => "the program itself failed",
        FailureClass::Resources => "the job ran out of memory, time or space",
        FailureClass::Cancelled => "the job was ended from outside",
        FailureClass::None => return "No failure that nodesleuth knows is in this output.".into(),
    };
    if weak {
        format!(
            "Perhaps {class}: {what}. The evidence is weak, since other failures print the same."
        )
    } else {
        format!("Class {class}: {what}.")
    }
}

/// Nothing for an empty list.
pub fn list(items: &[impl ToString]) -> Option<String> {
    let shown: Vec<String> = items.iter().take(MOST_LISTED).map(ToString::to_string).collect();
    let more = if items.len() > MOST_LISTED { " and more" } else { "" };
    (!shown.is_empty()).then(|| shown.join(", ") + more)
}
