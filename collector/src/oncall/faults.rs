//! Derives the records of `bad` faults and their lost jobs from assessments. It has no I/O.

use std::collections::{HashMap, HashSet};

use nodesleuth_proto::Time;
use nodesleuth_proto::evidence::Evidence as Detail;
use nodesleuth_proto::verdict::{Assessment, FindingKind, Kind, Suspect, Verdict};

use crate::records::{Fault, Keyed, LostJob};
use crate::service::{Books, Kept, LostAttempt, SuspectImpact};
use crate::store::Evidence;

/// A smaller change of a probability is not stored.
const MIN_PROBABILITY_CHANGE: f64 = 0.01;

pub struct FaultInput<'a> {
    pub suspects: &'a [Suspect],
    /// One for each suspect.
    pub impacts: &'a [SuspectImpact],
    /// Whether [`count_job_patterns`] has increased since the previous assessment.
    pub has_new_job_pattern: bool,
    /// The nodes or the switch that are being marked repaired.
    pub repaired_names: &'a HashSet<&'a str>,
    pub now: Time,
}

/// A suspect's attribution of one attempt.
struct Claim<'a> {
    suspect: &'a Suspect,
    attempt: &'a LostAttempt,
}

/// Whether no counter, probe or device state supports the verdict.
pub fn is_outcome_only(suspect: &Suspect) -> bool {
    suspect.details.iter().all(|detail| matches!(detail, Detail::Outcome(_) | Detail::Guard(_)))
}

/// Counts the findings that explain failed jobs without a faulty node.
pub fn count_job_patterns(assessment: &Assessment) -> usize {
    use FindingKind::{JobSize, Library, Outage, Program};
    let kinds = assessment.findings.iter().map(|finding| finding.kind);
    kinds.filter(|kind| matches!(kind, Program | Outage | Library | JobSize)).count()
}

/// Returns the events that bring the stored records up to date: none if no fault has changed.
pub fn compute_fault_changes(tables: &Books, input: &FaultInput<'_>) -> Vec<Evidence> {
    let suspects: HashMap<_, _> =
        input.suspects.iter().map(|suspect| (get_identity(suspect), suspect)).collect();
    let claims = select_claims(input);
    let withdrawn_keys = find_withdrawn_faults(tables, input, &suspects, &claims);
    let mut changes = Vec::new();

    // Keys sort by recurrence, so the last record of each component stays.
    let mut last_faults = HashMap::new();
    for (key, fault) in &tables.faults {
        if withdrawn_keys.contains(key.as_str()) {
            changes.push(fault.remove());
        } else {
            last_faults.insert((fault.kind, fault.name.as_str()), fault);
        }
    }
    let mut open_faults = HashMap::new();
    for (&identity, &fault) in last_faults.iter().filter(|(_, fault)| fault.ended_at.is_none()) {
        let has_recurred =
            |suspect: &&Suspect| fault.repaired_at.is_some_and(|at| suspect.since.as_second() > at);
        if suspects.get(&identity).is_none_or(has_recurred) {
            changes.push(Fault { ended_at: Some(input.now), ..fault.clone() }.put());
        } else {
            open_faults.insert(identity, fault);
        }
    }

    let mut bad_fault_keys = HashMap::new();
    for suspect in input.suspects {
        let identity = get_identity(suspect);
        let stored = open_faults.get(&identity).copied();
        let mut fault = match (stored, suspect.verdict) {
            (Some(fault), Verdict::Bad) => update_fault(fault, suspect),
            (Some(fault), Verdict::Suspect) => fault.clone(),
            (None, Verdict::Bad) => {
                let previous = last_faults.get(&identity);
                build_fault(suspect, previous.map_or(0, |fault| fault.recurrence_count + 1))
            }
            (None, Verdict::Suspect) => continue,
        };
        let is_repaired = |name: &String| input.repaired_names.contains(name.as_str());
        if is_repaired(&fault.name)
            || (fault.kind != Kind::Switch && fault.nodes.iter().any(is_repaired))
        {
            fault.repaired_at = Some(input.now);
        }
        changes.extend((stored != Some(&fault)).then(|| fault.put()));
        if suspect.verdict == Verdict::Bad {
            bad_fault_keys.insert(identity, fault.key());
        }
    }

    for (key, job) in &tables.lost_jobs {
        let is_stale = tables.faults.get(&job.fault_key).is_none_or(|fault| {
            let identity = (fault.kind, fault.name.as_str());
            let is_retracted = match claims.get(key) {
                Some(claim) => get_identity(claim.suspect) != identity,
                None => {
                    bad_fault_keys.get(&identity) == Some(&job.fault_key)
                        && suspects[&identity].since.as_second() <= job.end
                }
            };
            withdrawn_keys.contains(job.fault_key.as_str())
                || (is_retracted && fault.repaired_at.is_none())
        });
        changes.extend(is_stale.then(|| job.remove()));
    }
    // After the removals, which may have the same keys.
    for (key, Claim { suspect, attempt }) in &claims {
        let Some(fault_key) = bad_fault_keys.get(&get_identity(suspect)) else { continue };
        let is_recorded = tables.lost_jobs.get(key).is_some_and(|job| {
            tables.faults.get(&job.fault_key).is_some_and(|fault| {
                let is_final = fault.repaired_at.is_some() || job.fault_key != *fault_key;
                let change = (job.probability - attempt.probability).abs();
                (fault.kind, fault.name.as_str()) == get_identity(suspect)
                    && (is_final || change < MIN_PROBABILITY_CHANGE)
            })
        });
        if !is_recorded {
            let LostAttempt { job_id, start, end, probability } = (*attempt).clone();
            let fault_key = fault_key.clone();
            changes.push(LostJob { job_id, start, end, fault_key, probability }.put());
        }
    }
    changes
}

