//! Jobs' output files, for the commands that read them.

mod folder;

use std::path::PathBuf;

use nodesleuth_joblog::{SITE_FOLDER, SignatureError, Signatures};

pub use self::folder::{LogsArgs, LogsRead};

#[derive(Debug, clap::Args)]
pub struct SignatureArgs {
    /// A folder with the site's own signatures of messages
    #[arg(long, value_name = "DIR", default_value = SITE_FOLDER)]
    signatures: PathBuf,
}

impl SignatureArgs {
    pub fn load(&self) -> Result<Signatures, SignatureError> {
        Signatures::with_site(&self.signatures)
    }
}
