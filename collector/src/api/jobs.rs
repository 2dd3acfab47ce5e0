//! The route to which `import`, and any scheduler that is not followed, post ended jobs.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use nodesleuth_proto::history::MAX_PLACEMENTS_PER_ATTEMPT;
use nodesleuth_proto::job::JobRecord;
use nodesleuth_proto::note::JobNote;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::consistency::get_client_id;
use super::{ApiError, Problem, body};
use crate::check;
use crate::service::{Collector, now};
use crate::store::{Change, Evidence};

pub const PATH: &str = "/v1/jobs";
pub const MAX_BATCH_BYTES: usize = 16 << 20;
/// Over all of a batch's jobs, since a few bytes can name many hosts.
pub const MAX_BATCH_HOSTS: usize = 5_000_000;

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Batch {
    pub jobs: Vec<JobRecord<'static>>,
    /// What `import --logs` read in the jobs' output.
    #[serde(default)]
    #[schema(ignore, value_type = Vec<Object>)]
    pub notes: Vec<JobNote>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Stored {
    /// Attempts or node events that were new.
    pub added: usize,
    /// Those that were stored already.
    pub known: usize,
}

/// Store ended jobs
///
/// A batch is stored whole or not at all, and is durable once it is answered. An attempt that is
/// posted twice counts once, so it is safe to post again after any failure. Post the jobs that
/// succeeded too: they clear their nodes.
#[utoipa::path(
    post,
    path = PATH,
    operation_id = "add_jobs",
    request_body = Batch,
    security(("admin_token" = [])),
    responses(
        (status = 200, description = "The batch is stored", body = Stored),
        (status = 400, description = "The batch or one of its jobs is malformed", body = Problem),
        (status = 401, description = "The secret is not the one in admin.token", body = Problem),
        (status = 408, description = "The body broke off, or took over 30 s", body = Problem),
        (status = 413, description = "Over 16 MiB, or 5,000,000 hosts in all", body = Problem),
        (status = 503, description = "The store cannot be written; post again", body = Problem),
    )
)]
pub async fn add(
    State(collector): State<Arc<Collector>>,
    request: Request,
) -> Result<Json<Stored>, ApiError> {
    let (client, body) = (get_client_id(&request), request.into_body());
    let Batch { jobs, notes } = body::json(body, "batch", MAX_BATCH_BYTES).await?;
    let host_counts = check_all(&jobs)?;
    check_history_capacity(&collector, &jobs, host_counts).await?;
    let posted = jobs.len();
    let evidence = jobs.into_iter().map(Evidence::Job).chain(notes.into_iter().map(Evidence::Note));
    let change = Change { evidence: evidence.collect(), ..Change::default() };
    let added = collector.writer.commit(change).await?;
    collector.engine.record_client_write(client);
    Ok(Json(Stored { added, known: posted - added }))
}

/// Refuses a batch that would take the stored history past the limit that `analyze` applies.
async fn check_history_capacity(
    collector: &Collector,
    jobs: &[JobRecord<'_>],
    host_counts: Vec<usize>,
) -> Result<(), ApiError> {
    // Such a batch raises the limit by more than it uses, so there is no need to wait for the engine.
    if host_counts.iter().sum::<usize>() <= jobs.len() * MAX_PLACEMENTS_PER_ATTEMPT {
        return Ok(());
    }
    let keys: Vec<_> = jobs.iter().map(|job| (job.id.to_string(), job.start)).collect();
    collector.engine.require_fresh_snapshot();
    let check = collector.engine.run_query(move |engine, _| {
        let history = engine.get_history();
        let new_jobs = keys.iter().zip(host_counts).filter(|((id, start), _)| {
            !history.attempts_of(id).any(|stored| history.attempt(stored).start == *start)
        });
        let new_counts: Vec<_> = new_jobs.map(|(_, host_count)| host_count).collect();
        history.check_capacity(new_counts.len(), new_counts.iter().sum())
    });
    check.await?.map_err(|error| {
        ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, format!("{error}. The batch was not stored"))
    })
}

/// Returns the number of hosts of each job.
fn check_all(jobs: &[JobRecord<'_>]) -> Result<Vec<usize>, ApiError> {
    let (now, mut hosts) = (now(), 0);
    let mut host_counts = Vec::with_capacity(jobs.len());
    for (index, job) in jobs.iter().enumerate() {
        let host_count = check::check_ended_job(job, now).map_err(|cause| {
            let id = &job.id;
            ApiError::bad_request(format!("jobs[{index}], id {id:?}: {cause}. Nothing was stored"))
        })?;
        host_counts.push(host_count);
        hosts += host_count;
        if hosts > MAX_BATCH_HOSTS {
            let message = format!("the batch names over {MAX_BATCH_HOSTS} hosts; send it in parts");
            return Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, message));
        }
    }
    Ok(host_counts)
}
