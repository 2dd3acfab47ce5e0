//! The hidden Markov model of how a workload fails on healthy nodes.
//!
//! A workload, one user's similar jobs, is in one hidden state at a time. Between two jobs the state
//! either persists or is redrawn from the prior.

use nodesleuth_proto::Time;
use nodesleuth_proto::history::Attempt;
use nodesleuth_proto::job::Outcome;

use super::exit_status::{SIGINT_STATUS, get_shell_status};
use crate::params::OUTCOMES;

pub const STATE_COUNT: usize = 16;
/// A weight for each state.
pub type StateVector = [f32; STATE_COUNT];

/// The ways of failing that a node could cause.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FailurePhase {
    Launch,
    Running,
    Timeout,
    NodeFailure,
}

impl FailurePhase {
    /// A job that survives this phase has succeeded.
    pub const LAST: Self = Self::NodeFailure;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum JobResult {
    Success,
    Failure(FailurePhase),
    /// Running, interrupted, over a limit or ended by an outage. It shows only how long it survived.
    Censored,
}

impl JobResult {
    pub fn from_attempt(attempt: &Attempt) -> Self {
        let is_shell = attempt.is_interactive && attempt.count_nodes() == 1;
        match attempt.outcome {
            Outcome::Completed => Self::Success,
            Outcome::Failed if get_shell_status(attempt) == SIGINT_STATUS => Self::Censored,
            Outcome::Failed if attempt.end - attempt.start <= OUTCOMES.launch_seconds => {
                Self::Failure(FailurePhase::Launch)
            }
            // A shell returns the status of its last command, and may be left open.
            Outcome::Failed | Outcome::TimedOut if is_shell => Self::Censored,
            Outcome::Failed => Self::Failure(FailurePhase::Running),
            Outcome::LaunchFailed => Self::Failure(FailurePhase::Launch),
            Outcome::TimedOut => Self::Failure(FailurePhase::Timeout),
            Outcome::NodeFailed => Self::Failure(FailurePhase::NodeFailure),
            Outcome::OverLimit | Outcome::Cancelled | Outcome::Requeued | Outcome::Running => {
                Self::Censored
            }
        }
    }
}

/// For each state: its prior, its self-transition probability, and the probabilities of a failure
/// at launch, while running and by timeout.
const STATE_TABLE: [[f32; 5]; STATE_COUNT] = [
    // Reliable programs, with and without a tight time limit.
    [0.16, 0.99, 0.001, 0.002, 0.003],
    [0.24, 0.99, 0.002, 0.006, 0.05],
    [0.08, 0.99, 0.01, 0.03, 0.005],
    [0.16, 0.99, 0.012, 0.04, 0.05],
    // Unreliable programs.
    [0.11, 0.99, 0.035, 0.12, 0.04],
    [0.035, 0.98, 0.09, 0.30, 0.04],
    // Broken at launch, broken later, and broken for some inputs.
    [0.108, 0.89, 0.98, 0.01, 0.002],
    [0.016, 0.93, 0.05, 0.90, 0.02],
    [0.025, 0.96, 0.45, 0.04, 0.03],
    // Often, or by design always, running to the time limit.
    [0.017, 0.98, 0.01, 0.03, 0.35],
    [0.015, 0.98, 0.005, 0.01, 0.93],
    // Left running unattended for hundreds of jobs: broken at launch, or failing later at any rate.
    [0.012, 0.9995, 0.995, 0.003, 0.0005],
    [0.005, 0.999, 0.01, 0.98, 0.003],
    [0.004, 0.998, 0.02, 0.75, 0.02],
    [0.005, 0.998, 0.02, 0.48, 0.02],
    // Failing on any nodes with messages that blame the cluster.
    [0.008, 0.96, 0.25, 0.45, 0.05],
];
pub const FALSE_INFRASTRUCTURE_ERROR_STATE: usize = STATE_COUNT - 1;
/// In every state.
pub const NODE_FAILURE_PROBABILITY: f32 = 0.001;

const fn get_column(column_index: usize) -> StateVector {
    let mut values = [0.0; STATE_COUNT];
    let mut state = 0;
    while state < STATE_COUNT {
        values[state] = STATE_TABLE[state][column_index];
        state += 1;
    }
    values
}

pub const STATE_PRIOR: StateVector = get_column(0);
pub const SELF_TRANSITION_PROBABILITY: StateVector = get_column(1);
/// In the order of [`FailurePhase`].
const FAILURE_PROBABILITY: [StateVector; 4] =
    [get_column(2), get_column(3), get_column(4), [NODE_FAILURE_PROBABILITY; STATE_COUNT]];

pub fn get_failure_likelihood(phase: FailurePhase) -> StateVector {
    FAILURE_PROBABILITY[phase as usize]
}

/// The probability that a job does not fail in `last_phase` or in an earlier one.
pub fn get_survival_likelihood(last_phase: FailurePhase) -> StateVector {
    const SURVIVAL_PROBABILITY: [StateVector; 4] = {
        let mut rows = [[0.0; STATE_COUNT]; 4];
        let mut index = 0;
        while index < 4 * STATE_COUNT {
            let (phase, state) = (index / STATE_COUNT, index % STATE_COUNT);
            let at_risk = if phase == 0 { 1.0 } else { rows[phase - 1][state] };
            rows[phase][state] = at_risk - FAILURE_PROBABILITY[phase][state];
            index += 1;
        }
        rows
    };
    SURVIVAL_PROBABILITY[last_phase as usize]
}

/// The probability that the state is redrawn because of a pause between two jobs.
pub fn compute_reset_probability(pause_seconds: Time) -> f32 {
    pause_seconds as f32 / (pause_seconds as f32 + OUTCOMES.state_half_life_seconds as f32)
}

pub fn multiply_elements(left: &StateVector, right: &StateVector) -> StateVector {
    std::array::from_fn(|state| left[state] * right[state])
}

/// Uses four accumulators, which the compiler vectorizes.
pub fn sum_elements(vector: &StateVector) -> f32 {
    let lanes: [f32; 4] = std::array::from_fn(|lane| {
        (vector[lane] + vector[lane + 4]) + (vector[lane + 8] + vector[lane + 12])
    });
    (lanes[0] + lanes[2]) + (lanes[1] + lanes[3])
}

pub fn scale_vector(vector: &StateVector, factor: f32) -> StateVector {
    std::array::from_fn(|state| vector[state] * factor)
}

pub fn normalize_vector(vector: &StateVector) -> StateVector {
    scale_vector(vector, 1.0 / sum_elements(vector))
}

/// The transition step of the forward algorithm, for a normalized `message`.
pub fn propagate_forward(message: &StateVector, reset_probability: f32) -> StateVector {
    let persisting = multiply_elements(message, &SELF_TRANSITION_PROBABILITY);
    let persisting = scale_vector(&persisting, 1.0 - reset_probability);
    let redrawn = 1.0 - sum_elements(&persisting);
    std::array::from_fn(|state| persisting[state] + redrawn * STATE_PRIOR[state])
}

/// The transition step of the backward algorithm.
pub fn propagate_backward(message: &StateVector, reset_probability: f32) -> StateVector {
    let redrawn = sum_elements(&multiply_elements(message, &STATE_PRIOR));
    std::array::from_fn(|state| {
        redrawn
            + SELF_TRANSITION_PROBABILITY[state]
                * (1.0 - reset_probability)
                * (message[state] - redrawn)
    })
}
