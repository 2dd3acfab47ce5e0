//! Sentences on how a suspect's jobs ended.

use nodesleuth_proto::analysis::SuspectAnalysis;
use nodesleuth_proto::component::Component;
use nodesleuth_proto::evidence::outcomes::{
    Alternative, ControlGroup, JobScope, OutcomeEvidence, OutcomeRemediation,
};
use nodesleuth_proto::text::count;
use nodesleuth_proto::verdict::{Cause, Comparison, Kind, Tally, Verdict};

use crate::Renderer;
use crate::format::{format_component_name, format_owner, format_percent, format_tally};

impl Renderer {
    pub(crate) fn render_outcome_evidence(&self, evidence: &OutcomeEvidence) -> String {
        match evidence {
            OutcomeEvidence::JobComparison {
                component,
                scope,
                since,
                comparison: Comparison { here, elsewhere },
                control_group,
                censored_control_count,
                launch_failure_count,
                timeout_count,
                has_users,
            } => {
                let phase = match (launch_failure_count, timeout_count) {
                    (Some(job_count), _) => format!(", {job_count} of them at launch"),
                    (_, Some(job_count)) => format!(", {job_count} of them at their time limit"),
                    _ => String::new(),
                };
                format!(
                    "{} of {} {} ({}) failed since {}{phase}; {}.",
                    here.failed,
                    format_job_count(here.jobs, scope),
                    format_location(component),
                    format_failure_rate(*here),
                    self.format_time(*since),
                    format_controls(
                        *elsewhere,
                        *control_group,
                        *censored_control_count,
                        *has_users
                    )
                )
            }
            OutcomeEvidence::UnaffectedJobs { component, scope, tally } => {
                let jobs = match (scope, component) {
                    (JobScope::MultiNode, Component::Switch { unit, .. }) if unit.is_switch() => {
                        "Jobs that stay below it"
                    }
                    (JobScope::MultiNode, Component::Switch { .. }) => "Jobs that stay within it",
                    (JobScope::MultiNode, _) => "Single-node jobs",
                    (JobScope::OneUser { .. }, _) => "Other users' jobs",
                    _ => "Jobs with another library, or none,",
                };
                format!("{jobs} fare better: {} failed.", format_tally(*tally))
            }
            OutcomeEvidence::JobOutput { job_count, naming_job_count, node } => {
                let name = node.as_deref().unwrap_or("one of its nodes");
                let naming = match naming_job_count {
                    0 => String::new(),
                    _ => format!(", and in {naming_job_count} it names {name}"),
                };
                let jobs = count(*job_count, "lost job");
                format!("The output of {jobs} blames the cluster rather than the program{naming}.")
            }
            OutcomeEvidence::SchedulerFailedNode { job_count } => {
                format!(
                    "The scheduler named it as the failed node of {}.",
                    count(*job_count, "job")
                )
            }
            OutcomeEvidence::RepeatedCrashes { crash_count, first, last } => format!(
                "It stopped responding to the scheduler, or rebooted unexpectedly, {crash_count} \
                 times between {} and {}.",
                self.format_time(*first),
                self.format_time(*last)
            ),
            OutcomeEvidence::IndistinguishableNodes { node_count } => format!(
                "These {} ran the lost jobs together, so outcomes cannot tell them apart.",
                count(*node_count, "node")
            ),
            OutcomeEvidence::Alternative { explanation, probability } => {
                let name = match explanation {
                    Alternative::Hardware { name } | Alternative::Library { library: name } => name,
                    Alternative::JobSize { min_node_count: 1 } => "a cause that all nodes share",
                    Alternative::JobSize { min_node_count } => {
                        &format!("jobs of {min_node_count} nodes or more")
                    }
                };
                format!("The next best explanation is {name}, at {}.", format_percent(*probability))
            }
            OutcomeEvidence::Idle { since } => format!(
                "It has run no job since {}, so nothing shows that it is mended.",
                self.format_time(*since)
            ),
            OutcomeEvidence::Recovering => {
                "Its latest jobs did well. It will clear if that goes on.".into()
            }
            OutcomeEvidence::TopologyUnused => "The topology matches too few nodes to be used, so \
                                                a fault of the network was not ruled out."
                .into(),
            OutcomeEvidence::NotInTopology { name } => format!(
                "The topology does not list {name}, so a fault of the network was not ruled out."
            ),
        }
    }
}

