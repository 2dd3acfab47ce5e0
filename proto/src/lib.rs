//! The words that every part of nodesleuth shares: jobs, hosts, reports and verdicts.

pub mod analysis;
pub mod component;
pub mod evidence;
pub mod history;
pub mod host;
pub mod hostlist;
pub mod job;
pub mod node_event;
pub mod note;
pub mod probe;
pub mod report;
pub mod text;
pub mod topology;
pub mod verdict;

/// Seconds since the Unix epoch.
pub type Time = i64;

/// Moves a timestamp to a corrected clock. It never inverts an order, and keeps `MIN` and `MAX`.
pub type TimeMap<'a> = &'a dyn Fn(Time) -> Time;
