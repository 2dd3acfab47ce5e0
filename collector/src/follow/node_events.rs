//! Polls Slurm's node events on a thread of its own, so that a slow `sacctmgr` delays no job.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use nodesleuth_proto::Time;
use nodesleuth_proto::node_event::NodeEvent;
use nodesleuth_schedulers::{Options, events};

use super::{FIRST_START, program};
use crate::check;
use crate::service::{Collector, now};
use crate::store::{Change, Evidence};
use crate::text::Plain;

const POLL_INTERVAL: Duration = Duration::from_secs(300);
const LEADER_CHECK_INTERVAL: Duration = Duration::from_secs(1);
const SACCTMGR_TIMEOUT: Duration = Duration::from_secs(60);
/// Each poll overlaps the previous one by this much, since records can reach slurmdbd late.
const OVERLAP_SECONDS: Time = 86_400;
const MAX_COMMIT_EVENTS: usize = 10_000;
/// The reason is free text, and so is last.
const FORMAT_OPTION: &str = "Format=Cluster,NodeName,Start,End,State,User,Reason";

/// Only the leader polls. Its first poll reads [`FIRST_START`] back, so no cursor is stored.
pub fn start_polling(collector: Arc<Collector>) {
    std::thread::spawn(move || {
        let mut last_success_at = None;
        loop {
            if !collector.is_leader() {
                std::thread::sleep(LEADER_CHECK_INTERVAL);
                continue;
            }
            let now = now();
            let since =
                last_success_at.map_or(now - FIRST_START, |at| now.min(at) - OVERLAP_SECONDS);
            let result = query_events(since).and_then(|events| store_events(&collector, events));
            last_success_at = result.is_ok().then_some(now).or(last_success_at);
            let error = result.err().map(|error| format!("{error:#}"));
            if let (None, Some(error)) =
                (collector.node_event_error.send_replace(error.clone()), error)
            {
                tracing::info!("node events are not read: {}", Plain(&error));
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    });
}

/// Returns the local cluster's events that are open or ended after `since`.
fn query_events(since: Time) -> Result<Vec<NodeEvent>> {
    ensure!(program::is_on_path("sacctmgr"), "sacctmgr is not on PATH");
    let start_option = format!("Start={}", Timestamp::from_second(since)?.strftime("%FT%T"));
    let arguments = ["-P", "show", "event", "Event=Node", &start_option, FORMAT_OPTION];
    let output = program::run("sacctmgr", &arguments, SACCTMGR_TIMEOUT)?;
    let options = Options { zone: TimeZone::UTC, ..Options::default() };
    let table = events::read_events(output.as_bytes(), &options);
    Ok(table.context("cannot read the output of sacctmgr")?.events)
}

fn store_events(collector: &Collector, mut events: Vec<NodeEvent>) -> Result<()> {
    let now = now();
    events.retain(|event| check::check_node_event(event, now).is_ok());
    for chunk in events.chunks(MAX_COMMIT_EVENTS) {
        let evidence = chunk.iter().cloned().map(Evidence::NodeEvent).collect();
        collector.writer.commit_blocking(Change { evidence, ..Change::default() })?;
    }
    Ok(())
}
