//! `nodesleuth import`: adds a job history to a collector's store, whether or not it runs.

use std::sync::mpsc::{self, Receiver, SyncSender};

use anyhow::{Result, anyhow};
use nodesleuth_proto::history::History;
use nodesleuth_proto::job::{JobRecord, Outcome};
use nodesleuth_proto::note::JobNote;
use serde::Serialize;

use super::import_events::{self, EventImport};
use crate::api::jobs::{self, Batch, MAX_BATCH_BYTES, MAX_BATCH_HOSTS, Stored};
use crate::check;
use crate::client::Client;
use crate::data::DataDir;
use crate::input::{EventArgs, InputArgs, Reading};
use crate::outputs::{LogsArgs, LogsRead};
use crate::service::{Duty, now};
use crate::text::{Plain, count};
use crate::view::Output;

/// JSON may spell a byte with six, and the job that fills a batch must still fit.
const BATCH_TEXT: usize = MAX_BATCH_BYTES / 12;
const NOTES_A_BATCH: usize = 200;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    data: DataDir,
    #[command(flatten)]
    logs: LogsArgs,
    #[command(flatten)]
    events: EventArgs,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Answer {
    #[serde(flatten)]
    stored: Stored,
    /// Attempts that the collector does not take, such as those that end in the future.
    refused: usize,
    first_refused: Option<String>,
    read: Reading,
    #[serde(skip_serializing_if = "Option::is_none")]
    logs: Option<LogsRead>,
    #[serde(skip_serializing_if = "Option::is_none")]
    events: Option<EventImport>,
}

/// An import that breaks off can be run again: each attempt counts once.
pub fn run(args: Args) -> Result<()> {
    let event_input = args.events.read_files(&args.input)?;
    let store_events = |input| import_events::store_events(&args.data, input);
    if !args.input.has_files()
        && let Some(input) = event_input
    {
        let events = store_events(input)?;
        return args.output.print(&serde_json::json!({ "events": events }), &events);
    }
    let (outbox, batches) = mpsc::sync_channel(1);
    let data = args.data.clone();
    let upload = std::thread::spawn(move || post_all(&data, batches));
    let answer = read_all(&args, Batcher { outbox, jobs: Vec::new(), text: 0 });
    let stored = upload.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
    let mut answer = Answer { stored, ..answer? };
    answer.read.repeats = stored.known;
    answer.events = event_input.map(store_events).transpose()?;

    let Answer { refused, first_refused, read, logs, .. } = &answer;
    let mut text = read.to_string() + &logs.as_ref().map(LogsRead::to_string).unwrap_or_default();
    if let Some(first) = first_refused {
        text += &format!("Left out {}, such as {}.\n", count(*refused, "job"), Plain(first));
    }
    text += &format!("Stored {}. See `nodesleuth status`.\n", count(stored.added, "new job"));
    text.extend(answer.events.as_ref().map(EventImport::to_string));
    args.output.print(&answer, text)
}

fn read_all(args: &Args, mut batcher: Batcher) -> Result<Answer> {
    let mut history = History::default();
    let (now, mut refused, mut first_refused) = (now(), 0, None);
    let read = args.input.read(|job| match check::job(job, now) {
        _ if job.outcome == Outcome::Running => Ok(()),
        Ok(hosts) => {
            // Applies the limits of `analyze` and `serve` before the job is stored.
            history.add_input(job)?;
            batcher.add(job, hosts)
        }
        Err(cause) => {
            refused += 1;
            first_refused.get_or_insert_with(|| format!("job {}: {cause}", job.id));
            Ok(())
        }
    })?;
    batcher.send(Vec::new())?;
    let (notes, logs) = args.logs.read(&history)?;
    notes.chunks(NOTES_A_BATCH).try_for_each(|notes| batcher.send(notes.to_vec()))?;
    Ok(Answer { stored: Stored::default(), refused, first_refused, read, logs, events: None })
}

/// The collector stores each batch while the next is read.
fn post_all(data: &DataDir, batches: Receiver<Vec<u8>>) -> Result<Stored> {
    let mut stored = Stored::default();
    // A wrong input gives no batch, and must leave no data folder behind.
    let Ok(first) = batches.recv() else { return Ok(stored) };
    let client = Client::writer(data, Duty::Import)?;
    for batch in [first].into_iter().chain(batches) {
        let Stored { added, known } = client.post_json(jobs::PATH, batch)?;
        stored = Stored { added: stored.added + added, known: stored.known + known };
    }
    Ok(stored)
}

struct Batcher {
    outbox: SyncSender<Vec<u8>>,
    /// Each with its number of hosts.
    jobs: Vec<(JobRecord<'static>, usize)>,
    text: usize,
}

impl Batcher {
    fn add(&mut self, job: &JobRecord<'_>, hosts: usize) -> Result<()> {
        let JobRecord { cluster, id, alias, user, name, nodes, partition, .. } = job;
        let texts = [cluster, id, alias, user, name, nodes, partition];
        // The rest of a job takes up to 420 bytes, and needs no escapes.
        let text = texts.iter().map(|text| text.len()).sum::<usize>() + 420 / 6;
        if self.text + text > BATCH_TEXT {
            self.send(Vec::new())?;
        }
        self.jobs.push((job.clone().into_owned(), hosts));
        self.text += text;
        Ok(())
    }

    /// Splits by host count only here, so that a small file is validated before any of it is stored.
    fn send(&mut self, notes: Vec<JobNote>) -> Result<()> {
        let (mut jobs, mut batch_host_count) = (Vec::new(), 0);
        for (job, host_count) in std::mem::take(&mut self.jobs) {
            if batch_host_count + host_count > MAX_BATCH_HOSTS {
                self.send_batch(&Batch { jobs: std::mem::take(&mut jobs), notes: Vec::new() })?;
                batch_host_count = 0;
            }
            jobs.push(job);
            batch_host_count += host_count;
        }
        self.text = 0;
        self.send_batch(&Batch { jobs, notes })
    }

    fn send_batch(&self, batch: &Batch) -> Result<()> {
        let body = serde_json::to_vec(batch)?;
        self.outbox.send(body).map_err(|_| anyhow!("the collector takes no more"))
    }
}
