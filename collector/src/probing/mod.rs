//! Has agents test each other, where the engine has a lead or a hunt asks for it.

mod allowance;
mod planner;
mod round;
mod summary;
#[cfg(test)]
mod tests;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use self::planner::{Planner, Standing};
pub use self::summary::{ProbedFault, RoundSummary, render_round};

/// It orders nothing until it is switched on.
#[derive(Default)]
pub struct Probing(Mutex<Planner>);

impl Probing {
    pub fn planner(&self) -> MutexGuard<'_, Planner> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
