//! Where the reporter leaves the collector's orders, and picks up the probes' news.

use std::collections::VecDeque;

use nodesleuth_proto::probe::{Order, ProbeStatus};
use parking_lot::Mutex;
use tokio::sync::Notify;

#[derive(Default)]
pub struct Mailbox {
    /// Only the newest counts.
    order: Mutex<Option<Order>>,
    ordered: Notify,
    news: Mutex<VecDeque<ProbeStatus>>,
    due: Notify,
}

impl Mailbox {
    pub fn deliver(&self, order: Option<Order>) {
        *self.order.lock() = order;
        self.ordered.notify_one();
    }

    /// Completes when a report should be made ahead of its turn.
    pub async fn report_is_due(&self) {
        self.due.notified().await;
    }

    pub fn take_news(&self) -> Option<ProbeStatus> {
        let mut waiting = self.news.lock();
        let news = waiting.pop_front();
        if !waiting.is_empty() {
            self.hurry();
        }
        news
    }

    /// The next report is the agent's last.
    pub fn take_leave(&self) {
        self.news.lock().push_front(ProbeStatus::Leaving);
    }

    pub(super) async fn next_order(&self) -> Order {
        loop {
            if let Some(order) = self.order.lock().take() {
                return order;
            }
            self.ordered.notified().await;
        }
    }

    pub(super) fn tell(&self, news: ProbeStatus) {
        self.news.lock().push_back(news);
        self.hurry();
    }

    pub(super) fn hurry(&self) {
        self.due.notify_one();
    }
}
