//! What a job or report must satisfy to be stored.

use std::ops::RangeInclusive;

use nodesleuth_proto::job::{JobRecord, Outcome};
use nodesleuth_proto::node_event::NodeEvent;
use nodesleuth_proto::report::{MAX_EVENTS, MAX_FACT_TEXTS, MAX_TEXT_BYTES, Report};
use nodesleuth_proto::{Time, hostlist};
use nodesleuth_schedulers::events::MAX_TEXT_BYTES as MAX_EVENT_TEXT_BYTES;

/// From 1970 to the year 9000.
const TIMES: RangeInclusive<Time> = 0..=221_845_392_000;
/// Allows for a log that was read in the wrong time zone.
const FURTHEST_AHEAD: Time = 2 * 86_400;
const LONGEST_NAME: usize = 255;

/// Like [`job`], for a job that is to be stored.
pub fn check_ended_job(record: &JobRecord<'_>, now: Time) -> Result<usize, String> {
    if record.outcome == Outcome::Running {
        return Err("its outcome is `running`; post it when it has ended".into());
    }
    job(record, now)
}

/// Returns the number of the job's hosts.
pub fn job(job: &JobRecord<'_>, now: Time) -> Result<usize, String> {
    if job.id.is_empty() || job.id.len() > LONGEST_NAME {
        return Err(format!("its id must have 1 to {LONGEST_NAME} bytes"));
    }
    if job.start <= 0 || job.end < job.start {
        return Err("it must have started, and no later than it ended".into());
    }
    if job.end > now + FURTHEST_AHEAD {
        return Err(
            "it ends in the future; check the time zone, and that times are seconds since 1970"
                .into(),
        );
    }
    let mut named_well = true;
    let hosts = hostlist::sample(&job.nodes, |host| named_well &= is_host_name(host))
        .map_err(|error| error.to_string())?;
    if hosts == 0 || !named_well {
        return Err("its nodes must be a host list, such as `cn[01-04],gpu7`".into());
    }
    Ok(hosts)
}

pub fn check_node_event(event: &NodeEvent, now: Time) -> Result<(), String> {
    let texts = [&event.cluster, &event.reason, &event.user];
    if !is_host_name(&event.node) {
        Err("its node must be one host name".into())
    } else if !(1..=now + FURTHEST_AHEAD).contains(&event.start) {
        Err("its start must be in the past, in seconds since 1970".into())
    } else if event.end.is_some_and(|end| end < event.start || !TIMES.contains(&end)) {
        Err("its end must be in seconds since 1970, and not before its start".into())
    } else if texts.iter().any(|text| text.len() > MAX_EVENT_TEXT_BYTES) {
        Err(format!("its cluster, reason and user may have {MAX_EVENT_TEXT_BYTES} bytes each"))
    } else {
        Ok(())
    }
}

pub fn report(report: &Report) -> Result<(), String> {
    if !is_host_name(&report.node) {
        return Err(format!("{:?} is no host name; set the node's name", report.node));
    }
    if ![report.from, report.to, report.sent].iter().all(|time| TIMES.contains(time)) {
        return Err("the report's times are not seconds since 1970; set the node's clock".into());
    }
    if !report.is_within_limits() {
        return Err(format!(
            "a report may hold {MAX_EVENTS} events and {MAX_FACT_TEXTS} facts, each of up to \
             {MAX_TEXT_BYTES} bytes; leave out devices with the agent's --exclude"
        ));
    }
    Ok(())
}

fn is_host_name(name: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.:@/".contains(&byte);
    name.len() <= LONGEST_NAME
        && name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.bytes().all(allowed)
}
