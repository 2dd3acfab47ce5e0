//! `nodesleuth exclude`

use anyhow::Result;

use crate::api::actions::{EXCLUDE_PATH, Exclusion};
use crate::client::Client;
use crate::data::DataDir;
use crate::text::Plain;
use crate::view::Output;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Also list the nodes that are only suspect
    #[arg(long)]
    suspects: bool,
    /// Whose nodes to list, if the store holds several clusters
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    /// Which option the list is for
    #[arg(long, value_enum, default_value_t = Syntax::Slurm, ignore_case = true)]
    syntax: Syntax,
    #[command(flatten)]
    data: DataDir,
    #[command(flatten)]
    output: Output,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Syntax {
    /// sbatch --exclude="$(nodesleuth exclude)"
    Slurm,
    /// bsub -R "$(...)"
    Lsf,
    /// qsub -l "$(...)"
    #[value(aliases = ["gridengine", "sge", "uge"])]
    GridEngine,
    /// One node a line, as for Torque and PBS Pro, which have no such option
    #[value(aliases = ["torque", "pbs"])]
    Lines,
}

pub fn run(args: Args) -> Result<()> {
    let mut query = vec![("suspects", if args.suspects { "true" } else { "false" })];
    query.extend(args.cluster.as_deref().map(|cluster| ("cluster", cluster)));
    let exclusion: Exclusion = Client::reader(&args.data)?.get(EXCLUDE_PATH, &query)?;
    let nodes = &exclusion.nodes;
    let lines = match args.syntax {
        Syntax::Slurm => vec![exclusion.hostlist.clone()],
        Syntax::Lsf if nodes.is_empty() => vec!["select[type==any]".into()],
        Syntax::Lsf => vec![format!("select[hname!='{}']", nodes.join("' && hname!='"))],
        Syntax::GridEngine if nodes.is_empty() => vec!["h=*".into()],
        Syntax::GridEngine => vec![format!("h=!({})", nodes.join("|"))],
        Syntax::Lines => nodes.clone(),
    };
    let text: String = lines.iter().map(|line| format!("{}\n", Plain(line))).collect();
    args.output.print(&exclusion, text)
}
