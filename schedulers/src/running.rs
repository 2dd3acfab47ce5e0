//! Decides until when a job without an end record is known to have been running.

use nodesleuth_proto::Time;
use nodesleuth_proto::job::JobRecord;

/// How long a job may outlast its time limit, as by Slurm's `OverTimeLimit` or a suspension.
const MAX_OVERRUN_SECONDS: Time = 3600;
/// The time limit that is assumed for a job without one.
const DEFAULT_TIME_LIMIT_SECONDS: Time = 30 * 86_400;

/// Raises the `end` of a running job to `latest_time`. Returns `None` if the job would then be far
/// past its time limit: its end record is lost, and the time at which it ended is unknown.
pub(crate) fn extend_to(mut job: JobRecord<'_>, latest_time: Time) -> Option<JobRecord<'_>> {
    job.end = job.end.max(latest_time);
    let time_limit = job.time_limit_seconds.map_or(DEFAULT_TIME_LIMIT_SECONDS, Time::from);
    (job.end - job.start <= time_limit + MAX_OVERRUN_SECONDS).then_some(job)
}
