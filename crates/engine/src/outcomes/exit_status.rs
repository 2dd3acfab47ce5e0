//! Learns from the site's history how usual each exit status is.
//!
//! Programs fail with the statuses that are common at the site. A fault's statuses are more evenly
//! distributed, so a rare one is evidence of a fault.

use std::collections::BTreeMap;

use foldhash::HashMap;
use nodesleuth_proto::history::Attempt;

use super::workload_state::{FailurePhase, NODE_FAILURE_PROBABILITY};
use crate::params::OUTCOMES;

/// A shell reports a signal as this offset plus its number.
const SIGNAL_OFFSET: u8 = 128;
pub const SIGINT_STATUS: u8 = SIGNAL_OFFSET + 2;
const SIGILL_STATUS: u8 = SIGNAL_OFFSET + 4;
const SIGBUS_STATUS: u8 = SIGNAL_OFFSET + 7;
const SIGFPE_STATUS: u8 = SIGNAL_OFFSET + 8;
const SIGSEGV_STATUS: u8 = SIGNAL_OFFSET + 11;
const SIGPIPE_STATUS: u8 = SIGNAL_OFFSET + 13;
/// Stands for a timeout in which the job used almost no CPU time.
const IDLE_STATUS: u8 = 1;

/// How a job failed, as far as the scheduler records it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ExitStatus {
    phase: FailurePhase,
    status: u8,
}

/// The exit code as a shell gives it, or zero if it is unknown.
pub fn get_shell_status(job: &Attempt) -> u8 {
    match (job.signal, job.exit_code) {
        (Some(signal), _) => SIGNAL_OFFSET.saturating_add(signal),
        (None, code) => code.unwrap_or(0) as u8,
    }
}

impl ExitStatus {
    pub fn new(job: &Attempt, phase: FailurePhase) -> Self {
        let is_idle = |cpu_seconds: u32| {
            f64::from(cpu_seconds) < OUTCOMES.idle_cpu_share * (job.end - job.start) as f64
        };
        let status = match phase {
            FailurePhase::Launch | FailurePhase::Running => get_shell_status(job),
            FailurePhase::Timeout if job.cpu_seconds.is_some_and(is_idle) => IDLE_STATUS,
            FailurePhase::Timeout | FailurePhase::NodeFailure => 0,
        };
        Self { phase, status }
    }

    /// How much more often faults cause this status than others that are equally common.
    fn get_fault_affinity(self) -> f32 {
        match self.status {
            // A peer or a mapped file disappeared, or the CPU differs from the other nodes'.
            SIGPIPE_STATUS | SIGBUS_STATUS | SIGILL_STATUS => OUTCOMES.fault_signal_affinity,
            SIGSEGV_STATUS | SIGFPE_STATUS => OUTCOMES.program_signal_affinity,
            _ => 1.0,
        }
    }
}

#[derive(Default)]
pub struct ExitStatusRates {
    /// The number of workloads that have each status, so that a burst counts once.
    workload_counts: BTreeMap<ExitStatus, i64>,
    likelihood_ratios: HashMap<ExitStatus, f32>,
}

impl ExitStatusRates {
    pub fn add_count(&mut self, status: ExitStatus, workload_count: i64) {
        *self.workload_counts.entry(status).or_default() += workload_count;
    }

    /// Call this after [`Self::add_count`]. `job_count` is the size of the site's history.
    pub fn update_ratios(&mut self, job_count: usize) {
        self.workload_counts.retain(|_, &mut count| count > 0);
        self.likelihood_ratios.clear();
        let counts: Vec<_> = (self.workload_counts.iter())
            .map(|(&status, &count)| (status, count as f32 + OUTCOMES.exit_status_prior_count))
            .collect();
        for in_phase in counts.chunk_by(|left, right| left.0.phase == right.0.phase) {
            let get_fault_weight =
                |&(status, count): &(ExitStatus, f32)| count.sqrt() * status.get_fault_affinity();
            let total_count: f32 = in_phase.iter().map(|&(_, count)| count).sum();
            let total_weight: f32 = in_phase.iter().map(get_fault_weight).sum();
            for entry @ &(status, count) in in_phase {
                let ratio = get_fault_weight(entry) / total_weight / (count / total_count);
                let max_ratio = OUTCOMES.max_exit_status_ratio;
                self.likelihood_ratios.insert(status, ratio.clamp(1.0 / max_ratio, max_ratio));
            }
        }
        // Where the scheduler often loses nodes, one more loss says less.
        let node_failure = ExitStatus { phase: FailurePhase::NodeFailure, status: 0 };
        let observed_count =
            self.workload_counts.get(&node_failure).map_or(0.0, |&count| count as f32);
        let expected_count = NODE_FAILURE_PROBABILITY * job_count as f32;
        let prior_count = OUTCOMES.exit_status_prior_count;
        let ratio = (expected_count + prior_count) / (observed_count + prior_count);
        self.likelihood_ratios.insert(node_failure, ratio.min(1.0));
    }

    /// The likelihood of `status` if a fault caused the failure, over that if the program did.
    pub fn get_likelihood_ratio(&self, status: ExitStatus) -> f32 {
        self.likelihood_ratios.get(&status).copied().unwrap_or(1.0)
    }
}
