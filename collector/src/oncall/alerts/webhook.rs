//! Plain JSON, for a site's own program.

use nodesleuth_proto::Time;
use serde_json::{Value, json};

use super::receiver::{Dialect, Message};
use crate::records::{Alert, State};
use crate::text::timestamp;

pub struct Webhook;

impl Dialect for Webhook {
    fn name(&self) -> &'static str {
        "webhook"
    }

    fn posts(&self, alert: &Alert, _: Message, _: Time) -> Vec<(&'static str, Value)> {
        let mut body = json!(alert.notice);
        body["id"] = json!(alert.id);
        body["state"] = json!(alert.state.word());
        body["raised"] = json!(timestamp(alert.raised));
        if let State::Acknowledged(ack) = &alert.state {
            body["ack"] = json!({"who": ack.who, "why": ack.why, "until": timestamp(ack.until)});
        }
        vec![("", body)]
    }
}
