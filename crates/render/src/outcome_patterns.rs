//! Findings from how jobs ended.

use nodesleuth_proto::evidence::outcomes::{FailingProgram, OutcomePattern, SizeEffect};
use nodesleuth_proto::text::count;
use nodesleuth_proto::topology::TopologyMismatch;
use nodesleuth_proto::verdict::{Finding, FindingKind, Tally};

use crate::Renderer;
use crate::format::{format_hostlist, format_owner, format_percent};
use crate::guard::UNKNOWN_USER_CAVEAT;

const EXCLUDED_JOBS_NOTE: &str =
    "Failures in an outage and jobs on probably faulty hardware are not counted.";

impl Renderer {
    pub(crate) fn render_outcome_pattern(&self, pattern: &OutcomePattern) -> Finding {
        match pattern {
            OutcomePattern::Outage {
                start,
                end,
                tally,
                user_count,
                node_count,
                active_node_count,
            } => {
                let (start, end) = (self.format_time(*start), self.format_time(*end));
                let users = match user_count {
                    0 => String::new(),
                    _ => format!(", for {}", count(*user_count, "user")),
                };
                Finding {
                    kind: FindingKind::Outage,
                    summary: format!(
                        "Jobs failed on {node_count} of {} from {start} to {end}.",
                        count(*active_node_count, "node")
                    ),
                    evidence: vec![format!(
                        "Of the jobs that completed or failed then, {} failed{users}. Failures in \
                         an outage count against no node.",
                        format_rate(*tally),
                    )],
                    next_step: "Look at what all nodes share at that time: storage, the core \
                                network, name and licence servers."
                        .into(),
                }
            }
            OutcomePattern::JobSize {
                effect,
                min_node_count,
                large_jobs,
                small_jobs,
                user_count,
            } => render_job_size(*effect, *min_node_count, *large_jobs, *small_jobs, *user_count),
            OutcomePattern::Library {
                library,
                min_node_count,
                with_library,
                with_others,
                user_count,
            } => Finding {
                kind: FindingKind::Library,
                summary: format!("Failures follow {library}, not a node."),
                evidence: vec![
                    format!(
                        "Of jobs on {min_node_count} nodes or more, {} failed or timed out with \
                         {library}, and {} with other libraries. {EXCLUDED_JOBS_NOTE}",
                        format_rate(*with_library),
                        format_rate(*with_others)
                    ),
                    describe_failing_users(*user_count),
                ],
                next_step: format!(
                    "Run one program with {library} and with another library on the same \
                         nodes, then compare their transport settings."
                ),
            },
            OutcomePattern::FailingProgram(program) => self.render_failing_program(program),
            OutcomePattern::SingleUserNodeSet {
                user,
                nodes,
                since,
                on_nodes,
                elsewhere,
                other_users_jobs,
            } => {
                let tallies = [*on_nodes, *elsewhere, *other_users_jobs];
                render_single_user_node_set(user, nodes, &self.format_time(*since), tallies)
            }
            OutcomePattern::FaultLimit { max_fault_count } => Finding {
                kind: FindingKind::Outage,
                summary: format!(
                    "Job outcomes point to more than {}; only the most probable are listed.",
                    count(*max_fault_count, "fault")
                ),
                evidence: Vec::new(),
                next_step: "Look for a cause that the listed nodes share, such as a recent change."
                    .into(),
            },
            OutcomePattern::TopologyMismatch(mismatch) => Finding {
                kind: FindingKind::Config,
                summary: "The topology is not used, so a fault of the network may be put down to \
                          a node."
                    .into(),
                evidence: vec![format!("It was refused because {mismatch}.")],
                next_step: TopologyMismatch::REMEDIATION.into(),
            },
        }
    }

    fn render_failing_program(&self, program: &FailingProgram) -> Finding {
        let FailingProgram { user, job_name, tally, first_job, last_job, .. } = program;
        let mut jobs = count(tally.failed, "job") + &format_owner(user);
        if !job_name.is_empty() {
            jobs += &format!(" named \"{job_name}\"");
        }
        let has_smaller_jobs = program.smaller_jobs.jobs > 0;
        if has_smaller_jobs {
            jobs += &format!(" with {} nodes or more", program.min_node_count);
        }
        let mut evidence = vec![format!(
            "Of such jobs that started from {} to {}, {} failed, {} of them within {} s. The first \
             is {first_job}, the last {last_job}.",
            self.format_time(program.first_start),
            self.format_time(program.last_start),
            format_rate(*tally),
            program.early_failure_count,
            FailingProgram::EARLY_FAILURE_SECONDS,
        )];
        if program.other_outcome_count > 0 {
            evidence.push(format!(
                "Not counted: {} with another outcome, such as cancelled, timed out or running.",
                count(program.other_outcome_count, "job")
            ));
        }
        if has_smaller_jobs {
            evidence.push(format!(
                "Of the smaller jobs, {} failed.",
                format_rate(program.smaller_jobs)
            ));
        }
        if user.is_empty() {
            evidence.push(describe_failing_users(0));
        }
        let mut next_step = match user.as_str() {
            "" => format!("Read the output of job {last_job}."),
            _ => format!("Ask {user} to read the output of job {last_job}."),
        };
        if let Some(other_users_jobs) = program.other_users_jobs {
            evidence.push(format!(
                "Of other users' jobs on these nodes then, {} failed.",
                format_rate(other_users_jobs)
            ));
            next_step += " A run on other nodes would show whether these lack something it needs.";
        }
        let summary = format!("{jobs} failed, on {} in all.", count(program.node_count, "node"));
        Finding { kind: FindingKind::Program, summary, evidence, next_step }
    }
}

