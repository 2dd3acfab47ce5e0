//! Collects one suspect's cause, evidence and remediation.

use nodesleuth_proto::Time;
use nodesleuth_proto::analysis::SuspectAnalysis;
use nodesleuth_proto::component::Component;
use nodesleuth_proto::evidence::guard::Guard;
use nodesleuth_proto::evidence::outcomes::{
    Alternative, JobScope, OutcomeEvidence, OutcomeRemediation,
};
use nodesleuth_proto::evidence::{Evidence, Remediation};
use nodesleuth_proto::history::{AttemptId, NodeId};
use nodesleuth_proto::hostlist;
use nodesleuth_proto::note::FailureClass;
use nodesleuth_proto::text::timestamp;
use nodesleuth_proto::verdict::{Cause, Kind};

use super::Classification;
use crate::component::ComponentId;
use crate::contrast::Contrast;
use crate::fusion::Fusion;
use crate::fusion::exposure::ExposedJob;
use crate::fusion::modes::FailureMode;
use crate::guards::build_guard_evidence;
use crate::inventory::Inventory;
use crate::outcomes::workload_state::FailurePhase;
use crate::params::{SECONDS_PER_DAY, VERDICT};

/// A suspect that has run no job for this long is reported as idle.
const IDLE_SECONDS: Time = 2 * SECONDS_PER_DAY;
const MIN_UNAFFECTED_JOBS: usize = 3;
/// Less probable alternatives are not reported.
const MIN_ALTERNATIVE_PROBABILITY: f64 = 0.02;

struct SuspectBuilder<'a> {
    fusion: &'a Fusion<'a>,
    inventory: &'a Inventory,
    classification: &'a Classification<'a>,
    component: ComponentId,
    name: String,
    nodes: Vec<NodeId>,
    mode: FailureMode,
    /// The component's jobs from the onset of the fault on.
    jobs: &'a [ExposedJob],
}

pub fn build_suspect(fusion: &Fusion<'_>, classification: &Classification<'_>) -> SuspectAnalysis {
    let Classification { fault, group, lost_jobs, guards, .. } = classification;
    let (inventory, posterior, component) =
        (fusion.inventory, &fault.posterior, fault.get_component());
    let (kind, name) = match group {
        Some(nodes) => {
            (Kind::Group, hostlist::collapse(inventory.list_node_names(nodes.iter().copied())))
        }
        None => (component.get_kind(), inventory.format_component_name(component)),
    };
    let jobs = classification.jobs;
    let nodes = group.clone().unwrap_or_else(|| inventory.list_members(component));
    let mode = posterior.get_mode().mode;
    let builder =
        SuspectBuilder { fusion, inventory, classification, component, name, nodes, mode, jobs };

    let signal = fusion.get_fault_signal(fault).map(|combined| combined.primary);
    let first_start =
        jobs.first().filter(|_| !lost_jobs.is_empty() || signal.is_none()).map(|job| job.start);
    let since =
        signal.map(|signal| signal.since).into_iter().chain(first_start).min().unwrap_or_default();
    let comparison = classification.contrast.as_ref().map(|contrast| contrast.comparison);

    let signals = fusion.signals.get(&component).map_or(&[][..], |combined| &combined.signals);
    let mut evidence: Vec<_> = signals.iter().flat_map(|signal| signal.evidence.clone()).collect();
    evidence.extend(builder.list_outcome_evidence(since).map(Evidence::Outcome));
    evidence
        .extend(classification.contrast_guard.map(|guard| build_guard_evidence(guard.name, None)));
    if let Some(user) = guards.single_user.map(|user| inventory.history.text(user)) {
        evidence.push(build_guard_evidence(Guard::SingleUser, Some(user)));
        evidence.extend(
            guards.is_output_only.then(|| build_guard_evidence(Guard::UserOutputOnly, Some(user))),
        );
    }
    let mut attributed_jobs: Vec<_> =
        (lost_jobs.iter().zip(&classification.lost_job_probabilities))
            .map(|(&job, &probability)| {
                (inventory.history.shown_id(job).to_owned(), round_probability(probability))
            })
            .collect();
    attributed_jobs.dedup_by(|later, earlier| later.0 == earlier.0);
    let (job_ids, job_probabilities) = attributed_jobs.into_iter().unzip();
    let lost_job_ends = lost_jobs.iter().map(|&job| inventory.history.attempt(job).end);
    let last_evidence_at =
        lost_job_ends.chain(signal.map(|signal| signal.last_observed_at)).fold(since, Time::max);
    let node_names = inventory.list_owned_node_names(builder.nodes.iter().copied());
    let components = match (group, signal.and_then(|signal| signal.device.clone())) {
        (Some(_), _) => {
            node_names.iter().map(|node| Component::Node { node: node.clone() }).collect()
        }
        (None, device) => vec![device.unwrap_or_else(|| inventory.describe_component(component))],
    };
    SuspectAnalysis {
        kind,
        topology_unit: match component {
            ComponentId::Switch(index) => inventory.fabric.switches[index].unit,
            _ => Default::default(),
        },
        nodes: node_names,
        components,
        verdict: classification.verdict,
        probability: round_probability(classification.probability),
        cause: signal.map_or_else(|| builder.infer_cause(), |signal| signal.cause),
        since: timestamp(since),
        last_evidence_at: timestamp(last_evidence_at),
        jobs: job_ids,
        job_probabilities,
        one_user: guards.single_user.is_some(),
        evidence,
        comparison,
        remediation: match signal.filter(|_| group.is_none()) {
            Some(signal) => signal.remediation.clone(),
            None => Remediation::Outcome(OutcomeRemediation { scope: builder.get_scope() }),
        },
        name: builder.name,
    }
}