fn format_job_count(job_count: usize, scope: &JobScope) -> String {
    match scope {
        JobScope::All => count(job_count, "job"),
        JobScope::MultiNode => count(job_count, "multi-node job"),
        JobScope::OneUser { user } => count(job_count, "job") + &format_owner(user),
        JobScope::OneLibrary { library } => count(job_count, &format!("{library} job")),
    }
}

fn format_location(component: &Component) -> String {
    let preposition = match component {
        Component::Switch { .. } => "through",
        Component::Path { .. } => "on both",
        _ => "on",
    };
    format!("{preposition} {}", format_component_name(component))
}

fn format_failure_rate(tally: Tally) -> String {
    format!("{:.0}%", 100.0 * tally.failed as f64 / tally.jobs.max(1) as f64)
}

fn format_controls(
    controls: Tally,
    group: ControlGroup,
    censored_count: usize,
    has_users: bool,
) -> String {
    let jobs = match (group, has_users) {
        (ControlGroup::None, _) => return "no comparable job ran on other nodes".into(),
        (ControlGroup::SameUsers, true) => "the same users' similar jobs",
        (ControlGroup::SameUsers | ControlGroup::SameKind, _) => "similar jobs",
        (ControlGroup::SamePartition, _) => "other jobs of the partition",
    };
    let censored = match censored_count {
        0 => String::new(),
        _ => format!(", counting {censored_count} that outlived the lost jobs but did not finish"),
    };
    let (tally, rate) = (format_tally(controls), format_failure_rate(controls));
    format!("{jobs} elsewhere, {tally} ({rate}){censored}")
}

pub fn render_remediation(suspect: &SuspectAnalysis, remediation: &OutcomeRemediation) -> String {
    let name = &suspect.name;
    match suspect.kind {
        Kind::Group => "Run a job that failed on each half of these nodes, with healthy nodes \
                        making up the number."
            .into(),
        Kind::Switch if suspect.topology_unit.is_switch() => format!(
            "Read the error counters on the uplinks of {name}, and keep jobs from spanning it \
             meanwhile."
        ),
        Kind::Switch => format!(
            "Read the error counters on the links between {name} and the rest of the network, and \
             keep jobs from spanning it meanwhile."
        ),
        Kind::Pair => "Run a job that failed on just these two nodes, and check the links and \
                       routes that only they use."
            .into(),
        Kind::Node => {
            let check = format_node_check(suspect.cause, &remediation.scope);
            match suspect.verdict {
                Verdict::Bad => format!("Drain {name}, then {check}."),
                Verdict::Suspect if suspect.cause == Cause::Down => {
                    format!("Find out why {name} went down: {check}.")
                }
                Verdict::Suspect => {
                    let job = (suspect.jobs.last())
                        .map_or("a job that failed".into(), |id| format!("job {id}"));
                    format!(
                        "Run {job} again, with and without {name}; if it fails only there, {check}."
                    )
                }
            }
        }
    }
}

fn format_node_check(cause: Cause, scope: &JobScope) -> String {
    match (cause, scope) {
        (Cause::Down, _) => "read its console and hardware logs".into(),
        (Cause::Limits, _) => {
            "compare the limits of its scheduler daemon with a healthy node's".into()
        }
        (Cause::Hardware, _) => "read its kernel log for memory, GPU and file system errors".into(),
        (Cause::Launch, _) => {
            "check its mounts, free disk space, prologue and scheduler daemon's log".into()
        }
        (Cause::Hang, _) => "look for hung mounts, processes in D state and a throttled CPU".into(),
        (_, JobScope::OneUser { user }) => {
            let jobs =
                if user.is_empty() { "the failed jobs".into() } else { format!("{user}'s jobs") };
            format!("compare what {jobs} need (mounts, software, devices) with a healthy node")
        }
        (_, JobScope::OneLibrary { library }) => format!(
            "compare its {library} installation, adapter firmware and limits with a healthy node's"
        ),
        (_, JobScope::MultiNode) => {
            "check its cable, switch port and adapter under a multi-node job".into()
        }
        (_, JobScope::All) => "read its kernel log and test its memory".into(),
    }
}
