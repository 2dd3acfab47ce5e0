//! Classifies each fault as `bad`, `suspect`, one of a group, or nothing.

mod suspect;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use foldhash::HashSet;
use nodesleuth_proto::history::{AttemptId, NodeId, Symbol};
use nodesleuth_proto::verdict::Verdict;
use rayon::prelude::*;

pub use self::suspect::build_suspect;
use crate::component::ComponentId;
use crate::contrast::Contrast;
use crate::contrast::node_spread::estimate_node_spread;
use crate::fusion::exposure::ExposedJob;
use crate::fusion::modes::FailureMode;
use crate::fusion::{Fault, Fusion};
use crate::guards::{ContrastGuard, UserGuards, find_contrast_guard, find_user_guards};
use crate::params::VERDICT;

pub struct Classification<'a> {
    pub fault: &'a Fault,
    /// The nodes that the evidence cannot distinguish, if there are several.
    pub group: Option<Vec<NodeId>>,
    pub verdict: Verdict,
    pub probability: f64,
    pub lost_jobs: Vec<AttemptId>,
    /// For each lost job, the probability that this fault ended it, if the fault is real.
    pub lost_job_probabilities: Vec<f64>,
    /// The component's jobs from the onset of the fault on.
    pub jobs: &'a [ExposedJob],
    pub contrast: Option<Contrast>,
    pub contrast_guard: Option<ContrastGuard>,
    pub guards: UserGuards,
}

pub struct Verdicts<'a> {
    /// The most probable first.
    pub suspects: Vec<Classification<'a>>,
    /// Users whose jobs alone fail on many nodes, as when a program needs what those nodes lack.
    pub single_user_patterns: Vec<(Symbol, Vec<Classification<'a>>)>,
}

pub fn classify_faults<'a>(fusion: &mut Fusion<'_>, faults: &'a [Fault]) -> Verdicts<'a> {
    let mut by_component: BTreeMap<ComponentId, Classification<'a>> = BTreeMap::new();
    let node_spread = LazyLock::new(|| estimate_node_spread(fusion.inventory, fusion.outcomes));
    let classifications: Vec<_> = (faults.par_iter())
        .filter(|fault| fault.get_component().is_hardware())
        .filter_map(|fault| classify_fault(fusion, fault, || *node_spread))
        .collect();
    drop(node_spread);
    for mut new in classifications {
        new.apply_user_guards(fusion);
        let fault = new.fault;
        let is_more_severe = by_component
            .get(&fault.get_component())
            .is_none_or(|old| (new.verdict, -new.probability) < (old.verdict, -old.probability));
        if is_more_severe {
            by_component.insert(fault.get_component(), new);
        }
    }
    let mut suspects: Vec<_> = by_component.into_values().collect();
    suspects.sort_by_cached_key(|suspect| {
        let per_mille = (suspect.probability * 1e3).round() as i64;
        let name = fusion.inventory.format_component_name(suspect.fault.get_component());
        (suspect.verdict, Reverse(per_mille), Reverse(suspect.lost_jobs.len()), name)
    });
    let mut single_user_patterns = Vec::new();
    while let Some(user) = find_single_user_pattern(fusion, &suspects) {
        let members = suspects.extract_if(.., |suspect| is_specific_to_user(suspect, user));
        single_user_patterns.push((user, members.collect()));
    }
    Verdicts { suspects, single_user_patterns }
}

/// A node that hangs jobs, or that a detector accuses, is at fault however many nodes are alike.
fn is_specific_to_user(suspect: &Classification<'_>, user: Symbol) -> bool {
    let posterior = &suspect.fault.posterior;
    suspect.guards.single_user == Some(user)
        && posterior.get_mode().mode != FailureMode::Hang
        && !posterior.is_supported_by_signal_alone()
}

