//! What is going wrong in the collector itself, for its log and for `status`.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::text::Plain;

/// How long a warning is shown after it last held.
const SHOWN_FOR: Duration = Duration::from_secs(600);
/// Bounds what refused senders can make the collector hold and log.
const MOST_OF_A_KIND: usize = 20;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    Store,
    /// The store cannot even be read.
    Database,
    Upkeep,
    Credentials,
    /// An agent still uses the join file that was replaced.
    Retiring,
    /// Part of the store could not be read.
    Damage,
    /// The system clock differs from the collector's time.
    Clock,
    Scheduler,
    NodeList,
    SkippedJobs,
    Draining,
    /// Alerts do not reach this receiver.
    Receiver(String),
    /// Two hosts claim this node's name.
    Name(String),
    /// A report from this address was refused.
    Sender(IpAddr),
}

#[derive(Default)]
pub struct Warnings {
    current: Mutex<BTreeMap<Topic, (Instant, String)>>,
}

impl Warnings {
    /// Logs the message, unless its topic is being shown already.
    pub fn raise(&self, topic: Topic, message: String) {
        let mut current = self.current();
        if !current.contains_key(&topic) {
            let kind = std::mem::discriminant(&topic);
            let alike = current.keys().filter(|other| std::mem::discriminant(*other) == kind);
            if alike.count() >= MOST_OF_A_KIND {
                return;
            }
            tracing::warn!("{}", Plain(&message));
        }
        current.insert(topic, (Instant::now(), message));
    }

    pub fn clear(&self, topic: &Topic) {
        if let Some((_, message)) = self.current().remove(topic) {
            tracing::info!("no longer so: {}", Plain(&message));
        }
    }

    /// Raises the topic if the work failed, and clears it if not.
    pub fn show<T>(&self, topic: Topic, what: &str, result: anyhow::Result<T>) -> Option<T> {
        match &result {
            Ok(_) => self.clear(&topic),
            Err(error) => self.raise(topic, format!("{what}: {error:#}")),
        }
        result.ok()
    }

    pub fn store_works(&self) -> bool {
        !self.current().keys().any(|topic| matches!(topic, Topic::Store | Topic::Database))
    }

    pub fn messages(&self) -> Vec<String> {
        self.current().values().map(|(_, message)| message.clone()).collect()
    }

    pub fn by_topic(&self) -> Vec<(Topic, String)> {
        self.current().iter().map(|(topic, (_, text))| (topic.clone(), text.clone())).collect()
    }

    fn current(&self) -> MutexGuard<'_, BTreeMap<Topic, (Instant, String)>> {
        let mut current = self.current.lock().unwrap_or_else(PoisonError::into_inner);
        current.retain(|_, (raised, _)| raised.elapsed() < SHOWN_FOR);
        current
    }
}
