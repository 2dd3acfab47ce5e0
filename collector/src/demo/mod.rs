//! A simulated cluster, which tells a collector only what agents and a scheduler would.

mod cluster;

use anyhow::Result;
use nodesleuth_proto::report::{REPORT_PATH, Receipt, Report};

pub use cluster::{Cluster, Fault, NODES, Span};

use crate::api::jobs::{self, Batch, Stored};
use crate::client::Client;
use crate::service::now;

/// Agents report side by side, and so share the store's flushes.
const SENDERS: usize = 16;

/// Sends a span's reports as agents do, and then its jobs as a scheduler does.
pub fn send(span: Span, agent: &Client, scheduler: &Client) -> Result<()> {
    let Span { mut reports, jobs, notes } = span;
    let share = reports.len().div_ceil(SENDERS);
    std::thread::scope(|scope| {
        let senders: Vec<_> = reports
            .chunks_mut(share)
            .map(|nodes| scope.spawn(|| send_reports(nodes.iter_mut().flatten(), agent)))
            .collect();
        senders.into_iter().try_for_each(|sender| sender.join().expect("a sender panicked"))
    })?;
    scheduler.post::<Stored>(jobs::PATH, &Batch { jobs, notes })?;
    Ok(())
}

fn send_reports<'a>(reports: impl Iterator<Item = &'a mut Report>, agent: &Client) -> Result<()> {
    for report in reports {
        report.sent = now();
        agent.post::<Receipt>(REPORT_PATH, report)?;
    }
    Ok(())
}
