//! What a failed job's output, or the scheduler, adds to the fact that it failed.

use nodesleuth_proto::history::{AttemptId, NodeId};
use nodesleuth_proto::job::Outcome;
use nodesleuth_proto::note::{Diagnosis, FailureClass};

use crate::inventory::Inventory;
use crate::params::OUTCOMES;

/// The likelihood of a failure's class of output, for each kind of cause.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ClassLikelihoods {
    pub own_fault: f32,
    pub network_fault: f32,
    /// A faulty node often causes file errors and crashes, which look like the program's own.
    pub node_fault: f32,
}

pub const UNINFORMATIVE: ClassLikelihoods =
    ClassLikelihoods { own_fault: 1.0, network_fault: 1.0, node_fault: 1.0 };
/// The scheduler's own report of a failed launch is seldom the program's fault.
const LAUNCH_FAILURE: ClassLikelihoods = ClassLikelihoods { own_fault: 0.1, ..UNINFORMATIVE };

#[derive(Debug, Clone, PartialEq)]
pub struct FailureEvidence {
    pub likelihoods: ClassLikelihoods,
    /// It comes from the job's output, which the user controls, and not from the scheduler.
    pub is_from_output: bool,
    /// Both are sorted, and hold only nodes of the job.
    pub accused_nodes: Vec<NodeId>,
    pub reporting_nodes: Vec<NodeId>,
    job_node_count: usize,
}

impl FailureEvidence {
    pub fn from_attempt(inventory: &Inventory, attempt: AttemptId) -> Option<Self> {
        let job = inventory.history.attempt(attempt);
        let job_nodes = inventory.get_job_nodes(attempt);
        let collect_job_nodes = |nodes: &mut dyn Iterator<Item = NodeId>| {
            let mut nodes: Vec<_> =
                nodes.filter(|node| job_nodes.binary_search(node).is_ok()).collect();
            nodes.sort_unstable();
            nodes.dedup();
            nodes
        };
        let from_scheduler = |likelihoods| Self {
            likelihoods,
            is_from_output: false,
            accused_nodes: collect_job_nodes(&mut job.failed_node.into_iter()),
            reporting_nodes: Vec::new(),
            job_node_count: job_nodes.len(),
        };
        let output = inventory.notes.get_note(attempt).and_then(|note| note.output.as_ref());
        let Some(output) = output.filter(|_| job.failed_node.is_none()) else {
            return match job.outcome {
                Outcome::LaunchFailed => Some(from_scheduler(LAUNCH_FAILURE)),
                _ => job.failed_node.map(|_| from_scheduler(UNINFORMATIVE)),
            };
        };
        let mut evidence = Self {
            likelihoods: get_class_likelihoods(output, job.outcome),
            is_from_output: true,
            accused_nodes: Vec::new(),
            reporting_nodes: Vec::new(),
            job_node_count: job_nodes.len(),
        };
        if output.class.is_the_clusters() && !output.weak {
            let resolve_host = |host: &String| inventory.resolve_job_host(attempt, host);
            let by_lid =
                output.lids.iter().filter_map(|&lid| inventory.resolve_job_lid(attempt, lid));
            let accused = collect_job_nodes(
                &mut output.suspects.iter().filter_map(resolve_host).chain(by_lid),
            );
            let reporters = output.reporters.iter().filter_map(resolve_host);
            evidence.reporting_nodes =
                collect_job_nodes(&mut reporters.filter(|node| !accused.contains(node)));
            evidence.accused_nodes = accused;
        }
        Some(evidence)
    }

    /// A node that lacks a file or a mount causes the same program error in every job of a workload,
    /// so only the first counts against a fault of the node. Output then cannot veto a contrast.
    pub fn discount_repeated_program_error(&mut self, has_program_error: &mut bool) {
        let class = &mut self.likelihoods;
        if class.node_fault < class.own_fault && std::mem::replace(has_program_error, true) {
            class.node_fault = class.own_fault;
        }
    }

    pub fn names_any_node(&self) -> bool {
        !self.accused_nodes.is_empty() || !self.reporting_nodes.is_empty()
    }

    /// The likelihood ratio of the named nodes if `node` is the faulty one, against random naming.
    pub fn compute_naming_ratio(&self, node: NodeId) -> f32 {
        let accusation_accuracy = match self.is_from_output {
            true => OUTCOMES.output_accusation_accuracy,
            false => OUTCOMES.scheduler_accuracy,
        };
        let mut ratio = 1.0;
        for (named_nodes, accuracy) in [
            (&self.accused_nodes, accusation_accuracy),
            (&self.reporting_nodes, OUTCOMES.output_reporter_accuracy),
        ] {
            if !named_nodes.is_empty() {
                let is_named = f32::from(named_nodes.binary_search(&node).is_ok());
                ratio += accuracy
                    * (is_named * self.job_node_count as f32 / named_nodes.len() as f32 - 1.0);
            }
        }
        ratio
    }
}

fn get_class_likelihoods(output: &Diagnosis, outcome: Outcome) -> ClassLikelihoods {
    let [own_fault, network_fault, node_fault] = match output.class {
        // A hung job prints only the scheduler's notice of the time limit.
        FailureClass::Resources | FailureClass::Cancelled if outcome != Outcome::Failed => {
            return UNINFORMATIVE;
        }
        class if class.is_the_clusters() && output.weak => [0.07, 0.12, 0.06],
        FailureClass::Network => [0.008, 0.48, 0.15],
        FailureClass::Launch => [0.012, 0.10, 0.12],
        FailureClass::Node => [0.004, 0.03, 0.12],
        FailureClass::Limits => [0.01, 0.02, 0.06],
        FailureClass::Application if !output.weak => [0.6, 0.05, 0.2],
        FailureClass::Resources | FailureClass::Cancelled if !output.weak => [0.1, 0.01, 0.03],
        // No message, or only that some rank exited with an error.
        _ => [0.2, 0.19, 0.26],
    };
    ClassLikelihoods { own_fault, network_fault, node_fault }
}