/// As in `3 of 20 (15%)`. A rate below 100% is never rounded up to it.
fn format_rate(Tally { failed, jobs }: Tally) -> String {
    let share = failed as f64 / jobs.max(1) as f64;
    let percent =
        if failed < jobs && share > 0.99 { "over 99%".into() } else { format_percent(share) };
    format!("{failed} of {jobs} ({percent})")
}

fn describe_failing_users(user_count: usize) -> String {
    match user_count {
        0 => "The history names no user for these failures: they may be one user's or many users'."
            .into(),
        _ => format!("The failures are those of {}.", count(user_count, "user")),
    }
}

fn render_job_size(
    effect: SizeEffect,
    min_node_count: usize,
    large_jobs: Tally,
    small_jobs: Tally,
    user_count: usize,
) -> Finding {
    let rates = format!(
        "Of jobs on {min_node_count} nodes or more, {} failed or timed out; of smaller ones, {}.",
        format_rate(large_jobs),
        format_rate(small_jobs)
    );
    let unexposed_rates = format!("{rates} {EXCLUDED_JOBS_NOTE}");
    let (summary, evidence, next_step) = match effect {
        SizeEffect::Threshold => (
            format!(
                "From {min_node_count} nodes on, jobs fail more than their number of nodes explains."
            ),
            unexposed_rates,
            "Look for what overflows at scale: switch buffers, listen backlogs, neighbour tables \
             and open-file limits.",
        ),
        SizeEffect::PerNodeRisk => (
            "Big jobs fail more, at rates that a small risk from each node could explain.".into(),
            unexposed_rates,
            "Agents and job output can show whether the nodes or the programs are the cause.",
        ),
        SizeEffect::FaultExposure { unexposed_large_jobs } => (
            "Big jobs fail more mainly because they more often use a suspect.".into(),
            format!(
                "{rates} Of the big ones that used no suspect, {}.",
                format_rate(unexposed_large_jobs)
            ),
            "Repair the suspects first.",
        ),
    };
    Finding {
        kind: FindingKind::JobSize,
        summary,
        evidence: vec![evidence, describe_failing_users(user_count)],
        next_step: next_step.into(),
    }
}

fn render_single_user_node_set(
    user: &str,
    nodes: &[String],
    since: &str,
    [on_nodes, elsewhere, other_users_jobs]: [Tally; 3],
) -> Finding {
    let subject = if user.is_empty() { "Jobs".into() } else { format!("The jobs of {user}") };
    let comparison =
        if 2 * elsewhere.failed < elsewhere.jobs { " and mostly succeed on others" } else { "" };
    let own_rates = format!(
        "Since {since}, {} failed on {}, and {}.",
        format_rate(on_nodes),
        format_hostlist(nodes),
        match elsewhere.jobs {
            0 => "none ended elsewhere".into(),
            _ => format!("{} elsewhere", format_rate(elsewhere)),
        }
    );
    let other_users_rate = match other_users_jobs.jobs {
        _ if user.is_empty() => UNKNOWN_USER_CAVEAT.into(),
        0 => "No other user's job completed or failed on these nodes.".into(),
        _ => format!("Of other users' jobs on them, {} failed.", format_rate(other_users_jobs)),
    };
    Finding {
        kind: FindingKind::Program,
        summary: format!("{subject} fail on {}{comparison}.", count(nodes.len(), "node")),
        evidence: vec![own_rates, other_users_rate],
        next_step: "Find what these nodes lack that the program needs: a CPU feature, a device, \
                    memory or a mount."
            .into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rate_is_100_percent_only_if_every_job_failed() {
        assert_eq!(format_rate(Tally { failed: 591, jobs: 593 }), "591 of 593 (over 99%)");
        assert_eq!(format_rate(Tally { failed: 593, jobs: 593 }), "593 of 593 (100%)");
    }
}