fn get_identity(suspect: &Suspect) -> (Kind, &str) {
    (suspect.kind, &suspect.name)
}

/// The strongest claim on each attempt, by the key of its [`LostJob`].
fn select_claims<'a>(input: &FaultInput<'a>) -> HashMap<String, Claim<'a>> {
    let get_rank = |claim: &Claim<'_>| (claim.suspect.verdict, -claim.attempt.probability);
    let mut claims = HashMap::new();
    for (suspect, impact) in input.suspects.iter().zip(input.impacts) {
        for attempt in &impact.lost_attempts {
            let claim = Claim { suspect, attempt };
            let key = LostJob::format_key(&attempt.job_id, attempt.start);
            if claims.get(&key).is_none_or(|other| get_rank(&claim) < get_rank(other)) {
                claims.insert(key, claim);
            }
        }
    }
    claims
}

/// The keys of the faults that are no longer `bad` because something else explains their jobs:
/// other components claim most of them, or the verdict ends as a pattern appears.
fn find_withdrawn_faults<'a>(
    tables: &'a Books,
    input: &FaultInput<'_>,
    suspects: &HashMap<(Kind, &str), &Suspect>,
    claims: &HashMap<String, Claim<'_>>,
) -> HashSet<&'a str> {
    // For each fault, the jobs that other components claim, minus its other jobs.
    let mut balances: HashMap<&str, i64> = HashMap::new();
    for (key, job) in &tables.lost_jobs {
        let Some(fault) = tables.faults.get(&job.fault_key) else { continue };
        let is_reassigned = (claims.get(key))
            .is_some_and(|claim| get_identity(claim.suspect) != (fault.kind, &fault.name));
        *balances.entry(&job.fault_key).or_default() += if is_reassigned { 1 } else { -1 };
    }
    let withdrawn = tables.faults.iter().filter(|(key, fault)| {
        let verdict = suspects.get(&(fault.kind, &*fault.name)).map(|suspect| suspect.verdict);
        let is_pattern = input.has_new_job_pattern
            && fault.is_outcome_only
            && fault.ended_at.is_none()
            && verdict.is_none();
        fault.repaired_at.is_none()
            && verdict != Some(Verdict::Bad)
            && (is_pattern || balances.get(key.as_str()).is_some_and(|&balance| balance > 0))
    });
    withdrawn.map(|(key, _)| key.as_str()).collect()
}

fn build_fault(suspect: &Suspect, recurrence_count: u32) -> Fault {
    Fault {
        kind: suspect.kind,
        kind_label: suspect.format_kind(),
        name: suspect.name.clone(),
        nodes: suspect.nodes.clone(),
        cause: suspect.cause,
        peak_probability: suspect.probability,
        is_outcome_only: is_outcome_only(suspect),
        recurrence_count,
        began_at: suspect.since.as_second(),
        ended_at: None,
        repaired_at: None,
    }
}

