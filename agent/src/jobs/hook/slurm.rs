//! Finds a Slurm job's output files from its prolog or epilog.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Context;
use nodesleuth_proto::hostlist;

use super::output::{OutputFile, has_numbers};

pub struct Job {
    pub id: String,
    pub user: String,
    /// The epilogue runs on every node, and the batch script on the first.
    pub starts_here: bool,
    node: String,
    is_parallel: bool,
}

/// The job's record in the controller.
#[derive(Default)]
struct ControllerRecord {
    files: Vec<OutputFile>,
    is_array_task: bool,
}

fn variable(name: &str) -> anyhow::Result<String> {
    std::env::var(name)
        .with_context(|| format!("{name} is not set; run this as Slurm's Prolog or Epilog"))
}

impl Job {
    pub fn from_environment() -> anyhow::Result<Self> {
        let list = variable("SLURM_NODELIST").or_else(|_| variable("SLURM_JOB_NODELIST"))?;
        let (nodes, node) = (hostlist::expand(&list)?, variable("SLURMD_NODENAME")?);
        Ok(Self {
            id: variable("SLURM_JOB_ID")?,
            user: variable("SLURM_JOB_USER")?,
            starts_here: nodes.first().is_some_and(|first| first.eq_ignore_ascii_case(&node)),
            is_parallel: nodes.len() > 1,
            node,
        })
    }

    /// Standard error first. The controller is asked only where the environment falls short, as
    /// for an array's tasks, and not for the many single-node jobs that succeed.
    pub fn find_epilog_files(&self) -> Vec<OutputFile> {
        let (directory, patterns) = read_output_patterns();
        let find_existing = |pattern: &String| {
            self.resolve_pattern(&directory, pattern).filter(|file| file.get_path().exists())
        };
        let succeeded = variable("SLURM_JOB_EXIT_CODE").is_ok_and(|code| code == "0");
        match patterns.iter().map(find_existing).collect() {
            Some(files) => files,
            None if succeeded && !self.is_parallel => Vec::new(),
            None => self.query_controller().files,
        }
    }

    /// Returns the paths to snapshot, standard error first. The controller is asked only if a
    /// pattern lacks the job's id, since only it knows the job's name and whether it is an array's.
    pub fn find_prolog_paths(&self) -> Vec<PathBuf> {
        let (directory, patterns) = read_output_patterns();
        let files = if patterns.iter().all(|pattern| is_per_job_pattern(pattern)) {
            // The files exist only if the job was requeued.
            let files =
                patterns.iter().filter_map(|pattern| self.resolve_pattern(&directory, pattern));
            files.filter(|file| file.get_path().exists()).collect()
        } else {
            let ControllerRecord { mut files, is_array_task } = self.query_controller();
            // Array tasks write to a shared file concurrently, so no offset separates them.
            files.retain(|file| !is_array_task || matches!(file, OutputFile::PerJob(_)));
            files
        };
        files.iter().map(|file| file.get_path().to_owned()).collect()
    }

    fn query_controller(&self) -> ControllerRecord {
        let result = Command::new("scontrol").args(["show", "job", &self.id]).output();
        let stdout = result.map(|output| output.stdout).unwrap_or_default();
        self.parse_record(&String::from_utf8_lossy(&stdout)).unwrap_or_default()
    }

    fn parse_record(&self, text: &str) -> Option<ControllerRecord> {
        // An array's own id brings a record for each of its tasks.
        let prefix = format!("JobId={} ", self.id);
        let record = text.split("\n\n").find(|record| record.starts_with(&prefix))?;
        // The job's name, which follows the ids, can hold any text.
        let ids = record.split(" JobName=").next()?;
        let parse_id = |key| ids.split(' ').find_map(|field| field.strip_prefix(key)?.parse().ok());
        let (job_id, array_id) = (parse_id("JobId=")?, parse_id("ArrayJobId="));
        let task_ids: Vec<u64> = array_id.into_iter().chain(parse_id("ArrayTaskId=")).collect();
        // The controller has substituted the ids. One task's job id is also the whole array's.
        let has_job_id = |path: &Path| {
            array_id != Some(job_id) && has_numbers(path, &[job_id])
                || task_ids.len() == 2 && has_numbers(path, &task_ids)
        };
        let get_field = |key| record.lines().find_map(|line| line.trim_start().strip_prefix(key));
        let patterns = ["StdErr=", "StdOut="].into_iter().filter_map(get_field);
        let files =
            patterns.filter_map(|pattern| match self.resolve_pattern(Path::new("/"), pattern)? {
                OutputFile::Shared(path) if has_job_id(&path) => Some(OutputFile::PerJob(path)),
                file => Some(file),
            });
        Some(ControllerRecord { files: files.collect(), is_array_task: array_id.is_some() })
    }

