//! Orders all evidence by the time at which a running collector would have received it.

use nodesleuth_proto::Time;
use nodesleuth_proto::history::History;
use nodesleuth_proto::job::{JobRecord, Outcome};
use nodesleuth_proto::node_event::NodeEvent;
use nodesleuth_proto::note::JobNote;

/// Within one second, steps are in the order of these variants. A job's index is into `jobs`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step<'a> {
    EventStart(&'a NodeEvent),
    EventEnd(&'a NodeEvent),
    JobStart(usize),
    Note(&'a JobNote),
    JobEnd(usize),
}

pub struct Timeline<'a> {
    pub jobs: Vec<JobRecord<'static>>,
    /// Sorted.
    pub steps: Vec<(Time, Step<'a>)>,
}

impl<'a> Timeline<'a> {
    /// `history` must hold all of `jobs`. It gives the time at which each note's job ended.
    pub fn new(
        jobs: Vec<JobRecord<'static>>,
        notes: &'a [JobNote],
        events: &'a [NodeEvent],
        history: &History,
    ) -> Self {
        let mut steps = Vec::with_capacity(2 * jobs.len());
        for (index, job) in jobs.iter().enumerate() {
            steps.push((job.start, Step::JobStart(index)));
            steps.extend(
                (job.outcome != Outcome::Running).then_some((job.end, Step::JobEnd(index))),
            );
        }
        for note in notes {
            let attempts = history.attempts_of(&note.job).map(|attempt| history.attempt(attempt));
            let started = attempts.filter(|attempt| note.at.is_none_or(|at| attempt.start <= at));
            steps.extend(
                started.map(|attempt| attempt.end).max().map(|end| (end, Step::Note(note))),
            );
        }
        for event in events {
            steps.push((event.start, Step::EventStart(event)));
            steps.extend(event.end.map(|end| (end, Step::EventEnd(event))));
        }
        steps.sort_unstable();
        Self { jobs, steps }
    }
}
