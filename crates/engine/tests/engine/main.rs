//! The engine on small simulated sites, through its public interface.

mod attribution;
mod controls;
mod findings;
mod invariants;
mod limits;
mod loss;
mod no_blame;
mod node_events;
#[path = "../support/rendered.rs"]
mod rendered;
mod site;
#[path = "../support/snapshot.rs"]
mod snapshot;
mod snapshots;
mod suspects;

#[path = "../../examples/counters"]
mod counters {
    pub mod cluster;
    pub mod network;
    pub mod trial;
}
