//! The store's records, in memory. They change only as the store does.

use std::collections::BTreeMap;
use std::sync::{PoisonError, RwLock, RwLockReadGuard};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::records::{Ack, Action, Alert, Delivery, Drain, Fault, Keyed, Login, LostJob, Span};
use crate::store::{Evidence, Record};

pub trait Kept: Keyed + Serialize + DeserializeOwned {
    const KIND: &'static str;

    fn put(&self) -> Evidence {
        let body = serde_json::to_string(self).expect("records are plain data");
        Evidence::Record(Record { kind: Self::KIND.into(), key: self.key(), body: Some(body) })
    }

    fn remove(&self) -> Evidence {
        Evidence::Record(Record { kind: Self::KIND.into(), key: self.key(), body: None })
    }
}

macro_rules! books {
    ($($table:ident: $record:ty = $kind:literal,)*) => {
        #[derive(Debug, Default)]
        pub struct Books {
            $(pub $table: BTreeMap<String, $record>,)*
        }

        $(impl Kept for $record {
            const KIND: &'static str = $kind;
        })*

        impl Books {
            fn apply(&mut self, record: Record) {
                match record.kind.as_str() {
                    $($kind => shelve(&mut self.$table, record),)*
                    kind => tracing::warn!("ignored a stored record of unknown kind {kind:?}"),
                }
            }
        }
    };
}

// The literals are stored with each record, and must never change.
books! {
    verdicts: Span = "verdicts",
    actions: Action = "actions",
    acks: Ack = "acks",
    drains: Drain = "drains",
    alerts: Alert = "alerts",
    deliveries: Delivery = "deliveries",
    logins: Login = "logins",
    faults: Fault = "faults",
    lost_jobs: LostJob = "lost_jobs",
}

fn shelve<T: Kept>(shelf: &mut BTreeMap<String, T>, Record { kind, key, body }: Record) {
    match body.map(|body| serde_json::from_str(&body)) {
        Some(Ok(kept)) => drop(shelf.insert(key, kept)),
        Some(Err(error)) => tracing::warn!("{key:?} in the store's {kind} is left out: {error}"),
        None => drop(shelf.remove(&key)),
    }
}

#[derive(Default)]
pub struct Ledger {
    books: RwLock<Books>,
}

impl Ledger {
    /// Takes in the records, and returns the rest, which is for the engine.
    pub fn absorb(&self, mut news: Vec<Evidence>) -> Vec<Evidence> {
        for found in news.extract_if(.., |evidence| matches!(evidence, Evidence::Record(_))) {
            if let Evidence::Record(record) = found {
                self.books.write().unwrap_or_else(PoisonError::into_inner).apply(record);
            }
        }
        news
    }

    pub fn books(&self) -> RwLockReadGuard<'_, Books> {
        self.books.read().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn record_kinds_keep_their_released_names() {
        let kinds = [
            Span::KIND,
            Action::KIND,
            Ack::KIND,
            Drain::KIND,
            Alert::KIND,
            Delivery::KIND,
            Login::KIND,
        ];
        assert_eq!(
            kinds,
            ["verdicts", "actions", "acks", "drains", "alerts", "deliveries", "logins"]
        );
    }
}
