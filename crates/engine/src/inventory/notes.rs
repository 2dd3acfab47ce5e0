//! Joins notes from hooks and output files to the attempts that they are about.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use nodesleuth_proto::Time;
use nodesleuth_proto::history::{AttemptId, History};
use nodesleuth_proto::note::JobNote;

/// How long after an attempt's end its epilogue may still run.
const MAX_EPILOGUE_SECONDS: Time = 600;

#[derive(Default)]
pub struct Notes {
    /// Each note with its sequence number in order of arrival.
    by_job: HashMap<String, BTreeMap<JobNote, usize>>,
    added_count: usize,
    removed_count: usize,
    unmatched: HashSet<String>,
    merged: HashMap<AttemptId, JobNote>,
}

impl Notes {
    pub fn add_note(&mut self, note: JobNote) {
        self.unmatched.insert(note.job.clone());
        self.by_job.entry(note.job.clone()).or_default().insert(note, self.added_count);
        self.added_count += 1;
    }

    /// Also unmatches the remaining notes, since attempt ids change.
    pub fn remove_oldest_notes(&mut self, note_count: usize) {
        self.removed_count += note_count;
        self.by_job.retain(|_, notes| {
            notes.retain(|_, sequence_number| *sequence_number >= self.removed_count);
            !notes.is_empty()
        });
        self.unmatched = self.by_job.keys().cloned().collect();
        self.merged.clear();
    }

    pub fn get_note(&self, attempt: AttemptId) -> Option<&JobNote> {
        self.merged.get(&attempt)
    }

    /// Attempts whose output names a host that only agents can identify.
    pub fn list_jobs_naming_addresses(&self) -> impl Iterator<Item = AttemptId> {
        let is_address = |host: &String| host.parse::<std::net::IpAddr>().is_ok();
        self.merged.iter().filter_map(move |(&attempt, note)| {
            let output = note.output.as_ref()?;
            let mut hosts = output.suspects.iter().chain(&output.reporters);
            (!output.lids.is_empty() || hosts.any(is_address)).then_some(attempt)
        })
    }

    /// Matches new notes and new attempts. Returns the attempts whose notes changed.
    pub fn match_notes(&mut self, history: &History, new_attempts: &[AttemptId]) -> Vec<AttemptId> {
        if !self.by_job.is_empty() {
            let ids = new_attempts.iter().map(|&attempt| history.job_id(attempt));
            self.unmatched
                .extend(ids.filter(|&id| self.by_job.contains_key(id)).map(str::to_owned));
        }
        let mut changed = Vec::new();
        for job in std::mem::take(&mut self.unmatched) {
            for attempt in history.attempts_of(&job) {
                let own = self.by_job[&job]
                    .keys()
                    .filter(|note| find_noted_attempt(history, note) == Some(attempt));
                let note = own
                    .cloned()
                    .map(|mut note| {
                        let is_ambiguous = note.is_cumulative && is_rerun(history, &job, attempt);
                        note.output.take_if(|_| is_ambiguous);
                        note
                    })
                    .reduce(merge_notes);
                if note.as_ref() != self.merged.get(&attempt) {
                    changed.push(attempt);
                    match note {
                        Some(note) => self.merged.insert(attempt, note),
                        None => self.merged.remove(&attempt),
                    };
                }
            }
        }
        changed
    }
}

fn find_noted_attempt(history: &History, note: &JobNote) -> Option<AttemptId> {
    let covers = |&attempt: &AttemptId| {
        let attempt = history.attempt(attempt);
        note.at.is_none_or(|at| {
            (attempt.start..=attempt.end.saturating_add(MAX_EPILOGUE_SECONDS)).contains(&at)
        })
    };
    history
        .attempts_of(&note.job)
        .filter(covers)
        .max_by_key(|&attempt| history.attempt(attempt).start)
}

/// Whether the same user has an earlier attempt with `job_id`. Another user's is a reused id.
fn is_rerun(history: &History, job_id: &str, attempt: AttemptId) -> bool {
    let current = history.attempt(attempt);
    let mut attempts = history.attempts_of(job_id).map(|other| history.attempt(other));
    attempts.any(|other| other.start < current.start && other.user == current.user)
}

fn merge_notes(earlier: JobNote, mut later: JobNote) -> JobNote {
    later.hosts.extend(earlier.hosts);
    later.output = later.output.or(earlier.output);
    later.library = later.library.or(earlier.library);
    later.launcher = later.launcher.or(earlier.launcher);
    later
}
