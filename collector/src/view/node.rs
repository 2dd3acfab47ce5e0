//! One node's state, for a person.

use std::fmt::{Display, Formatter, Result};

use nodesleuth_proto::job::Outcome;

use super::assessment::SuspectView;
use crate::api::nodes::{NodeState, RecentJob};
use crate::service::AgentState;
use crate::text::write_field;
use crate::text::{Plain, count, moment_at};

pub struct NodeView<'a>(pub &'a NodeState);

impl Display for NodeView<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        let node = self.0;
        let verdict = node.verdict.map_or("nothing points to it".into(), |word| word.to_string());
        writeln!(out, "{}: {verdict}", Plain(&node.name))?;
        write_field(out, "Agent", [agent(node.agent)])?;
        write_field(out, "Handling", &node.handling)?;
        let is_cited = |line| node.suspects.iter().any(|suspect| suspect.evidence.contains(line));
        write_field(out, "Observed", node.evidence.iter().filter(|&line| !is_cited(line)))?;
        write_field(out, "Next step", node.suspects.is_empty().then_some(&node.next_step))?;
        for suspect in &node.suspects {
            write!(out, "\n{}", SuspectView(suspect))?;
        }
        write_jobs(out, &node.recent_jobs)
    }
}

pub fn agent(state: Option<AgentState>) -> String {
    let Some(AgentState { address, seconds_since_report }) = state else { return "none".into() };
    match seconds_since_report {
        Some(seconds) => format!("at {address}, last report {seconds} s ago"),
        None => format!("at {address}, no report since the collector started"),
    }
}

fn write_jobs(out: &mut Formatter<'_>, jobs: &[RecentJob]) -> Result {
    let Some(id_width) = jobs.iter().map(|job| job.id.len()).max() else {
        return writeln!(out, "\nNo job has ended on it.");
    };
    let user_width = jobs.iter().map(|job| job.user.len().min(32)).max().unwrap_or(0);
    writeln!(out, "\nRecent jobs, by their end:")?;
    for job in jobs {
        writeln!(
            out,
            "  {}  {:id_width$}  {:13}  {:>9}  {:user_width$}  {:.60}",
            moment_at(job.end),
            Plain(&job.id),
            outcome(job.outcome),
            count(job.node_count, "node"),
            Plain(&job.user),
            Plain(&job.name),
        )?;
    }
    Ok(())
}

pub fn outcome(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Completed => "completed",
        Outcome::Failed => "failed",
        Outcome::TimedOut => "timed out",
        Outcome::OverLimit => "over a limit",
        Outcome::Cancelled => "cancelled",
        Outcome::Requeued => "requeued",
        Outcome::LaunchFailed => "launch failed",
        Outcome::NodeFailed => "node failed",
        Outcome::Running => "running",
    }
}
