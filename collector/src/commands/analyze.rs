//! `nodesleuth analyze`: an answer from the logs that a site already has.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nodesleuth_proto::verdict::Assessment;
use nodesleuth_render::Renderer;
use serde::Serialize;

use super::offline::{InputSummary, OfflineArgs};
use crate::view::Output;
use crate::view::assessment::AssessmentView;
use crate::web;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    offline: OfflineArgs,
    /// Also write the answer as one web page, to send to a colleague or a vendor
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Keep users' names, jobs' names and jobs' output in that page [default: pseudonyms, no output]
    #[arg(long, requires = "html")]
    include_user_data: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Answer<'a> {
    #[serde(flatten)]
    assessment: &'a Assessment,
    #[serde(flatten)]
    summary: &'a InputSummary,
}

pub fn run(args: Args) -> Result<()> {
    args.html.as_deref().map(refuse_other_files).transpose()?;
    let (history, inputs) = args.offline.read_inputs(|_| {})?;
    let (engine, analysis) = inputs.assess_history(history)?;
    let assessment = Renderer::for_host().render_assessment(analysis);
    if let Some(path) = &args.html {
        std::fs::write(path, web::render_report(engine, args.include_user_data))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    let text = format!("{}\n{}", AssessmentView(&assessment), inputs.summary);
    args.output.print(&Answer { assessment: &assessment, summary: &inputs.summary }, text)
}

/// In `analyze --html jobs.txt more.txt`, the first history would be overwritten.
fn refuse_other_files(path: &Path) -> Result<()> {
    let is_page = path.extension().is_some_and(|end| end == "html" || end == "htm");
    ensure!(
        is_page || !path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0),
        "--html would overwrite {}; give it a name such as report.html",
        path.display()
    );
    Ok(())
}
