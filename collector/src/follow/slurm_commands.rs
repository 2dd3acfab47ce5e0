//! Runs `sinfo` for the follower, for draining and for hunts.

use std::time::Duration;

use anyhow::{Result, anyhow};

use super::program;

/// Under `FederationParameters=fed_display`, Slurm's commands otherwise cover every cluster.
pub const LOCAL_CLUSTER_OPTION: &str = "--local";

/// Lists all partitions of the local cluster, without a header.
pub fn run_sinfo(arguments: &[&str], timeout: Duration) -> Result<String> {
    let arguments = [&[LOCAL_CLUSTER_OPTION, "-a", "-h"], arguments].concat();
    program::run("sinfo", &arguments, timeout).map_err(|error| {
        if !error.to_string().contains("Access/permission denied") {
            return error;
        }
        anyhow!(
            "sinfo failed with \"Access/permission denied\": with PrivateData=nodes, Slurm shows \
             nodes to operators only; grant this user that level, as with `sacctmgr add user \
             nodesleuth account=root adminlevel=operator`"
        )
    })
}
