//! Slack's incoming webhooks.

use nodesleuth_proto::Time;
use serde_json::{Value, json};

use super::receiver::{Dialect, Message};
use crate::records::{Alert, State};
use crate::text::moment_at;

/// Slack refuses a section of over 3,000 characters.
const LONGEST_SECTION: usize = 2900;

pub struct Slack;

impl Dialect for Slack {
    fn name(&self) -> &'static str {
        "slack"
    }

    fn posts(&self, alert: &Alert, _: Message, _: Time) -> Vec<(&'static str, Value)> {
        let notice = &alert.notice;
        let subject = format!("{} {}", notice.kind, notice.name);
        let lines = match &alert.state {
            State::Firing => vec![
                notice.summary.clone(),
                notice.evidence.join("\n"),
                format!("Next step: {}", notice.next_step),
            ],
            State::Acknowledged(ack) => {
                let until = moment_at(ack.until);
                vec![format!("Acknowledged: {subject}, by {} until {until}: {}", ack.who, ack.why)]
            }
            State::Resolved(_) => vec![format!("Resolved: {subject}")],
        };
        // In plain text, a user's name can neither mention a channel nor make a link.
        let plain = lines.iter().filter(|line| !line.is_empty()).map(|line| {
            json!({"type": "plain_text", "text": format!("{line:.LONGEST_SECTION$}"), "emoji": false})
        });
        let link = format!("<{}|Evidence in nodesleuth>", escaped(&notice.link));
        let texts = plain.chain([json!({"type": "mrkdwn", "text": link})]);
        let blocks: Vec<_> = texts.map(|text| json!({"type": "section", "text": text})).collect();
        vec![("", json!({"text": escaped(&lines[0]), "blocks": blocks}))]
    }
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
