//! Sentences on counters' increases and on lines of the kernel log.

use nodesleuth_proto::evidence::health::{EventSummary, KernelTable};
use nodesleuth_proto::report::{EventKind, KERNEL_LOG_SUBJECT};
use nodesleuth_proto::text::count;

use crate::Renderer;

impl Renderer {
    pub(super) fn render_events(&self, summary: &EventSummary) -> String {
        let EventSummary { kind, subject, counter, count: event_count, .. } = summary;
        let (first, last) = (self.format_time(summary.first_at), self.format_time(summary.last_at));
        let span = if first == last {
            format!("at {last}")
        } else {
            format!("between {first} and {last}")
        };
        let example =
            summary.example.as_ref().map_or_else(String::new, |text| format!(" ({text})"));
        let location = if subject.is_empty() { String::new() } else { format!(" on {subject}") };
        let increase = format!("{counter}{location} rose by {event_count} {span}");
        let mut text = match kind {
            EventKind::Gap => format!(
                "Gap: the agent had to drop {} {span}, so that time is unknown, not healthy.",
                count(*event_count, "report")
            ),
            EventKind::AtLimit => {
                format!("A job was up against its {counter} limit {span}{example}.")
            }
            EventKind::PeerTrouble => {
                let noun = if counter == "unanswered" { "unanswered connect" } else { "time-out" };
                format!("{} went through {subject} {span}{example}.", count(*event_count, noun))
            }
            _ if subject == KERNEL_LOG_SUBJECT => format!(
                "The kernel logged {} on {} {span}{example}.",
                count(*event_count, "line"),
                counter.replace('_', " ")
            ),
            EventKind::Cable => format!("{increase}: damage on that cable or at one of its ends."),
            EventKind::Flap => format!("{increase}: the link went down or was trained again."),
            EventKind::Overflow => {
                let table = KernelTable::from_counter(subject, counter);
                format!("{increase}: {} overflowed.", get_table_name(table))
            }
            EventKind::Retry => format!(
                "{increase}: RDMA had to retry, as loss anywhere on the path or a peer's crash causes."
            ),
            EventKind::Congestion => {
                format!("{increase}: congestion or overload, which is no fault of the link.")
            }
            EventKind::Corrected => {
                format!("{increase}: errors that were corrected, or that arose elsewhere.")
            }
            _ => format!("{increase}{example}."),
        };
        text.extend(
            summary.failed_job.as_ref().map(|job| format!(" Job {job} ran then, and failed.")),
        );
        text
    }
}

pub fn get_table_name(table: KernelTable) -> &'static str {
    match table {
        KernelTable::Neighbour => "the neighbour table",
        KernelTable::Conntrack => "connection tracking",
        KernelTable::TcpMemory => "TCP's memory",
        KernelTable::PacketBacklog => "a CPU's packet backlog",
        KernelTable::ListenQueue => "a listen queue",
    }
}
