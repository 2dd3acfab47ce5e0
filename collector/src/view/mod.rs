//! How answers are written for people and for programs.

pub mod actions;
pub mod assessment;
pub mod backtest;
pub mod checkup;
pub mod explanation;
pub mod hunt;
pub mod job;
pub mod node;
mod output;
pub mod status;

pub use output::Output;
