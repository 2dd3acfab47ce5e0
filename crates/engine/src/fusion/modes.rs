//! The failure modes of a component, and their priors.

use crate::component::ComponentId;
use crate::outcomes::workload_state::FailurePhase;
use crate::params::FUSION;

pub const MODE_COUNT: usize = 20;
/// A value for each of [`MODES`].
pub type ModeVector = [f64; MODE_COUNT];
/// The same in single precision, for vectorized inner loops.
pub type ModeLanes = [f32; MODE_COUNT];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FailureMode {
    /// Kills jobs that communicate through the component.
    MultiNode,
    /// Kills running jobs of any size.
    Crash,
    Launch,
    Hang,
    OneUser,
    OneLibrary,
}

pub struct ModeParameters {
    pub mode: FailureMode,
    /// The share of the jobs in its scope that it kills.
    pub severity: f64,
    /// The share of its kills in each [`FailurePhase`].
    pub phase_shares: [f32; 4],
    /// Its share of all node faults.
    prior: f64,
}

const fn define_mode(
    mode: FailureMode,
    severity: f64,
    phase_shares: [f32; 4],
    prior: f64,
) -> ModeParameters {
    ModeParameters { mode, severity, phase_shares, prior }
}

const NETWORK_MIX: [f32; 4] = [0.21, 0.62, 0.16, 0.01];
const CRASH_MIX: [f32; 4] = [0.15, 0.75, 0.05, 0.05];
const SELECTIVE_MIX: [f32; 4] = [0.4, 0.5, 0.095, 0.005];
const AT_LAUNCH: [f32; 4] = [0.975, 0.015, 0.003, 0.007];
const WHILE_RUNNING: [f32; 4] = [0.03, 0.955, 0.01, 0.005];
const AT_TIME_LIMIT: [f32; 4] = [0.005, 0.02, 0.97, 0.005];
const BY_NODE_FAILURE: [f32; 4] = [0.02, 0.06, 0.02, 0.9];

pub const MODES: [ModeParameters; MODE_COUNT] = [
    define_mode(FailureMode::MultiNode, 0.12, NETWORK_MIX, 0.06),
    define_mode(FailureMode::MultiNode, 0.25, NETWORK_MIX, 0.135),
    define_mode(FailureMode::MultiNode, 0.45, NETWORK_MIX, 0.155),
    define_mode(FailureMode::MultiNode, 0.7, NETWORK_MIX, 0.12),
    define_mode(FailureMode::MultiNode, 0.95, NETWORK_MIX, 0.03),
    define_mode(FailureMode::MultiNode, 0.6, WHILE_RUNNING, 0.01),
    define_mode(FailureMode::MultiNode, 0.87, WHILE_RUNNING, 0.02),
    define_mode(FailureMode::Crash, 0.25, CRASH_MIX, 0.02),
    define_mode(FailureMode::Crash, 0.6, CRASH_MIX, 0.03),
    define_mode(FailureMode::Crash, 0.97, WHILE_RUNNING, 0.03),
    define_mode(FailureMode::Crash, 0.08, BY_NODE_FAILURE, 0.03),
    define_mode(FailureMode::Crash, 0.6, BY_NODE_FAILURE, 0.03),
    define_mode(FailureMode::Launch, 0.5, AT_LAUNCH, 0.02),
    define_mode(FailureMode::Launch, 0.98, AT_LAUNCH, 0.11),
    define_mode(FailureMode::Hang, 0.5, AT_TIME_LIMIT, 0.015),
    define_mode(FailureMode::Hang, 0.96, AT_TIME_LIMIT, 0.065),
    define_mode(FailureMode::OneUser, 0.75, SELECTIVE_MIX, 0.03),
    define_mode(FailureMode::OneUser, 0.98, AT_LAUNCH, 0.025),
    define_mode(FailureMode::OneUser, 0.98, WHILE_RUNNING, 0.025),
    define_mode(FailureMode::OneLibrary, 0.8, SELECTIVE_MIX, 0.04),
];

