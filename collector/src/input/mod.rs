//! The job histories that `analyze` and `import` read: files, folders, gzip and standard input.

mod events;
mod progress;
mod reading;
mod sources;
mod time_args;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use nodesleuth_proto::job::JobRecord;
use nodesleuth_proto::topology::{Topology, TopologyMismatch};
use nodesleuth_schedulers::{EXPORT_COMMAND, Options, ReadError, Reader, Skip, topology};

pub use self::events::{EventArgs, EventInput, EventReading};
pub use self::progress::{Progress, ProgressLine};
pub use self::reading::Reading;
pub use self::sources::{GZIP_MAGIC, Source, unzipped};
use self::time_args::TimeArgs;

#[derive(Debug, clap::Args)]
pub struct InputArgs {
    /// Job histories: files, gzip files or folders, or - for standard input
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The columns of sacct output that has no header, in order
    #[arg(long, value_name = "A,B,...", value_delimiter = ',')]
    columns: Vec<String>,
    #[command(flatten)]
    time: TimeArgs,
}

impl InputArgs {
    /// Gives `sink` every attempt in the chosen period, repeats included. Attempts that were running
    /// at the end of the period or of their input have `Outcome::Running`.
    pub fn read(&self, mut sink: impl FnMut(&JobRecord<'_>) -> Result<()>) -> Result<Reading> {
        let period = self.time.period()?;
        let sources = sources::list(&self.files)?;
        let mut reader = Reader::new(Options {
            zone: self.time.zone(),
            columns: self.columns.clone(),
            date_order: self.time.date_order(),
            ..Options::default()
        });
        let mut progress = Progress::new(sources.iter().map(|source| source.size).sum());
        let mut reading = Reading::default();
        for source in &sources {
            let mut refusal = Ok(());
            let input = source.open(&mut progress).with_context(|| source.name())?;
            let result = reader.read(input, &mut |job| {
                if !period.contains(&job.end) {
                    reading.outside_period += 1;
                    if refusal.is_ok() && (job.start..=job.end).contains(&period.end) {
                        refusal = sink(&job.to_running(period.end));
                    }
                } else if refusal.is_ok() {
                    reading.attempts += 1;
                    refusal = sink(job);
                }
            });
            refusal.with_context(|| source.name())?;
            match result {
                Ok(summary) => reading.add_file(source.name(), summary),
                Err(error) if source.in_folder && error.is_other_content() => {
                    reading.pass_over(source.name(), &error);
                }
                Err(error @ ReadError::TwoClusters { earlier, .. }) => {
                    bail!("{} and {}: {error}", sources[earlier].name(), source.name());
                }
                Err(error) => return Err(error).with_context(|| source.name()),
            }
        }
        for job in reader.take_running_jobs() {
            if job.start <= period.end && job.end >= period.start {
                sink(&job.to_running(job.end.min(period.end)))?;
            }
        }
        refuse_if_useless(&reading, &sources)?;
        Ok(reading)
    }
}

/// An input with nothing to judge must not pass for a healthy cluster.
fn refuse_if_useless(reading: &Reading, sources: &[Source]) -> Result<()> {
    let any = |skip| reading.files.iter().any(|file| file.summary.count(skip) > 0);
    if reading.attempts + reading.outside_period > 0 {
        return Ok(());
    }
    let export = format!("On Slurm, export a usable file with:\n  {EXPORT_COMMAND}");
    if let Some(damage) = reading.damage().next() {
        bail!("no job could be read. {damage}. {export}");
    }
    let name = match sources {
        [only] => only.name(),
        _ => "the input".into(),
    };
    if any(Skip::Step) && ![Skip::NotEnded, Skip::NeverRan, Skip::NoHosts].into_iter().any(any) {
        bail!("{name} holds only job steps, and no jobs. {export}");
    }
    if reading.files.iter().all(|file| file.summary.format.is_none()) {
        match reading.passed_over.iter().max_by_key(|file| file.telling) {
            Some(file) => bail!("{}: {}", file.path, file.advice),
            None => bail!("{name} is empty. {export}"),
        }
    }
    Ok(())
}

pub fn read_topology(path: &Path) -> Result<Topology> {
    let source = Source::named(path);
    let read = || Ok::<_, anyhow::Error>(topology::read(source.open(&mut Progress::new(None))?)?);
    read().with_context(|| format!("topology {}", source.name()))
}

/// Returns the error for a `--topology` file at `path` that does not match the nodes.
pub fn format_topology_error(path: &Path, mismatch: &TopologyMismatch) -> anyhow::Error {
    anyhow!("{}: {mismatch}. {}", Source::named(path).name(), TopologyMismatch::REMEDIATION)
}

#[cfg(test)]
mod tests {
    use clap::Parser;
    use nodesleuth_proto::job::Outcome;

    use super::*;

    #[derive(Parser)]
    struct Command {
        #[command(flatten)]
        input: InputArgs,
    }

    #[test]
    fn until_turns_a_job_that_spans_it_into_a_running_job_without_its_outcome() {
        let table = "JobID|State|ExitCode|Start|End|NodeList|FailedNode|TotalCPU\n\
            1|NODE_FAIL|1:9|1777000000|1777000900|n1|n1|01:00\n\
            2|FAILED|1:0|1777000600|1777000900|n1||01:00\n\
            3|RUNNING|0:0|1777000100|Unknown|n2||\n\
            4|RUNNING|0:0|1777000600|Unknown|n2||\n";
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, table).unwrap();
        let arguments = ["analyze", "--until", "1777000500", file.path().to_str().unwrap()];
        let mut jobs = Vec::new();
        let result = Command::parse_from(arguments).input.read(|job| {
            jobs.push(job.clone().into_owned());
            Ok(())
        });
        assert_eq!(result.unwrap().attempts, 0);
        assert_eq!(Vec::from_iter(jobs.iter().map(|job| &*job.id)), ["1", "3"]);
        for job in jobs {
            assert_eq!((job.outcome, job.end), (Outcome::Running, 1_777_000_500));
            let end_details = (job.exit_code, job.signal, job.cpu_seconds, job.failed_node);
            assert_eq!(end_details, (None, None, None, None));
        }
    }
}
