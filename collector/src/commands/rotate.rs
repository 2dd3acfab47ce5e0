//! `nodesleuth rotate`: replaces a credential, whether or not the collector runs.

use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::api::status::{self, Status};
use crate::client::Client;
use crate::data::{DataDir, Role};

const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Credential {
    /// The agents' secret and the certificate that they pin. Agents are given the new ones
    Join,
    Read,
    Admin,
}

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Which to replace
    credential: Credential,
    /// Stop accepting the join file that was replaced
    #[arg(long, conflicts_with = "leaked")]
    finish: bool,
    /// Stop accepting the join file at once, and give the new one to no agent
    #[arg(long)]
    leaked: bool,
    #[command(flatten)]
    data: DataDir,
}

pub fn run(Args { credential, finish, leaked, data }: Args) -> Result<()> {
    let role = match credential {
        Credential::Join => Role::Agent,
        Credential::Read => Role::Reader,
        Credential::Admin => Role::Admin,
    };
    ensure!(role == Role::Agent || !finish, "--finish is for `rotate join`");
    let file = data.path.join(role.file());
    let file = file.display();
    let done = match role {
        Role::Agent if finish => {
            data.retire()?;
            "The old join file is no longer accepted.".into()
        }
        Role::Agent if leaked => {
            data.rotate_leaked_join_file()?;
            format!(
                "Only the new {file} is accepted. Copy it to every node; agents spool meanwhile."
            )
        }
        Role::Agent => {
            data.rotate(role)?;
            format!(
                "Agents are given the new {file} as they report. Put it in your node images too.\n\
                 When `status` no longer warns of the old one, run `nodesleuth rotate join --finish`."
            )
        }
        Role::Reader | Role::Admin => {
            data.rotate(role)?;
            format!("{file} holds a new secret, and every browser must log in again.")
        }
    };
    wait_for_collector(&data, if role == Role::Admin { role } else { Role::Reader })?;
    Ok(writeln!(std::io::stdout(), "{done}")?)
}

/// It looks at its files once a second.
fn wait_for_collector(data: &DataDir, role: Role) -> Result<()> {
    let began = Instant::now();
    while let Some(address) = data.running_collector()? {
        match Client::connect(data, address, role)?.get::<Status>(status::PATH, &[]) {
            Err(_) if began.elapsed() < PATIENCE => std::thread::sleep(Duration::from_millis(200)),
            answer => return answer.map(drop),
        }
    }
    Ok(())
}
