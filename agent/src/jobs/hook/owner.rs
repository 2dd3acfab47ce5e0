//! Gives up root's rights for those of a job's owner.

use std::process::Command;

use anyhow::{Context, ensure};
use rustix::process::{Gid, Uid, geteuid};
use rustix::thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid};

/// Returns the user's id. Anyone but root stays who they are. The process must have one thread.
pub fn become_user(name: Option<&str>) -> anyhow::Result<u32> {
    if !geteuid().is_root() {
        return Ok(geteuid().as_raw());
    }
    let name = name.context("root must name the job's owner with --user")?;
    let uid = Uid::from_raw(look_up("-u", name)?[0]);
    let groups: Vec<_> = look_up("-G", name)?.into_iter().map(Gid::from_raw).collect();
    set_thread_groups(&groups)?;
    set_thread_res_gid(groups[0], groups[0], groups[0])?;
    set_thread_res_uid(uid, uid, uid)?;
    Ok(uid.as_raw())
}

/// `id` knows the site's directory service, which a static build of this program could not load.
fn look_up(option: &str, name: &str) -> anyhow::Result<Vec<u32>> {
    let answer = Command::new("id").args([option, "--", name]).output().context("cannot run id")?;
    let answer = String::from_utf8_lossy(&answer.stdout);
    let ids = answer.split_whitespace().map(str::parse).collect::<Result<Vec<u32>, _>>()?;
    ensure!(!ids.is_empty(), "this node knows no user {name:?}");
    Ok(ids)
}