/// Indexes into [`MODES`].
pub const MULTI_NODE_INDEXES: std::ops::Range<usize> = 0..7;
pub const MILD_ONE_USER_INDEX: usize = 16;

/// The probability that each mode kills a job in its scope in one of the selected phases. The mask
/// is in the order of [`FailurePhase`].
const fn compute_kill_probabilities(phase_mask: [f32; 4]) -> ModeLanes {
    let mut lanes = [0.0; MODE_COUNT];
    let mut index = 0;
    while index < MODE_COUNT {
        let [launch, running, timeout, node_failure] = MODES[index].phase_shares;
        let share = launch * phase_mask[0]
            + running * phase_mask[1]
            + timeout * phase_mask[2]
            + node_failure * phase_mask[3];
        lanes[index] = MODES[index].severity as f32 * share;
        index += 1;
    }
    lanes
}

const KILL_PROBABILITY_IN_PHASE: [ModeLanes; 4] = [
    compute_kill_probabilities([1.0, 0.0, 0.0, 0.0]),
    compute_kill_probabilities([0.0, 1.0, 0.0, 0.0]),
    compute_kill_probabilities([0.0, 0.0, 1.0, 0.0]),
    compute_kill_probabilities([0.0, 0.0, 0.0, 1.0]),
];
const KILL_PROBABILITY_UP_TO_PHASE: [ModeLanes; 4] = [
    KILL_PROBABILITY_IN_PHASE[0],
    compute_kill_probabilities([1.0, 1.0, 0.0, 1.0]),
    compute_kill_probabilities([1.0; 4]),
    compute_kill_probabilities([1.0, 1.0, 0.0, 1.0]),
];

/// The probability that a job survives each mode long enough to fail in `phase` by itself. A program
/// that fails at launch never reaches a fault that would have hung it.
pub fn get_survival_probabilities(phase: FailurePhase) -> ModeLanes {
    KILL_PROBABILITY_UP_TO_PHASE[phase as usize].map(|kill_probability| 1.0 - kill_probability)
}

/// The likelihood that each mode kills a job in `phase`, given the likelihood of the job's output
/// under a network fault and under a fault of the node itself.
pub fn compute_failure_likelihoods(
    phase: FailurePhase,
    network_likelihood: f32,
    node_likelihood: f32,
) -> ModeLanes {
    std::array::from_fn(|index| {
        let is_network =
            matches!(MODES[index].mode, FailureMode::MultiNode | FailureMode::OneLibrary);
        KILL_PROBABILITY_IN_PHASE[phase as usize][index]
            * if is_network { network_likelihood } else { node_likelihood }
    })
}

/// The probability of each mode, given that `component` is faulty.
pub fn compute_mode_priors(component: ComponentId) -> ModeVector {
    use FailureMode::{Crash, Hang, Launch, MultiNode};
    let weights = MODES.each_ref().map(|parameters| match (component, parameters.mode) {
        _ if parameters.phase_shares == BY_NODE_FAILURE && !component.is_hardware() => 0.0,
        (ComponentId::Node(_), _)
        | (_, MultiNode)
        | (ComponentId::JobSize(_) | ComponentId::Library(_), Crash | Launch | Hang)
        // A switch can also fail the jobs that stay below it.
        | (ComponentId::Switch(_), Crash) => parameters.prior,
        _ => 0.0,
    });
    let total: f64 = weights.iter().sum();
    weights.map(|weight| weight / total)
}

pub fn get_onsets_per_day(component: ComponentId) -> f64 {
    match component {
        ComponentId::Node(_) => FUSION.node_onsets_per_day,
        ComponentId::Pair(..) => FUSION.pair_onsets_per_day,
        ComponentId::Switch(_) => FUSION.switch_onsets_per_day,
        ComponentId::JobSize(_) | ComponentId::Library(_) => FUSION.confounder_onsets_per_day,
    }
}
