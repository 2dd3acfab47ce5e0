//! The inputs that `analyze` and `backtest` share.

use std::fmt::{self, Display, Formatter};
use std::path::PathBuf;

use anyhow::Result;
use nodesleuth_engine::Engine;
use nodesleuth_proto::analysis::Analysis;
use nodesleuth_proto::history::History;
use nodesleuth_proto::job::JobRecord;
use nodesleuth_proto::node_event::NodeEvent;
use nodesleuth_proto::note::JobNote;
use nodesleuth_proto::topology::Topology;
use serde::Serialize;

use crate::input::{
    EventArgs, EventReading, InputArgs, Reading, format_topology_error, read_topology,
};
use crate::outputs::{LogsArgs, LogsRead};

#[derive(Debug, clap::Args)]
pub struct OfflineArgs {
    #[command(flatten)]
    input: InputArgs,
    /// Which nodes hang on which switch: topology.conf, topology.yaml or ibnetdiscover output
    #[arg(long, value_name = "FILE")]
    topology: Option<PathBuf>,
    #[command(flatten)]
    pub events: EventArgs,
    #[command(flatten)]
    logs: LogsArgs,
}

/// All evidence other than the jobs.
pub struct OfflineInputs {
    pub topology: Option<(PathBuf, Topology)>,
    pub notes: Vec<JobNote>,
    pub events: Vec<NodeEvent>,
    pub summary: InputSummary,
}

#[derive(Serialize)]
pub struct InputSummary {
    read: Reading,
    #[serde(skip_serializing_if = "Option::is_none")]
    logs: Option<LogsRead>,
    #[serde(skip_serializing_if = "Option::is_none")]
    events: Option<EventReading>,
}

impl OfflineArgs {
    /// Also calls `visit_job` with each job record.
    pub fn read_inputs(
        &self,
        mut visit_job: impl FnMut(&JobRecord<'_>),
    ) -> Result<(History, OfflineInputs)> {
        let topology = self.topology.as_deref().map(read_topology).transpose()?;
        let mut event_input = self.events.read_files(&self.input)?;
        let mut history = History::default();
        let mut read = self.input.read(|job| {
            visit_job(job);
            Ok(history.add_input(job)?)
        })?;
        read.repeats = read.attempts - history.attempts().len();
        event_input.as_mut().map(|input| input.match_nodes(&history)).transpose()?;
        let (events, event_reading) =
            event_input.map(|input| (input.events, input.reading)).unzip();
        let (notes, logs) = self.logs.read(&history)?;
        let inputs = OfflineInputs {
            topology: self.topology.clone().zip(topology),
            notes,
            events: events.unwrap_or_default(),
            summary: InputSummary { read, logs, events: event_reading },
        };
        Ok((history, inputs))
    }
}

impl OfflineInputs {
    /// Fails if the topology does not match the nodes of `history`.
    pub fn assess_history(&self, history: History) -> Result<(Engine, Analysis)> {
        let mut engine = Engine::with_history(history);
        self.notes.iter().for_each(|note| engine.add_note(note.clone()));
        self.events.iter().for_each(|event| engine.add_node_event(event));
        if let Some((_, topology)) = &self.topology {
            engine.set_topology(topology);
        }
        let analysis = engine.assess();
        if let Some((path, topology)) = &self.topology {
            engine.check_topology(topology).map_err(|error| format_topology_error(path, &error))?;
        }
        Ok((engine, analysis))
    }
}

impl Display for InputSummary {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        self.read.fmt(out)?;
        self.logs.iter().try_for_each(|logs| logs.fmt(out))?;
        self.events.iter().try_for_each(|events| events.fmt(out))
    }
}