    /// A field that the environment lacks, such as the job's name, is a wildcard, provided that
    /// `pattern` holds the job's id and matches exactly one file. With no wildcard, the file need
    /// not exist.
    fn resolve_pattern(&self, directory: &Path, pattern: &str) -> Option<OutputFile> {
        // The literal parts of the pattern, with a wildcard between each two.
        let (mut parts, mut literal, mut has_id) = (Vec::new(), String::new(), false);
        let mut rest = pattern;
        while let Some((text, code)) = rest.split_once('%') {
            literal += text;
            let letter = code.trim_start_matches(|digit: char| digit.is_ascii_digit());
            let width = code[..code.len() - letter.len()].parse().unwrap_or(0).min(10);
            let mut letters = letter.chars();
            match letters.next()? {
                'j' | 'J' => (literal, has_id) = (format!("{literal}{:0>width$}", self.id), true),
                'u' => literal += &self.user,
                'N' => literal += &self.node,
                '%' => literal.push('%'),
                // In a glob, `**` has another meaning.
                _ if literal.is_empty() && !parts.is_empty() => {}
                _ => parts.push(glob::Pattern::escape(&std::mem::take(&mut literal))),
            }
            rest = letters.as_str();
        }
        literal += rest;
        if parts.is_empty() {
            let path = directory.join(literal);
            return Some(if has_id { OutputFile::PerJob(path) } else { OutputFile::Shared(path) });
        }
        parts.push(glob::Pattern::escape(&literal));
        let glob = Path::new(&glob::Pattern::escape(directory.to_str()?)).join(parts.join("*"));
        let mut paths = glob::glob(glob.to_str().filter(|_| has_id)?).ok()?.flatten();
        paths.next().filter(|_| paths.next().is_none()).map(OutputFile::PerJob)
    }
}

/// Returns the working directory, and the file name patterns of standard error and output.
fn read_output_patterns() -> (PathBuf, Vec<String>) {
    let directory = PathBuf::from(variable("SLURM_JOB_WORK_DIR").unwrap_or_default());
    let output = variable("SLURM_JOB_STDOUT").unwrap_or_else(|_| "slurm-%j.out".into());
    (directory, variable("SLURM_JOB_STDERR").into_iter().chain([output]).collect())
}

/// Whether no two jobs share the regular file that `pattern` names.
fn is_per_job_pattern(pattern: &str) -> bool {
    let unpadded = pattern.replace(|next: char| next.is_ascii_digit(), "").replace("%%", "");
    let has_field = |field| unpadded.contains(field);
    has_field("%j")
        || has_field("%J")
        || has_field("%A") && has_field("%a")
        || pattern == "/dev/null"
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn find_existing_path(job: &Job, directory: &Path, pattern: &str) -> Option<PathBuf> {
        Some(job.resolve_pattern(directory, pattern)?.get_path().to_owned())
            .filter(|path| path.exists())
    }

    #[test]
    fn a_pattern_finds_the_jobs_own_file_or_none() {
        let folder = tempfile::Builder::new().prefix("run[1]").tempdir().unwrap();
        for name in ["fit-71.out", "fit-171.out", "ana.0071.n1%", "70_1.out", "a71", "b171"] {
            std::fs::write(folder.path().join(name), "").unwrap();
        }
        let (id, user, node) = ("71".into(), "ana".into(), "n1".into());
        let job = Job { id, user, node, starts_here: true, is_parallel: true };
        for (pattern, name) in [
            ("%x-%j.out", Some("fit-71.out")),
            ("%u.%4j.%N%%", Some("ana.0071.n1%")),
            ("%A_%a.out", None),
            ("%x%j", None),
            ("slurm-%j.out", None),
        ] {
            let expected = name.map(|name| folder.path().join(name));
            assert_eq!(find_existing_path(&job, folder.path(), pattern), expected, "{pattern}");
        }
    }

    #[test]
    fn a_controller_path_is_per_job_only_if_no_other_array_task_shares_it() {
        let (id, user, node) = ("71".into(), "ana".into(), "n1".into());
        let job = Job { id, user, node, starts_here: true, is_parallel: true };
        for (array_fields, name, expected) in [
            ("", "71.out", true),
            ("", "all.out", false),
            ("ArrayJobId=70 ArrayTaskId=4 ", "70_4.out", true),
            ("ArrayJobId=70 ArrayTaskId=4 ", "71.out", true),
            ("ArrayJobId=70 ArrayTaskId=4 ", "70.out", false),
            ("ArrayJobId=71 ArrayTaskId=5 ", "71.out", false),
        ] {
            let text = format!("JobId=71 {array_fields}JobName=fit\n   StdOut=/home/{name}\n");
            let record = job.parse_record(&text).unwrap();
            assert_eq!(record.is_array_task, !array_fields.is_empty());
            assert_eq!(matches!(record.files[..], [OutputFile::PerJob(_)]), expected, "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn no_pattern_finds_a_file_without_the_jobs_id(
            pattern in r"(%[0-9]{0,22}[jxAuN%é]?|[*?\[\]é]){1,4}",
        ) {
            let folder = tempfile::tempdir().unwrap();
            std::fs::write(folder.path().join("other"), "").unwrap();
            let (id, user, node) = ("71".into(), "*".into(), "?".into());
            let job = Job { id, user, node, starts_here: true, is_parallel: true };
            prop_assert_eq!(find_existing_path(&job, folder.path(), &pattern), None);
        }
    }
}
