//! `--events FILE`: the scheduler's or the site's records of crashed, drained and down nodes.

use std::collections::BTreeSet;
use std::fmt::{self, Display, Formatter};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use nodesleuth_proto::history::History;
use nodesleuth_proto::node_event::NodeEvent;
use nodesleuth_schedulers::Options;
use nodesleuth_schedulers::events::{self, EventSummary, EventTable};
use serde::Serialize;

use super::{InputArgs, Progress, Source};
use crate::text::{Plain, count, write_field};

#[derive(Debug, clap::Args)]
pub struct EventArgs {
    /// Node events: `sacctmgr -P show event` output, or a table of node,start,end,state,reason
    #[arg(long, value_name = "FILE")]
    events: Vec<PathBuf>,
}

pub struct EventInput {
    /// The events that overlap the chosen period, as they stood at its end.
    pub events: Vec<NodeEvent>,
    pub reading: EventReading,
    /// The cluster and node of every event, in the period or not.
    hosts: BTreeSet<(String, String)>,
}

#[derive(Debug, Default, Serialize)]
pub struct EventReading {
    /// In the chosen period, repeats included.
    events: usize,
    outside_period: usize,
    /// Of `events`, those of nodes that ran no job.
    unknown_node_events: usize,
    files: Vec<EventFile>,
}

#[derive(Debug, Serialize)]
struct EventFile {
    path: String,
    #[serde(flatten)]
    summary: EventSummary,
}

impl InputArgs {
    pub fn has_files(&self) -> bool {
        !self.files.is_empty()
    }
}

impl EventArgs {
    pub fn has_files(&self) -> bool {
        !self.events.is_empty()
    }

    /// Applies the time options of `input`. Returns `None` without `--events`.
    pub fn read_files(&self, input: &InputArgs) -> Result<Option<EventInput>> {
        if !self.has_files() {
            return Ok(None);
        }
        let period = input.time.period()?;
        let (zone, date_order) = (input.time.zone(), input.time.date_order());
        let options = Options { zone, date_order, ..Options::default() };
        let (mut events, mut hosts) = (Vec::new(), BTreeSet::new());
        let mut reading = EventReading::default();
        for source in self.events.iter().map(|path| Source::named(path)) {
            let read_table = || -> Result<EventTable> {
                Ok(events::read_events(source.open(&mut Progress::new(source.size))?, &options)?)
            };
            let table = read_table().with_context(|| format!("--events {}", source.name()))?;
            for event in table.events {
                let is_recent = event.end.is_none_or(|end| end >= period.start);
                match event.truncate_at(period.end - 1).filter(|_| is_recent) {
                    Some(truncated) => events.push(truncated),
                    None => reading.outside_period += 1,
                }
                hosts.insert((event.cluster, event.node));
            }
            reading.files.push(EventFile { path: source.name(), summary: table.summary });
        }
        reading.events = events.len();
        Ok(Some(EventInput { events, reading, hosts }))
    }
}

impl EventInput {
    /// Counts the events of unknown nodes, and fails if no node of the files is in `history`.
    pub fn match_nodes(&mut self, history: &History) -> Result<()> {
        let is_known = |cluster, node| history.find_cluster_node(cluster, node).is_some();
        let unknown = self.events.iter().filter(|event| !is_known(&event.cluster, &event.node));
        self.reading.unknown_node_events = unknown.count();
        let has_match = self.hosts.iter().any(|(cluster, node)| is_known(cluster, node));
        let (false, Some(event), [attempt, ..]) =
            (has_match, self.events.first(), history.attempts())
        else {
            return Ok(());
        };
        let format_node = |cluster: &str, node: &str| match cluster {
            "" => format!("{node:?}"),
            _ => format!("{node:?} of the cluster {cluster:?}"),
        };
        bail!(
            "--events: 0 of the {} in {} match the jobs' {}. The events name {}, and the jobs {}; \
             export both from one cluster, with the same node names",
            count(self.hosts.len(), "node"),
            count(self.events.len() + self.reading.outside_period, "event"),
            count(history.node_count(), "node"),
            format_node(&event.cluster, &event.node),
            format_node(history.text(attempt.cluster), history.node_name(history.nodes_of(0)[0])),
        )
    }
}

impl Display for EventReading {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let origin = match self.files.as_slice() {
            [only] => Plain(&only.path).to_string(),
            files => count(files.len(), "file"),
        };
        writeln!(out, "Read {} from {origin}.", count(self.events, "node event"))?;
        let sum_rows = |get_count: fn(&EventSummary) -> u64| {
            self.files.iter().map(|file| get_count(&file.summary) as usize).sum()
        };
        let skipped = [
            (sum_rows(|summary| summary.cluster_rows), "no node is named"),
            (sum_rows(|summary| summary.damaged_rows), "damaged"),
            (self.outside_period, "outside --since and --until"),
            (self.unknown_node_events, "the node ran no job"),
        ];
        let skipped = skipped.into_iter().filter(|&(record_count, _)| record_count > 0);
        let format_skip =
            |(record_count, cause)| format!("{}: {cause}", count(record_count, "record"));
        write_field(out, "Skipped", skipped.map(format_skip))?;
        let damage = self.files.iter().flat_map(|EventFile { path, summary }| {
            summary
                .damage
                .iter()
                .map(move |row| format!("{path}, line {}: {}", row.line, row.reason))
        });
        write_field(out, "Damage", damage)
    }
}
