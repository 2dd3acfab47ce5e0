//! Evidence from how jobs ended.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::component::Component;
use crate::topology::TopologyMismatch;
use crate::verdict::{Comparison, Tally};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum OutcomeEvidence {
    /// The jobs that the fault can affect, beside matched controls on other nodes.
    JobComparison {
        component: Component,
        scope: JobScope,
        #[cfg_attr(feature = "openapi", schema(value_type = String))]
        since: Timestamp,
        comparison: Comparison,
        control_group: ControlGroup,
        /// The controls that were cancelled or still ran after they had outlived the lost jobs.
        censored_control_count: usize,
        /// Of the lost jobs, if the fault kills at launch.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        launch_failure_count: Option<usize>,
        /// Of the lost jobs, if the fault hangs them.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        timeout_count: Option<usize>,
        /// Whether the history names users.
        has_users: bool,
    },
    /// The component's jobs outside `scope`.
    UnaffectedJobs { component: Component, scope: JobScope, tally: Tally },
    JobOutput {
        /// Lost jobs whose output shows an error of the cluster.
        job_count: usize,
        /// Lost jobs whose output names a node of the suspect.
        naming_job_count: usize,
        /// The suspect, if it is a single node.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        node: Option<String>,
    },
    /// The scheduler recorded the suspect as the failed node.
    SchedulerFailedNode { job_count: usize },
    /// The scheduler's events show that it lost the suspect more than once.
    RepeatedCrashes {
        crash_count: usize,
        #[cfg_attr(feature = "openapi", schema(value_type = String))]
        first: Timestamp,
        #[cfg_attr(feature = "openapi", schema(value_type = String))]
        last: Timestamp,
    },
    /// The nodes of a group ran all the lost jobs together.
    IndistinguishableNodes { node_count: usize },
    /// The most probable other explanation of the same failures.
    Alternative { explanation: Alternative, probability: f64 },
    /// The suspect has run no job since this time.
    Idle {
        #[cfg_attr(feature = "openapi", schema(value_type = String))]
        since: Timestamp,
    },
    /// The suspect's latest jobs succeeded.
    Recovering,
    /// The topology was refused, so no switch was an alternative.
    TopologyUnused,
    /// The topology does not list the suspect, so no switch was an alternative.
    NotInTopology { name: String },
}

/// What the controls have in common with the suspect's jobs. A job's kind is its partition, time
/// limit, size, interactive flag and name without numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum ControlGroup {
    /// The user, the kind and the period.
    SameUsers,
    SameKind,
    SamePartition,
    /// Most of the suspect's jobs have no control in their partition.
    None,
}

/// The jobs that a fault can affect.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(tag = "jobs", rename_all = "snake_case")]
pub enum JobScope {
    All,
    /// Those that communicate through the component.
    MultiNode,
    /// `user` is empty if the history does not name it.
    OneUser {
        user: String,
    },
    OneLibrary {
        library: String,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Alternative {
    Hardware { name: String },
    JobSize { min_node_count: usize },
    Library { library: String },
}

/// The remediation is chosen from the suspect's kind, cause and verdict, and from this.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct OutcomeRemediation {
    pub scope: JobScope,
}

/// In each variant, `user` is empty if the history does not name it.
#[derive(Debug, Clone, PartialEq)]
pub enum OutcomePattern {
    Outage {
        start: Timestamp,
        end: Timestamp,
        tally: Tally,
        user_count: usize,
        node_count: usize,
        active_node_count: usize,
    },
    JobSize {
        effect: SizeEffect,
        min_node_count: usize,
        large_jobs: Tally,
        small_jobs: Tally,
        /// Named users with a failed large job.
        user_count: usize,
    },
    Library {
        library: String,
        min_node_count: usize,
        with_library: Tally,
        with_others: Tally,
        /// Named users with a failed job that used the library.
        user_count: usize,
    },
    FailingProgram(FailingProgram),
    /// One user's jobs fail on a set of nodes on which no other user's do.
    SingleUserNodeSet {
        user: String,
        nodes: Vec<String>,
        since: Timestamp,
        on_nodes: Tally,
        elsewhere: Tally,
        /// On `nodes`.
        other_users_jobs: Tally,
    },
    TopologyMismatch(TopologyMismatch),
    /// Job outcomes point to more faults than the engine assesses.
    FaultLimit {
        max_fault_count: usize,
    },
}

/// A period in which nearly all the jobs of one user, or of one user and name, failed.
#[derive(Debug, Clone, PartialEq)]
pub struct FailingProgram {
    pub user: String,
    /// Empty if jobs of every name are counted.
    pub job_name: String,
    /// The completed and the failed jobs that started in the period, from `min_node_count` nodes on.
    pub tally: Tally,
    /// Such jobs with any other outcome, or none yet.
    pub other_outcome_count: usize,
    pub early_failure_count: usize,
    /// Of all the failures together.
    pub node_count: usize,
    pub min_node_count: usize,
    /// Recent jobs below `min_node_count` nodes, in or outside the period.
    pub smaller_jobs: Tally,
    /// On the same nodes in the period. Present if those nodes are too few to be ruled out.
    pub other_users_jobs: Option<Tally>,
    pub first_start: Timestamp,
    pub last_start: Timestamp,
    pub first_job: String,
    pub last_job: String,
}

impl FailingProgram {
    pub const EARLY_FAILURE_SECONDS: crate::Time = 120;
}

/// Why large jobs fail more often.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SizeEffect {
    /// The failure rate rises at some size.
    Threshold,
    /// Each node adds the same risk.
    PerNodeRisk,
    /// Large jobs more often contain a faulty component. The tally is of those that contained none.
    FaultExposure { unexposed_large_jobs: Tally },
}
