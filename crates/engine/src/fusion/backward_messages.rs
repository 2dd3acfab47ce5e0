//! The backward pass over a workload's states, for all failure modes at once.

use std::array::from_fn;

use wide::f32x4;

use super::modes::{MODE_COUNT, ModeLanes};
use crate::outcomes::workload_state::{
    SELF_TRANSITION_PROBABILITY, STATE_COUNT, STATE_PRIOR, StateVector, multiply_elements,
};

/// Explicit SIMD vectors, since the compiler vectorizes across the states, which is slower.
type SimdLanes = [f32x4; MODE_COUNT / 4];
const _: () = assert!(MODE_COUNT.is_multiple_of(4));

/// State-major, so that each sum is vectorized across the modes.
pub struct BackwardMessages([SimdLanes; STATE_COUNT]);

impl BackwardMessages {
    pub fn new(backward_message: &StateVector) -> Self {
        Self(backward_message.map(|weight| [f32x4::splat(weight); _]))
    }

    fn marginalize_states(&self, state_weights: &StateVector) -> SimdLanes {
        let add_state = |sums: SimdLanes, (lanes, &weight): (&SimdLanes, &f32)| {
            from_fn(|index| sums[index] + lanes[index] * weight)
        };
        self.0.iter().zip(state_weights).fold([f32x4::ZERO; _], add_state)
    }

    /// The reciprocal of the probability of a job's result, in each mode.
    pub fn compute_inverse_likelihoods(
        &self,
        forward_message: &StateVector,
        likelihood: &StateVector,
    ) -> ModeLanes {
        let total = self.marginalize_states(forward_message);
        let joint = self.marginalize_states(&multiply_elements(forward_message, likelihood));
        let quotients: [_; MODE_COUNT / 4] =
            from_fn(|index| (total[index] / joint[index]).to_array());
        from_fn(|mode| quotients.as_flattened()[mode])
    }

    /// Steps back over a job. Its result has `own_likelihood` if it survives the fault, and the fault
    /// adds `fault_likelihoods`.
    pub fn step_backward(
        &mut self,
        own_likelihood: &StateVector,
        survival_probabilities: &ModeLanes,
        fault_likelihoods: &ModeLanes,
        reset_probability: f32,
    ) {
        let (survival, fault) = (load_lanes(survival_probabilities), load_lanes(fault_likelihoods));
        for (lanes, &own) in self.0.iter_mut().zip(own_likelihood) {
            *lanes = from_fn(|index| lanes[index] * (survival[index] * own + fault[index]));
        }
        // Normalized so that a redrawn state has weight one.
        let scale = self.marginalize_states(&STATE_PRIOR).map(|sum| f32x4::ONE / sum);
        for (lanes, self_transition) in self.0.iter_mut().zip(SELF_TRANSITION_PROBABILITY) {
            let persistence = self_transition * (1.0 - reset_probability);
            *lanes =
                from_fn(|index| lanes[index] * persistence * scale[index] + (1.0 - persistence));
        }
    }
}

fn load_lanes(lanes: &ModeLanes) -> SimdLanes {
    from_fn(|index| f32x4::from_array(lanes.as_chunks().0[index]))
}
