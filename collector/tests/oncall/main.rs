//! Alerts, actions, draining and logins, through the real binary.

#[path = "../support/mod.rs"]
mod support;

mod acting;
mod alerts;
mod clusters;
mod draining;
mod faults;
mod pages;
mod schedulers;
mod stage;
