//! Turns job records and agents' reports into verdicts. It has no I/O, no clock and no sentences.
//!
//! `inventory` indexes the components and their jobs. `detectors` turn reports into fault signals,
//! and `outcomes` models how each user's jobs fail on healthy nodes. `fusion` combines both into
//! faults. `verdict` classifies these under the `guards`, one of which is the `contrast` with matched
//! controls, and `patterns` finds what is no node's fault. `params` holds the tunables. docs/blame.md gives the model.

mod assessment;
mod checkpoint;
mod component;
mod contrast;
mod detectors;
mod engine;
mod fusion;
mod guards;
mod inventory;
mod log_space;
mod outcomes;
mod params;
mod patterns;
mod queries;
mod signal;
mod trends;
mod verdict;

pub use assessment::{AssessmentScope, PendingAssessment};
pub use checkpoint::EngineCheckpoint;
pub use detectors::probes::{PathSummary, ProbeCandidate, RoundAnalysis, RoundFault, Urgency};
pub use detectors::tcp_loss::inspect::Path;
pub use engine::Engine;
pub use inventory::node_events::IndexedNodeEvent;
pub use queries::Coverage;
pub use trends::{TrafficSample, TrendScale};
