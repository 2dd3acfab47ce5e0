//! Ingests evidence, and runs the stages of an assessment.

use nodesleuth_proto::Time;
use nodesleuth_proto::analysis::Analysis;
use nodesleuth_proto::history::{AttemptId, History};
use nodesleuth_proto::hostlist::HostlistError;
use nodesleuth_proto::job::JobRecord;
use nodesleuth_proto::note::JobNote;
use nodesleuth_proto::report::Report;
use nodesleuth_proto::topology::Topology;
use nodesleuth_proto::verdict::Verdict;

use crate::assessment::{AssessmentScope, Assessor};
use crate::detectors::Detectors;
use crate::fusion::candidates::CandidateCache;
use crate::fusion::{Fusion, signals};
use crate::inventory::Inventory;
use crate::outcomes::Outcomes;
use crate::trends::Trends;
use crate::{patterns, verdict};

/// The same evidence gives the same assessment, in whatever order it was added.
#[derive(Default)]
pub struct Engine {
    pub(crate) inventory: Inventory,
    pub(crate) detectors: Detectors,
    pub(crate) trends: Trends,
    pub(crate) outcomes: Outcomes,
    pub(crate) candidates: CandidateCache,
}

impl Engine {
    pub fn with_history(history: History) -> Self {
        Self { inventory: Inventory::new(history), ..Self::default() }
    }

    /// Returns `None` for an attempt that is known already.
    pub fn add_job(&mut self, job: &JobRecord<'_>) -> Result<Option<AttemptId>, HostlistError> {
        self.inventory.history.add(job)
    }

    /// Replaces all running attempts. Each of `jobs` must have `Outcome::Running`.
    pub fn set_running_jobs(&mut self, jobs: &[JobRecord<'_>]) -> Result<(), HostlistError> {
        self.inventory.history.clear_running_attempts();
        jobs.iter().try_for_each(|job| self.add_job(job).map(drop))
    }

    /// A note may arrive before its job.
    pub fn add_note(&mut self, note: JobNote) {
        self.inventory.notes.add_note(note);
    }

    /// Takes each report once, with its times on the collector's clock.
    pub fn add_report(&mut self, report: &Report) {
        let node = self.inventory.ingest_report(report);
        self.trends.add_report(&self.inventory.addresses, node, report);
        for detector in self.detectors.iter_mut() {
            detector.ingest_report(&mut self.inventory, node, report);
        }
    }

    pub fn set_topology(&mut self, topology: &Topology) {
        self.inventory.set_topology(topology);
        self.candidates.reset_switches(self.inventory.fabric.switches.len());
    }

    /// Takes the scheduler's node list, which distinguishes compute nodes from servers.
    pub fn add_compute_nodes<'a>(&mut self, hosts: impl IntoIterator<Item = &'a str>) {
        self.inventory.add_compute_nodes(hosts);
    }

    /// Resets the evidence on a node or a switch. Earlier failures stay attributed to it, so that
    /// they do not count against its neighbours.
    pub fn mark_repaired(&mut self, name: &str, at: Time) {
        self.inventory.mark_repaired(name, at);
    }

    /// Applies `map_time` to every timestamp from a report or a repair, after the clock that gave
    /// them was corrected. Jobs and notes keep theirs. `map_time` must be non-decreasing.
    pub fn remap_times(&mut self, map_time: impl Fn(Time) -> Time) {
        let map_finite =
            |time| if time == Time::MIN || time == Time::MAX { time } else { map_time(time) };
        self.inventory.remap_times(&map_finite);
        self.trends.remap_times(&map_finite);
        self.detectors.iter_mut().for_each(|detector| detector.remap_times(&map_finite));
    }

    /// Later assessments and queries give pseudonyms for users and jobs' names, with the same verdicts.
    pub fn pseudonymize_names(&mut self) {
        self.outcomes.name_stems.update(&self.inventory.history);
        self.inventory.history.pseudonymize_names();
    }

    pub fn assess(&mut self) -> Analysis {
        let mut assessment = self.begin_assessment(AssessmentScope::Full);
        let analysis = self.compute_analysis(&mut assessment);
        self.end_assessment(assessment);
        analysis
    }

    /// Returns the attempts that are new, or whose notes changed.
    pub(crate) fn update_inventory(&mut self) -> Vec<AttemptId> {
        let changed_jobs = self.inventory.update_indexes();
        if self.inventory.update_topology_match() {
            self.candidates.reset_switches(self.inventory.fabric.switches.len());
        }
        self.candidates.invalidate_components(self.inventory.resolve_repairs());
        self.candidates.invalidate_components(self.inventory.resolve_node_events());
        let detectors = self.detectors.iter_mut();
        let recoveries = detectors.flat_map(|detector| detector.find_recoveries(&self.inventory));
        self.inventory.recoveries = recoveries.collect();
        changed_jobs
    }
}

impl Assessor<'_> {
    pub fn run_stages(self, changed_jobs: Vec<AttemptId>) -> Analysis {
        let inventory = self.inventory;
        let rescored_jobs = self.outcomes.update_jobs(inventory, &changed_jobs);
        self.candidates.update_scores(inventory, self.outcomes, &rescored_jobs);
        let outputs = self.detectors.iter().map(|detector| detector.detect_faults(inventory));
        let mut detected = signals::merge_outputs(inventory, outputs.collect());

        let mut fusion = Fusion::new(inventory, self.outcomes, self.candidates, &detected.signals);
        fusion.mark_fully_explained(&detected.explained_jobs);
        let faults = fusion.find_faults();
        let verdicts = verdict::classify_faults(&mut fusion, &faults);
        let suspects: Vec<_> = (verdicts.suspects.iter())
            .map(|classification| verdict::build_suspect(&fusion, classification))
            .collect();
        let mut patterns = std::mem::take(&mut detected.patterns);
        patterns.extend(patterns::find_patterns(&fusion, &faults, &verdicts));
        let has_bad = suspects.iter().any(|suspect| suspect.verdict == Verdict::Bad);
        Analysis {
            job_count: inventory.get_all_jobs().len(),
            node_count: inventory.count_active_nodes(),
            suspects,
            patterns,
            advice: patterns::list_advice(inventory, fusion.outcomes, has_bad),
        }
    }
}
