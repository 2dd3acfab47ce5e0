//! Selects the fault that an attempt is attributed to, from the current suspects and the records.

use nodesleuth_proto::history::{AttemptId, History};
use nodesleuth_proto::verdict::{Suspect, Verdict};

use crate::oncall::is_outcome_only;
use crate::records::{Fault, LostJob};
use crate::service::Books;
use crate::text::moment_at;

/// Below this probability, a job of a `bad` fault is only probably the cluster's.
const MIN_FIRM_PROBABILITY: f64 = 0.75;

pub struct Attribution {
    pub verdict: Verdict,
    /// That the fault is real, and ended the attempt.
    pub probability: f64,
    pub is_outcome_only: bool,
    /// A clause such as "node cn7 (cause: loss) is bad".
    pub description: String,
}

impl Attribution {
    pub fn is_firm(&self) -> bool {
        self.verdict == Verdict::Bad && self.probability >= MIN_FIRM_PROBABILITY
    }
}

/// The stored fault that ended `attempt`, and the probability of that if the fault was real.
pub fn find_recorded_fault<'a>(
    tables: &'a Books,
    history: &History,
    attempt: AttemptId,
) -> Option<(&'a Fault, f64)> {
    // A later record of the attempt can add an alias, which changes its shown id.
    [history.shown_id(attempt), history.job_id(attempt)].into_iter().find_map(|job_id| {
        let key = LostJob::format_key(job_id, history.attempt(attempt).start);
        let job = tables.lost_jobs.get(&key)?;
        Some((tables.faults.get(&job.fault_key)?, job.probability))
    })
}

/// `suspects` are those that list `job_id` now. One of another component overrides the record,
/// unless the recorded fault was repaired.
pub fn select_attribution(
    job_id: &str,
    suspects: &[&Suspect],
    recorded: Option<(&Fault, f64)>,
) -> Option<Attribution> {
    let current = suspects.iter().filter_map(|suspect| {
        let Suspect { name, cause, verdict, .. } = suspect;
        let index = suspect.jobs.iter().position(|lost| lost == job_id)?;
        Some(Attribution {
            verdict: *verdict,
            probability: suspect.probability * suspect.job_probabilities[index],
            is_outcome_only: is_outcome_only(suspect),
            description: format!("{} {name} (cause: {cause}) is {verdict}", suspect.format_kind()),
        })
    });
    let get_rank = |attribution: &Attribution| (attribution.verdict, -attribution.probability);
    let current =
        current.reduce(|best, next| if get_rank(&next) < get_rank(&best) { next } else { best });
    let applies = |(fault, _): &(&Fault, f64)| {
        let is_listed = suspects.iter().any(|suspect| suspect.name == fault.name);
        current.as_ref().is_none_or(|current| {
            let is_overridden = !is_listed && fault.repaired_at.is_none();
            !current.is_firm() && !is_overridden
        })
    };
    let Some((fault, job_probability)) = recorded.filter(applies) else { return current };
    let Fault { kind_label, name, cause, .. } = fault;
    let state = match fault.repaired_at.or(fault.ended_at).map(moment_at) {
        Some(time) if fault.repaired_at.is_some() => format!("was bad, and was repaired at {time}"),
        Some(time) => format!("was bad until {time}"),
        None if current.as_ref().is_some_and(|one| one.verdict == Verdict::Bad) => "is bad".into(),
        None => "was bad".into(),
    };
    Some(Attribution {
        verdict: Verdict::Bad,
        probability: fault.peak_probability * job_probability,
        is_outcome_only: fault.is_outcome_only,
        description: format!("{kind_label} {name} (cause: {cause}) {state}"),
    })
}
