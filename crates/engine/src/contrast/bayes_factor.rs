//! A hierarchical test of whether the suspect's jobs fail more often than their controls.
//!
//! Each phase has a hazard for each partition, for each kind of job in it, for each user of that
//! kind, and for each burst of that user's jobs. Each hazard is near the one above it, and all are
//! unknown: they are summed out on a grid, by belief propagation from the bursts upwards. So the base
//! rates come from the site's own jobs, and a burst without controls counts as one observation.

use std::sync::LazyLock;

use super::Observation;
use crate::log_space::log_sum_exp;
use crate::outcomes::workload_state::{FailurePhase, JobResult};
use crate::params::CONTRAST;
use crate::params::contrast::LevelParams;

const GRID_SIZE: usize = 14;
const HAZARD_GRID: [f64; GRID_SIZE] =
    [0.001, 0.004, 0.01, 0.022, 0.045, 0.09, 0.17, 0.3, 0.47, 0.65, 0.8, 0.92, 0.98, 0.999];
/// The severities of a fault, which are equally probable.
const SEVERITIES: [f64; 5] = [0.15, 0.3, 0.5, 0.75, 0.98];
/// A healthy node's effect on the log odds in standard deviations, and its probability: five-point
/// Gauss-Hermite quadrature, with the negative effects counted as zero.
const NODE_EFFECTS: [(f64, f64); 3] = [(0.0, 0.767), (1.356, 0.222), (2.857, 0.011)];
/// A node failure counts as a failure while running.
const PHASES: [FailurePhase; 3] =
    [FailurePhase::Launch, FailurePhase::Running, FailurePhase::Timeout];

type Grid = [f64; GRID_SIZE];

/// For each level, the distribution of a group's hazard given that of its parent.
static TRANSITIONS: LazyLock<[[Grid; GRID_SIZE]; 3]> = LazyLock::new(|| {
    CONTRAST
        .levels
        .each_ref()
        .map(|level| std::array::from_fn(|row| compute_transition(level, row)))
});

fn compute_transition(level: &LevelParams, parent_index: usize) -> Grid {
    let kernel: Grid = std::array::from_fn(|index| {
        (-0.5 * (index.abs_diff(parent_index) as f64 / level.deviation_steps).powi(2)).exp()
    });
    let kernel_share = 1.0 - level.outlier_probability - level.shared_fate_probability;
    let scale = kernel_share / kernel.iter().sum::<f64>();
    let mut row =
        kernel.map(|weight| scale * weight + level.outlier_probability / GRID_SIZE as f64);
    row[GRID_SIZE - 1] += level.shared_fate_probability * HAZARD_GRID[parent_index];
    row[0] += level.shared_fate_probability * (1.0 - HAZARD_GRID[parent_index]);
    row
}

/// The likelihood of a group's jobs for each hazard: `weights` times the exponential of `log_scale`.
#[derive(Clone, Copy)]
struct Message {
    weights: Grid,
    log_scale: f64,
}

impl Message {
    const UNIFORM: Self = Self { weights: [1.0; GRID_SIZE], log_scale: 0.0 };

    fn multiply(&self, other: &Self) -> Self {
        let weights: Grid = std::array::from_fn(|index| self.weights[index] * other.weights[index]);
        let max = weights.into_iter().fold(0.0, f64::max);
        let log_scale = self.log_scale + other.log_scale + max.ln();
        Self { weights: weights.map(|weight| weight / max), log_scale }
    }

    fn marginalize(&self, transition: &[Grid; GRID_SIZE]) -> Self {
        let dot =
            |row: &Grid| row.iter().zip(&self.weights).map(|(left, right)| left * right).sum();
        Self { weights: transition.each_ref().map(dot), ..*self }
    }
}

/// The log probabilities of a failure and of survival, for each hazard of the grid.
struct LogProbabilities([Grid; 2]);

impl LogProbabilities {
    fn new(map_hazard: impl Fn(f64) -> f64) -> Self {
        let hazards = HAZARD_GRID.map(map_hazard);
        Self([hazards.map(f64::ln), hazards.map(|hazard| (-hazard).ln_1p())])
    }

    fn compute_log_likelihood(&self, index: usize, [failed, survived]: [f64; 2]) -> f64 {
        failed * self.0[0][index] + survived * self.0[1][index]
    }
}

struct PhaseTest {
    phase: FailurePhase,
    control: LogProbabilities,
    /// For the suspect's jobs: one for each of [`SEVERITIES`], then for each of [`NODE_EFFECTS`].
    hypotheses: Vec<LogProbabilities>,
}

