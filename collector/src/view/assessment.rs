//! An assessment, for a person.

use std::fmt::{Display, Formatter, Result};

use nodesleuth_proto::hostlist;
use nodesleuth_proto::verdict::{Assessment, Finding, Kind, Suspect, Tally, Verdict};

use crate::text::{Plain, count, moment, percent, write_field};

pub const ONE_USER: &str = "This rests on one user's jobs alone, and a user can make jobs fail at \
                            will, so it neither pages nor drains.";
const MOST_JOBS_SHOWN: usize = 8;

pub struct AssessmentView<'a>(pub &'a Assessment);

impl Display for AssessmentView<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        let Assessment { jobs, nodes, suspects, findings, advice, .. } = self.0;
        writeln!(out, "{} on {}: {}.", count(*jobs, "job"), count(*nodes, "node"), sum(suspects))?;
        for suspect in suspects {
            write!(out, "\n{}", SuspectView(suspect))?;
        }
        for finding in findings {
            write_finding(out, finding)?;
        }
        if !advice.is_empty() {
            writeln!(out)?;
        }
        advice.iter().try_for_each(|line| writeln!(out, "{}", Plain(line)))
    }
}

pub fn sum(suspects: &[Suspect]) -> String {
    let bad = suspects.iter().filter(|suspect| suspect.verdict == Verdict::Bad).count();
    match (bad, suspects.len() - bad) {
        (0, 0) => "nothing points to a node".into(),
        (0, unsure) => format!("{}, none sure enough to call bad", count(unsure, "suspect")),
        (bad, 0) => format!("{} found", count(bad, "fault")),
        (bad, unsure) => format!("{} found, and {}", count(bad, "fault"), count(unsure, "suspect")),
    }
}

pub struct SuspectView<'a>(pub &'a Suspect);

impl Display for SuspectView<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        let suspect = self.0;
        writeln!(
            out,
            "{} {} {}  (probability {}, cause: {}, since {})",
            suspect.verdict.to_string().to_uppercase(),
            suspect.format_kind(),
            Plain(&suspect.name),
            percent(suspect.probability),
            suspect.cause,
            moment(suspect.since),
        )?;
        let nodes = hostlist::collapse(suspect.nodes.iter().map(String::as_str));
        match suspect.kind {
            Kind::Switch => write_field(out, "Nodes", [nodes])?,
            Kind::Group => write_field(out, "One of", [nodes])?,
            Kind::Node | Kind::Pair => {}
        }
        write_field(out, "Evidence", &suspect.evidence)?;
        let compared = suspect.comparison.filter(|jobs| jobs.elsewhere.jobs > 0).map(|jobs| {
            format!("{} here; {} on its peers", failed(jobs.here), failed(jobs.elsewhere))
        });
        write_field(out, "Compared", compared)?;
        write_field(out, "Lost jobs", job_list(&suspect.jobs))?;
        write_field(out, "Caution", suspect.one_user.then_some(ONE_USER))?;
        write_field(out, "Next step", [&suspect.next_step])
    }
}

pub fn write_finding(out: &mut Formatter<'_>, finding: &Finding) -> Result {
    writeln!(out, "\nFINDING {}", Plain(&finding.summary))?;
    write_field(out, "Evidence", &finding.evidence)?;
    write_field(out, "Next step", [&finding.next_step])
}

pub fn failed(tally: Tally) -> String {
    format!("{} of {} failed", tally.failed, count(tally.jobs, "job"))
}

fn job_list(jobs: &[String]) -> Option<String> {
    let (earlier, latest) = jobs.split_at(jobs.len().saturating_sub(MOST_JOBS_SHOWN));
    match earlier.len() {
        _ if latest.is_empty() => None,
        0 => Some(latest.join(", ")),
        more => Some(format!("{} and {more} earlier", latest.join(", "))),
    }
}

#[cfg(test)]
mod tests {
    use nodesleuth_proto::verdict::{Cause, Comparison};

    use super::*;

    #[test]
    fn a_verdict_shows_its_grounds_and_keeps_escapes_out() {
        let suspect = Suspect {
            components: Vec::new(),
            details: Vec::new(),
            job_probabilities: vec![0.9; 10],
            last_evidence_at: Default::default(),
            kind: Kind::Node,
            topology_unit: Default::default(),
            name: "n4".into(),
            nodes: vec!["n4".into()],
            verdict: Verdict::Bad,
            probability: 0.99999,
            cause: Cause::Loss,
            since: jiff::Timestamp::UNIX_EPOCH,
            jobs: (1..=10).map(|id| id.to_string()).collect(),
            one_user: false,
            evidence: vec!["first".into(), "job \x1b[2J".into()],
            comparison: Some(Comparison {
                here: Tally { failed: 10, jobs: 12 },
                elsewhere: Tally { failed: 0, jobs: 1 },
            }),
            next_step: "Check the cable.".into(),
        };
        let assessment =
            Assessment { jobs: 1300, nodes: 6, suspects: vec![suspect], ..Assessment::default() };
        let text = AssessmentView(&assessment).to_string();
        let lines: Vec<&str> = text.lines().collect();
        assert_eq!(lines[0], "1,300 jobs on 6 nodes: 1 fault found.");
        assert!(
            lines[2].starts_with("BAD node n4  (probability over 99.9%, cause: loss, since 19")
        );
        let fields = [
            "  Evidence   first",
            r"             job \u{1b}[2J",
            "  Compared   10 of 12 jobs failed here; 0 of 1 job failed on its peers",
            "  Lost jobs  3, 4, 5, 6, 7, 8, 9, 10 and 2 earlier",
            "  Next step  Check the cable.",
        ];
        assert_eq!(lines[3..], fields);
    }
}
