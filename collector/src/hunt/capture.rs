//! Captures the output of one run, and tracks from it whether the run is waiting in a queue.

use std::time::{Duration, Instant};

use memchr::memmem::rfind;

/// At least this much of the end of the output is kept, and at most about twice as much.
const TAIL_BYTES: usize = 256 << 10;

/// What `srun`, `salloc` and the scripts in `deploy/hunt` print when a run starts to wait for its
/// nodes, and when it has received them.
const QUEUED_MARKERS: [&str; 3] = [
    "queued and waiting for resources",
    "step creation temporarily disabled",
    "step creation still disabled",
];
const STARTED_MARKERS: [&str; 2] = ["has been allocated resources", "Step created for"];
/// A marker can span two reads, so this many earlier bytes are searched again.
const MAX_MARKER_BYTES: usize = 64;

pub struct OutputCapture {
    tail: Vec<u8>,
    launched_at: Instant,
    queued_since: Option<Instant>,
    /// The sum of the waits that have ended.
    past_queue_time: Duration,
}

impl OutputCapture {
    pub fn new(launched_at: Instant) -> Self {
        Self { tail: Vec::new(), launched_at, queued_since: None, past_queue_time: Duration::ZERO }
    }

    pub fn append_output(&mut self, bytes: &[u8], now: Instant) {
        if self.tail.len() > 2 * TAIL_BYTES {
            self.tail.drain(..TAIL_BYTES);
        }
        let search_offset = self.tail.len().saturating_sub(MAX_MARKER_BYTES);
        self.tail.extend(bytes);
        let find_last = |markers: &[&str]| {
            let window = &self.tail[search_offset..];
            markers.iter().filter_map(|marker| rfind(window, marker.as_bytes())).max()
        };
        let (queued_offset, started_offset) =
            (find_last(&QUEUED_MARKERS), find_last(&STARTED_MARKERS));
        if queued_offset > started_offset {
            self.queued_since.get_or_insert(now);
        } else if started_offset.is_some() {
            self.past_queue_time = self.get_queue_time(now);
            self.queued_since = None;
        }
    }

    pub fn get_tail(&self) -> &[u8] {
        &self.tail
    }

    pub fn is_queued(&self) -> bool {
        self.queued_since.is_some()
    }

    pub fn get_queue_time(&self, now: Instant) -> Duration {
        self.past_queue_time + self.queued_since.map_or(Duration::ZERO, |since| now - since)
    }

    /// The time since the launch, less the time in queues.
    pub fn get_run_time(&self, now: Instant) -> Duration {
        (now - self.launched_at).saturating_sub(self.get_queue_time(now))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn queue_time_is_excluded_from_run_time_for_any_read_size() {
        let lines = [
            (1, "srun: job 7 queued and waiting for resources\n"),
            (101, "srun: job 7 has been allocated resources\n"),
            (105, "srun: Job 7 step creation temporarily disabled, retrying\n"),
            (115, "srun: Job 7 step creation still disabled, retrying\n"),
            (125, "srun: Step created for StepId=7.1\nresidual 0.1\n"),
            (126, "residual 0.01\n"),
        ];
        for read_size in 1..70 {
            let launched_at = Instant::now();
            let to_instant = |seconds| launched_at + Duration::from_secs(seconds);
            let mut capture = OutputCapture::new(launched_at);
            for (seconds, line) in lines {
                for bytes in line.as_bytes().chunks(read_size) {
                    capture.append_output(bytes, to_instant(seconds));
                }
            }
            assert!(!capture.is_queued());
            assert_eq!(capture.get_queue_time(to_instant(130)), Duration::from_secs(120));
            assert_eq!(capture.get_run_time(to_instant(130)), Duration::from_secs(10));
        }
    }
}
