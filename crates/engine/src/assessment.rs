//! An assessment in three steps, so that queries can run during the long one.

use nodesleuth_proto::analysis::Analysis;
use nodesleuth_proto::history::AttemptId;

use crate::Engine;
use crate::detectors::Detectors;
use crate::fusion::candidates::CandidateCache;
use crate::inventory::Inventory;
use crate::outcomes::Outcomes;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AssessmentScope {
    Full,
    /// Keeps the last result on packet loss, which takes seconds when much of a large cluster loses
    /// packets. All other evidence is assessed.
    ExceptPacketLoss,
}

/// The state that an assessment changes and no query reads, moved out of the engine. Until it is
/// returned with [`Engine::end_assessment`], the engine must not be changed.
#[must_use]
pub struct PendingAssessment {
    outcomes: Outcomes,
    candidates: CandidateCache,
    changed_jobs: Vec<AttemptId>,
}

/// The borrows with which the stages of an assessment run.
pub struct Assessor<'a> {
    pub inventory: &'a Inventory,
    pub detectors: &'a Detectors,
    pub outcomes: &'a mut Outcomes,
    pub candidates: &'a mut CandidateCache,
}

impl Engine {
    /// Indexes the events since the last assessment.
    pub fn begin_assessment(&mut self, scope: AssessmentScope) -> PendingAssessment {
        let changed_jobs = self.update_inventory();
        self.detectors.iter_mut().for_each(|detector| detector.update_indexes());
        if scope == AssessmentScope::Full {
            self.detectors.tcp_loss.invalidate_output();
        }
        PendingAssessment {
            outcomes: std::mem::take(&mut self.outcomes),
            candidates: std::mem::take(&mut self.candidates),
            changed_jobs,
        }
    }

    /// Runs the detectors, fusion and classification.
    pub fn compute_analysis(&self, assessment: &mut PendingAssessment) -> Analysis {
        let PendingAssessment { outcomes, candidates, changed_jobs } = assessment;
        let Self { inventory, detectors, .. } = self;
        Assessor { inventory, detectors, outcomes, candidates }
            .run_stages(std::mem::take(changed_jobs))
    }

    pub fn end_assessment(&mut self, assessment: PendingAssessment) {
        (self.outcomes, self.candidates) = (assessment.outcomes, assessment.candidates);
    }
}
