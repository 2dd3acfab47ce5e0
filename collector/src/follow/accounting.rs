//! Follows the schedulers that write an accounting log: Torque, PBS Pro, LSF and Grid Engine.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use nodesleuth_proto::Time;
use nodesleuth_proto::job::JobRecord;
use nodesleuth_schedulers::Log;

use super::tail::Tail;
use super::{Follower, Piece, program};

/// Short, since jobs wait meanwhile.
const LIST_TIMEOUT: Duration = Duration::from_secs(20);

pub struct Accounting {
    name: &'static str,
    log: Log,
    tail: Tail,
}

impl Accounting {
    pub fn new(name: &'static str, log: Log, place: PathBuf) -> Self {
        Self { name, log, tail: Tail::new(log, place) }
    }
}

impl Follower for Accounting {
    fn name(&self) -> &'static str {
        self.name
    }

    fn read(&mut self, cursor: Option<&str>, now: Time) -> Result<Piece> {
        self.tail.read(cursor, now)
    }

    fn list_running_jobs(&mut self, _now: Time) -> Result<Vec<JobRecord<'static>>> {
        Ok(self.tail.list_running_jobs())
    }

    /// The log alone will do: without the commands, a node is known from its first job.
    fn nodes(&mut self) -> Result<Option<Vec<String>>> {
        let (name, options, header_lines): (_, &[_], _) = match self.log {
            Log::Pbs => ("pbsnodes", &["-a"], 0),
            // Without `-X`, a condensed host group is listed as one host.
            Log::Lsf => ("bhosts", &["-w", "-X"], 1),
            Log::GridEngine => ("qconf", &["-sel"], 0),
        };
        if !program::is_on_path(name) {
            return Ok(None);
        }
        let list = program::run(name, options, LIST_TIMEOUT)?;
        // Each host begins a line. What is indented describes it, and `host[0]` is a part of it.
        let names =
            list.lines().skip(header_lines).filter_map(|l| l.split([' ', '\t', '[']).next());
        Ok(Some(names.filter(|name| !name.is_empty()).map(str::to_owned).collect()))
    }
}
