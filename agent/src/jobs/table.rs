//! The jobs that run on this node, or lately did: whose they are, and what launched them.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use nodesleuth_proto::note::JobNote;
use parking_lot::Mutex;

use super::identify::{JobId, job_of, number, program_of};
use super::launcher::Launcher;
use crate::clock;
use crate::host::Host;
use crate::processes::{Process, Role};
use crate::reading::Reading;
use crate::sources::{Kind, Source, SourceError};

/// How long after its last process a job's epilogue may still call.
const REMEMBERED: Duration = Duration::from_secs(600);

pub static KIND: Kind =
    Kind { name: "jobs", pace: 1, devices: None, open: |_, _| Ok(Box::new(Watcher)) };

struct Watcher;

impl Source for Watcher {
    fn read(&mut self, host: &Host, out: &mut Reading) -> Result<(), SourceError> {
        out.notes = host.jobs.refresh(&host.processes());
        Ok(())
    }
}

#[derive(Default)]
pub struct Table(Mutex<Known>);

/// A job's number and its user. An array's tasks share both.
type Key = (String, u32);

#[derive(Default)]
struct Known {
    jobs: HashMap<Key, Job>,
    examined: HashMap<(u32, u64), (Option<Launcher>, Option<Key>)>,
}

struct Job {
    /// The scheduler shows that the job is this user's.
    owned: bool,
    launcher: Option<Launcher>,
    library: Option<&'static str>,
    seen: Instant,
    /// The last note that was sent.
    told: JobNote,
}

impl Table {
    /// Returns a note for each job of which more is known now.
    pub fn refresh(&self, processes: &[Process]) -> Vec<JobNote> {
        let mut notes = Vec::new();
        for (process, launcher) in self.unexamined(processes) {
            // These reads can block, so the table is not held meanwhile.
            let id = job_of(process);
            let library = launcher.and_then(|launcher| launcher.library(&program_of(process)));
            notes.extend(self.0.lock().learn(process, id, launcher, library));
        }
        notes
    }

    /// Only a job's first process shows its owner, and only a launcher its library.
    fn unexamined<'a>(&self, processes: &'a [Process]) -> Vec<(&'a Process, Option<Launcher>)> {
        let Known { jobs, examined } = &mut *self.0.lock();
        let (mut before, mut fresh, now) = (std::mem::take(examined), Vec::new(), Instant::now());
        for process in processes.iter().filter(|process| process.role == Role::Job) {
            let (id, launcher) = ((process.pid, process.started), Launcher::called(&process.name));
            match before.remove(&id).filter(|(then, _)| *then == launcher) {
                Some(known) => {
                    if let Some(job) = known.1.as_ref().and_then(|key| jobs.get_mut(key)) {
                        job.seen = now;
                    }
                    examined.insert(id, known);
                }
                None if process.depth <= 2 || launcher.is_some() => fresh.push((process, launcher)),
                None => {}
            }
        }
        jobs.retain(|_, job| now - job.seen < REMEMBERED);
        fresh
    }

    pub fn is_owner(&self, uid: u32, id: &str) -> bool {
        let key = number(id).map(|number| (number.to_owned(), uid));
        key.is_some_and(|key| self.0.lock().jobs.get(&key).is_some_and(|job| job.owned))
    }

    /// A note, of this moment, with what is known of the job.
    pub fn note_on(&self, id: &str, uid: u32) -> JobNote {
        let key = (number(id).unwrap_or_default().to_owned(), uid);
        let known = self.0.lock().jobs.get(&key).map(|job| job.note(id));
        dated(known.unwrap_or_else(|| JobNote { job: id.to_owned(), ..JobNote::default() }))
    }
}

impl Known {
    fn learn(
        &mut self,
        process: &Process,
        id: Option<JobId>,
        launcher: Option<Launcher>,
        library: Option<&'static str>,
    ) -> Option<JobNote> {
        let key = id.as_ref().and_then(|(JobId::Certain(id) | JobId::Claimed(id))| number(id));
        let key = key.map(|number| (number.to_owned(), process.uid));
        self.examined.insert((process.pid, process.started), (launcher, key.clone()));
        let job = self.jobs.entry(key?).or_insert_with(|| Job {
            owned: false,
            launcher,
            library,
            seen: Instant::now(),
            told: JobNote::default(),
        });
        job.launcher = job.launcher.into_iter().chain(launcher).min();
        job.library = job.library.or(library);
        // What is known of a claimed id waits for the hook, which has the true one.
        let Some(JobId::Certain(id)) = id else { return None };
        job.owned = true;
        let note = job.note(&id);
        (launcher.is_some() && note != job.told).then(|| {
            job.told = note.clone();
            dated(note)
        })
    }
}

impl Job {
    fn note(&self, id: &str) -> JobNote {
        JobNote {
            job: id.to_owned(),
            library: self.library.map(str::to_owned),
            launcher: self.launcher.map(|launcher| launcher.name().to_owned()),
            ..JobNote::default()
        }
    }
}

fn dated(note: JobNote) -> JobNote {
    JobNote { at: Some(clock::now()), ..note }
}
