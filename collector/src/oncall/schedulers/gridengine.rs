//! Grid Engine: `qhost` and `qmod`.

use anyhow::Result;

use super::{CommandOutput, Control, Host, NodeState, run_command};

const DISABLED_FLAG: char = 'd';
/// The queue's host is unreachable, or the queue is in error.
const IMPAIRED_FLAGS: [char; 2] = ['u', 'E'];

pub struct GridEngine;

struct Queue<'a> {
    name: &'a str,
    flags: &'a str,
}

impl Control for GridEngine {
    fn list_hosts(&self) -> Result<Vec<Host>> {
        let mut hosts: Vec<(&str, Vec<Queue<'_>>)> = Vec::new();
        let listing = run_command("qhost", &["-q"])?.stdout;
        for line in listing.lines() {
            let mut columns = line.split_whitespace();
            let Some(name) = columns.next() else { continue };
            match hosts.last_mut() {
                // An indented line has a queue's name, type, slots and any state flags.
                Some((_, queues)) if line.starts_with(' ') => {
                    let flags = columns.skip_while(|column| !column.contains('/')).nth(1);
                    queues.push(Queue { name, flags: flags.unwrap_or_default() });
                }
                _ => hosts.push((name, Vec::new())),
            }
        }
        let with_queues = hosts.into_iter().filter(|(_, queues)| !queues.is_empty());
        Ok(with_queues.map(|(name, queues)| merge_queues(name, &queues)).collect())
    }

    fn stores_reasons(&self) -> bool {
        false
    }

    fn drain_host(&self, host: &str, _reason: &str) -> Result<CommandOutput> {
        run_command("qmod", &["-d", &format!("*@{host}")])
    }

    fn resume_host(&self, host: &str) -> Result<CommandOutput> {
        run_command("qmod", &["-e", &format!("*@{host}")])
    }
}

fn merge_queues(host: &str, queues: &[Queue<'_>]) -> Host {
    let state = match queues.iter().filter(|queue| queue.flags.contains(DISABLED_FLAG)).count() {
        0 if queues.iter().all(|queue| queue.flags.contains(IMPAIRED_FLAGS)) => NodeState::Impaired,
        0 => NodeState::InService,
        disabled_count if disabled_count == queues.len() => NodeState::Drained(None),
        _ => NodeState::Unavailable,
    };
    let descriptions = queues.iter().map(|Queue { name, flags }| match *flags {
        "" => format!("{name} enabled"),
        _ => format!("{name} {flags}"),
    });
    Host { name: host.into(), state, state_text: descriptions.collect::<Vec<_>>().join(", ") }
}
