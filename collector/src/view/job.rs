//! One job's answer, for a person.

use std::fmt::{Display, Formatter, Result};

use nodesleuth_proto::note::Diagnosis;

use super::assessment::SuspectView;
use super::explanation::{REPORTERS, headline, list};
use super::node::outcome;
use crate::api::job::{AttemptState, JobState};
use crate::text::{Plain, duration, moment_at, write_field};

pub struct JobView<'a>(pub &'a JobState);

impl Display for JobView<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        for (place, attempt) in self.0.attempts.iter().enumerate() {
            match place {
                0 => write!(out, "Job {}. ", Plain(&self.0.id))?,
                _ => write!(out, "\nAn earlier attempt. ")?,
            }
            write_attempt(out, attempt)?;
        }
        let JobState { id, cluster, other_clusters, .. } = self.0;
        if !other_clusters.is_empty() {
            let others: Vec<_> = other_clusters.iter().map(|name| format!("{name}:{id}")).collect();
            let own = cluster.as_ref().map(|name| format!("This is {name}:{id}. "));
            let (own, others) = (own.unwrap_or_default(), others.join(", "));
            writeln!(
                out,
                "\n{}Other clusters' jobs with this id: {}.",
                Plain(&own),
                Plain(&others)
            )?;
        }
        Ok(())
    }
}

fn write_attempt(out: &mut Formatter<'_>, job: &AttemptState) -> Result {
    writeln!(out, "{}\n", Plain(&job.answer))?;
    let (start, time) = (moment_at(job.start), duration(job.end - job.start));
    let name = if job.name.is_empty() { "Unnamed job" } else { &job.name };
    let owner = if job.user.is_empty() { String::new() } else { format!(" of {}", job.user) };
    write_field(out, "Job", [format!("{name:.60}{owner}, from {start}")])?;
    write_field(out, "Outcome", [format!("{} after {time}", outcome(job.outcome))])?;
    write_field(out, "Nodes", [&job.nodes])?;
    let launcher = job.launcher.as_ref().map(|name| format!(", started by {name}"));
    let library = job.library.as_deref().unwrap_or("unknown");
    write_field(out, "MPI", [format!("{library}{}", launcher.unwrap_or_default())])?;
    if let Some(output) = &job.output {
        write_output(out, output)?;
    }
    write_field(out, "Observed", &job.evidence)?;
    let others = list(&job.other_suspects);
    write_field(out, "Also", others.map(|names| names + " is suspect, but not of this"))?;
    write_field(out, "Next step", [&job.next_step])?;
    job.suspects.iter().try_for_each(|suspect| write!(out, "\n{}", SuspectView(suspect)))
}

fn write_output(out: &mut Formatter<'_>, output: &Diagnosis) -> Result {
    write_field(out, "Output", [headline(output.class, output.weak, output.is_file_error)])?;
    write_field(out, "", &output.lines)?;
    write_field(out, "It names", list(&output.suspects))?;
    let lids = list(&output.lids).map(|lids| format!("LID {lids} (no agent of the job has it)"));
    write_field(out, "Far end", lids)?;
    write_field(out, "Reporters", list(&output.reporters).map(|hosts| hosts + REPORTERS))
}