fn round_probability(probability: f64) -> f64 {
    (probability.min(VERDICT.max_reported_probability) * 1e3).round() / 1e3
}

impl SuspectBuilder<'_> {
    fn list_outcome_evidence(&self, since: Time) -> impl Iterator<Item = OutcomeEvidence> {
        let scheduler_job_count = self.count_naming_jobs(false);
        let evidence = [
            self.classification
                .contrast
                .as_ref()
                .map(|contrast| self.describe_contrast(contrast, since)),
            self.describe_unaffected_jobs(),
            self.describe_output(),
            (scheduler_job_count > 0)
                .then_some(OutcomeEvidence::SchedulerFailedNode { job_count: scheduler_job_count }),
            self.describe_alternatives(),
            self.describe_idle_time(),
            (self.classification.fault.posterior.active_probability < 0.5)
                .then_some(OutcomeEvidence::Recovering),
            self.describe_topology_gap(),
        ];
        evidence.into_iter().flatten()
    }

    fn get_scope(&self) -> JobScope {
        let exposure = &self.classification.fault.posterior.exposure;
        match self.mode {
            FailureMode::MultiNode => JobScope::MultiNode,
            FailureMode::OneUser => {
                let user =
                    exposure.affected_user.map_or("", |user| self.inventory.history.text(user));
                JobScope::OneUser { user: user.to_owned() }
            }
            FailureMode::OneLibrary => {
                let library =
                    exposure.affected_library.map(|index| self.inventory.libraries[index].clone());
                JobScope::OneLibrary { library: library.unwrap_or_default() }
            }
            FailureMode::Crash | FailureMode::Launch | FailureMode::Hang => JobScope::All,
        }
    }

    fn count_lost_jobs(&self, predicate: impl Fn(AttemptId) -> bool) -> usize {
        self.classification.lost_jobs.iter().filter(|&&job| predicate(job)).count()
    }

    fn count_in_phase(&self, phase: FailurePhase) -> usize {
        self.count_lost_jobs(|job| {
            self.fusion.outcomes.get_failure(job).is_some_and(|failure| failure.phase == phase)
        })
    }

    fn count_with_output(&self, is_class: impl Fn(FailureClass) -> bool) -> usize {
        let get_output = |job| self.inventory.notes.get_note(job)?.output.as_ref();
        self.count_lost_jobs(|job| {
            get_output(job).is_some_and(|output| !output.weak && is_class(output.class))
        })
    }

    /// The lost jobs for which the output, or else the scheduler, accuses one of the suspect's nodes.
    fn count_naming_jobs(&self, is_from_output: bool) -> usize {
        let get_evidence = |job| self.fusion.outcomes.get_failure(job)?.evidence.as_ref();
        self.count_lost_jobs(|job| {
            get_evidence(job).is_some_and(|evidence| {
                evidence.is_from_output == is_from_output
                    && evidence.accused_nodes.iter().any(|node| self.nodes.contains(node))
            })
        })
    }

    fn describe_contrast(&self, contrast: &Contrast, since: Time) -> OutcomeEvidence {
        let has_lost_jobs = !self.classification.lost_jobs.is_empty();
        let count_if_mode =
            |mode, phase| (has_lost_jobs && self.mode == mode).then(|| self.count_in_phase(phase));
        OutcomeEvidence::JobComparison {
            component: self.inventory.describe_component(self.component),
            scope: if has_lost_jobs { self.get_scope() } else { JobScope::All },
            since: timestamp(since),
            comparison: contrast.comparison,
            control_group: contrast.control_group,
            censored_control_count: contrast.censored_control_count,
            launch_failure_count: count_if_mode(FailureMode::Launch, FailurePhase::Launch),
            timeout_count: count_if_mode(FailureMode::Hang, FailurePhase::Timeout),
            has_users: self
                .jobs
                .iter()
                .any(|job| !self.inventory.history.text(job.user).is_empty()),
        }
    }

    /// Shows why benchmarks and most users see nothing wrong.
    fn describe_unaffected_jobs(&self) -> Option<OutcomeEvidence> {
        let unaffected_jobs = self.jobs.iter().filter(|job| !job.is_in_scope(self.mode));
        let tally = self.fusion.outcomes.tally_jobs(unaffected_jobs.map(|job| job.attempt));
        (tally.jobs >= MIN_UNAFFECTED_JOBS && !self.classification.lost_jobs.is_empty()).then(
            || {
                let component = self.inventory.describe_component(self.component);
                OutcomeEvidence::UnaffectedJobs { component, scope: self.get_scope(), tally }
            },
        )
    }

    fn describe_output(&self) -> Option<OutcomeEvidence> {
        let job_count = self.count_with_output(FailureClass::is_the_clusters);
        (job_count > 0).then(|| OutcomeEvidence::JobOutput {
            job_count,
            naming_job_count: self.count_naming_jobs(true),
            node: (self.nodes.len() == 1).then(|| self.name.clone()),
        })
    }

    fn describe_alternatives(&self) -> Option<OutcomeEvidence> {
        if self.classification.group.is_some() {
            return Some(OutcomeEvidence::IndistinguishableNodes { node_count: self.nodes.len() });
        }
        let &(component, probability) = (self.classification.fault.alternatives.iter())
            .filter(|&&(_, probability)| probability >= MIN_ALTERNATIVE_PROBABILITY)
            .max_by_key(|&&(component, probability)| {
                ((probability * 1e3) as i64, self.inventory.format_component_name(component))
            })?;
        let name = self.inventory.format_component_name(component);
        let explanation = match component {
            ComponentId::JobSize(min_node_count) => Alternative::JobSize { min_node_count },
            ComponentId::Library(_) => Alternative::Library { library: name },
            _ => Alternative::Hardware { name },
        };
        Some(OutcomeEvidence::Alternative {
            explanation,
            probability: (probability * 1e4).round() / 1e4,
        })
    }

    fn describe_idle_time(&self) -> Option<OutcomeEvidence> {
        let history = &self.inventory.history;
        let newest_start = history.attempt(*self.inventory.get_all_jobs().last()?).start;
        let last_jobs =
            self.nodes.iter().filter_map(|&node| self.inventory.get_node_jobs(node).last());
        let last_end = last_jobs.map(|&job| history.attempt(job).end).max()?;
        (newest_start - last_end > IDLE_SECONDS)
            .then(|| OutcomeEvidence::Idle { since: timestamp(last_end) })
    }

    /// A network fault can be attributed to a node that the topology does not cover.
    fn describe_topology_gap(&self) -> Option<OutcomeEvidence> {
        if self.inventory.topology_mismatch.is_some() {
            return Some(OutcomeEvidence::TopologyUnused);
        }
        let is_omitted =
            self.nodes.iter().any(|&node| self.inventory.topology_hosts.omits_node(node));
        is_omitted.then(|| OutcomeEvidence::NotInTopology { name: self.name.clone() })
    }

    fn infer_cause(&self) -> Cause {
        let is_majority = |job_count: usize| 2 * job_count > self.classification.lost_jobs.len();
        let is_main_class = |class| is_majority(self.count_with_output(|actual| actual == class));
        match self.mode {
            _ if is_majority(self.count_in_phase(FailurePhase::NodeFailure)) => Cause::Down,
            _ if is_main_class(FailureClass::Limits) => Cause::Limits,
            _ if is_main_class(FailureClass::Node) => Cause::Hardware,
            _ if is_main_class(FailureClass::Launch) => Cause::Launch,
            FailureMode::Launch => Cause::Launch,
            FailureMode::Hang => Cause::Hang,
            _ if is_main_class(FailureClass::Network) => Cause::Link,
            _ => Cause::Unknown,
        }
    }
}