fn update_fault(fault: &Fault, suspect: &Suspect) -> Fault {
    let mut updated = Fault { cause: suspect.cause, nodes: suspect.nodes.clone(), ..fault.clone() };
    updated.is_outcome_only &= is_outcome_only(suspect);
    updated.began_at = fault.began_at.min(suspect.since.as_second());
    if suspect.probability >= fault.peak_probability + MIN_PROBABILITY_CHANGE {
        updated.peak_probability = suspect.probability;
    }
    updated
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::oncall::verdicts::tests::bad;
    use crate::service::Ledger;

    /// The `since` of [`bad`].
    const ONSET: Time = 1_767_225_600;

    #[derive(Default)]
    struct Fixture {
        records: Ledger,
        repaired_names: HashSet<&'static str>,
        has_new_job_pattern: bool,
    }

    impl Fixture {
        /// Takes each `bad` node with its lost jobs. Returns the number of events to store.
        fn apply_assessment(&mut self, now: Time, faults: &[(&str, &[&str])]) -> usize {
            let suspects: Vec<_> = faults.iter().map(|f| bad(Kind::Node, f.0, f.0)).collect();
            let build_attempt = |&id: &&str| LostAttempt {
                job_id: id.into(),
                start: ONSET,
                end: ONSET + 1,
                probability: 0.9,
            };
            let impacts = faults.iter().map(|(_, job_ids)| SuspectImpact {
                node_seconds: 0,
                lost_attempts: job_ids.iter().map(build_attempt).collect(),
            });
            let input = FaultInput {
                suspects: &suspects,
                impacts: &impacts.collect::<Vec<_>>(),
                has_new_job_pattern: self.has_new_job_pattern,
                repaired_names: &std::mem::take(&mut self.repaired_names),
                now: ONSET + now,
            };
            let changes = compute_fault_changes(&self.records.books(), &input);
            let change_count = changes.len();
            self.records.absorb(changes);
            change_count
        }

        fn list_faults(&self) -> Vec<String> {
            let tables = self.records.books();
            let faults = tables.faults.iter().map(|(key, fault)| {
                let jobs = tables.lost_jobs.values().filter(|job| job.fault_key == *key);
                let job_ids: String = jobs.map(|job| job.job_id.as_str()).collect();
                let end = fault.ended_at.map(|at| at - ONSET);
                format!("{} #{} {end:?} {job_ids}", fault.name, fault.recurrence_count)
            });
            faults.collect()
        }
    }

    #[test]
    fn a_cleared_fault_keeps_its_jobs_and_only_changes_are_stored() {
        let mut fixture = Fixture::default();
        assert_eq!(fixture.apply_assessment(10, &[("n1", &["a"])]), 2);
        assert_eq!(fixture.apply_assessment(20, &[("n1", &["a"])]), 0);
        assert_eq!(fixture.apply_assessment(30, &[("n1", &["a", "b"])]), 1);
        assert_eq!(fixture.apply_assessment(40, &[]), 1);
        assert_eq!(fixture.apply_assessment(50, &[]), 0);
        fixture.apply_assessment(60, &[("n1", &["b", "c"])]);
        assert_eq!(fixture.list_faults(), ["n1 #0 Some(40) ab", "n1 #1 None c"]);
    }

    #[test]
    fn a_fault_whose_jobs_are_explained_otherwise_is_withdrawn() {
        let mut fixture = Fixture::default();
        fixture.apply_assessment(10, &[("n1", &["a", "b", "c", "d"])]);
        fixture.apply_assessment(20, &[("n1", &["a", "b", "c"])]);
        assert_eq!(fixture.list_faults(), ["n1 #0 None abc"]);
        fixture.apply_assessment(30, &[("n2", &["a", "b"])]);
        assert_eq!(fixture.list_faults(), ["n2 #0 None ab"]);
        fixture.has_new_job_pattern = true;
        fixture.apply_assessment(40, &[]);
        assert!(fixture.list_faults().is_empty() && fixture.records.books().lost_jobs.is_empty());
    }

    #[test]
    fn a_repaired_fault_keeps_its_jobs_while_its_verdict_holds() {
        let mut fixture = Fixture { repaired_names: ["n1"].into(), ..Fixture::default() };
        fixture.apply_assessment(10, &[("n1", &["a"])]);
        fixture.apply_assessment(20, &[("n1", &[])]);
        fixture.has_new_job_pattern = true;
        fixture.apply_assessment(30, &[]);
        assert_eq!(fixture.list_faults(), ["n1 #0 Some(30) a"]);
    }
}
