//! Whose fault an attempt's failure was, and what its owner should do.

use nodesleuth_proto::hostlist;
use nodesleuth_proto::job::Outcome;
use nodesleuth_proto::note::{Diagnosis, FailureClass};
use nodesleuth_proto::verdict::Suspect;
use serde::{Deserialize, Serialize};

use super::attribution::Attribution;
use crate::text::percent;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Blame {
    Cluster,
    ProbablyCluster,
    Program,
    Unclear,
    /// It did not fail.
    Nothing,
}

pub fn judge(
    outcome: Outcome,
    failed_node: Option<&str>,
    output: Option<&Diagnosis>,
    attribution: Option<&Attribution>,
) -> (Blame, String) {
    use FailureClass::{Application, Cancelled, Resources};
    // The hook sends class `None` for an output in which no signature matched.
    let firm = output
        .filter(|output| !output.weak && output.class != FailureClass::None)
        .map(|output| output.class);
    if let Some(attribution @ Attribution { description, .. }) = attribution {
        let is_disputed = attribution.is_outcome_only && firm == Some(Application);
        if attribution.is_firm() && !is_disputed {
            return (Blame::Cluster, format!("The cluster: {description}."));
        }
        if outcome != Outcome::NodeFailed {
            let probability = percent(attribution.probability);
            let dispute =
                if is_disputed { " But its output shows an error of its own." } else { "" };
            let answer = format!(
                "Probably the cluster: {description}. The probability that this ended the job is \
                 {probability}.{dispute}"
            );
            return (Blame::ProbablyCluster, answer);
        }
    }
    let any = output.map(|output| output.class).unwrap_or_default();
    let (blame, answer) = match (outcome, firm) {
        (Outcome::NodeFailed, _) => {
            let node = failed_node.unwrap_or("one of its nodes");
            return (Blame::Cluster, format!("The cluster: the scheduler lost {node}."));
        }
        (Outcome::LaunchFailed, _) => {
            (Blame::ProbablyCluster, "Probably the cluster: the scheduler could not start it.")
        }
        (Outcome::Completed, None) => (Blame::Nothing, "Neither: it completed."),
        (Outcome::Completed, _) => {
            (Blame::Unclear, "Unclear: its script ended well, but its output shows a failure.")
        }
        (_, Some(class)) if class.is_the_clusters() => (
            Blame::ProbablyCluster,
            "Probably the cluster: its output says so, though no node is known to be bad.",
        ),
        (_, Some(Application)) => (
            Blame::Program,
            "The program: its output shows an error of its own, and no bad node explains it.",
        ),
        (Outcome::TimedOut, _) => (
            Blame::Unclear,
            "Unclear: it reached its time limit, as slow and hung jobs both do. No bad node \
             explains it.",
        ),
        (Outcome::OverLimit, _) | (_, Some(Resources)) => {
            (Blame::Program, "The program: it needed more than it asked for.")
        }
        (Outcome::Cancelled, _) | (_, Some(Cancelled)) => {
            (Blame::Nothing, "Neither: a person or a policy ended it.")
        }
        _ if output.is_some_and(|output| output.is_file_error) => (
            Blame::Unclear,
            "Unclear: a path was missing, full or not writable, which the job or its node can \
             cause. No bad node explains it.",
        ),
        _ if any == Application => (
            Blame::Program,
            "Probably the program: a rank ended badly, and no bad node explains it.",
        ),
        _ if output.is_some() => {
            (Blame::Unclear, "Unclear: its output shows no cause, and no bad node explains it.")
        }
        _ => {
            (Blame::Unclear, "Unclear: no bad node explains it, and its output has not been read.")
        }
    };
    (blame, answer.into())
}

pub fn next_step(
    blame: Blame,
    id: &str,
    suspects: &[&Suspect],
    output: Option<&Diagnosis>,
) -> String {
    if !suspects.is_empty() {
        let nodes = suspects.iter().flat_map(|found| &found.nodes).map(String::as_str);
        return format!("Run it again without {}.", hostlist::collapse(nodes));
    }
    match blame {
        Blame::Cluster => "Run it again.".into(),
        Blame::Nothing => "None.".into(),
        Blame::Program => "Start from the first error in its output.".into(),
        Blame::Unclear if output.is_none() => {
            "Run `nodesleuth explain` on its output. The scheduler's hook does so for every job."
                .into()
        }
        Blame::Unclear if output.is_some_and(|output| output.is_file_error) => {
            "Check the path in its output. If it is right, run `df` on it on the job's nodes."
                .into()
        }
        Blame::ProbablyCluster | Blame::Unclear => {
            format!("Run it again. If it fails alike, run `nodesleuth hunt {id}`.")
        }
    }
}

#[cfg(test)]
mod tests {
    use nodesleuth_proto::verdict::Verdict;

    use super::*;

    #[test]
    fn the_cluster_needs_a_bad_fault_a_high_probability_and_no_error_of_the_program() {
        use FailureClass::{Application, Network};
        for (verdict, probability, is_outcome_only, class, expected) in [
            (Verdict::Bad, 0.75, true, Network, Blame::Cluster),
            (Verdict::Bad, 0.74, false, Network, Blame::ProbablyCluster),
            (Verdict::Suspect, 0.8, false, Network, Blame::ProbablyCluster),
            (Verdict::Bad, 0.98, true, Application, Blame::ProbablyCluster),
            (Verdict::Bad, 0.98, false, Application, Blame::Cluster),
        ] {
            let description = "node n1".into();
            let attribution = Attribution { verdict, probability, is_outcome_only, description };
            let output = Diagnosis { class, ..Diagnosis::default() };
            let (blame, answer) = judge(Outcome::Failed, None, Some(&output), Some(&attribution));
            assert_eq!(blame, expected, "{answer}");
            assert_eq!(answer.contains(&percent(probability)), blame != Blame::Cluster, "{answer}");
        }
    }

    #[test]
    fn a_file_error_is_not_blamed_on_the_program() {
        for class in [FailureClass::Application, FailureClass::Resources] {
            let output =
                Diagnosis { class, weak: true, is_file_error: true, ..Diagnosis::default() };
            let (blame, answer) = judge(Outcome::Failed, None, Some(&output), None);
            assert_eq!(blame, Blame::Unclear);
            assert!(answer.contains("a path was missing"), "{answer}");
        }
    }

    #[test]
    fn a_completed_job_is_unclear_only_if_its_output_shows_a_failure() {
        for (class, weak, expected) in [
            (FailureClass::None, false, Blame::Nothing),
            (FailureClass::Network, true, Blame::Nothing),
            (FailureClass::Network, false, Blame::Unclear),
            (FailureClass::Application, false, Blame::Unclear),
        ] {
            let output = Diagnosis { class, weak, ..Diagnosis::default() };
            let (blame, answer) = judge(Outcome::Completed, None, Some(&output), None);
            assert_eq!(blame, expected, "{output:?}: {answer}");
        }
    }
}