impl PhaseTest {
    /// Returns one message for each hypothesis, or a single one if no job is the suspect's.
    fn compute_messages(&self, jobs: &[Observation], level: usize) -> Vec<Message> {
        let Some(transition) = TRANSITIONS.get(level) else { return self.score_burst(jobs) };
        let mut products = vec![Message::UNIFORM];
        for group in split_groups(jobs, level) {
            let mut messages = self.compute_messages(group, level + 1);
            messages.iter_mut().for_each(|message| *message = message.marginalize(transition));
            products.resize(products.len().max(messages.len()), products[0]);
            for (product, message) in products.iter_mut().zip(messages.iter().cycle()) {
                *product = product.multiply(message);
            }
        }
        products
    }

    fn score_burst(&self, jobs: &[Observation]) -> Vec<Message> {
        // Failures and survivals, of the controls and of the suspect's jobs.
        let mut counts = [[0.0; 2]; 2];
        for job in jobs {
            let has_survived = match job.result {
                JobResult::Success => true,
                JobResult::Failure(phase) => match get_tested_phase(phase) {
                    phase if phase < self.phase => continue,
                    phase => phase > self.phase,
                },
                JobResult::Censored if job.survived_phase >= Some(self.phase) => true,
                JobResult::Censored => continue,
            };
            counts[usize::from(job.is_exposed)][usize::from(has_survived)] += 1.0;
        }
        let hypothesis_count = if counts[1] == [0.0; 2] { 1 } else { self.hypotheses.len() };
        let build_message = |hypothesis: &LogProbabilities| {
            let logs: Grid = std::array::from_fn(|index| {
                self.control.compute_log_likelihood(index, counts[0])
                    + hypothesis.compute_log_likelihood(index, counts[1])
            });
            let log_scale = logs.into_iter().fold(f64::NEG_INFINITY, f64::max);
            Message { weights: logs.map(|log| (log - log_scale).exp()), log_scale }
        };
        self.hypotheses[..hypothesis_count].iter().map(build_message).collect()
    }
}

fn get_tested_phase(phase: FailurePhase) -> FailurePhase {
    if phase == FailurePhase::NodeFailure { FailurePhase::Running } else { phase }
}

/// Splits a partition into kinds, a kind into users, and a user's jobs into bursts.
fn split_groups(jobs: &[Observation], level: usize) -> impl Iterator<Item = &[Observation]> {
    let mut burst_end = i64::MIN;
    jobs.chunk_by(move |left, right| match level {
        0 => left.kind == right.kind,
        1 => left.user == right.user,
        _ => {
            burst_end = burst_end.max(left.end);
            let is_same_burst = left.is_concurrent == right.is_concurrent
                && right.start <= burst_end + CONTRAST.burst_gap_seconds;
            burst_end = if is_same_burst { burst_end } else { i64::MIN };
            is_same_burst
        }
    })
}

/// `jobs` are sorted by kind, user, concurrency and start.
pub(super) fn compute_log_bayes_factor(
    jobs: &[Observation],
    [launch, running, timeout, node_failure]: [f32; 4],
    node_spread: f64,
) -> f64 {
    let mut log_likelihoods = [0.0; SEVERITIES.len() + NODE_EFFECTS.len()];
    let mut earlier_share = 0.0;
    for (phase, share) in PHASES.into_iter().zip([launch, running + node_failure, timeout]) {
        let faults = SEVERITIES.map(|severity| {
            let fault_hazard = severity * f64::from(share) / (1.0 - severity * earlier_share);
            LogProbabilities::new(|hazard| 1.0 - (1.0 - hazard) * (1.0 - fault_hazard))
        });
        let healthy_nodes = NODE_EFFECTS.map(|(deviations, _)| {
            let odds_ratio = (deviations * node_spread).exp();
            LogProbabilities::new(|hazard| 1.0 / (1.0 + (1.0 - hazard) / (hazard * odds_ratio)))
        });
        earlier_share += f64::from(share);
        let hypotheses = faults.into_iter().chain(healthy_nodes).collect();
        let test = PhaseTest { phase, control: LogProbabilities::new(|hazard| hazard), hypotheses };
        for partition in jobs.chunk_by(|left, right| left.kind.partition == right.kind.partition) {
            let messages = test.compute_messages(partition, 0);
            for (sum, message) in log_likelihoods.iter_mut().zip(messages.iter().cycle()) {
                *sum += message.weights.iter().sum::<f64>().ln() + message.log_scale;
            }
        }
    }
    let (faults, healthy_nodes) = log_likelihoods.split_at(SEVERITIES.len());
    let healthy_nodes = healthy_nodes.iter().zip(NODE_EFFECTS);
    faults.iter().copied().fold(f64::NEG_INFINITY, log_sum_exp)
        - (SEVERITIES.len() as f64).ln()
        - (healthy_nodes.map(|(log, (_, probability))| log + probability.ln()))
            .fold(f64::NEG_INFINITY, log_sum_exp)
}
