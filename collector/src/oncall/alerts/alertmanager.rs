//! Alertmanager's v2 API.

use anyhow::Result;
use nodesleuth_proto::Time;
use serde_json::{Value, json};

use super::notice::{CAP, TEST};
use super::receiver::{Dialect, Message, Receiver, Work};
use crate::records::{Alert, State};
use crate::text::timestamp;

/// An alert outlives a stopped collector by this much, lest the stop pass for a repair.
const LIFE: Time = 86_400;
const LIFE_OF_A_TEST: Time = 600;

pub struct Alertmanager;

impl Dialect for Alertmanager {
    fn name(&self) -> &'static str {
        "alertmanager"
    }

    fn posts(&self, alert: &Alert, message: Message, now: Time) -> Vec<(&'static str, Value)> {
        let (notice, (kind, name)) = (&alert.notice, &alert.first);
        let (title, life) = match kind.as_str() {
            CAP => ("NodesleuthDrainCap", LIFE),
            TEST => ("NodesleuthTest", LIFE_OF_A_TEST),
            _ => ("NodesleuthBad", LIFE),
        };
        let ends = if let State::Resolved(at) = alert.state { at } else { now + life };
        // Labels are an alert's identity, so what can change is an annotation.
        let body = json!([{
            "labels": {"alertname": title, "severity": "critical", "kind": kind, "name": name,
                       "fault": alert.id},
            "annotations": {"summary": notice.summary, "description": notice.evidence.join("\n"),
                            "next_step": notice.next_step, "link": notice.link},
            "startsAt": timestamp(alert.raised),
            "endsAt": timestamp(ends.max(alert.raised)),
            "generatorURL": notice.link,
        }]);
        let mut posts = vec![("/api/v2/alerts", body)];
        if let State::Acknowledged(ack) = &alert.state
            && message != Message::Reminder
        {
            let silence = json!({
                "matchers": [{"name": "fault", "value": alert.id, "isRegex": false}],
                "startsAt": timestamp(now), "endsAt": timestamp(ack.until),
                "createdBy": ack.who, "comment": ack.why,
            });
            posts.insert(0, ("/api/v2/silences", silence));
        }
        posts
    }

    /// Under a silence that outlasts its ack, no one would hear that the alert has resolved.
    fn prepare<'a>(&self, to: &'a Receiver, alert: &'a Alert, message: Message) -> Work<'a> {
        let is_over = message == Message::AfterAck;
        Box::pin(async move { if is_over { end_silences(to, &alert.id).await } else { Ok(()) } })
    }

    fn forgets(&self) -> bool {
        true
    }
}

/// One that a person made in Alertmanager has more matchers, and stays.
async fn end_silences(receiver: &Receiver, fault: &str) -> Result<()> {
    let mut url = receiver.url("/api/v2/silences");
    url.query_pairs_mut().append_pair("filter", &format!("fault=\"{fault}\""));
    let listed = receiver.send_request(receiver.http.get(url)).await?.json::<Vec<Value>>().await;
    for silence in listed.map_err(reqwest::Error::without_url)? {
        let is_ours = silence["matchers"][0]["value"] == fault && silence["matchers"][1].is_null();
        if is_ours && silence["status"]["state"] != "expired" {
            let path = format!("/api/v2/silence/{}", silence["id"].as_str().unwrap_or_default());
            receiver.send_request(receiver.http.delete(receiver.url(&path))).await?;
        }
    }
    Ok(())
}
