//! PagerDuty's Events API v2.

use nodesleuth_proto::Time;
use serde_json::{Value, json};

use super::receiver::{Dialect, Message};
use crate::records::{Alert, State};
use crate::text::timestamp;

/// PagerDuty refuses a summary of over 1,024 characters.
const LONGEST_FIELD: usize = 1000;

pub struct PagerDuty {
    pub key: String,
}

impl Dialect for PagerDuty {
    fn name(&self) -> &'static str {
        "pagerduty"
    }

    fn posts(&self, alert: &Alert, message: Message, _: Time) -> Vec<(&'static str, Value)> {
        let (key, id, notice) = (&self.key, &alert.id, &alert.notice);
        let event = |deed| json!({"routing_key": key, "dedup_key": id, "event_action": deed});
        let mut trigger = event("trigger");
        trigger["payload"] = json!({
            "summary": format!("{:.LONGEST_FIELD$}", notice.summary),
            "source": format!("{:.255}", notice.name),
            "severity": "critical",
            "class": notice.kind,
            "timestamp": timestamp(alert.raised),
            "custom_details": {"evidence": notice.evidence, "next_step": notice.next_step},
        });
        trigger["links"] = json!([{"href": notice.link, "text": "Evidence in nodesleuth"}]);
        let events = match (&alert.state, message) {
            // A trigger pages no one while its incident is acknowledged.
            (State::Firing, Message::AfterAck) => vec![event("resolve"), trigger],
            (State::Firing, _) => vec![trigger],
            (State::Acknowledged(_), _) => vec![event("acknowledge")],
            (State::Resolved(_), _) => vec![event("resolve")],
        };
        events.into_iter().map(|event| ("", event)).collect()
    }
}
