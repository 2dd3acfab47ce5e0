//! The node's side of nodesleuth.
//!
//! The sampler reads the sources. Their samples become `/metrics`, and their news becomes reports.

mod attribute;
mod check;
pub mod cli;
mod clock;
mod config;
mod counter;
mod daemon;
mod files;
pub mod host;
mod jobs;
mod metrics;
mod peers;
mod probes;
mod processes;
pub mod reading;
pub mod report;
pub mod sampler;
pub mod sources;
mod systemd;
mod unit;

/// The same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
