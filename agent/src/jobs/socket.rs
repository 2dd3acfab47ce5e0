//! Takes what hooks hand over, from root or from the job's owner.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use foldhash::HashMap;
use nodesleuth_proto::note::{Diagnosis, JobNote};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::time::{sleep, timeout};

use super::hook::TIME_LIMIT;
use crate::sampler::Sampler;

pub const TAKEN: &str = "taken";
/// Enough for the names of 10,000 hosts.
const MOST_BYTES: u64 = 256 << 10;
/// A user may call this often in [`TIME_LIMIT`]: once for each job that a large node runs.
const MOST_CALLS: u32 = 256;
/// And send this much in all, so that no one can crowd out the agent's other news.
const MOST_BYTES_OF_USER: usize = 1 << 20;
const ROOT: u32 = 0;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Handover {
    pub job: String,
    pub owner: u32,
    pub hosts: Vec<String>,
    pub output: Option<Diagnosis>,
    /// As in [`JobNote`].
    #[serde(default, rename = "cumulative")]
    pub is_cumulative: bool,
}

#[derive(Default)]
struct Usage {
    calls: u32,
    bytes: Arc<parking_lot::Mutex<usize>>,
}

pub fn path(state: &Path) -> PathBuf {
    state.join("hook.sock")
}

/// The caller holds the lock on `state`, so a socket there is a dead agent's.
pub fn listen(state: &Path) -> anyhow::Result<UnixListener> {
    let path = path(state);
    let _ = fs::remove_file(&path);
    let listener = UnixListener::bind(&path).and_then(|listener| {
        fs::set_permissions(&path, Permissions::from_mode(0o666)).map(|()| listener)
    });
    listener.with_context(|| format!("hooks cannot reach this agent at {}", path.display()))
}

pub async fn serve(listener: UnixListener, sampler: Arc<Sampler>) {
    let (mut usage, mut since) = (HashMap::<u32, Usage>::default(), Instant::now());
    loop {
        let Ok((mut stream, _)) = listener.accept().await else {
            sleep(Duration::from_secs(1)).await;
            continue;
        };
        let Ok(caller) = stream.peer_cred().map(|peer| peer.uid()) else { continue };
        if since.elapsed() > TIME_LIMIT {
            (usage, since) = (HashMap::default(), Instant::now());
        }
        let used = usage.entry(caller).or_default();
        used.calls += 1;
        if caller != ROOT && used.calls > MOST_CALLS {
            continue;
        }
        let (sampler, bytes) = (Arc::clone(&sampler), Arc::clone(&used.bytes));
        tokio::spawn(timeout(TIME_LIMIT, async move {
            let taken = take(&mut stream, caller, &bytes, sampler).await;
            let answer = taken.map_or_else(|error| format!("{error:#}"), |()| TAKEN.to_owned());
            stream.write_all(answer.as_bytes()).await
        }));
    }
}

async fn take(
    stream: &mut UnixStream,
    caller: u32,
    sent: &parking_lot::Mutex<usize>,
    sampler: Arc<Sampler>,
) -> anyhow::Result<()> {
    let mut json = Vec::new();
    while let more @ 1.. = stream.read_buf(&mut json).await? {
        ensure!(json.len() as u64 <= MOST_BYTES, "it is over {MOST_BYTES} bytes");
        *sent.lock() += more;
        ensure!(caller == ROOT || *sent.lock() <= MOST_BYTES_OF_USER, "you have sent too much");
    }
    let Handover { job, owner, hosts, output, is_cumulative } =
        serde_json::from_slice(&json).context("it is not what a hook sends")?;
    if caller != ROOT && !sampler.host().jobs.is_owner(caller, &job) {
        // A job can be too short for the sampler to have seen it.
        let sampler = Arc::clone(&sampler);
        let look = tokio::task::spawn_blocking(move || {
            let notes = sampler.host().jobs.refresh(&sampler.host().processes_now());
            notes.into_iter().for_each(|note| sampler.outbox().add_note(note));
        });
        look.await?;
    }
    let jobs = &sampler.host().jobs;
    ensure!(caller == ROOT || jobs.is_owner(caller, &job), "job {job:?} did not run here as you");
    let owner = if caller == ROOT { owner } else { caller };
    let note = JobNote { hosts, output, is_cumulative, ..jobs.note_on(&job, owner) };
    if note.output.is_some() || note.launcher.is_some() || !note.hosts.is_empty() {
        sampler.outbox().add_note(note);
    }
    Ok(())
}
