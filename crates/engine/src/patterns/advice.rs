//! What further data would improve an assessment.

use nodesleuth_proto::evidence::Advice;
use nodesleuth_proto::history::{AttemptId, EMPTY};

use crate::inventory::Inventory;
use crate::outcomes::Outcomes;

const MAX_SAMPLED_JOBS: usize = 50_000;
/// The latest jobs whose nodes are checked for agents.
const MAX_AGENT_CHECK_JOBS: usize = 100;
/// With fewer failures than this, even a faulty node would seldom be significant.
const MIN_FAILURES: usize = 20;

/// If `has_bad`, returns only the advice that qualifies a verdict.
pub fn list_advice(inventory: &Inventory, outcomes: &Outcomes, has_bad: bool) -> Vec<Advice> {
    let latest_jobs = inventory.get_all_jobs().iter().rev().take(MAX_SAMPLED_JOBS).copied();
    let mut advice = Vec::new();
    let job_count =
        latest_jobs.clone().filter(|&job| inventory.history.attempt(job).user == EMPTY).count();
    if job_count > 0 && 10 * job_count >= latest_jobs.len() {
        advice.push(Advice::MissingUsers { job_count, sampled_job_count: latest_jobs.len() });
    }
    if has_bad {
        return advice;
    }
    let failure_count = outcomes.tally_jobs(latest_jobs.clone()).failed;
    let has_output = |&job: &AttemptId| {
        let evidence = outcomes.get_failure(job).and_then(|failure| failure.evidence.as_ref());
        evidence.is_some_and(|evidence| evidence.is_from_output)
    };
    if inventory.get_all_jobs().is_empty() {
        advice.push(Advice::NoJobs);
    } else if failure_count == 0 {
        advice.push(Advice::NoFailures);
    } else if failure_count < MIN_FAILURES {
        advice.push(Advice::FewFailures { failure_count });
    }
    if failure_count > 0 && 2 * latest_jobs.clone().filter(has_output).count() < failure_count {
        advice.push(Advice::MissingOutput);
    }
    let job_count =
        latest_jobs.clone().filter(|&job| !inventory.has_complete_node_list(job)).count();
    if job_count > 0 {
        advice.push(Advice::IncompleteNodeLists { job_count });
    }
    let has_agents =
        |job| inventory.get_job_nodes(job).iter().all(|&node| inventory.get_agent(node).is_some());
    if !latest_jobs.take(MAX_AGENT_CHECK_JOBS).all(has_agents) {
        advice.push(Advice::MissingAgents);
    }
    advice
}
