//! `nodesleuth explain`: why a job failed, from its output alone.

use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use nodesleuth_joblog::Scan;

use crate::input::{Progress, Source};
use crate::outputs::SignatureArgs;
use crate::view::Output;
use crate::view::explanation::ExplanationView;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// One job's output, plain or gzip, or - for standard input. Name standard error first
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    signatures: SignatureArgs,
    #[command(flatten)]
    output: Output,
}

pub fn run(mut args: Args) -> Result<()> {
    if args.files.is_empty() {
        ensure!(!std::io::stdin().is_terminal(), "name a job's output, such as slurm-1234.out");
        args.files.push("-".into());
    }
    let signatures = args.signatures.load()?;
    let mut scan = Scan::new(&signatures);
    for source in args.files.iter().map(|path| Source::named(path)) {
        let mut progress = Progress::new(source.size);
        let read = source.open(&mut progress).and_then(|output| scan.read_all(output));
        read.with_context(|| source.name())?;
    }
    let explanation = scan.finish();
    args.output.print(&explanation, ExplanationView(&explanation))
}
