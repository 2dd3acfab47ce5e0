//! The collector, through the real binary.

#[path = "../support/mod.rs"]
mod support;

mod accounting;
mod backtest;
mod bad_start;
mod connections;
mod demo;
mod doctor;
mod formats;
mod generate;
mod html_report;
mod import;
mod job;
mod jobs;
mod limits;
mod node_events;
mod reporters;
mod reports;
mod retention;
mod rotation;
mod running_jobs;
mod slurm;
mod store;
mod topology;
mod trust;