fn find_single_user_pattern(
    fusion: &Fusion<'_>,
    suspects: &[Classification<'_>],
) -> Option<Symbol> {
    suspects.iter().filter_map(|suspect| suspect.guards.single_user).find(|&user| {
        let own: Vec<_> =
            suspects.iter().filter(|suspect| is_specific_to_user(suspect, user)).collect();
        let count_used_nodes = || {
            let trials = own
                .iter()
                .flat_map(|suspect| &suspect.lost_jobs)
                .map(|&job| fusion.outcomes.get_trial(job));
            let sequence_ids: HashSet<_> =
                trials.filter(|trial| trial.user == user).map(|trial| trial.sequence_id).collect();
            let entries =
                sequence_ids.into_iter().flat_map(|id| &fusion.outcomes.get_sequence(id).entries);
            entries
                .filter_map(|entry| entry.attempt)
                .flat_map(|attempt| fusion.inventory.get_job_nodes(attempt))
                .collect::<HashSet<_>>()
                .len()
        };
        own.len() >= VERDICT.single_user_node_count
            || own.len() >= VERDICT.single_user_min_node_count
                && own.len() as f64
                    >= VERDICT.single_user_min_node_share * count_used_nodes() as f64
    })
}

/// Applies every guard but those on users.
fn classify_fault<'a>(
    fusion: &Fusion<'_>,
    fault: &'a Fault,
    get_node_spread: impl FnOnce() -> f64,
) -> Option<Classification<'a>> {
    let peak_probability = fault.posterior.peak_probability * fault.attribution_probability;
    let is_weak_evidence = fault.posterior.signal_start_index.is_some()
        || fault.posterior.get_mode().severity < VERDICT.low_severity
        || matches!(fault.get_component(), ComponentId::Pair(..));
    let threshold = if is_weak_evidence {
        VERDICT.bad_probability_weak_evidence
    } else {
        VERDICT.bad_probability
    };
    let (lost_jobs, lost_job_probabilities): (Vec<_>, _) =
        fusion.list_lost_jobs(fault).into_iter().unzip();
    let names_nodes = |&job: &AttemptId| {
        let evidence =
            fusion.outcomes.get_failure(job).and_then(|failure| failure.evidence.as_ref());
        evidence.is_some_and(|evidence| evidence.names_any_node())
    };
    let is_located = 1.0 - fault.attribution_probability < VERDICT.max_alternative_probability
        || lost_jobs.iter().any(names_nodes);
    let is_bad_alone = is_located
        && peak_probability >= threshold
        && fault.get_probability() >= VERDICT.min_bad_probability;
    let (group, probability, would_be_bad) = match find_group(fault).filter(|_| !is_bad_alone) {
        Some((nodes, probability)) => {
            let is_bad = probability >= VERDICT.bad_group_probability
                && nodes.len() <= VERDICT.max_bad_group_nodes;
            (Some(nodes), probability, is_bad)
        }
        None => (None, fault.get_probability(), is_bad_alone),
    };
    if probability < VERDICT.suspect_probability && !would_be_bad {
        return None;
    }
    let jobs = get_jobs_since_onset(fault, &lost_jobs);
    let mode = fault.posterior.get_mode().mode;
    let exposed_jobs = jobs.iter().filter(|job| job.is_in_scope(mode) || lost_jobs.is_empty());
    let exposed_jobs: Vec<_> = exposed_jobs.map(|job| job.attempt).collect();
    let nodes =
        group.clone().unwrap_or_else(|| fusion.inventory.list_members(fault.get_component()));
    let contrast = Contrast::new(fusion, fault, &exposed_jobs, &nodes);
    let contrast_guard = contrast.as_ref().and_then(|contrast| {
        find_contrast_guard(fusion, fault, &lost_jobs, contrast, get_node_spread)
    });
    let contrast_guard = contrast_guard.filter(|guard| {
        would_be_bad || !lost_jobs.is_empty() && probability > guard.max_probability
    });
    let probability =
        contrast_guard.map_or(probability, |guard| probability.min(guard.max_probability));
    let would_be_bad = would_be_bad && contrast_guard.is_none();
    if probability < VERDICT.suspect_probability && !would_be_bad {
        return None;
    }
    let verdict = if would_be_bad { Verdict::Bad } else { Verdict::Suspect };
    Some(Classification {
        fault,
        group,
        verdict,
        probability,
        lost_jobs,
        lost_job_probabilities,
        jobs,
        contrast,
        contrast_guard,
        guards: UserGuards::default(),
    })
}

impl Classification<'_> {
    fn apply_user_guards(&mut self, fusion: &mut Fusion<'_>) {
        let Self { fault, verdict, .. } = *self;
        self.guards = find_user_guards(fusion, fault, &self.lost_jobs, verdict == Verdict::Bad);
        let peak_probability = fault.posterior.peak_probability * fault.attribution_probability;
        let is_too_weak_for_one_user = self.guards.single_user.is_some()
            && self.group.is_none()
            && peak_probability < VERDICT.bad_probability_weak_evidence;
        if self.guards.is_output_only || is_too_weak_for_one_user {
            self.verdict = Verdict::Suspect;
        }
    }
}

fn get_jobs_since_onset<'a>(fault: &'a Fault, lost_jobs: &[AttemptId]) -> &'a [ExposedJob] {
    let jobs = &fault.posterior.exposure.jobs;
    let first_lost_index =
        lost_jobs.first().and_then(|&lost| jobs.iter().position(|job| job.attempt == lost));
    &jobs[first_lost_index
        .into_iter()
        .chain(fault.posterior.signal_start_index)
        .min()
        .unwrap_or(0)..]
}

/// The nodes that are about as probable as the fault's own, and the probability of one of them.
fn find_group(fault: &Fault) -> Option<(Vec<NodeId>, f64)> {
    let ComponentId::Node(own_node) = fault.get_component() else { return None };
    let own_probability = fault.get_probability();
    let (mut nodes, mut total_probability) = (vec![own_node], own_probability);
    for &(alternative, probability) in &fault.alternatives {
        if let ComponentId::Node(node) = alternative
            && probability >= own_probability / VERDICT.max_group_probability_ratio
        {
            nodes.push(node);
            total_probability += probability;
        }
    }
    let is_group = (2..=VERDICT.max_group_nodes).contains(&nodes.len())
        && own_probability < VERDICT.max_group_leader_share * total_probability;
    is_group.then_some((nodes, total_probability))
}
