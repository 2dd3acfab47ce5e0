//! What this node can add to a scheduler's record of a job: its MPI library, and its output.
//!
//! The `table` follows jobs' processes. When a job ends, the scheduler runs the `hook`, which reads
//! the output and hands the result to the agent's `socket`.

pub mod hook;
mod identify;
mod launcher;
pub(crate) mod socket;
pub(crate) mod table;
