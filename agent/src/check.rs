//! `check`: this node's problems and their remediations, with no collector.

use std::io::BufReader;
use std::path::Path;
use std::time::Duration;

use nodesleuth_health::{CheckResult, check_node};
use nodesleuth_joblog::open_regular;
use nodesleuth_proto::report::Report;
use nodesleuth_proto::text::Plain;
use nodesleuth_render::Renderer;
use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::counter::Totals;
use crate::report::{Outbox, Reporter};
use crate::sampler::Sampler;
use crate::sources::{self, KINDS};
use crate::{clock, files};

const MEMORY_FILE: &str = "check.json";
/// Events count for this long, so that a node is not drained and resumed at each run.
const WINDOW: Duration = Duration::from_secs(3600);
const MOST_REPORTS: usize = 120;
/// Enough for the RDMA counters to be read twice, so that even a first run sees a rise.
const INTERVAL: Duration = Duration::from_millis(100);
const SWEEPS: u64 = 6;

/// What earlier runs saw. A boot, or another root, starts it afresh.
#[derive(Default, Serialize, Deserialize)]
struct Memory {
    boot: String,
    /// In seconds since boot.
    last_run: Option<f64>,
    totals: Totals,
    reports: Vec<Report>,
}

/// Returns the output, whose first line serves as a drain reason, and whether there is a problem.
pub fn run(config: &Config) -> anyhow::Result<(String, bool)> {
    let mut host = config.host()?;
    let boot = format!("{} {}", *clock::BOOT_ID, host.path("").display());
    let file = config.state.join(MEMORY_FILE);
    let mut memory = recall(&file).filter(|memory| memory.boot == boot).unwrap_or_default();
    let since_last = memory
        .last_run
        .and_then(|last| Duration::try_from_secs_f64(clock::since_boot() - last).ok());
    host.lookback = since_last.unwrap_or(WINDOW).min(WINDOW);

    // Traffic by peer means something only beside other nodes', and is the costliest to read.
    let kinds = KINDS.iter().copied().filter(|kind| kind.name != sources::tcp::KIND.name).collect();
    let sampler = Sampler::start_with(host, INTERVAL, kinds, Outbox::resuming(memory.totals));
    sampler.wait_for_sweeps(SWEEPS);
    let now = clock::now();
    let report = Reporter::new(&config.node()?, sampler.clone()).report(now);
    memory
        .reports
        .retain(|old| (0..WINDOW.as_secs()).contains(&now.wrapping_sub(old.to).cast_unsigned()));
    memory.reports.drain(..memory.reports.len().saturating_sub(MOST_REPORTS));
    memory.reports.push(report);
    let results = check_node(&memory.reports);
    let has_problem = results.iter().any(|result| result.is_problem);
    let mut output = if has_problem { String::new() } else { "ok: no problem found\n".to_owned() };
    output.extend(results.iter().map(format_result));

    let (last_run, totals) = (Some(clock::since_boot()), sampler.outbox().totals());
    let memory = serde_json::to_vec(&Memory { boot, last_run, totals, reports: memory.reports })?;
    if let Err(error) =
        std::fs::create_dir_all(&config.state).and_then(|()| files::replace(&file, &memory))
    {
        let text = format!(
            "Counters were watched for under a second: cannot write {}: {error}.",
            file.display()
        );
        output += &format_line(
            false,
            &text,
            Some("name a directory for check's last reading with --state"),
        );
    }
    Ok((output, has_problem))
}

fn recall(file: &Path) -> Option<Memory> {
    serde_json::from_reader(BufReader::new(open_regular(file).ok()?)).ok()
}

fn format_result(result: &CheckResult) -> String {
    let renderer = Renderer::for_host();
    let action =
        result.remediation.as_ref().map(|remediation| renderer.format_health_action(remediation));
    format_line(
        result.is_problem,
        &renderer.render_health_evidence(&result.evidence),
        action.as_deref(),
    )
}

fn format_line(is_problem: bool, text: &str, action: Option<&str>) -> String {
    let label = if is_problem { "problem" } else { "note" };
    let suffix = action.map_or_else(String::new, |action| format!(" Cure: {action}."));
    format!("{label}: {}{}\n", Plain(text), Plain(&suffix))
}
