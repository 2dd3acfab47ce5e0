//! Five faults as sites meet them, each beside a healthy twin: from the scheduler's own log, the
//! jobs' output and simulated agents, through a real collector, to the answer.

mod agents;
mod in_company;
mod never_starts;
mod only_at_scale;
mod random_timeouts;
mod stage;
#[path = "../support/mod.rs"]
mod support;
mod under_the_scheduler;
mod workload;
