//! Brings one receiver up to date. What it has accepted is stored, so a restart repeats nothing.

use std::time::Duration;

use anyhow::{Result, ensure};
use nodesleuth_proto::Time;
use serde::{Deserialize, Serialize};

use super::notice::describe_test;
use super::receiver::{Message, Receiver};
use super::review::raise;
use crate::oncall::OnCall;
use crate::records::{Alert, Delivery, Keyed, State};
use crate::service::{Books, Collector, Kept, Topic, now};

const REMIND_EVERY: Time = 60;
const MAX_RETRY_DELAY: Duration = Duration::from_secs(60);

pub struct Courier {
    /// Its place among the receivers.
    receiver: usize,
    retry: Duration,
    reminded: Time,
}

impl Courier {
    pub fn new(receiver: usize) -> Self {
        Self { receiver, retry: Duration::ZERO, reminded: 0 }
    }

    /// Returns how long to hold back after a failure.
    pub async fn deliver(&mut self, on_call: &OnCall) -> Duration {
        let (collector, receiver) = (&on_call.collector, &on_call.receivers[self.receiver]);
        let began = now();
        let remind = receiver.dialect.forgets() && (began - self.reminded).abs() >= REMIND_EVERY;
        let mut due = due(&collector.ledger.books(), &receiver.id, remind);
        // Under a rate limit, reminders must not starve changes.
        due.sort_by_key(|(alert, delivery)| is_delivered(alert, delivery));
        let mut result = Ok(());
        for (alert, delivery) in due {
            if let Err(error) = receiver.check_rate_limit() {
                result = result.and(Err(error));
                break;
            }
            result = hand_over(collector, receiver, &alert, delivery).await.and(result);
        }
        if result.is_ok() {
            self.retry = Duration::ZERO;
            self.reminded = if remind { began } else { self.reminded };
        } else {
            self.retry = (2 * self.retry).clamp(Duration::from_secs(1), MAX_RETRY_DELAY);
        }
        let what = format!("an alert has yet to reach {}, and is sent again", receiver.name);
        collector.warnings.show(Topic::Receiver(receiver.id.clone()), &what, result);
        // A long delay is split, because a warning expires unless it is raised again.
        receiver.rate_limit.get_remaining_delay().unwrap_or(self.retry).min(MAX_RETRY_DELAY)
    }
}

fn due(books: &Books, receiver: &str, remind: bool) -> Vec<(Alert, Delivery)> {
    let due = books.alerts.values().filter_map(|alert| {
        let blank = Delivery {
            alert: alert.id.clone(),
            receiver: receiver.into(),
            told: None,
            muted: false,
        };
        let known = books.deliveries.get(&blank.key());
        let is_due = match known {
            None => alert.state == State::Firing,
            Some(delivery) if is_delivered(alert, delivery) => {
                remind && !matches!(alert.state, State::Resolved(_))
            }
            Some(_) => true,
        };
        is_due.then(|| (alert.clone(), known.cloned().unwrap_or(blank)))
    });
    due.collect()
}

/// Whether the receiver has accepted the alert's current state and name.
fn is_delivered(alert: &Alert, delivery: &Delivery) -> bool {
    let accepted = delivery.told.as_ref();
    accepted.is_some_and(|(state, name)| (state, name) == (&alert.state, &alert.notice.name))
}

async fn hand_over(
    collector: &Collector,
    receiver: &Receiver,
    alert: &Alert,
    delivery: Delivery,
) -> Result<()> {
    let is_acked = matches!(alert.state, State::Acknowledged(_));
    let told = Some((alert.state.clone(), alert.notice.name.clone()));
    let message = if is_delivered(alert, &delivery) {
        Message::Reminder
    } else {
        let unsure = Delivery { told: None, muted: delivery.muted || is_acked, ..delivery.clone() };
        if collector.ledger.books().deliveries.get(&unsure.key()) != Some(&unsure) {
            collector.keep_as_leader(vec![unsure.put()]).await?;
        }
        if delivery.muted { Message::AfterAck } else { Message::Change }
    };
    let sent = receiver.tell(alert, message, now()).await;
    let labels = [receiver.dialect.name(), if sent.is_ok() { "sent" } else { "failed" }];
    collector.metrics.deliveries.with_label_values(&labels).inc();
    sent?;
    if message != Message::Reminder {
        collector.keep(vec![Delivery { told, muted: is_acked, ..delivery }.put()]).await?;
    }
    Ok(())
}

/// How a test alert fared with one receiver.
#[derive(Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Tested {
    pub receiver: String,
    /// `null` if it accepted the alert.
    pub error: Option<String>,
}

impl Tested {
    fn of(receiver: &Receiver, result: Result<()>) -> Self {
        let error = result.err().map(|error| format!("{error:#}"));
        Self { receiver: receiver.name.clone(), error }
    }
}

impl OnCall {
    pub async fn test_alert(&self) -> Result<Vec<Tested>> {
        ensure!(
            !self.receivers.is_empty(),
            "the collector has no receiver; start `nodesleuth serve` with --alertmanager, \
             --pagerduty-key-file, --slack-url-file or --webhook"
        );
        let alert = raise(describe_test(&self.url), now());
        let mut results = Vec::new();
        for receiver in &self.receivers {
            results.push(Tested::of(receiver, receiver.tell(&alert, Message::Change, now()).await));
        }
        Ok(results)
    }

    pub async fn reach_receivers(&self) -> Vec<Tested> {
        let mut results = Vec::new();
        for receiver in &self.receivers {
            results.push(Tested::of(receiver, receiver.reach().await));
        }
        results
    }
}
