//! What further data would settle an assessment.

use nodesleuth_proto::evidence::Advice;
use nodesleuth_proto::text::{count, grouped};

pub fn render_advice(advice: &Advice) -> String {
    match *advice {
        Advice::NoJobs => "No job has ended yet, so only the agents' counters were weighed.".into(),
        Advice::NoFailures => "No recent job failed in a way that a node could cause.".into(),
        Advice::FewFailures { failure_count } => format!(
            "Only {} failed; outcomes alone need 10 to 20 lost jobs to name a node. A longer \
             history would tell more.",
            count(failure_count, "job")
        ),
        Advice::MissingOutput => {
            "Failed jobs' output tells a network fault from a bug, and halves \
                                  the jobs needed: pass --logs DIR, or install the epilogue hook."
                .into()
        }
        Advice::IncompleteNodeLists { job_count } => format!(
            "The log does not name all the hosts of {}, which count against no node. The epilogue \
             hook records them.",
            count(job_count, "parallel job")
        ),
        Advice::MissingUsers { job_count, sampled_job_count } => format!(
            "The history names no user for {} of the latest {}, so one user's broken \
             program can look like a faulty node. Export the User column.",
            grouped(job_count as u64),
            count(sampled_job_count, "job")
        ),
        Advice::MissingAgents => "An agent on each node sees packet loss, link errors and wrong \
                                  limits, often before a job is lost."
            .into(),
    }
}
