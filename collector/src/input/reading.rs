//! What was read, what was skipped, and why.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use nodesleuth_schedulers::{EXPORT_COMMAND, ReadError, Skip, Summary};
use serde::Serialize;

use crate::text::write_field;
use crate::text::{Plain, count};

/// How many bad records or other files a person is shown. JSON has more.
const MOST_SHOWN: usize = 10;

#[derive(Debug, Default, Serialize)]
pub struct Reading {
    /// Attempts in the chosen period, repeats included.
    pub attempts: usize,
    /// Attempts that had been read or stored before.
    pub repeats: usize,
    pub outside_period: usize,
    pub files: Vec<FileRead>,
    /// Files in folders that hold no usable job history.
    pub passed_over: Vec<PassedOver>,
}

#[derive(Debug, Serialize)]
pub struct FileRead {
    path: String,
    #[serde(flatten)]
    pub summary: Summary,
}

#[derive(Debug, Serialize)]
pub struct PassedOver {
    pub path: String,
    reason: String,
    /// The reason with its cure.
    #[serde(skip)]
    pub advice: String,
    /// The file is a job history, though not a usable one.
    #[serde(skip)]
    pub telling: bool,
}

impl Reading {
    pub(super) fn add_file(&mut self, path: String, summary: Summary) {
        self.files.push(FileRead { path, summary });
    }

    pub(super) fn pass_over(&mut self, path: String, error: &ReadError) {
        let advice = error.to_string();
        let reason = advice.split(". ").next().unwrap_or_default().to_owned();
        let telling = !matches!(error, ReadError::Unrecognised);
        self.passed_over.push(PassedOver { path, reason, advice, telling });
    }

    pub(super) fn damage(&self) -> impl Iterator<Item = String> {
        self.files.iter().flat_map(|FileRead { path, summary }| {
            summary
                .damage
                .iter()
                .map(move |bad| format!("{path}, line {}: {}", bad.line, bad.reason))
        })
    }

    fn skipped(&self) -> BTreeMap<Skip, usize> {
        let mut skipped = BTreeMap::new();
        for (&skip, &records) in self.files.iter().flat_map(|file| &file.summary.skipped) {
            *skipped.entry(skip).or_default() += records as usize;
        }
        skipped
    }
}

impl Display for Reading {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let formats = self.files.iter().filter_map(|file| file.summary.format);
        let mut formats: Vec<String> = formats.map(|format| format.to_string()).collect();
        formats.sort();
        formats.dedup();
        let from = match self.files.as_slice() {
            [only] => Plain(&only.path).to_string(),
            files => count(files.len(), "file"),
        };
        writeln!(
            out,
            "Read {} from {from} ({}).",
            count(self.attempts, "job"),
            formats.join("; ")
        )?;

        let skipped = self.skipped();
        let reasons = skipped.iter().map(|(skip, &records)| (skip.to_string(), records)).chain([
            ("known already".into(), self.repeats),
            ("outside --since and --until".into(), self.outside_period),
        ]);
        let reasons = reasons.filter(|&(_, records)| records > 0);
        write_field(
            out,
            "Skipped",
            reasons.map(|(why, n)| format!("{}: {why}", count(n, "record"))),
        )?;
        write_field(out, "Damage", self.damage().take(MOST_SHOWN))?;
        let cut = skipped.contains_key(&Skip::CutShort);
        let cure = format!("Narrow columns hide jobs, mostly large ones. Use: {EXPORT_COMMAND}");
        write_field(out, "Caution", cut.then_some(cure))?;

        let others = self.passed_over.iter().map(|file| format!("{}: {}", file.path, file.reason));
        let more = self.passed_over.len().checked_sub(MOST_SHOWN).filter(|&more| more > 0);
        let more = more.map(|more| format!("and {}", count(more, "other file")));
        write_field(out, "Not read", others.take(MOST_SHOWN).chain(more))
    }
}
