//! Feeds a timeline to one engine, which never receives anything before its time.

use std::collections::BTreeSet;

use anyhow::Result;
use nodesleuth_engine::Engine;
use nodesleuth_proto::Time;
use nodesleuth_proto::history::NodeId;
use nodesleuth_proto::node_event::{NodeEvent, NodeEventKind};
use nodesleuth_proto::topology::Topology;
use nodesleuth_proto::verdict::{Kind, Verdict};

use super::is_failure;
use super::schedule::AssessmentSchedule;
use super::timeline::{Step, Timeline};
use super::verdicts::{VerdictLog, VerdictSpan};
use crate::input::ProgressLine;

pub struct Replay<'a> {
    pub engine: Engine,
    pub verdicts: VerdictLog,
    pub assessment_count: usize,
    timeline: &'a Timeline<'a>,
    schedule: AssessmentSchedule,
    /// Indexes into the timeline's jobs.
    running_jobs: BTreeSet<usize>,
}

pub fn replay_timeline<'a>(
    timeline: &'a Timeline<'a>,
    topology: Option<&Topology>,
) -> Result<Replay<'a>> {
    let failure_count = timeline.jobs.iter().filter(|job| is_failure(job.outcome)).count();
    let mut replay = Replay {
        engine: Engine::default(),
        verdicts: VerdictLog::default(),
        assessment_count: 0,
        timeline,
        schedule: AssessmentSchedule::new(timeline.jobs.len(), failure_count),
        running_jobs: BTreeSet::new(),
    };
    if let Some(topology) = topology {
        replay.engine.set_topology(topology);
    }
    let (mut previous_time, mut progress) = (Time::MIN, ProgressLine::default());
    for steps in timeline.steps.chunk_by(|left, right| left.0 == right.0) {
        let time = steps[0].0;
        if steps.iter().any(|(_, step)| replay.needs_assessment_before(step)) {
            replay.assess_engine(previous_time)?;
        }
        steps.iter().try_for_each(|&(_, step)| replay.apply_step(time, step))?;
        if replay.schedule.is_due {
            replay.assess_engine(time)?;
            let (done, total) = (replay.engine.get_all_jobs().len(), timeline.jobs.len());
            progress.update_text(|| format!("Replaying: {done} of {total} jobs"));
        }
        previous_time = time;
    }
    replay.assess_engine(previous_time)?;
    Ok(replay)
}

impl Replay<'_> {
    fn find_unplanned_node(&self, event: &NodeEvent) -> Option<NodeId> {
        let node = self.engine.get_history().find_cluster_node(&event.cluster, &event.node);
        node.filter(|_| event.kind != NodeEventKind::Planned)
    }

    /// A verdict that the jobs alone support must be found before the engine receives the record.
    fn needs_assessment_before(&self, step: &Step<'_>) -> bool {
        let Step::EventStart(event) = step else { return false };
        let node = self.find_unplanned_node(event);
        node.is_some_and(|node| self.schedule.count_unassessed_failures(node) > 0)
    }

    fn apply_step(&mut self, time: Time, step: Step<'_>) -> Result<()> {
        match step {
            Step::EventStart(event) => {
                self.engine.add_node_event(&NodeEvent { end: None, ..event.clone() });
                if event.end.is_none() {
                    self.apply_repair(event, time);
                }
            }
            Step::EventEnd(event) => {
                self.engine.add_node_event(event);
                self.apply_repair(event, time);
            }
            Step::JobStart(index) => drop(self.running_jobs.insert(index)),
            Step::Note(note) => self.engine.add_note(note.clone()),
            Step::JobEnd(index) => {
                self.running_jobs.remove(&index);
                let job = &self.timeline.jobs[index];
                if let Some(attempt) = self.engine.add_job(job)? {
                    let nodes = self.engine.get_history().nodes_of(attempt);
                    self.schedule.count_job(nodes, is_failure(job.outcome));
                }
            }
        }
        Ok(())
    }

    /// Does what an administrator would with `nodesleuth repaired` for a `bad` node that returns to
    /// service. Otherwise the old verdict would appear to predict the node's next record.
    fn apply_repair(&mut self, event: &NodeEvent, time: Time) {
        if let Some(node) = self.find_unplanned_node(event)
            && self.verdicts.record_repair(node, time)
        {
            let name = self.engine.get_history().node_name(node).to_owned();
            self.engine.mark_repaired(&name, time);
        }
    }

    fn assess_engine(&mut self, time: Time) -> Result<()> {
        for job in self.running_jobs.iter().map(|&index| &self.timeline.jobs[index]) {
            self.engine.add_job(&job.to_running(time.min(job.end)))?;
        }
        let suspects = self.engine.assess().suspects;
        self.assessment_count += 1;
        let history = self.engine.get_history();
        let (mut node_verdicts, mut spans) = (Vec::new(), Vec::new());
        for suspect in suspects {
            let mut nodes: Vec<_> =
                suspect.nodes.iter().filter_map(|name| history.find_node(name)).collect();
            nodes.sort_unstable();
            if suspect.kind != Kind::Switch || suspect.verdict == Verdict::Suspect {
                node_verdicts.extend(nodes.iter().map(|&node| (node, suspect.verdict)));
            }
            if suspect.verdict == Verdict::Bad {
                let counts =
                    nodes.iter().map(|&node| self.schedule.count_unassessed_failures(node));
                let max_delay_jobs = counts.max().unwrap_or(0).saturating_sub(1);
                let (start, end, repaired_at) = (time, None, None);
                spans.push(VerdictSpan { suspect, nodes, start, end, repaired_at, max_delay_jobs });
            }
        }
        self.verdicts.record_assessment(time, spans);
        self.schedule.record_assessment(node_verdicts.into_iter());
        Ok(())
    }
}
