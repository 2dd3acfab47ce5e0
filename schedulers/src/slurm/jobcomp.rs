//! The log of Slurm's `jobcomp/filetxt` plugin.
//!
//! Nothing is quoted, so a job's name or folder can hold spaces and look like keys.

use super::columns::{Column, Encoding};
use super::{alias, row};
use crate::stamp::Stamps;
use crate::summary::{Parsed, Rejection};

/// The keys between the name and the folder. Slurm always writes them in this order.
const MIDDLE: [&str; 6] =
    ["JobState=", "Partition=", "TimeLimit=", "StartTime=", "EndTime=", "NodeList="];

pub fn recognises(line: &str) -> bool {
    line.starts_with("JobId=") && line.contains(" UserId=") && line.contains(" JobState=")
}

fn middle(text: &str) -> Option<[&str; 6]> {
    let mut words = text.split(' ');
    let mut values = MIDDLE;
    for value in &mut values {
        *value = words.next()?.strip_prefix(*value)?;
    }
    words.take(2).any(|word| word.starts_with("NodeCnt=")).then_some(values)
}

fn last_value<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.rsplit_once(key)?.1.split(' ').next()
}

pub fn parse<'a>(line: &'a str, stamps: &mut Stamps) -> Parsed<'a> {
    let damaged = || Rejection::damaged("it is no whole jobcomp record");
    let mut middles = line
        .match_indices(" JobState=")
        .filter_map(|(at, _)| Some((line.split_at(at), middle(&line[at + 1..])?)));
    let ((front, back), [state, partition, time_limit, start, end, nodes]) =
        middles.next().ok_or_else(damaged)?;
    if middles.next().is_some() {
        return Err(Rejection::damaged("it gives its state and nodes twice"));
    }
    let (owner, name) = front.split_once(" Name=").ok_or_else(damaged)?;
    let id = last_value(owner, "JobId=").ok_or_else(damaged)?;
    // Only what follows this key is out of a user's reach.
    let tail = back.rsplit_once(" EligibleTime=").map_or("", |(_, tail)| tail);
    let value = |column| match column {
        Column::JobIdRaw => Some(id),
        Column::User => last_value(owner, " UserId=")?.split('(').next(),
        Column::JobName => Some(name),
        // A record is written when an attempt ends, by which time a requeued job waits again.
        Column::State => Some(if state == "PENDING" { "REQUEUED" } else { state }),
        Column::Partition => Some(partition),
        Column::TimeLimit => Some(time_limit),
        Column::Start => Some(start),
        Column::End => Some(end),
        Column::NodeList => Some(nodes),
        Column::Cluster => {
            last_value(back, " Cluster=").filter(|&name| name != "unknown" && !tail.is_empty())
        }
        Column::ExitCode => last_value(tail, " ExitCode="),
        _ => None,
    };
    let mut job = row::parse(value, Encoding::default(), stamps, &mut None)?;
    let pair = |first, second| {
        Some((last_value(tail, first)?.parse().ok()?, last_value(tail, second)?.parse().ok()?))
    };
    let array = pair(" ArrayJobId=", " ArrayTaskId=");
    job.alias = alias(array, pair(" HetJobId=", " HetJobOffset=")).into();
    Ok(job)
}
