//! LSF: `bhosts` and `badmin`.

use anyhow::Result;

use super::{CommandOutput, Control, Host, NodeState, REASON_PREFIX, run_command};

/// A host moves between these with its load.
const IN_SERVICE_STATES: [&str; 5] =
    ["ok", "closed_Full", "closed_Excl", "closed_Busy", "closed_Wind"];
const COMMENT_HEADING: &str = "ADMIN ACTION COMMENT:";

pub struct Lsf;

impl Control for Lsf {
    fn list_hosts(&self) -> Result<Vec<Host>> {
        let listing = run_command("bhosts", &["-w", "-X"])?.stdout;
        Ok(listing.lines().skip(1).filter_map(parse_host).collect())
    }

    fn load_details(&self, host: &mut Host) {
        if host.state != NodeState::Drained(None) {
            return;
        }
        host.state = match run_command("bhosts", &["-l", &host.name]) {
            Ok(details) => NodeState::Drained(Some(parse_comment(&details.stdout))),
            Err(error) => {
                host.state_text += &format!(", and {error:#}");
                NodeState::Unknown
            }
        };
    }

    fn drain_host(&self, host: &str, reason: &str) -> Result<CommandOutput> {
        run_command("badmin", &["hclose", "-C", reason, host])
    }

    fn resume_host(&self, host: &str) -> Result<CommandOutput> {
        run_command("badmin", &["hopen", host])
    }
}

fn parse_host(line: &str) -> Option<Host> {
    let mut columns = line.split_whitespace();
    let (name, state_text) = (columns.next()?, columns.next()?);
    let state = match state_text {
        "closed_Adm" => NodeState::Drained(None),
        "unavail" | "unreach" => NodeState::Unknown,
        _ if IN_SERVICE_STATES.contains(&state_text) => NodeState::InService,
        _ => NodeState::Unavailable,
    };
    Some(Host { name: name.into(), state, state_text: state_text.into() })
}

/// The comment follows its heading or, where hosts can have several locks, ends a row of a table.
fn parse_comment(details: &str) -> String {
    let text = details.split_once(COMMENT_HEADING).map_or("", |(_, text)| text);
    let rows = text.lines().map(str::trim).filter(|row| !row.is_empty());
    let rows = rows.filter(|row| !row.starts_with("LockId"));
    let comments = rows.map(|row| row[row.find(REASON_PREFIX).unwrap_or(0)..].trim_matches('"'));
    comments.collect::<Vec<_>>().join("; ")
}
