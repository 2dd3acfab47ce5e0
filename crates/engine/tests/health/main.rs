//! What nodes' own counters, links, limits and settings lead to.

mod checkpoint;
mod events;
mod facts;
mod fatal_errors;
mod fixture;
#[path = "../support/rendered.rs"]
mod rendered;
mod repairs;
#[path = "../support/snapshot.rs"]
mod snapshot;
mod snapshots;
